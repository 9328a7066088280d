"""One scan or one ranging request on a Wi-Fi card, over nl80211. Trouble is an OSError."""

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
    attribute,
    failure,
    inside,
    items,
    nest,
    number,
    packed,
)

_GET_SCAN, _SCAN_DONE, _SCAN_ABORTED = 32, 34, 35
_START_RANGING, _RANGING_RESULT, _RANGING_DONE = 131, 132, 133
_SCAN_FREQS, _SCAN_SSIDS, _BSS, _TIMEOUT_MS = 44, 45, 47, 272
_BSSID, _FREQ, _ELEMENTS, _SIGNAL_MBM, _STATUS, _AGE_MS, _SEEN_NS = 1, 2, 6, 7, 9, 10, 15
_SCAN_WAIT_S = 20.0
_RANGING_S = 1.0  # Intel's own limit is 25 s
POLL_S = 0.2  # how soon a wait notices that the radio was closed


class Sweep(NamedTuple):
    heard: Sequence[Bss]  # the kernel's whole cache, so each entry's time matters
    covered_mhz: FrozenSet[int]
    connected: bool  # the card also carries a connection


class Card:
    """Each request has a socket of its own, so no late answer is taken for the next one's."""

    def __init__(self, interface: Interface, clock: Clock) -> None:
        self.interface = interface
        self.closed = threading.Event()
        self._clock = clock

    @property
    def initiator(self) -> Optional[ftm.Initiator]:
        return self.interface.initiator

    def refresh(self) -> None:
        """A restarted driver has a new index, and a new country has other channels."""
        self.interface = find_interface(self.interface.name)

    def scan(self, freqs_mhz: Sequence[int]) -> Sweep:
        with Netlink("nl80211", "scan") as link:
            self._trigger(link, freqs_mhz)
            covered_mhz = self._await_scan(link)
            asked_s = self._clock.now_s()
            replies = link.call(_GET_SCAN, packed(IFINDEX, self.interface.ifindex), dump=True)
        entries = [inside(reply, _BSS) for reply in replies]
        heard = [_read_bss(entry, asked_s, self._clock.now_s()) for entry in entries]
        return Sweep(list(filter(None, heard)), covered_mhz, any(_STATUS in e for e in entries))

    def _trigger(self, link: Netlink, freqs_mhz: Sequence[int]) -> None:
        link.call(
            TRIGGER_SCAN,
            packed(IFINDEX, self.interface.ifindex),
            nest(_SCAN_FREQS, *(packed(at, freq_mhz) for at, freq_mhz in enumerate(freqs_mhz, 1))),
            # The empty SSID makes the scan active where that is allowed, and so much shorter.
            nest(_SCAN_SSIDS, attribute(1)),
        )

    def _await_scan(self, link: Netlink) -> FrozenSet[int]:
        """The channels that the kernel says it covered."""
        started = False
        for command, facts in self._events(link, _SCAN_WAIT_S):
            if number(facts, IFINDEX) != self.interface.ifindex:
                continue
            started = started or command == TRIGGER_SCAN
            if started and command == _SCAN_ABORTED:
                raise failure(errno.ECANCELED)
            if started and command == _SCAN_DONE:
                listed = items(facts.get(_SCAN_FREQS, b""))
                return frozenset(number({0: body}, 0) or 0 for _, body in listed)
        raise failure(errno.ETIMEDOUT)

    def range(self, peers: Sequence[ftm.Peer]) -> List[Reading]:
        """A peer of which the card said nothing in time has no reading."""
        assert self.initiator
        asked_s = self._clock.now_s()
        readings: List[Reading] = []
        with Netlink("nl80211") as link:  # closing it aborts a request that still runs
            link.call(
                _START_RANGING,
                packed(IFINDEX, self.interface.ifindex),
                packed(_TIMEOUT_MS, round(1000 * _RANGING_S)),
                ftm.request(self.initiator, peers),
            )
            for command, facts in self._events(link, _RANGING_S + POLL_S):
                if command == _RANGING_DONE:
                    break
                if command == _RANGING_RESULT:
                    readings.extend(ftm.results(facts, asked_s, self._clock.now_s()))
        return readings

    def _events(self, link: Netlink, wait_s: float) -> Iterator[Message]:
        deadline_s = self._clock.now_s() + wait_s
        while self._clock.now_s() < deadline_s and not self.closed.is_set():
            message = link.event(POLL_S)
            if message:
                yield message


def _read_bss(entry: Attributes, asked_s: float, now_s: float) -> Optional[Bss]:
    address, freq_mhz = entry.get(_BSSID, b""), number(entry, _FREQ)
    rss_dbm, age_ms = (number(entry, _SIGNAL_MBM, "i") or 0) / 100, number(entry, _AGE_MS)
    if len(address) != 6 or not freq_mhz or not MIN_RSS_DBM < rss_dbm < MAX_RSS_DBM:
        return None
    time_s = (number(entry, _SEEN_NS, "Q") or 0) / 1e9
    if not 0 < time_s <= now_s:
        if age_ms is None:
            return None
        # Counted from before the dump, so that a slow one can only make an entry look older.
        time_s = asked_s - age_ms / 1000
    return Bss(time_s, address_text(address), rss_dbm, freq_mhz, entry.get(_ELEMENTS, b""))
