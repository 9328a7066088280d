"""The particle filter: move, weigh, resample, estimate.

The last particles are the *candidates*, for the hypothesis that the receiver has jumped. Each check
draws them afresh from a sensor model, and they join the main particles once they outweigh them.

A parameter named `when` is the motion from the particles' time to the time of the readings.
"""

import math
from typing import List, NamedTuple, Optional, Sequence

import numpy as np

from edge.bundle.ground import Ground
from edge.constants import DRIFT_M_S, OK_PROBABILITY
from edge.estimator.estimate import Angle, Cluster, Estimate, likeliest_floor, mean_angle
from edge.estimator.hint import HEADING_ERROR_RAD, HeadingTrial, Hint, match_hints
from edge.estimator.motion_model import Control, MotionModel, likely_moves_m
from edge.estimator.parameters import Parameters
from edge.estimator.particles import STEPS, UNAIDED, WHEELS, Noise, Particles, normalised, squared
from edge.estimator.sensor_model import Proposal, SensorModel

JUMPED = -1  # stands for the parent of a candidate that was drawn afresh
_MIN_EFFECTIVE_SHARE = 0.5  # the filter resamples below this effective sample size
_MIN_JITTERED = 12  # fewer particles give no usable covariance
_NEW_FLOOR_ODDS = 0.5  # enough to make the fix `degraded`, and too little to change its floor
_MAX_JUMP_GAIN = 400.0  # limits one check, so that a single bad scan cannot cause a jump
_PATH_DEVIATION_M = 2.0  # how far other people's paths lie from the surveyor's
_TRIAL_STRIDE = 5  # one particle in this many tries another heading than a hint's
# If this share of the weight is within this angle of the mean heading, the rest is ignored.
_MAJORITY_SHARE, _MAJORITY_RAD = 0.7, 0.5
_TINY = 1e-30  # keeps every weight above zero


class Cloud(NamedTuple):
    """The particles at one instant, and their parents in the previous cloud, for the smoother."""

    floor: np.ndarray
    place_m: np.ndarray
    weight: np.ndarray
    parent: Optional[np.ndarray]  # an index, or JUMPED; None if the filter has started anew
    candidates: slice
    jump_chance: float  # the prior probability of a jump between the last two checks


class ParticleFilter:
    """Weighted particles and the steps that update them. `Belief` decides when each step runs."""

    def __init__(
        self,
        parameters: Parameters,
        motion: MotionModel,
        ground: Ground,
        compass: bool,
        sensor: SensorModel,
        when: Control,
    ) -> None:
        """Draws the first particles from the sensor's readings alone."""
        self._parameters, self._motion, self._ground = parameters, motion, ground
        self._noise, self._compass = Noise(parameters.seed), compass
        count = parameters.particles
        self._main, self._candidates = slice(count), slice(count, None)

        proposal = sensor.propose(count, self._noise)
        posterior = sensor.weigh(proposal.floor, proposal.place_m, recent=True).posterior
        chosen = self._noise.choose(self._importance_weights(proposal, posterior), count)
        # Headings are drawn after resampling, so that each likely place gets all of them.
        main = self._new_particles(proposal.floor[chosen], proposal.place_m[chosen], when, False)
        self.particles = main.join(main.take(slice(parameters.candidates)))
        self.weight = np.full(len(self.particles.floor), _TINY)
        self.weight[self._main] = 1 / count

        self._possible_since_s = dict.fromkeys(self._possible_floors(), -math.inf)
        self._margin_errors = self._noise.normal(len(self.weight))
        self._trial: Optional[HeadingTrial] = None
        self._parent: Optional[np.ndarray] = None  # is tracked from the first call of `cloud`
        self._check_gap_s = 0.0

    # Move.

    def move(self, control: Control) -> float:
        """Returns the probability that the odometry can be trusted."""
        before = self.particles
        if self._trial and self._trial.add_step(control.step_m or 0j):
            # Other headings are tried only once the device drives, since resampling would lose
            # them during a long stop. Their mode is STEPS, which keeps them out of the jitter.
            tried = before.site_from_odometry[::_TRIAL_STRIDE]
            tried *= np.exp(1j * math.tau * self._noise.uniform(len(tried)))
            before.mode[::_TRIAL_STRIDE] = STEPS
        self.particles = self._motion.move(before, control, self._noise, self._compass)
        trust = self._odometry_trust(control)
        # The ground weighs only measured travel. On random travel it would favour standing still.
        if trust and control.path_m and self._ground.rasters:
            self._weigh_by_ground(before, control.path_m)
        return trust

    def _weigh_by_ground(self, before: Particles, path_m: float) -> None:
        after, parameters = self.particles, self._parameters
        was_blocked, _ = self._ground.at(before.floor, before.place_m)
        blocked, off_path_m = self._ground.at(after.floor, after.place_m)
        off_path = -np.expm1(-((off_path_m / _PATH_DEVIATION_M) ** 2) / 2)
        cost = parameters.blocked_cost * np.maximum(blocked - was_blocked, 0)
        cost = cost + parameters.off_path_cost_m * path_m * off_path
        # Weight moves only among particles that follow the odometry on one floor, so the ground
        # can neither reject the odometry nor choose the floor.
        aided = after.mode != UNAIDED
        group = 2 * after.floor + aided
        self.weight = _reweighed_in_groups(group, self.weight, np.exp(-cost * aided))

    def restart_odometry(self, compass: bool, jumped: bool) -> None:
        """Forgets how the odometry's frame lies, because the odometry has a new one."""
        old, self._compass, self._trial = self.particles, compass, None
        new = self._motion.start(old.floor, old.place_m, self._noise, compass, jumped)
        self.particles = new._replace(velocity_m_s=old.velocity_m_s)

    def _odometry_trust(self, control: Control) -> float:
        if control.step_m is None:
            return 0.0
        return min(float(self.weight.dot(self.particles.mode != UNAIDED)), 1.0)

    # Weigh.

    def weigh(self, sensor: SensorModel, when: Control) -> None:
        floor = self.particles.floor
        likelihood = sensor.weigh(floor, _places_m(self.particles, when), recent=False)
        self.weight = _reweighed(self.weight, likelihood.new, floor, sensor.only_floor)
        self._hold_back_new_floors(sensor)

    def weigh_and_check(self, sensor: SensorModel, when: Control, gap_s: float) -> None:
        """Weighs, and also tests whether the receiver has jumped within the last `gap_s`."""
        count, main = self._parameters.particles, self.particles.take(self._main)
        no_jump = float(self.weight[self._main].sum())
        weight = self.weight[self._main] / no_jump
        proposal = sensor.propose(self._parameters.candidates, self._noise)
        new, recent, posterior = sensor.weigh(
            np.concatenate([main.floor, proposal.floor]),
            np.concatenate([_places_m(main, when), proposal.place_m]),
            recent=True,
        )
        assert recent is not None
        proposal_weight = self._importance_weights(
            proposal, None if posterior is None else posterior[count:]
        )

        # The odds of a jump are its prior odds times the likelihood ratio of the recent readings.
        likelihood = np.exp(recent - recent.max(), dtype=float)
        judged = weight if sensor.only_floor is None else weight * (main.floor == sensor.only_floor)
        if_stayed = judged.dot(likelihood[:count]) / (judged.sum() + _TINY) + _TINY
        ratio = math.exp(-sensor.jump_cost) * proposal_weight.dot(likelihood[count:]) / if_stayed
        no_jump *= math.exp(-self._parameters.jumps_per_s * gap_s)
        odds = max(1 - no_jump, 0) / (no_jump + _TINY) * min(ratio**sensor.novelty, _MAX_JUMP_GAIN)

        weight = _reweighed(weight, new[:count], main.floor, sensor.only_floor)
        self.particles = main.join(
            self._new_particles(proposal.floor, proposal.place_m, when, True)
        )
        self.weight = np.concatenate([weight, odds * proposal_weight + _TINY]) / (1 + odds)
        if self._parent is not None:
            self._parent[self._candidates], self._check_gap_s = JUMPED, gap_s
        self._hold_back_new_floors(sensor)
        if self.weight[self._candidates].sum() > 0.5:
            self._admit_candidates(proposal, when)

    def _importance_weights(
        self, proposal: Proposal, log_posterior: Optional[np.ndarray]
    ) -> np.ndarray:
        log_weight = np.zeros(len(proposal.floor))
        if log_posterior is not None:
            log_weight += log_posterior - proposal.log_density
        if self._ground.rasters:
            blocked, _ = self._ground.at(proposal.floor, proposal.place_m)
            log_weight -= self._parameters.blocked_cost * blocked
        return normalised(log_weight)

    def _new_particles(
        self, floor: np.ndarray, place_m: np.ndarray, when: Control, jumped: bool
    ) -> Particles:
        """Particles that were at these places when the readings were taken."""
        particles = self._motion.start(floor, place_m, self._noise, self._compass, jumped)
        return particles._replace(place_m=place_m - likely_moves_m(particles, when))

    def _hold_back_new_floors(self, sensor: SensorModel) -> None:
        """Keeps a floor from leading on the scan that made it possible: one scan may be wrong."""
        if sensor.only_floor is not None:
            return
        floor, newest_s = self.particles.floor, max(sensor.scans_s)
        by_floor, since_s = np.bincount(floor, self.weight), self._possible_since_s
        is_new = [since_s.get(one, newest_s) in sensor.scans_s for one in range(len(by_floor))]
        if is_new[by_floor.argmax()]:
            # Every new floor is held back, or else another of them would take the lead.
            held = np.array(is_new)[floor]
            others = self.weight[~held].sum() + _TINY
            self.weight[held] *= _NEW_FLOOR_ODDS * others / self.weight[held].sum()
            self.weight /= self.weight.sum()
        self._possible_since_s = {
            one: since_s.get(one, newest_s) for one in self._possible_floors()
        }

    def _possible_floors(self) -> List[int]:
        """The floors that are too likely for an `ok` fix to ignore, or else the likeliest one."""
        by_floor = np.bincount(self.particles.floor, self.weight)
        return list(np.flatnonzero(by_floor >= min(1 - OK_PROBABILITY, by_floor.max())).tolist())

    # Resample.

    def resample(self, fix: Optional[Estimate], radius_m: float) -> None:
        """Resamples the main particles, if few of them hold most of the weight.

        Wheels add too little noise to separate copies, so those within `radius_m` of the `fix` are
        jittered. Without odometry, `fix` is None.
        """
        count, weight = self._parameters.particles, self.weight[self._main]
        total = float(weight.sum())
        if total**2 >= _MIN_EFFECTIVE_SHARE * count * weight.dot(weight):
            return
        self._copy_into_main(self._noise.choose(weight, count))
        self.weight[self._main] = total / count
        if fix:
            main = self.particles.take(self._main)
            near = (main.floor == fix.floor) & (squared(main.place_m - fix.place_m) < radius_m**2)
            (index,) = (near & (main.mode == WHEELS)).nonzero()
            if len(index) >= _MIN_JITTERED:
                main.jitter(index, self._parameters.jitter, self._noise)

    def _admit_candidates(self, proposal: Proposal, when: Control) -> None:
        """Resamples from all particles. Each copy of a candidate gets a new heading and speed."""
        count = self._parameters.particles
        chosen = self._noise.choose(self.weight, count)
        stayed, jumped = chosen[chosen < count], chosen[chosen >= count] - count
        arrived = self._new_particles(proposal.floor[jumped], proposal.place_m[jumped], when, True)
        candidates = self.particles.take(self._candidates)
        self.particles = self.particles.take(stayed).join(arrived).join(candidates)
        self._note_parents(chosen)
        self.weight[self._main], self.weight[self._candidates] = 1 / count, _TINY

    def _copy_into_main(self, chosen: np.ndarray) -> None:
        index = np.arange(len(self.weight))
        index[self._main] = chosen
        self.particles = self.particles.take(index)
        self._note_parents(chosen)

    def _note_parents(self, chosen: np.ndarray) -> None:
        if self._parent is not None:
            self._parent[self._main] = self._parent[chosen]

    # Estimate.

    def cluster(self, step_m: Optional[complex], within_m: float) -> Cluster:
        """The likeliest floor's particles, after a further step of the odometry."""
        floor, probability = likeliest_floor(np.bincount(self.particles.floor, self.weight))
        weight = self.weight
        if probability != 1:
            weight = weight * (self.particles.floor == floor) / probability
        places_m = _places_m(self.particles, Control(0.0, step_m))
        return Cluster(floor, probability, weight, places_m, within_m)

    def estimate(self, cluster: Cluster, ahead: Control, blur_m: float, stood_s: float) -> Estimate:
        """Widens the cluster by `blur_m`, and by how far the receiver may have moved unmeasured.

        `ahead` is the motion since the last `move`. The odometry has stood for `stood_s` since the
        last scan, but the device may have been on a cart.
        """
        trust = self._odometry_trust(ahead)
        blur_m2 = blur_m**2 + (1 - trust) * (DRIFT_M_S * ahead.gap_s) ** 2
        rotation, unmeasured_s = None, ahead.gap_s
        if trust > 0.5:
            rotation = self._rotation(cluster.weight * (self.particles.mode != UNAIDED))
            unmeasured_s = stood_s
        unmeasured_m = self._parameters.unmeasured_m_s * unmeasured_s
        if self._trial:
            unmeasured_m += self._trial.untested_m(ahead.step_m or 0j, cluster.within_m)
        margin_m = math.hypot(blur_m, unmeasured_m)
        return cluster.estimate(blur_m2, margin_m, self._margin_errors, rotation)

    def _rotation(self, weight: np.ndarray) -> Angle:
        """The odometry's mean rotation. A minority that is trying other headings is ignored."""
        vectors = self.particles.site_from_odometry
        mean = mean_angle(weight, vectors)
        if self._trial:
            apart_rad = abs(np.angle(vectors * np.exp(-1j * mean.mean_rad)))
            majority = weight * (apart_rad < _MAJORITY_RAD)
            if majority.sum() > _MAJORITY_SHARE * weight.sum():
                return mean_angle(majority, vectors)
        return mean

    def cloud(self, when: Control) -> Cloud:
        """The particles for the smoother. The next cloud's parents will refer to this one."""
        parent, self._parent = self._parent, np.arange(len(self.weight))
        chance = -math.expm1(-self._parameters.jumps_per_s * self._check_gap_s)
        floor, places_m = self.particles.floor, _places_m(self.particles, when)
        return Cloud(floor, places_m, self.weight.copy(), parent, self._candidates, chance)

    # A known pose.

    def apply_hint(self, hints: Sequence[Hint], blur_m: float, yaw_rad: Optional[float]) -> bool:
        """Moves some particles towards the hint that fits them best. Returns False if none fits."""
        match = match_hints(hints, self.particles, self.weight, blur_m)
        if not match:
            return False
        count = self._parameters.particles
        moved = int(count * match.odds / (1 + match.odds))
        to_move = self._noise.choose(self.weight * (self.particles.floor == match.floor), moved)
        to_keep = self._noise.choose(self.weight, count - moved)
        self._copy_into_main(np.concatenate([to_move, to_keep]))
        self.weight[self._main], self.weight[self._candidates] = 1 / count, _TINY
        # This is an ensemble Kalman update, so readings finer than the hint keep their place.
        particles, hint = self.particles, match.hint
        hinted_m = hint.place_m + hint.deviation_m * self._noise.normal(moved)
        particles.place_m[:moved] += match.gain * (hinted_m - particles.place_m[:moved])
        if hint.heading_rad is not None and yaw_rad is not None:
            self._trial = HeadingTrial()
            errors_rad = HEADING_ERROR_RAD * self._noise.normal(len(self.weight)).real
            rotation = np.exp(1j * (hint.heading_rad - yaw_rad + errors_rad))
            particles.site_from_odometry[:] = abs(particles.site_from_odometry) * rotation
        return True

    def note_scan(self) -> None:
        """Records that readings have tested the travel so far along a hint's heading."""
        if self._trial:
            self._trial.note_scan()


def _places_m(particles: Particles, when: Control) -> np.ndarray:
    if not (when.gap_s or when.step_m or when.facing):
        return particles.place_m
    return particles.place_m + likely_moves_m(particles, when)


def _reweighed(
    weight: np.ndarray, log_likelihood: np.ndarray, floor: np.ndarray, only_floor: Optional[int]
) -> np.ndarray:
    """Applies Bayes' rule. A sensor of `only_floor` leaves each floor's total weight unchanged."""
    relative = log_likelihood - log_likelihood.max()
    if only_floor is not None and np.count_nonzero(floor != only_floor):
        on_floor = floor == only_floor
        return _reweighed_in_groups(on_floor, weight, np.exp(on_floor * relative))
    likelihood = np.exp(relative, dtype=float)
    return weight * likelihood / weight.dot(likelihood) + _TINY


def _reweighed_in_groups(group: np.ndarray, weight: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Multiplies the weights by the factors, and then restores each group's total weight."""
    changed = weight * (factor + _TINY)
    before, after = np.bincount(group, weight).take(group), np.bincount(group, changed).take(group)
    return changed * before / after + _TINY
