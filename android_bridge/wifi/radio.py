"""The phone's radio: schedules sweeps and ranging requests, and reports outages."""

import collections
import contextlib
import math
from typing import AbstractSet, Any, Deque, Iterator, Optional, Union

from android_bridge.sensors import DRAIN_INTERVAL_S, StepSensors
from android_bridge.wifi import records
from android_bridge.wifi.peers import RttResponders
from edge.cached import CacheFilter
from edge.clock import Clock
from edge.estimator.cadence import RANGING_INTERVAL_S, SWEEP_INTERVAL_S
from edge.scan import Event, Scan
from edge.sources.radio import Outage, Radio

BAD_MANIFEST = "the app's manifest lacks ACCESS_WIFI_STATE or CHANGE_WIFI_STATE"
NO_PERMISSION = "the app lacks the precise location permission; grant it in Settings"
LOCATION_OFF = "Location is off; turn it on"
IN_BACKGROUND = "Android withholds location from the app in the background; open the app"
WIFI_OFF = "Wi-Fi is off; turn it on"
DOZE = "the phone is in Doze; move it or wake it"
# What stops both scanning and ranging, indexed by WifiShim.obstacle().
OBSTACLES = (None, BAD_MANIFEST, NO_PERMISSION, LOCATION_OFF, IN_BACKGROUND, WIFI_OFF, DOZE)
THROTTLED = "Android is throttling Wi-Fi scans; waiting for the next one allowed"
SWEEP_FAILED = "the Wi-Fi scan failed; waiting for the next one"
RANGING_FAILED = "Android refuses or fails ranging requests; retrying"
RANGING_CACHED = "the phone returns only old ranges"
WAITING = "waiting for the next Wi-Fi scan"

_CHECK_S = 1.0  # between checks for an obstacle, which each take several system calls
_RETRY_SWEEP_S = 5.0
_RETRY_BURST_S = 1.0
_BURST_TIMEOUT_S = 6.0  # Android's own timeout is 5 s
_THROTTLE_SCANS = 4
_THROTTLE_WINDOW_S = 122.0  # Android's 120 s, plus a margin for the delay of a request
_THROTTLED_INTERVAL_S = _THROTTLE_WINDOW_S / _THROTTLE_SCANS


class Throttle:
    """Counts recent scans. Radios share one, because Android's count survives their restarts."""

    def __init__(self) -> None:
        self._granted_s: Deque[float] = collections.deque(
            [-math.inf] * _THROTTLE_SCANS, maxlen=_THROTTLE_SCANS
        )

    def allows(self, now_s: float) -> bool:
        return now_s >= self._granted_s[0] + _THROTTLE_WINDOW_S - 1e-6

    def count(self, now_s: float) -> None:
        self._granted_s.append(now_s)


class AndroidRadio(Radio):
    """Drives a WifiShim. All of its times are on the boot clock."""

    ranging_interval_s = RANGING_INTERVAL_S

    def __init__(
        self,
        shim: Any,
        wanted: Optional[AbstractSet[str]],
        throttle: Throttle,
        clock: Clock,
        steps: Optional[StepSensors] = None,
    ) -> None:
        """`shim` is a new WifiShim. `wanted` holds the addresses to range; None means any.

        With `steps`, it also yields motion, even during an outage.
        """
        self._shim, self._throttle, self._clock, self._steps = shim, throttle, clock, steps
        self._peers, self._cache = RttResponders(wanted), CacheFilter()
        self._max_peers = shim.maxPeers()
        self._open = True
        self._obstacle: Optional[str] = WAITING
        self._sweep_error: Optional[str] = None
        self._burst_error: Optional[str] = None
        self._check_due_s = self._sweep_due_s = self._burst_due_s = -math.inf
        self._answer_due_s: Optional[float] = None  # set while a ranging request is out

    def scans(self) -> Iterator[Union[Event, Outage]]:
        self._shim.open()
        with contextlib.ExitStack() as opened:
            opened.callback(lambda: self._shim.close())  # a late look-up; see _receive
            steps = opened.enter_context(self._steps) if self._steps else None
            reported = None
            while self._open:
                wait_s = self._start_due(self._clock.now_s())
                error = self._obstacle or self._sweep_error or self._burst_error
                if error != reported:
                    reported = error
                    yield Outage(error or WAITING)
                scan = self._receive(min(wait_s, DRAIN_INTERVAL_S) if steps else wait_s)
                if steps:
                    yield from steps.take()
                if scan:
                    reported = None  # a scan clears the outage, so a lasting one is reported again
                    yield scan

    def close(self) -> None:
        self._open = False
        self._shim.wake()

    def _start_due(self, now_s: float) -> float:
        """Starts any check, sweep or burst that is due. Returns the seconds until the next."""
        if now_s >= self._check_due_s:
            self._check_obstacle(now_s)
        if self._obstacle:
            return self._check_due_s - now_s
        if now_s >= self._sweep_due_s:
            self._start_sweep(now_s)
        if self._answer_due_s is not None and now_s >= self._answer_due_s:
            self._burst_failed(now_s)
        if self._answer_due_s is None and now_s >= self._burst_due_s:
            self._start_burst(now_s)
        ranging_s = self._burst_due_s if self._answer_due_s is None else self._answer_due_s
        return min(self._check_due_s, self._sweep_due_s, ranging_s) - now_s

    def _check_obstacle(self, now_s: float) -> None:
        before, self._obstacle = self._obstacle, OBSTACLES[self._shim.obstacle()]
        self._check_due_s = now_s + _CHECK_S
        if before and not self._obstacle:
            self._sweep_error = self._burst_error = None
            self._sweep_due_s = now_s
            self._shim.readCache()

    def _start_sweep(self, now_s: float) -> None:
        throttled = self._shim.scansAreThrottled()
        if throttled and not self._throttle.allows(now_s):
            self._sweep_error, self._sweep_due_s = THROTTLED, now_s + _CHECK_S
        elif self._shim.startScan():
            self._throttle.count(now_s)
            self._sweep_error = None
            self._sweep_due_s = now_s + (_THROTTLED_INTERVAL_S if throttled else SWEEP_INTERVAL_S)
        else:
            self._check_obstacle(now_s)
            self._sweep_error = THROTTLED if throttled else SWEEP_FAILED
            self._sweep_due_s = now_s + _RETRY_SWEEP_S

    def _start_burst(self, now_s: float) -> None:
        if not self._max_peers:
            self._burst_due_s = math.inf
            return
        # Deadlines are absolute, so late wake-ups do not slow the rate. A stall resets them.
        due_s = self._burst_due_s + self.ranging_interval_s
        self._burst_due_s = due_s if due_s > now_s else now_s + self.ranging_interval_s
        addresses = ",".join(self._peers.choose(self._max_peers, now_s))
        if not addresses:
            self._burst_due_s = min(now_s + RANGING_INTERVAL_S, self._peers.next_ready_s(now_s))
        elif self._shim.startRanging(addresses):
            self._answer_due_s = now_s + _BURST_TIMEOUT_S
        else:
            self._burst_failed(now_s)

    def _burst_failed(self, now_s: float) -> None:
        self._check_obstacle(now_s)  # an obstacle would explain the failure better
        self._burst_error, self._answer_due_s = RANGING_FAILED, None
        self._burst_due_s = now_s + _RETRY_BURST_S

    def _receive(self, wait_s: float) -> Optional[Scan]:
        # pyjnius shares one method object among all shims, and binds it at look-up. The argument is
        # computed first, so that no other radio's thread can rebind it before the call.
        timeout_ms = math.ceil(1000 * wait_s)
        packed = self._shim.poll(timeout_ms)
        if packed is None:
            return None
        record = records.unpack_record(packed.tostring())
        if record.kind == records.BURST:
            scan = records.fresh_burst(record, self._cache)
            self._burst_error = None if scan else RANGING_CACHED
            self._answer_due_s = None
            self._peers.note_ranges(scan.readings if scan else ())
            self._peers.note_ready(record.ready_s)
            return scan
        if record.kind == records.BURST_FAILED:
            self._burst_failed(self._clock.now_s())
        elif record.kind == records.SWEEP_FAILED:
            self._sweep_error = self._sweep_error or SWEEP_FAILED
        self._peers.note_beacons(record.responders)
        return self._sweep(record) if record.kind == records.SWEEP else None

    def _sweep(self, record: records.Record) -> Optional[Scan]:
        # Without access to location, Android lists no APs. That must not count as an empty sweep.
        self._check_obstacle(self._clock.now_s())
        scan = None if self._obstacle else records.fresh_sweep(record, self._cache)
        if scan:
            self._sweep_error = None
        return scan
