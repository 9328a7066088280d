"""Scans in, a fix out. No I/O, threads or clock: evaluation and every device run this class."""

import math
from typing import Optional, Sequence

from edge.bundle.archive import Bundle
from edge.cached import CacheFilter
from edge.constants import FORGET_S
from edge.estimator.belief import Belief
from edge.estimator.cadence import Silence
from edge.estimator.diagnosis import Diagnosis
from edge.estimator.hint import Hint, PendingHint, unconfirmed_fix
from edge.estimator.odometry import Odometry
from edge.estimator.parameters import DEFAULTS, Parameters
from edge.estimator.profile import Profile
from edge.estimator.sensors import Sensors
from edge.estimator.status import aged, read_fix, with_motion
from edge.estimator.trimming import Trimmer
from edge.features.rolling import MIN_STEP_S
from edge.fix import NO_FIX, NO_KNOWN_AP, NO_READINGS, SILENCE, UNSUPPORTED_READINGS, Fix, Reason
from edge.inference.backend import NetworkLoader
from edge.plans.earth import to_degrees
from edge.scan import FULL, MAX_SWEEP_S, Event, Motion, Scan
from edge.site import ap_index

_NO_READINGS = Fix(None, NO_FIX).because(Reason(NO_READINGS, "no readings yet"))
_SILENT = Fix(None, NO_FIX).because(Reason(SILENCE, f"no readings for over {FORGET_S:g} s"))
_UNSUPPORTED = "the bundle has no map for the kind of readings that this radio gives"


class Localizer:
    """Takes events one by one, in their order, so that the tick rate cannot change a fix."""

    def __init__(
        self,
        bundle: Bundle,
        load: NetworkLoader,
        profile: Optional[Profile] = None,
        parameters: Parameters = DEFAULTS,
    ) -> None:
        self._bundle, self._profile, self._parameters = bundle, profile or Profile(), parameters
        self._ap_numbers = ap_index(bundle.aps)
        self._trimmer = Trimmer(self._ap_numbers)
        self._sensors = Sensors(bundle, load, parameters)
        self.start_over()

    def start_over(self) -> None:
        """Becomes as new, without reading the maps again: all that it has learned is forgotten."""
        self.diagnosis = Diagnosis(self._parameters, self._profile)
        self.reset()

    def reset(self) -> None:
        """Starts afresh, on a clock that may be a new one. Offsets and suspicions are kept."""
        self._cache, self._silence = CacheFilter(self._ap_numbers), Silence()
        self._odometry, self._known_s = Odometry(), -math.inf
        self._since_s = -math.inf  # older readings are of another place
        self._forget(_NO_READINGS)

    def relocate(self, hint: Optional[Hint], now_s: float) -> None:
        """Forgets the position and the readings so far, as after being carried or set in a dock."""
        self._since_s = now_s
        self._forget(_NO_READINGS)
        self._belief.hint = hint and PendingHint(hint, self._odometry)

    @property
    def belief(self) -> Belief:
        return self._belief

    @property
    def newest_motion(self) -> Optional[Motion]:
        return self._odometry.newest

    def _forget(self, no_fix: Fix) -> None:
        self._sensors.reset()
        self.diagnosis.reset()
        self._belief = Belief(
            self._parameters, self._bundle, self._sensors, self._odometry, self.diagnosis
        )
        self._no_fix: Optional[Fix] = no_fix  # in place of the belief's

    def update(self, events: Sequence[Event], now_s: float) -> Fix:
        """`events` are those since the last call, as they came. `now_s` is on their clock."""
        self.add(events, now_s)
        self._forget_by(now_s)
        hint = self._belief.hint
        if hint and self._no_fix is _NO_READINGS:
            return unconfirmed_fix(hint.at(now_s)[0], self._bundle)
        return self._no_fix or self._fix(now_s)

    def add(self, events: Sequence[Event], now_s: float) -> None:
        """The work of `update`, without reading a fix."""
        for event in events:
            self._forget_by(min(event.time_s, now_s))
            if isinstance(event, Scan):
                self._take(event, now_s)
            elif self._odometry.add(event, now_s):
                self._belief.follow_odometry(event.time_s)

    def _forget_by(self, time_s: float) -> None:
        if FORGET_S < time_s - self._belief.heard_s < math.inf:
            self._forget(_SILENT)
        hint = self._belief.hint
        if hint:
            hint.follow(time_s)
            if time_s - hint.given_s > FORGET_S:
                self._belief.hint = None

    def _take(self, scan: Scan, now_s: float) -> None:
        earliest_s, latest_s = max(scan.time_s - MAX_SWEEP_S, self._since_s), now_s + MAX_SWEEP_S
        fresh = self._cache.fresh(scan.kind, self._trimmer.readings(scan), earliest_s, latest_s)
        if fresh.known or scan.time_s < self._since_s:
            self._known_s = scan.time_s
        elif scan.kind == FULL and abs(scan.time_s - self._known_s) >= MIN_STEP_S:
            self._no_fix = Fix(scan.time_s, NO_FIX).because(
                Reason(NO_KNOWN_AP, "no known AP was heard")
            )
        if not (fresh.ranges_m or fresh.rss_dbm):
            return
        if self._belief.observe(fresh):
            self._silence.end(fresh.time_s, bool(fresh.ranges_m))
            self._no_fix = None
        elif self._belief.heard_s == -math.inf:
            self._no_fix = Fix(None, NO_FIX).because(Reason(UNSUPPORTED_READINGS, _UNSUPPORTED))

    def _fix(self, now_s: float) -> Fix:
        belief, bundle, diagnosis = self._belief, self._bundle, self.diagnosis
        found = belief.estimate(now_s)
        assert found
        fix = read_fix(found, belief, bundle, self._sensors, diagnosis)
        fix = aged(with_motion(fix, found, self._odometry, now_s), self._silence, now_s)
        frame = bundle.georeferences[found.floor]
        if not frame or fix.x_m is None:
            return fix
        lat_deg, lon_deg = to_degrees(frame, fix.x_m, fix.y_m)
        return fix._replace(lat_deg=float(lat_deg), lon_deg=float(lon_deg))
