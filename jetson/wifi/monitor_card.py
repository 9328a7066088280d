"""Scans by listening: hops a monitor interface over the channels, and reads beacons with scapy."""

import contextlib
import errno
import socket
from typing import List, Optional, Sequence, Tuple

from edge.clock import Clock
from edge.errors import InputError
from jetson.wifi.beacons import BeaconReader
from jetson.wifi.card import Card, Sweep
from jetson.wifi.ftm import Initiator
from jetson.wifi.interfaces import FREQ, IFINDEX, MONITOR, Interface, grant
from jetson.wifi.netlink import Netlink, packed

_SET_WIPHY = 2
_EVERY_PROTOCOL = 3
_DWELL_S = 0.15  # beacons usually come every 102.4 ms


def _packet_socket() -> socket.socket:
    return socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)  # hears nothing until it is bound


class MonitorCard(Card):
    def __init__(self, interface: Interface, clock: Clock) -> None:
        super().__init__(interface, clock)
        if interface.mode != MONITOR:
            name = interface.name
            raise InputError(
                f"{name} is not in monitor mode; this ends its connection: sudo sh -c "
                f"'ip link set {name} down; iw dev {name} set type monitor; ip link set {name} up'"
            )
        try:
            _packet_socket().close()
        except PermissionError:
            raise InputError(f"no permission to capture; {grant('CAP_NET_RAW')}") from None
        self._beacons = BeaconReader()

    @property
    def initiator(self) -> Optional[Initiator]:
        return None  # the initiator's timestamps are never on the air

    def scan(self, freqs_mhz: Sequence[int]) -> Sweep:
        packets, covered_mhz = [], set()
        with _packet_socket() as capture, Netlink("nl80211") as link:
            capture.bind((self.interface.name, _EVERY_PROTOCOL))
            for freq_mhz in freqs_mhz:
                if self._tune(link, freq_mhz):
                    covered_mhz.add(freq_mhz)
                    packets += self._listen(capture)
            if not covered_mhz:
                packets = self._listen(capture)
        heard = [self._beacons.read(packet, time_s) for packet, time_s in packets]
        return Sweep(list(filter(None, heard)), frozenset(covered_mhz), False)

    def _tune(self, link: Netlink, freq_mhz: int) -> bool:
        """Fails without CAP_NET_ADMIN, and while a connection holds the card on its channel."""
        try:
            link.call(_SET_WIPHY, packed(IFINDEX, self.interface.ifindex), packed(FREQ, freq_mhz))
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
