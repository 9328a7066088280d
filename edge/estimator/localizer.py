"""Turns scans and motion into fixes. Evaluation and every device run this same class."""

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
from edge.estimator.sensors import Sensors
from edge.estimator.status import read_fix
from edge.estimator.trimming import Trimmer
from edge.features.rolling import MIN_STEP_S
from edge.fix import NO_FIX, NO_KNOWN_AP, NO_READINGS, SILENCE, UNSUPPORTED_READINGS, Fix, Reason
from edge.inference.backend import NetworkLoader
from edge.profile import Profile
from edge.scan import FULL, MAX_SWEEP_S, Event, Motion, Scan
from edge.site import ap_index

_NO_READINGS = Fix(None, NO_FIX).because(Reason(NO_READINGS, "no readings yet"))
_SILENT = Fix(None, NO_FIX).because(Reason(SILENCE, f"no readings for over {FORGET_S:g} s"))
_NO_KNOWN_AP = Reason(NO_KNOWN_AP, "no known AP was heard")
_UNSUPPORTED = "the bundle has no map for the kind of readings that this radio gives"


class Localizer:
    """Follows one receiver, with no I/O, threads or clock.

    It takes events one by one, in their order, so that the tick rate cannot change a fix.
    """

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
        self._no_fix: Optional[Fix] = None  # while set, it is reported instead of the belief
        self.start_over()

    def start_over(self) -> None:
        """Forgets everything, like a new localizer, but without reading the maps again."""
        self.diagnosis = Diagnosis(self._parameters, self._profile)
        self.reset()

    def reset(self) -> None:
        """Forgets the position and the time, but keeps the device's offsets and suspected APs."""
        self._cache, self._silence = CacheFilter(self._ap_numbers), Silence()
        self._odometry = Odometry()
        self._known_ap_s = -math.inf  # when a known AP was last heard
        self._relocated_s = -math.inf  # older readings are from another place
        self._forget(_NO_READINGS)

    def relocate(self, hint: Optional[Hint], now_s: float) -> None:
        """Forgets the position and the readings so far, as after being carried or set in a dock."""
        self._relocated_s = now_s
        self._forget(_NO_READINGS)
        self.belief.hint = hint and PendingHint(hint, self._odometry)

    @property
    def newest_motion(self) -> Optional[Motion]:
        return self._odometry.newest

    def update(self, events: Sequence[Event], now_s: float) -> Fix:
        """Adds the events since the last call, and returns the fix at `now_s` on their clock."""
        self.add(events, now_s)
        self._expire(now_s)
        if self.belief.hint and self._no_fix is _NO_READINGS:
            return unconfirmed_fix(self.belief.hint.at(now_s)[0], self._bundle)
        return self._no_fix or read_fix(self.belief, self._silence, now_s)

    def add(self, events: Sequence[Event], now_s: float) -> None:
        """Does the work of `update`, without reading a fix."""
        for event in events:
            self._expire(min(event.time_s, now_s))
            if isinstance(event, Scan):
                self._add_scan(event, now_s)
            elif self._odometry.add(event, now_s):
                self.belief.follow_odometry(event.time_s)

    def _add_scan(self, scan: Scan, now_s: float) -> None:
        earliest_s, latest_s = (
            max(scan.time_s - MAX_SWEEP_S, self._relocated_s),
            now_s + MAX_SWEEP_S,
        )
        fresh = self._cache.fresh(scan.kind, self._trimmer.readings(scan), earliest_s, latest_s)
        if fresh.known or scan.time_s < self._relocated_s:
            self._known_ap_s = scan.time_s
        elif scan.kind == FULL and abs(scan.time_s - self._known_ap_s) >= MIN_STEP_S:
            self._no_fix = Fix(scan.time_s, NO_FIX).because(_NO_KNOWN_AP)
        if not (fresh.ranges_m or fresh.rss_dbm):
            return
        if self.belief.observe(fresh):
            self._silence.add_scan(fresh.time_s, bool(fresh.ranges_m))
            self._no_fix = None
        elif self.belief.heard_s == -math.inf:
            self._no_fix = Fix(None, NO_FIX).because(Reason(UNSUPPORTED_READINGS, _UNSUPPORTED))

    def _expire(self, time_s: float) -> None:
        """Forgets a position or a hint that is older than FORGET_S."""
        if FORGET_S < time_s - self.belief.heard_s < math.inf:
            self._forget(_SILENT)
        hint = self.belief.hint
        if hint:
            hint.follow(time_s)
            if time_s - hint.given_s > FORGET_S:
                self.belief.hint = None

    def _forget(self, no_fix: Fix) -> None:
        self._sensors.reset()
        self.diagnosis.reset()
        self.belief: Belief = Belief(
            self._parameters, self._bundle, self._sensors, self._odometry, self.diagnosis
        )
        self._no_fix = no_fix
