"""Runs one scan or one ranging request on a Wi-Fi card, over nl80211. Failures raise OSError."""

import errno
import threading
from typing import FrozenSet, Iterator, List, NamedTuple, Optional, Sequence

from edge.clock import Clock
from edge.scan import MAX_RSS_DBM, MIN_RSS_DBM, Reading
from jetson.wifi import ftm
from jetson.wifi.bss import Bss, address_text
from jetson.wifi.interfaces import IFINDEX, TRIGGER_SCAN, Interface, find_interface
from jetson.wifi.netlink import (
    Attributes,
    Message,
    Netlink,
    os_error,
    pack_bytes,
    pack_int,
    pack_nested,
)

# From linux/nl80211.h: NL80211_CMD_*, NL80211_ATTR_* and NL80211_BSS_*.
_GET_SCAN, _SCAN_DONE, _SCAN_ABORTED = 32, 34, 35
_START_RANGING, _RANGING_RESULT, _RANGING_DONE = 131, 132, 133
_SCAN_FREQS, _SCAN_SSIDS, _BSS, _TIMEOUT_MS = 44, 45, 47, 272
_BSSID, _FREQ, _ELEMENTS, _SIGNAL_MBM, _STATUS, _AGE_MS, _SEEN_NS = 1, 2, 6, 7, 9, 10, 15
_SCAN_TIMEOUT_S = 20.0
_RANGING_TIMEOUT_S = 1.0  # Intel's own limit is 25 s
POLL_S = 0.2  # how soon a wait notices that the radio was closed


class Sweep(NamedTuple):
    """The result of one scan request."""

    heard: Sequence[Bss]  # the kernel's whole cache, which includes entries from earlier scans
    covered_mhz: FrozenSet[int]
    connected: bool  # the card also carries a connection


class Card:
    """A card that is driven through nl80211, which needs CAP_NET_ADMIN.

    Each request opens its own socket, so that a late reply cannot be mistaken for a new one.
    """

    _may_range = True

    def __init__(self, interface: Interface, clock: Clock) -> None:
        self.interface = interface
        self.closed = threading.Event()
        self._clock = clock

    @property
    def initiator(self) -> Optional[ftm.Initiator]:
        return self.interface.initiator if self._may_range else None

    def refresh(self) -> None:
        """Reads the interface again: a driver restart changes its index, a country its channels."""
        self.interface = find_interface(self.interface.name)

    def scan(self, freqs_mhz: Sequence[int]) -> Sweep:
        with Netlink("nl80211", "scan") as link:
            self._trigger(link, freqs_mhz)
            covered_mhz = self._await_scan(link)
            asked_s = self._clock.now_s()
            replies = link.call(_GET_SCAN, pack_int(IFINDEX, self.interface.ifindex), dump=True)
        entries = [reply.nested(_BSS) for reply in replies]
        heard = [_read_bss(entry, asked_s, self._clock.now_s()) for entry in entries]
        return Sweep(list(filter(None, heard)), covered_mhz, any(_STATUS in e for e in entries))

    def _trigger(self, link: Netlink, freqs_mhz: Sequence[int]) -> None:
        link.call(
            TRIGGER_SCAN,
            pack_int(IFINDEX, self.interface.ifindex),
            pack_nested(
                _SCAN_FREQS, *(pack_int(at, freq_mhz) for at, freq_mhz in enumerate(freqs_mhz, 1))
            ),
            # The empty SSID makes the scan active where that is allowed, and so much shorter.
            pack_nested(_SCAN_SSIDS, pack_bytes(1)),
        )

    def _await_scan(self, link: Netlink) -> FrozenSet[int]:
        """Waits for the scan to end, and returns the channels that the kernel says it covered."""
        started = False
        for command, attributes in self._events(link, _SCAN_TIMEOUT_S):
            if attributes.integer(IFINDEX) != self.interface.ifindex:
                continue
            started = started or command == TRIGGER_SCAN
            if started and command == _SCAN_ABORTED:
                raise os_error(errno.ECANCELED)
            if started and command == _SCAN_DONE:
                return frozenset(attributes.integers(_SCAN_FREQS))
        raise os_error(errno.ETIMEDOUT)

    def range(self, peers: Sequence[ftm.Peer]) -> List[Reading]:
        """Ranges the peers. One that the card does not report on in time gets no reading."""
        assert self.initiator
        asked_s = self._clock.now_s()
        readings: List[Reading] = []
        with Netlink("nl80211") as link:  # closing it aborts a request that still runs
            link.call(
                _START_RANGING,
                pack_int(IFINDEX, self.interface.ifindex),
                pack_int(_TIMEOUT_MS, round(1000 * _RANGING_TIMEOUT_S)),
                ftm.pack_request(self.initiator, peers),
            )
            for command, attributes in self._events(link, _RANGING_TIMEOUT_S + POLL_S):
                if command == _RANGING_DONE:
                    break
                if command == _RANGING_RESULT:
                    readings.extend(ftm.parse_results(attributes, asked_s, self._clock.now_s()))
        return readings

    def _events(self, link: Netlink, wait_s: float) -> Iterator[Message]:
        deadline_s = self._clock.now_s() + wait_s
        while self._clock.now_s() < deadline_s and not self.closed.is_set():
            message = link.event(POLL_S)
            if message:
                yield message


def _read_bss(entry: Attributes, asked_s: float, now_s: float) -> Optional[Bss]:
    address, freq_mhz = entry.get(_BSSID, b""), entry.integer(_FREQ)
    rss_dbm, age_ms = (entry.integer(_SIGNAL_MBM, "i") or 0) / 100, entry.integer(_AGE_MS)
    if len(address) != 6 or not freq_mhz or not MIN_RSS_DBM < rss_dbm < MAX_RSS_DBM:
        return None
    time_s = (entry.integer(_SEEN_NS, "Q") or 0) / 1e9
    if not 0 < time_s <= now_s:
        if age_ms is None:
            return None
        # The age is counted from before the dump, so a slow dump cannot make an entry look newer.
        time_s = asked_s - age_ms / 1000
    return Bss(time_s, address_text(address), rss_dbm, freq_mhz, entry.get(_ELEMENTS, b""))
