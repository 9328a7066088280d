"""Thins out what is recorded while the device stands still."""

import collections
import math
from typing import Deque, Dict, List, Optional

from edge.scan import RANGE, RSS, SANE, Event, Motion, Scan

PARKED_S = 30.0  # a device is parked once it has not moved for this long
_LEAD_S = 10.0  # a departure is detected late, so this much of the time before it is written too
_MOVED_M, _MOVED_RAD = 0.3, 0.3  # thresholds on odometry
_MOVED = {RSS: 3.5, RANGE: 0.7}  # thresholds, in dB and m, on the mean change of smoothed readings
_GAIN = 0.25  # the weight of a new reading in that exponential smoothing
_FAINT_DBM = -85.0  # weaker levels are ignored
_MAX_APS = 5000  # so that passing hotspots cannot fill the memory


class _Drift:
    """Detects movement from the change in one quantity's readings since the last movement."""

    def __init__(self, quantity: str) -> None:
        self._quantity = quantity
        self._smoothed: Dict[str, float] = {}
        self._anchor: Dict[str, float] = {}

    def reset_anchor(self) -> None:
        self._anchor = {}
        if len(self._smoothed) > _MAX_APS:
            self._smoothed = {}

    def moved(self, scan: Scan) -> bool:
        low, high = SANE[self._quantity]
        had_anchor = bool(self._anchor)
        changes, new_aps = [], 0
        for reading in scan.readings:
            name, value = reading.bssid, getattr(reading, self._quantity)
            if value is not None and max(low, _FAINT_DBM) < value < high:
                new_aps += name not in self._anchor
                before = self._smoothed.get(name, value)
                now = self._smoothed[name] = before + _GAIN * (value - before)
                changes.append(abs(now - self._anchor.setdefault(name, now)))
        mostly_new = had_anchor and len(changes) >= 2 and new_aps > 2 * len(changes) / 3
        if mostly_new or len(self._anchor) > _MAX_APS:
            return True
        return sum(changes) > _MOVED[self._quantity] * (len(changes) - new_aps)


class Parking:
    """While parked, keeps one scan of each kind per `interval_s`, and the pose before that scan."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._drifts = interval_s, [_Drift(RSS), _Drift(RANGE)]
        self._pose: Optional[Motion] = None  # at the last movement
        self._moved_s: Optional[float] = None
        self._passed_s: Dict[str, float] = {}  # when each kind of scan was last kept
        self._held: Deque[Event] = collections.deque()

    def thin(self, event: Event) -> List[Event]:
        """Returns the events to record now, which may include earlier ones that were held back."""
        held, time_s = self._held, event.time_s
        if self._moved(event) or self._moved_s is None:
            self._moved_s = time_s
            for drift in self._drifts:
                drift.reset_anchor()
        if time_s - self._moved_s < PARKED_S:
            passed = [*held, event]
        elif isinstance(event, Scan) and (
            time_s - self._passed_s.get(event.kind, -math.inf) >= self._interval_s
        ):
            poses = [one for one in held if isinstance(one, Motion)]
            passed = [*poses[-1:], event]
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
            verdicts = [drift.moved(event) for drift in self._drifts]  # each must see every scan
            return any(verdicts)
        pose = self._pose
        if (
            pose
            and math.hypot(event.x_m - pose.x_m, event.y_m - pose.y_m) < _MOVED_M
            and math.cos(event.yaw_rad - pose.yaw_rad) > math.cos(_MOVED_RAD)
        ):
            return False
        self._pose = event
        return True
