"""The phone's radio: paces sweeps and ranging requests, and says why it hears nothing."""

import contextlib
import math
from typing import AbstractSet, Any, Iterator, Optional, Union

from android_bridge.sensors import DRAIN_INTERVAL_S, StepSensors
from android_bridge.wifi import records
from android_bridge.wifi.freshness import NewResults
from android_bridge.wifi.peers import RttResponders
from android_bridge.wifi.throttle import THROTTLED_INTERVAL_S, Throttle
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
# Indexed by WifiShim.obstacle().
OBSTACLES = (None, BAD_MANIFEST, NO_PERMISSION, LOCATION_OFF, IN_BACKGROUND, WIFI_OFF, DOZE)
THROTTLED = "Android is throttling Wi-Fi scans; waiting for the next one allowed"
SWEEP_FAILED = "the Wi-Fi scan failed; waiting for the next one"
RANGING_FAILED = "Android refuses or fails ranging requests; retrying"
RANGING_CACHED = "the phone returns only old ranges"
WAITING = "waiting for the next Wi-Fi scan"

_CHECK_S = 1.0  # a check is several calls into system services
_RETRY_SWEEP_S = 5.0
_RETRY_BURST_S = 1.0
_BURST_TIMEOUT_S = 6.0  # Android's own is 5 s


class AndroidRadio(Radio):
    def __init__(
        self,
        shim: Any,
        wanted: Optional[AbstractSet[str]],
        throttle: Throttle,
        clock: Clock,
        ranging_interval_s: float = RANGING_INTERVAL_S,
        steps: Optional[StepSensors] = None,
    ) -> None:
        """`shim` is a new WifiShim. `wanted` holds the addresses to range; None means any.

        With `steps`, motion comes between the scans, and carries on through an outage.
        """
        self._shim, self._throttle, self._clock = shim, throttle, clock
        self._ranging_interval_s, self._steps = ranging_interval_s, steps
        self._peers, self._freshness = RttResponders(wanted), NewResults()
        self._max_peers = shim.maxPeers()
        self._open = True
        self._obstacle: Optional[str] = WAITING
        self._sweep_trouble: Optional[str] = None
        self._burst_trouble: Optional[str] = None
        self._check_due_s = self._sweep_due_s = self._burst_due_s = -math.inf
        self._answer_due_s: Optional[float] = None  # while a request is out

    def scans(self) -> Iterator[Union[Event, Outage]]:
        self._shim.open()
        with contextlib.ExitStack() as opened:
            opened.callback(lambda: self._shim.close())  # looked up late: see _receive
            steps = opened.enter_context(self._steps) if self._steps else None
            told = None
            while self._open:
                wait_s = self._ask(self._clock.now_s())
                trouble = self._obstacle or self._sweep_trouble or self._burst_trouble
                if trouble != told:
                    told = trouble
                    yield Outage(trouble or WAITING)
                scan = self._receive(min(wait_s, DRAIN_INTERVAL_S) if steps else wait_s)
                if steps:
                    yield from steps.take()
                if scan:
                    told = None  # a scan ends the outage, so one that lasts is told again
                    yield scan

    def close(self) -> None:
        self._open = False
        self._shim.wake()

    def _ask(self, now_s: float) -> float:
        """Starts what is due, and returns the seconds until more is."""
        if now_s >= self._check_due_s:
            self._check(now_s)
        if self._obstacle:
            return self._check_due_s - now_s
        if now_s >= self._sweep_due_s:
            self._ask_sweep(now_s)
        if self._answer_due_s is not None and now_s >= self._answer_due_s:
            self._burst_failed(now_s)
        if self._answer_due_s is None and now_s >= self._burst_due_s:
            self._ask_burst(now_s)
        ranging_s = self._burst_due_s if self._answer_due_s is None else self._answer_due_s
        return min(self._check_due_s, self._sweep_due_s, ranging_s) - now_s

    def _check(self, now_s: float) -> None:
        before, self._obstacle = self._obstacle, OBSTACLES[self._shim.obstacle()]
        self._check_due_s = now_s + _CHECK_S
        if before and not self._obstacle:
            self._sweep_trouble = self._burst_trouble = None
            self._sweep_due_s = now_s
            self._shim.readCache()

    def _ask_sweep(self, now_s: float) -> None:
        throttled = self._shim.scansAreThrottled()
        if throttled and not self._throttle.allows(now_s):
            self._sweep_trouble, self._sweep_due_s = THROTTLED, now_s + _CHECK_S
        elif self._shim.startScan():
            self._throttle.count(now_s)
            self._sweep_trouble = None
            self._sweep_due_s = now_s + (THROTTLED_INTERVAL_S if throttled else SWEEP_INTERVAL_S)
        else:
            self._check(now_s)
            self._sweep_trouble = THROTTLED if throttled else SWEEP_FAILED
            self._sweep_due_s = now_s + _RETRY_SWEEP_S

    def _ask_burst(self, now_s: float) -> None:
        if not self._max_peers:
            self._burst_due_s = math.inf
            return
        # On a grid, so that late wake-ups do not slow the rate; after a stall the grid moves.
        due_s = self._burst_due_s + self._ranging_interval_s
        self._burst_due_s = due_s if due_s > now_s else now_s + self._ranging_interval_s
        addresses = ",".join(self._peers.choose(self._max_peers, now_s))
        if not addresses:
            self._burst_due_s = min(now_s + RANGING_INTERVAL_S, self._peers.next_ready_s(now_s))
        elif self._shim.startRanging(addresses):
            self._answer_due_s = now_s + _BURST_TIMEOUT_S
        else:
            self._burst_failed(now_s)

    def _burst_failed(self, now_s: float) -> None:
        self._check(now_s)  # the cause may be one with a better name
        self._burst_trouble, self._answer_due_s = RANGING_FAILED, None
        self._burst_due_s = now_s + _RETRY_BURST_S

    def _receive(self, wait_s: float) -> Optional[Scan]:
        # pyjnius shares one method object among all shims, and binds it at look-up. Arguments are
        # computed first, so that no other radio's thread can run between look-up and call.
        timeout_ms = math.ceil(1000 * wait_s)
        packed = self._shim.poll(timeout_ms)
        if packed is None:
            return None
        record = records.unpack_record(packed.tostring())
        if record.kind == records.BURST:
            scan = self._freshness.burst(record)
            self._burst_trouble, self._answer_due_s = None if scan else RANGING_CACHED, None
            self._peers.note_ranges(scan.readings if scan else ())
            self._peers.note_ready(record.ready_s)
            return scan
        if record.kind == records.BURST_FAILED:
            self._burst_failed(self._clock.now_s())
        elif record.kind == records.SWEEP_FAILED:
            self._sweep_trouble = self._sweep_trouble or SWEEP_FAILED
        self._peers.note_beacons(record.responders)
        return self._sweep(record) if record.kind == records.SWEEP else None

    def _sweep(self, record: records.Record) -> Optional[Scan]:
        # Without access to location the list is empty, which must not pass for a place without APs.
        self._check(self._clock.now_s())
        scan = None if self._obstacle else self._freshness.sweep(record)
        if scan:
            self._sweep_trouble = None
        return scan
