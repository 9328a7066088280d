"""A card on a virtual clock, with a cache like the kernel's."""

import errno
import threading

from edge.clock import VirtualClock
from edge.scan import Reading
from edge.site import AccessPoint
from jetson.wifi.bss import Bss
from jetson.wifi.card import Sweep
from jetson.wifi.channel_plan import site_addresses
from jetson.wifi.ftm import FrameFormat, Initiator
from jetson.wifi.interfaces import STATION, Interface
from jetson.wifi.linux_radio import LinuxRadio
from jetson.wifi.netlink import os_error
from tests.jetson.wifi.frames import ap_elements

USABLE_MHZ = frozenset([*range(2412, 2473, 5), *range(5180, 5321, 20)])
FORMATS = [FrameFormat(*one) for one in [(160, 5, 2), (80, 3, 2), (40, 2, 1), (20, 1, 1)]]
INITIATOR = Initiator(5, FORMATS, True, 8)
PEER_S = 0.02


def address(index):
    return f"02:00:00:00:00:{index:02x}"


def site_aps(count=6, ranging=True, freqs_mhz=(2412, 2437, 5180)):
    return [
        AccessPoint(f"AP{at}", address(at), at, ranging, freqs_mhz[at % len(freqs_mhz)])
        for at in range(count)
    ]


class FakeCard:
    def __init__(self, aps, initiator=INITIATOR, connected=False):
        self.clock, self.closed = VirtualClock(100.0), threading.Event()
        self.interface = Interface("wlan0", 3, STATION, USABLE_MHZ, initiator)
        self.initiator, self.connected = initiator, connected
        self.air = {ap.address: ap.freq_mhz for ap in aps}
        self.rss_dbm = {}
        self.mute, self.hanging = set(), set()
        self.scan_error = self.range_error = None
        self.legal_mhz, self.channel_s = 160, 0.05
        self.scanned, self.asked, self.away = [], [], []
        self._cache = {}

    def radio(self, aps):
        return LinuxRadio(self, aps and site_addresses(aps), self.clock)

    def during(self, events, duration_s):
        """What the radio yields until its first event after this time."""
        until_s, found = self.clock.now_s() + duration_s, []
        while self.clock.now_s() < until_s:
            found.append(next(events))
        return found

    def _spend(self, duration_s):
        self.away.append((self.clock.now_s(), duration_s))
        self.clock.sleep_until(self.clock.now_s() + duration_s)

    def refresh(self):
        if self.scan_error:
            raise os_error(self.scan_error)

    def scan(self, freqs_mhz):
        assert freqs_mhz and set(freqs_mhz) <= USABLE_MHZ
        self.scanned.append(list(freqs_mhz))
        self._spend(self.channel_s * len(freqs_mhz))
        for bssid, freq_mhz in self.air.items():
            if freq_mhz in freqs_mhz:
                elements = ap_elements(freq_mhz, 160 if freq_mhz > 5000 else 20)
                level = self.rss_dbm.get(bssid, -60.0)
                bss = Bss(self.clock.now_s(), bssid, level, freq_mhz, elements)
                self._cache[bssid, freq_mhz] = bss
        return Sweep(list(self._cache.values()), frozenset(freqs_mhz), self.connected)

    def range(self, peers):
        assert 0 < len(peers) <= self.initiator.max_peers
        if self.range_error or self.scan_error:
            raise os_error(self.range_error or self.scan_error)
        if any(peer.channel.width_mhz > self.legal_mhz for peer in peers):
            raise os_error(errno.EINVAL)
        self.asked.extend(peers)
        if self.hanging & {peer.bssid for peer in peers}:
            self._spend(1.2)
            return []
        self._spend(PEER_S * len(peers))
        now_s = self.clock.now_s()
        return [
            Reading(now_s, bssid) if bssid in self.mute else Reading(now_s, bssid, -60.0, 5.0)
            for bssid, _ in peers
        ]
