"""Thins out what is recorded while the device stands still."""

import collections
import math
from typing import Deque, Dict, List, Optional

from edge.scan import RANGE, RSS, SANE, Event, Motion, Scan

PARKED_S = 30.0  # without moving
_LEAD_S = 10.0  # a start takes a while to notice, so this much of the past is written then
_MOVED_M, _MOVED_RAD = 0.3, 0.3  # by odometry
_MOVED = {RSS: 3.5, RANGE: 0.7}  # the mean change of the APs' smoothed readings
_GAIN = 0.25  # of each reading, in that smoothing
_FAINT_DBM = -85.0
_MAX_APS = 5000  # so that passing hotspots cannot fill the memory


class _Drift:
    """How far one quantity's readings have come from where they were last anchored."""

    def __init__(self, quantity: str) -> None:
        self._quantity = quantity
        self._smoothed: Dict[str, float] = {}
        self._anchor: Dict[str, float] = {}

    def anchor(self) -> None:
        self._anchor = {}
        if len(self._smoothed) > _MAX_APS:
            self._smoothed = {}

    def moved(self, scan: Scan) -> bool:
        low, high = SANE[self._quantity]
        changes, unseen = [], 0
        for reading in scan.readings:
            name, value = reading.bssid, getattr(reading, self._quantity)
            if value is not None and max(low, _FAINT_DBM) < value < high:
                unseen += name not in self._anchor
                before = self._smoothed.get(name, value)
                now = self._smoothed[name] = before + _GAIN * (value - before)
                changes.append(abs(now - self._anchor.setdefault(name, now)))
        if len(self._anchor) > _MAX_APS or len(self._anchor) > unseen > 2 * len(changes) / 3 > 1:
            return True
        return sum(changes) > _MOVED[self._quantity] * (len(changes) - unseen)


class Parking:
    """Parked, it passes one scan of each kind in every `interval_s`, with the pose before it."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._drifts = interval_s, [_Drift(RSS), _Drift(RANGE)]
        self._pose: Optional[Motion] = None  # where it last moved
        self._moved_s: Optional[float] = None
        self._passed_s: Dict[str, float] = {}  # by kind
        self._held: Deque[Event] = collections.deque()

    def thin(self, event: Event) -> List[Event]:
        """What to record now."""
        held, time_s = self._held, event.time_s
        if self._moved(event) or self._moved_s is None:
            self._moved_s = time_s
            for drift in self._drifts:
                drift.anchor()
        if time_s - self._moved_s < PARKED_S:
            passed = [*held, event]
        elif isinstance(event, Scan) and (
            time_s - self._passed_s.get(event.kind, -math.inf) >= self._interval_s
        ):
            passed = [*[one for one in held if isinstance(one, Motion)][-1:], event]
        else:
            held.append(event)
            while time_s - held[0].time_s > _LEAD_S:
                held.popleft()
            return []
        held.clear()
        if isinstance(event, Scan):
            self._passed_s[event.kind] = time_s
        return passed

    def _moved(self, event: Event) -> bool:
        if isinstance(event, Scan):
            return sum(drift.moved(event) for drift in self._drifts) > 0
        pose = self._pose
        if (
            pose
            and math.hypot(event.x_m - pose.x_m, event.y_m - pose.y_m) < _MOVED_M
            and math.cos(event.yaw_rad - pose.yaw_rad) > math.cos(_MOVED_RAD)
        ):
            return False
        self._pose = event
        return True
