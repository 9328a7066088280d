"""Scans passively: tunes a monitor interface to each channel in turn, and reads the beacons."""

import contextlib
import errno
import socket
from typing import List, Sequence, Tuple

from edge.clock import Clock
from edge.errors import InputError
from jetson.wifi.bss import BeaconReader
from jetson.wifi.card import Card, Sweep
from jetson.wifi.interfaces import FREQ, IFINDEX, MONITOR, Interface, grant
from jetson.wifi.netlink import Netlink, pack_int

_SET_WIPHY = 2  # NL80211_CMD_SET_WIPHY
_EVERY_PROTOCOL = 3  # ETH_P_ALL
_DWELL_S = 0.15  # beacons usually come every 102.4 ms


def _packet_socket() -> socket.socket:
    return socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)  # hears nothing until it is bound


class MonitorCard(Card):
    """A card in monitor mode."""

    _may_range = False  # ranging needs the initiator's timestamps, which are never transmitted

    def __init__(self, interface: Interface, clock: Clock) -> None:
        super().__init__(interface, clock)
        if interface.mode != MONITOR:
            name = interface.name
            raise InputError(
                f"{name} is not in monitor mode; to switch it, which ends its connection: "
                f"sudo sh -c 'ip link set {name} down; iw dev {name} set type monitor; "
                f"ip link set {name} up'"
            )
        try:
            _packet_socket().close()
        except PermissionError:
            raise InputError(f"no permission to capture; {grant('CAP_NET_RAW')}") from None
        self._beacons = BeaconReader()

    def scan(self, freqs_mhz: Sequence[int]) -> Sweep:
        packets, covered_mhz = [], set()
        with _packet_socket() as capture, Netlink("nl80211") as link:
            capture.bind((self.interface.name, _EVERY_PROTOCOL))
            for freq_mhz in freqs_mhz:
                if self._tune(link, freq_mhz):
                    covered_mhz.add(freq_mhz)
                    packets += self._listen(capture)
            if not covered_mhz:  # the card cannot be tuned, so listen where it is
                packets = self._listen(capture)
        heard = [self._beacons.read(packet, time_s) for packet, time_s in packets]
        return Sweep(list(filter(None, heard)), frozenset(covered_mhz), connected=False)

    def _tune(self, link: Netlink, freq_mhz: int) -> bool:
        """Returns False without CAP_NET_ADMIN, or if a connection holds the card's channel."""
        try:
            link.call(
                _SET_WIPHY, pack_int(IFINDEX, self.interface.ifindex), pack_int(FREQ, freq_mhz)
            )
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.EBUSY, errno.EINVAL, errno.EOPNOTSUPP):
                raise
            return False
        return True

    def _listen(self, capture: socket.socket) -> List[Tuple[bytes, float]]:
        packets, now_s = [], self._clock.now_s()
        deadline_s = now_s + _DWELL_S
        with contextlib.suppress(socket.timeout):
            while now_s < deadline_s and not self.closed.is_set():
                capture.settimeout(deadline_s - now_s)
                packet = capture.recv(2048)
                now_s = self._clock.now_s()
                packets.append((packet, now_s))
        return packets
