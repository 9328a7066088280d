"""Schedules scans and ranging on one card, leaving time for the robot's own connection."""

import errno
import math
from typing import Dict, Iterator, List, Optional, Set, Union

from edge.clock import Clock
from edge.estimator.cadence import RANGING_INTERVAL_S
from edge.scan import MAX_SWEEP_S, PARTIAL, RANGING, Reading, Scan
from edge.site import AccessPoint
from edge.sources.radio import Outage, Radio
from jetson.wifi.bss import Bss
from jetson.wifi.card import POLL_S, Card
from jetson.wifi.channel_plan import ChannelPlan
from jetson.wifi.peers import FtmPeers

OFF_CHANNEL_SHARE = 0.5  # the largest share of the time that we take from a connection
SLICE_CHANNELS = 4  # while connected, a scan is split into slices of this many channels
_SCAN_INTERVAL_S = 1.0
_RANGING_PHASE_S = 3.0  # ranging then pauses for a scan, since the floor comes from scans
_MAX_REST_S = 2.0  # a longer request means a hung driver or suspension, not time off the channel
_RETRY_S, _BUSY_RETRY_S = 1.0, 0.3
_AGE_ERROR_S = 0.02  # the kernel counts ages in ticks of up to 10 ms
_SLOW_DUMP_S = 0.25  # how much older a slow dump of the kernel's cache can make an entry look


def describe_trouble(name: str, error: OSError) -> str:
    if error.errno == errno.ENETDOWN:
        return (
            f"{name} is down; if it stays so: sudo rfkill unblock wifi; sudo ip link set {name} up"
        )
    if error.errno in (errno.ENODEV, errno.ENXIO, errno.ENOENT):
        return f"{name} is gone; waiting for its driver"
    if error.errno == errno.EBUSY:
        return f"{name} is busy with another program's scan or connection"
    return f"{name} cannot scan: {error.strerror or error}"


class LinuxRadio(Radio):
    """Alternates scans with bursts of ranging, and retries after any failure of the card."""

    def __init__(self, card: Card, site: Optional[Dict[str, AccessPoint]], clock: Clock) -> None:
        """`site` holds the APs to report, by address. A survey passes None, to get them all."""
        self._card, self._site, self._clock = card, site, clock
        self._plan, self._peers = ChannelPlan(site), FtmPeers(site)
        self._connected = True  # until a scan shows otherwise
        self._rest_until_s = self._scanned_s = -math.inf

    def close(self) -> None:
        self._card.closed.set()

    def scans(self) -> Iterator[Union[Scan, Outage]]:
        closed = self._card.closed
        while not closed.is_set():
            started_s = self._clock.now_s()
            try:
                scan = self.scan()
            except OSError as error:
                if not closed.is_set():
                    yield Outage(describe_trouble(self._card.interface.name, error))
                busy = error.errno == errno.EBUSY
                self._wait(self._clock.now_s() + (_BUSY_RETRY_S if busy else _RETRY_S))
                continue
            if not closed.is_set():
                yield scan
                yield from self._bursts(self._clock.now_s() + _RANGING_PHASE_S)
            self._wait(started_s + _SCAN_INTERVAL_S)

    def scan(self) -> Scan:
        """Runs one scan. It does not range between slices, or their levels would look cached."""
        self._card.refresh()
        usable_mhz = self._card.interface.freqs_mhz
        if not usable_mhz:
            raise OSError(errno.EINVAL, "every channel is disabled")
        self._wait(max(self._rest_until_s, self._scanned_s + 2 * _AGE_ERROR_S))
        started_s = self._clock.now_s()
        # Anything heard before the last scan ended may have been reported with it.
        since_s = max(started_s - _SLOW_DUMP_S, self._scanned_s + _AGE_ERROR_S)
        waiting_mhz = self._plan.channels_mhz(usable_mhz, started_s)
        newest: Dict[str, Bss] = {}
        covered_mhz: Set[int] = set()
        while waiting_mhz and self._wait(self._rest_until_s):
            count = SLICE_CHANNELS if self._connected else len(waiting_mhz)
            request_s = self._clock.now_s()
            try:
                sweep = self._card.scan(waiting_mhz[:count])
                self._connected = sweep.connected
            finally:
                self._schedule_rest(request_s)
            del waiting_mhz[:count]
            covered_mhz |= sweep.covered_mhz
            # An AP that has changed channel is in the kernel's cache twice.
            for bss in sorted(sweep.heard):
                if bss.time_s >= since_s and (self._site is None or bss.bssid in self._site):
                    newest[bss.bssid] = bss
        heard = list(newest.values())
        self._scanned_s = now_s = self._clock.now_s()
        self._peers.observe(heard, now_s)
        kind = self._plan.observe(heard, covered_mhz, usable_mhz, now_s)
        time_s = max((bss.time_s for bss in heard), default=now_s)
        if self._site and any(time_s - bss.time_s > MAX_SWEEP_S for bss in heard):
            kind = PARTIAL  # the localizer drops such old readings, but their APs are not absent
        return Scan(time_s, kind, [bss.reading() for bss in heard], now_s - started_s)

    def _bursts(self, until_s: float) -> Iterator[Scan]:
        due_s = self._clock.now_s()
        while self._card.initiator and due_s < until_s and self._wait(due_s):
            try:
                burst = self.burst()
                if burst is None:
                    return
                if burst.readings:
                    yield burst
            except OSError as error:
                if error.errno != errno.EBUSY:
                    return  # RSSI carries on, and the next scan reports what is wrong with the card
            due_s = max(due_s + RANGING_INTERVAL_S, self._clock.now_s(), self._rest_until_s)
        self._wait(min(due_s, until_s))

    def burst(self) -> Optional[Scan]:
        """Ranges the APs that recent scans heard. Returns None if there is no AP to range."""
        initiator, started_s = self._card.initiator, self._clock.now_s()
        batches = self._peers.batches(initiator, started_s) if initiator else []
        if not batches:
            return None
        readings: List[Reading] = []
        for batch in batches:
            if not self._wait(self._rest_until_s):
                break
            request_s = self._clock.now_s()
            try:
                results = self._card.range(batch)
                readings += self._peers.note_results(batch, results, self._clock.now_s())
            except OSError as error:
                if error.errno == errno.EINVAL:
                    self._peers.note_refusal(batch, self._clock.now_s())
                elif readings:
                    break
                else:
                    raise
            finally:
                self._schedule_rest(request_s)
        now_s = self._clock.now_s()
        time_s = max((reading.time_s for reading in readings), default=now_s)
        return Scan(time_s, RANGING, readings, now_s - started_s)

    def _schedule_rest(self, request_s: float) -> None:
        """After a request that began at `request_s`, gives a connection its share of the time."""
        away_s = self._clock.now_s() - request_s
        rest_s = min(away_s, _MAX_REST_S) * (1 / OFF_CHANNEL_SHARE - 1) if self._connected else 0.0
        self._rest_until_s = request_s + away_s + rest_s

    def _wait(self, until_s: float) -> bool:
        """Sleeps until then. Returns False, early, if the radio is closed."""
        while self._clock.now_s() < until_s and not self._card.closed.is_set():
            self._clock.sleep_until(min(until_s, self._clock.now_s() + POLL_S))
        return not self._card.closed.is_set()
