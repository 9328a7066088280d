"""Lists this machine's Wi-Fi interfaces and their capabilities, which needs no privilege."""

import errno
import sys
from typing import FrozenSet, List, NamedTuple, Optional

from edge.errors import InputError
from jetson.wifi.ftm import Initiator, read_initiator
from jetson.wifi.netlink import Attributes, Netlink, os_error, pack_bytes, pack_int

# From linux/nl80211.h.
IFINDEX, FREQ, TRIGGER_SCAN = 3, 38, 33
STATION, MONITOR = 2, 6  # interface modes; `iw` calls the first one managed
_GET_WIPHY, _GET_INTERFACE = 1, 5
_WIPHY, _NAME, _MODE, _BANDS, _SPLIT_DUMP = 1, 4, 5, 22, 174
_BAND_FREQS, _CHANNEL_FREQ, _CHANNEL_DISABLED = 1, 1, 2
_WIFI_MHZ = range(2400, 7126)


class Interface(NamedTuple):
    """A Wi-Fi interface, such as wlan0."""

    name: str
    ifindex: int
    mode: int
    freqs_mhz: FrozenSet[int]  # the channels that it may use
    initiator: Optional[Initiator]  # None if it cannot range


def _list_interfaces() -> List[Interface]:
    with Netlink("nl80211") as link:
        found = [_describe(link, attributes) for attributes in link.call(_GET_INTERFACE, dump=True)]
    return sorted((one for one in found if one.name and one.ifindex), key=lambda one: one.name)


def _describe(link: Netlink, attributes: Attributes) -> Interface:
    wiphy = pack_int(_WIPHY, attributes.integer(_WIPHY) or 0)
    parts = link.call(_GET_WIPHY, wiphy, pack_bytes(_SPLIT_DUMP), dump=True)
    freqs_mhz = {
        channel.integer(_CHANNEL_FREQ) or 0
        for part in parts
        for band in part.entries(_BANDS)
        for channel in band.entries(_BAND_FREQS)
        if _CHANNEL_DISABLED not in channel
    }
    return Interface(
        attributes.text(_NAME),
        attributes.integer(IFINDEX) or 0,
        attributes.integer(_MODE) or 0,
        frozenset(freq_mhz for freq_mhz in freqs_mhz if freq_mhz in _WIFI_MHZ),
        next(filter(None, map(read_initiator, parts)), None),
    )


def find_interface(name: str) -> Interface:
    """Looks the interface up by name, since its index changes when its driver restarts."""
    for interface in _list_interfaces():
        if interface.name == name:
            return interface
    raise os_error(errno.ENODEV)


def present_interfaces() -> List[Interface]:
    """Returns every Wi-Fi interface. Raises InputError if there is none."""
    if not sys.platform.startswith("linux"):
        raise InputError("live radios need Linux; pass --replay LOG")
    try:
        found = _list_interfaces()
    except FileNotFoundError:  # the kernel has nl80211 only once a Wi-Fi driver is loaded
        found = []
    except OSError as error:
        raise InputError(
            f"no Wi-Fi interface can be listed ({error.strerror}); "
            "run outside any sandbox that blocks netlink, or pass --replay LOG"
        ) from None
    if not found:
        raise InputError("no Wi-Fi interface; fit a card and load its driver, or pass --replay LOG")
    return found


def may_administer() -> bool:
    """Tests for CAP_NET_ADMIN with an empty scan request: the kernel checks permission first."""
    try:
        with Netlink("nl80211") as link:
            link.call(TRIGGER_SCAN)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def grant(capability: str) -> str:
    """The remedy for a missing capability. systemd needs it in the bounding set too."""
    return (
        "run with sudo, or as a systemd service with "
        f"AmbientCapabilities={capability} and CapabilityBoundingSet={capability}"
    )
