"""Runs the particle filter for one receiver. `Belief.observe` is one whole update."""

import cmath
import math
from typing import AbstractSet, Optional, Sequence

import numpy as np

from edge.bundle.archive import Bundle
from edge.cached import Fresh
from edge.constants import DRIFT_M_S, MIN_APS, OK_PROBABILITY, OK_WITHIN_M, OK_WITHIN_RANGING_M
from edge.estimator.diagnosis import Diagnosis
from edge.estimator.estimate import Cluster, Estimate
from edge.estimator.filter import Cloud, ParticleFilter
from edge.estimator.hint import PendingHint
from edge.estimator.motion_model import Control, MotionModel
from edge.estimator.odometry import Odometry, Pose
from edge.estimator.parameters import Parameters
from edge.estimator.scan_pool import POOL_S
from edge.estimator.sensor_model import SensorModel, Travel
from edge.estimator.sensors import Sensors
from edge.estimator.zone import ZoneDecision

STARTING_S = 1.2  # for this long after the first scan, each new AP restarts the filter
_ALL_CLEAR_PROBABILITY = 0.99  # checks are spaced out only while the fix is this sure
_STRIDE_M, _STRIDE_S = 1.0, 1.0  # between scans, the particles follow the odometry in such steps


class Belief:
    """All that is known of the receiver's position. Forgetting the position makes a new one."""

    def __init__(
        self,
        parameters: Parameters,
        bundle: Bundle,
        sensors: Sensors,
        odometry: Odometry,
        diagnosis: Diagnosis,
    ) -> None:
        self._parameters, self.bundle = parameters, bundle
        self.sensors, self.odometry, self.diagnosis = sensors, odometry, diagnosis
        self.zone = ZoneDecision(parameters)
        self.hint: Optional[PendingHint] = None

        self._filter: Optional[ParticleFilter] = None
        self._started_s, self._started_aps = -math.inf, 0
        self.time_s = -math.inf  # the particles' time
        self._pose: Optional[Pose] = None  # the odometry's pose at that time
        self._frame: Optional[int] = None  # the odometry's frame that the particles are aligned to
        self._travel = Travel()

        # The last scan that placed the receiver.
        self.heard_s = -math.inf
        self.aps: AbstractSet[int] = set()  # physical APs
        self._stood_s = 0.0  # `Odometry.stood_s` at that scan
        self._placing_model: Optional[SensorModel] = None
        self._blur_model: Optional[SensorModel] = None  # the fix shares this model's hidden error

        self._last_fix: Optional[Estimate] = None  # at the last scan
        # These two are cached until the particles change.
        self._cluster: Optional[Cluster] = None
        self._estimate: Optional[Estimate] = None

        # The last check for a jump or a fault.
        self._checked_s = -math.inf
        self._unmapped_m = 0.0  # how far the fix was beyond the map
        self._all_clear = False  # nothing has looked wrong at that check or since

    def observe(self, fresh: Fresh) -> bool:
        """Updates the belief with one scan. Returns whether the scan placed the receiver."""
        self.sensors.pool.add(fresh)
        if self._filter and self.sensors.is_too_partial(fresh):
            return False

        # Resample and move.
        self._move_to(fresh.time_s)

        # Weigh.
        check = not self._filter or self._check_is_due(fresh.time_s)
        floor = self._last_fix.floor if self._last_fix else None
        models = self.sensors.take(fresh, floor, check, self._travel, self.diagnosis)
        if not models:
            return False
        # On a site with positions, the floor alone does not keep a fix fresh.
        placing = [one for one in models if one.has_places or not self.sensors.has_positions]
        checked = self._weigh(models, check, bool(placing))
        self._note_models(models)
        if placing:
            self._note_placing_scan(placing, fresh.time_s, checked)

        # Estimate.
        assert self._filter
        self._cluster = self._filter.cluster(None, self.within_m)
        fix = self._last_fix = self._estimate = self.estimate(self.time_s)
        self._decide_zone(fix)

        # Learn from the residuals, for the scans to come.
        if checked:
            self._diagnose(models[0], fix)
        self._all_clear = self._all_clear and fix.probability > _ALL_CLEAR_PROBABILITY
        return bool(placing)

    def follow_odometry(self, time_s: float) -> None:
        """Call this after each pose. To save time, the particles move only by whole strides."""
        old, new = self._pose, self.odometry.pose(time_s)
        near = old and new and old.frame == new.frame and new.path_m - old.path_m < _STRIDE_M
        if self._filter and not (near and time_s - self.time_s < _STRIDE_S):
            self._move_to(time_s)
            if self._last_fix and self.bundle.zones[self._last_fix.floor]:
                self._decide_zone(self.estimate(self.time_s))

    def estimate(self, now_s: float) -> Estimate:
        """The estimate at `now_s`. It changes no state, so the tick rate cannot change a fix."""
        assert self._filter
        old, new = self._pose, self.odometry.pose(now_s)
        if self._estimate and now_s <= self.time_s and new is old:
            return self._estimate
        step_m = new.place_m - old.place_m if old and new else None
        cluster = self._cluster
        if step_m or not cluster:
            cluster = self._filter.cluster(step_m, self.within_m)
        ahead = Control(max(now_s - self.time_s, 0.0), step_m)
        stood_s = max(self.odometry.stood_s(now_s) - self._stood_s, 0.0)
        return self._filter.estimate(cluster, ahead, self._blur_m(), stood_s)

    def cloud(self, time_s: float) -> Cloud:
        """The particles for the smoother. `time_s` must be within about a second of their own."""
        assert self._filter
        step_m = self.odometry.place_at_m(time_s) - self._pose.place_m if self._pose else None
        return self._filter.cloud(Control(time_s - self.time_s, step_m))

    @property
    def has_place(self) -> bool:
        """False if only the floor is known."""
        model, fix = self._placing_model, self._last_fix
        return bool(model and fix and model.only_floor in (None, fix.floor))

    @property
    def within_m(self) -> float:
        """The distance that `ok` promises."""
        usual_m = OK_WITHIN_RANGING_M if self.sensors.ranges_hold else OK_WITHIN_M
        return self.bundle.ok_within_m or usual_m

    def _move_to(self, time_s: float) -> None:
        old, new = self._pose, self.odometry.pose(time_s)
        if self._filter:
            # Resampling waits until now, so that all ticks since a scan read the same particles.
            self._filter.resample(self._last_fix if old else None, self.within_m)
            control = Control(max(time_s - self.time_s, 0.0))
            if new and new.frame != self._frame:
                self._filter.restart_odometry(self.odometry.has_compass, self._frame is not None)
                if self._frame is None:
                    self._reopen_hint()
            elif new and old:
                control = Control(control.gap_s, new.place_m - old.place_m, new.path_m - old.path_m)
            self._add_travel(control, self._filter.move(control))
        self.time_s, self._pose = max(time_s, self.time_s), new
        self._frame = new.frame if new else self._frame
        self._cluster = self._estimate = None

    def _add_travel(self, control: Control, odometry_trust: float) -> None:
        before, gap_s, path_m = self._travel, control.gap_s, control.path_m
        guessed_m = (1 - odometry_trust) * self._parameters.assumed_speed_m_s * gap_s
        self._travel = Travel(
            before.at_most_m + (DRIFT_M_S * gap_s if control.step_m is None else path_m),
            before.probable_m + odometry_trust * path_m + guessed_m,
            before.by_odometry_m + path_m if odometry_trust > 0.5 else 0.0,
        )

    def _check_is_due(self, time_s: float) -> bool:
        """A check costs as much as two scans, so a fast radio gets fewer while all is well."""
        interval_s = self._parameters.check_s
        if self._all_clear and time_s - self.heard_s < interval_s:
            interval_s = self._parameters.rare_check_s
        return time_s - self._checked_s >= interval_s

    def _weigh(self, models: Sequence[SensorModel], check: bool, places: bool) -> bool:
        """Weighs the particles by each model, or draws them anew. Returns whether it checked."""
        lead, *others = models
        check = check or lead.only_floor is None  # levels may always show a new floor
        more_aps = self.time_s - self._started_s < STARTING_S and len(lead.aps) > self._started_aps
        if not self._filter or (more_aps and places and not self._is_between_bursts(lead)):
            self._filter, check = self._start(lead), True
        elif check:
            self._filter.weigh_and_check(lead, self._when(lead), self.time_s - self._checked_s)
        else:
            self._filter.weigh(lead, self._when(lead))
            if self._all_clear and lead.has_outlier(int(self._filter.weight.argmax())):
                # This brings the next check forward. Counting the outlier there would bias it.
                lead.skip_residuals()
                self._all_clear = False
        for model in others:
            self._filter.weigh(model, self._when(model))
        return check

    def _start(self, model: SensorModel) -> ParticleFilter:
        self.diagnosis.reset()
        self._reopen_hint()
        if self._started_s == -math.inf:
            self._started_s = self.time_s
        self._started_aps = len(model.aps)
        parameters, compass = self._parameters, self.odometry.has_compass
        if self.odometry.newest:
            parameters = parameters._replace(particles=parameters.odometry_particles)
        motion, when = MotionModel(parameters, self.bundle.east_rad), self._when(model)
        return ParticleFilter(parameters, motion, self.bundle.ground, compass, model, when)

    def _when(self, model: SensorModel) -> Control:
        """The motion from the particles' time to the time of the model's readings."""
        gap_s, pose, newest = model.seen_s - self.time_s, self._pose, self.odometry.newest
        if not (pose and newest):
            return Control(gap_s)
        step_m = self.odometry.place_at_m(model.seen_s + model.lead_s) - pose.place_m
        # Only ranges are precise enough for the antenna's lever arm to matter.
        facing = 0j if model.only_floor is None else cmath.exp(1j * newest.yaw_rad)
        return Control(gap_s, step_m, facing=facing)

    def _is_between_bursts(self, lead: SensorModel) -> bool:
        """Whether this is a sweep of levels, while recent ranges give a finer position."""
        return self.sensors.ranges_hold and lead.only_floor is None

    def _note_models(self, models: Sequence[SensorModel]) -> None:
        self._placing_model = next((one for one in models if one.has_places), self._placing_model)
        if not (self._blur_model and self._is_between_bursts(models[0])):
            self._blur_model = self._placing_model

    def _note_placing_scan(
        self, models: Sequence[SensorModel], time_s: float, checked: bool
    ) -> None:
        assert self._filter
        earlier = set() if checked else self.aps  # levels may be used only at checks
        self.aps = set(earlier).union(*[model.aps for model in models])
        self.heard_s = max(self.heard_s, time_s)
        self._stood_s = self.odometry.stood_s(self.time_s)
        self._filter.note_scan()
        if self.hint:
            self._offer_hint(self.hint)

    def _offer_hint(self, hint: PendingHint) -> None:
        """Offers the hint until the filter accepts it, or has refused it for POOL_S."""
        assert self._filter
        newest, fix, model = self.odometry.newest, self._last_fix, self._placing_model
        sure = fix and fix.probability >= OK_PROBABILITY
        if fix and sure and not newest and abs(fix.place_m - hint.given.place_m) > self.within_m:
            hint.given = hint.given._replace(heading_rad=None)  # the receiver may have turned
        if len(self.aps) < MIN_APS or not model or self.time_s > hint.offer_until_s:
            return
        if self._filter.apply_hint(hint.at(self.time_s), model.blur_m, newest and newest.yaw_rad):
            hint.offer_until_s = -math.inf
        else:
            hint.offer_until_s = min(hint.offer_until_s, self.time_s + POOL_S)

    def _reopen_hint(self) -> None:
        """New particles need the hint again, and the first odometry needs its heading."""
        if self.hint:
            self.hint.offer_until_s = math.inf

    def _blur_m(self) -> float:
        """The deviation of the errors that the particles' spread does not show."""
        model, blur_m = self._blur_model, 0.0
        if model:
            blur_m = model.blur_m + self.diagnosis.misfit_share * model.misfit_blur_m
        blur_m = math.hypot(blur_m, self._parameters.off_path_blur * self._unmapped_m)
        return math.hypot(blur_m, self.bundle.map_error_m)

    def _decide_zone(self, fix: Estimate) -> None:
        """This runs at scans and strides, and not at ticks, whose rate must not change a fix."""
        zones = self.bundle.zones[fix.floor] if self.has_place else None
        self.zone.add(zones, self.time_s, fix.place_m, fix.cov_m2)

    def _diagnose(self, lead: SensorModel, fix: Estimate) -> None:
        residuals = lead.residuals(fix.place_m) if lead.only_floor in (None, fix.floor) else None
        if residuals:
            self.diagnosis.add(residuals, fix, self._travel.probable_m)
            self._estimate = None  # the blur has changed, though the cluster has not
        self._checked_s, self._all_clear = self.time_s, self.diagnosis.all_clear
        self._unmapped_m = 0.0
        if self._blur_model and self._travel.by_odometry_m:
            floor, place_m = np.array([fix.floor]), np.array([fix.place_m])
            self._unmapped_m = self._blur_model.unmapped_m(floor, place_m).item()
