"""One receiver's belief through time: what odometry and scans do to the filter."""

import cmath
import math
from typing import AbstractSet, Optional

import numpy as np

from edge.bundle.archive import Bundle
from edge.cached import Fresh
from edge.constants import DRIFT_M_S, MIN_APS, OK_PROBABILITY, OK_WITHIN_M, OK_WITHIN_RANGING_M
from edge.estimator.diagnosis import Diagnosis
from edge.estimator.evidence import Evidence, Travel
from edge.estimator.filter import Cloud, Estimate, ParticleFilter
from edge.estimator.hint import PendingHint
from edge.estimator.motion_model import Control, MotionModel
from edge.estimator.odometry import Odometry, Pose
from edge.estimator.parameters import Parameters
from edge.estimator.sensors import Sensors
from edge.estimator.zone import ZoneDecision

_CALM_PROBABILITY = 0.99  # of being within the promised distance
STARTING_S = 1.2  # for so long, the belief starts again as each new AP comes in
_HINT_S = 3.5  # of readings, among which some must agree with a hint
_STRIDE_M, _STRIDE_S = 1.0, 1.0  # between scans, the particles follow the odometry in such steps


class Belief:
    def __init__(
        self,
        parameters: Parameters,
        bundle: Bundle,
        sensors: Sensors,
        odometry: Odometry,
        diagnosis: Diagnosis,
    ) -> None:
        self._parameters, self._bundle = parameters, bundle
        self._sensors, self._odometry, self._diagnosis = sensors, odometry, diagnosis
        self._filter: Optional[ParticleFilter] = None
        self._fix: Optional[Estimate] = None  # at the last scan
        self._estimate: Optional[Estimate] = None  # the same, while it is still the present one
        self._placed: Optional[Evidence] = None  # the last sensor to give a place on that floor
        self._blurring: Optional[Evidence] = None  # the one whose unseen error the fix shares
        self._pose: Optional[Pose] = None  # the odometry's, at `time_s`
        self._breaks: Optional[int] = None  # of the odometry's frame that the particles know
        self.time_s = self.heard_s = self._checked_s = self._started_s = -math.inf
        self.aps: AbstractSet[int] = set()  # the physical ones that place the receiver
        self._travel = Travel()
        self._unmapped_m = 0.0  # of the fix, at the last check
        self._calm = False  # nothing since the last check gives a reason for the next
        self._started_with = 0  # APs
        self._stood_s = 0.0  # the odometry's, at the last scan
        self.hint: Optional[PendingHint] = None
        self._hint_until_s = math.inf  # the readings so far may still take it
        self.zone = ZoneDecision(parameters)

    def follow_odometry(self, time_s: float) -> None:
        """After each pose. The particles wait for a whole stride, which is quicker."""
        old, new = self._pose, self._odometry.pose(time_s)
        near = old and new and old.breaks == new.breaks and new.path_m - old.path_m < _STRIDE_M
        if self._filter and not (near and time_s - self.time_s < _STRIDE_S):
            self._move(time_s)
            if self._fix and self._bundle.zones[self._fix.floor]:
                self._decide_zone(self.estimate(self.time_s))

    def _decide_zone(self, found: Optional[Estimate]) -> None:
        """At scans and strides, and not at ticks, whose rate must not change a fix."""
        assert found
        zones = self._bundle.zones[found.floor] if self.has_place else None
        self.zone.add(zones, self.time_s, found.place_m, found.cov_m2)

    def observe(self, fresh: Fresh) -> bool:
        """False if it could not be used."""
        time_s, sensors, diagnosis = fresh.time_s, self._sensors, self._diagnosis
        if not sensors.hear(fresh) and self._filter:
            return False
        self._move(time_s)
        starting = self.time_s - self._started_s < STARTING_S
        check = not self._filter or self._check_is_due(time_s)
        seen = sensors.see(fresh, self._fix, check, self._travel, diagnosis)
        if not seen:
            return False

        lead, *others = seen
        placing = [one for one in seen if one.has_places or not sensors.has_positions]
        check = check or lead.only_floor is None
        watching = sensors.ranges_hold and lead.only_floor is None  # a sweep between bursts
        richer = placing and not watching and len(lead.aps) > self._started_with
        if not self._filter or (starting and richer):
            self._filter, check, self._hint_until_s = self._start(lead), True, math.inf
        elif check:
            self._filter.weigh_and_check(lead, self._when(lead), self.time_s - self._checked_s)
        else:
            self._filter.weigh(lead, self._when(lead))
            if self._calm and lead.looks_wild(int(self._filter.weight.argmax())):
                lead.skip_residuals()  # a check that they prompt would see too many wild readings
                self._calm = False
        for other in others:
            self._filter.weigh(other, self._when(other))

        self._placed = next((one for one in seen if one.has_places), self._placed)
        if not (watching and self._blurring):
            self._blurring = self._placed
        if placing:  # on a site with positions, the floor alone does not keep a fix fresh
            earlier = set() if check else self.aps  # since levels may be seen only at checks
            self.aps = set(earlier).union(*[one.aps for one in placing])
            self.heard_s = max(self.heard_s, time_s)
            self._stood_s = self._odometry.stood_s(self.time_s)
            self._filter.note_scan()
            if self.hint:
                self._offer_hint(self._filter, self.hint)
        fix = self.estimate(self.time_s)
        assert fix
        self._fix = self._estimate = fix
        self._decide_zone(fix)
        if check:
            self._checked_s = self.time_s
            residuals = (
                lead.residuals(fix.place_m) if lead.only_floor in (None, fix.floor) else None
            )
            if residuals:
                diagnosis.add(residuals, fix, self._travel.probable_m)
                self._estimate = None
            self._calm, self._unmapped_m = diagnosis.calm, self._unmapped_at_m(fix)
        self._calm = self._calm and fix.probability > _CALM_PROBABILITY
        return bool(placing)

    def _offer_hint(self, to: ParticleFilter, hint: PendingHint) -> None:
        """It is offered again if the particles start anew, or if odometry comes only later."""
        time_s, newest, fix = self.time_s, self._odometry.newest, self._fix
        sure = fix and fix.probability >= OK_PROBABILITY
        if fix and sure and not newest and abs(fix.place_m - hint.given.place_m) > self.within_m:
            hint.given = hint.given._replace(heading_rad=None)  # it has left, and may have turned
        if len(self.aps) < MIN_APS or not self._placed or time_s > self._hint_until_s:
            return
        taken = to.take_hint(hint.at(time_s), self._placed.blur_m, newest and newest.yaw_rad)
        self._hint_until_s = -math.inf if taken else min(self._hint_until_s, time_s + _HINT_S)

    def _unmapped_at_m(self, fix: Estimate) -> float:
        if not (self._blurring and self._travel.led_m):
            return 0.0
        return self._blurring.unmapped_m(np.array([fix.floor]), np.array([fix.place_m])).item()

    def _check_is_due(self, time_s: float) -> bool:
        """A check costs as much as two scans, so a fast radio gets fewer while all is well."""
        given = self._parameters
        waits = self._calm and time_s - self.heard_s < given.check_s
        return time_s - self._checked_s >= (given.calm_check_s if waits else given.check_s)

    @property
    def has_place(self) -> bool:
        """Or else only the floor is known."""
        placed, fix = self._placed, self._fix
        return bool(placed and fix and placed.only_floor in (None, fix.floor))

    @property
    def within_m(self) -> float:
        """The distance that `ok` promises."""
        return self._bundle.ok_within_m or (
            OK_WITHIN_RANGING_M if self._sensors.ranges_hold else OK_WITHIN_M
        )

    def estimate(self, now_s: float) -> Optional[Estimate]:
        """Changes nothing, so the tick rate cannot change a fix."""
        old, new, sensor = self._pose, self._odometry.pose(now_s), self._blurring
        if not self._filter or (self._estimate and now_s <= self.time_s and new is old):
            return self._estimate
        step_m = new.place_m - old.place_m if old and new else None
        ahead = Control(max(now_s - self.time_s, 0.0), step_m)
        blur_m = (
            sensor.blur_m + self._diagnosis.misfit_share * sensor.misfit_blur_m if sensor else 0.0
        )
        blur_m = math.hypot(blur_m, self._parameters.off_path_blur * self._unmapped_m)
        blur_m = math.hypot(blur_m, self._bundle.map_error_m)
        still_s = max(self._odometry.stood_s(now_s) - self._stood_s, 0.0)
        return self._filter.estimate(ahead, blur_m, still_s, self.within_m)

    def cloud(self, time_s: float) -> Cloud:
        """For the smoother. `time_s` is within a second or so of the particles' own."""
        assert self._filter
        step_m = self._odometry.place_at_m(time_s) - self._pose.place_m if self._pose else None
        return self._filter.cloud(Control(time_s - self.time_s, step_m))

    def _start(self, evidence: Evidence) -> ParticleFilter:
        self._diagnosis.reset()
        if self._started_s == -math.inf:
            self._started_s = self.time_s
        self._started_with = len(evidence.aps)
        given, ground = self._parameters, self._bundle.ground
        if self._odometry.newest:
            given = given._replace(particles=given.odometry_particles)
        motion, when = MotionModel(given, self._bundle.east_rad), self._when(evidence)
        return ParticleFilter(given, motion, ground, self._odometry.compass, evidence, when)

    def _move(self, time_s: float) -> None:
        old, new = self._pose, self._odometry.pose(time_s)
        if self._filter and self._fix:
            # Only now, so that every tick since the last scan has read the same particles.
            self._filter.resample(self._fix if old else None, self.within_m)
            control = Control(max(time_s - self.time_s, 0.0))
            if new and new.breaks != self._breaks:
                self._filter.restart_odometry(self._odometry.compass, self._breaks is not None)
                if self._breaks is None:
                    self._hint_until_s = math.inf
            elif new and old:
                control = Control(control.gap_s, new.place_m - old.place_m, new.path_m - old.path_m)
            self._add_travel(control, self._filter.move(control))
        self.time_s, self._pose, self._estimate = max(time_s, self.time_s), new, None
        self._breaks = new.breaks if new else self._breaks

    def _add_travel(self, control: Control, aided: float) -> None:
        """`aided` is the probability that the odometry can be believed."""
        (gap_s, step_m, path_m, _), (at_most_m, probable_m, led_m) = control, self._travel
        self._travel = Travel(
            at_most_m + (DRIFT_M_S * gap_s if step_m is None else path_m),
            probable_m + aided * path_m + (1 - aided) * self._parameters.assumed_speed_m_s * gap_s,
            led_m + path_m if aided > 0.5 else 0.0,
        )

    def _when(self, evidence: Evidence) -> Control:
        """From the particles' time to that of the readings."""
        gap_s, pose = evidence.seen_s - self.time_s, self._pose
        if not pose:
            return Control(gap_s)
        step_m = self._odometry.place_at_m(evidence.seen_s + evidence.lead_s) - pose.place_m
        newest, ranged = self._odometry.newest, evidence.only_floor is not None
        facing = cmath.exp(1j * newest.yaw_rad) if newest and ranged else 0j
        return Control(gap_s, step_m, facing=facing)
