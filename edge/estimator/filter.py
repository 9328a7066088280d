"""The particle filter: move, weigh, resample, estimate.

Its last particles are the candidates, which stand for "the receiver has jumped". Each check draws
them afresh from a sensor's proposal, and they join the rest once they outweigh them.
"""

import math
from typing import List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from edge.bundle.ground import Ground
from edge.constants import DRIFT_M_S, OK_PROBABILITY
from edge.estimator.evidence import Draw, Evidence
from edge.estimator.hint import HEADING_ERROR_RAD, HeadingTrial, Hint, common_heading_rad
from edge.estimator.motion_model import Control, MotionModel, likely_moves_m
from edge.estimator.parameters import Parameters
from edge.estimator.particles import (
    STEPS,
    UNAIDED,
    WHEELS,
    Noise,
    Particles,
    centre_m,
    covariance_m2,
    mean_direction,
    normalised,
    squared,
)

JUMPED = -1  # the parent of a candidate that was drawn anew
_MIN_EFFECTIVE_SHARE = 0.5
_MIN_JITTERED = 12  # fewer particles have no covariance to speak of
_NEW_FLOOR_ODDS = 0.5  # enough to make the fix `degraded`, and too little to change its floor
_MAX_JUMP_GAIN = 400.0  # of one check, so that one wild scan amid sound ones is not followed
MEDIAN_SOFTNESS = 0.3  # as a share of the promised distance
_PATH_DEVIATION_M = 2.0  # of other people's paths about the surveyor's
# Where the readings agree best. It leaves them more of the belief than `ok` may ignore.
_HINT_ODDS = 3.0
_MIN_AGREEMENT = 0.04  # of the best; a sound hint falls below it about so often
_DOUBTERS = 5  # one particle in so many tries another heading than a hint's
_LEADING_SHARE, _LEADING_RAD = 0.7, 0.5  # so many headings, so near the mean, outvote the doubters
_TINY = 1e-30  # keeps every weight above zero


class Estimate(NamedTuple):
    floor: int
    floor_probability: float
    place_m: complex
    cov_m2: Tuple[float, float, float]
    probability: float  # of being on that floor, and within the distance that was asked
    # From the odometry's frame to the floor's, and its variance; None unless that is believed.
    rotation_rad: Optional[Tuple[float, float]]
    blur_m2: float = 0.0  # what the covariance has beyond the particles', on each axis
    doubt_m: float = 0.0  # and the deviation that the probability allows for beyond them


class Cloud(NamedTuple):
    """The particles at one instant, and how they descend from those of the cloud before."""

    floor: np.ndarray
    place_m: np.ndarray
    weight: np.ndarray
    # An index into that cloud, or JUMPED. None if the filter has started anew since then.
    parent: Optional[np.ndarray]
    candidates: slice
    jump_chance: float  # before the last check's readings, of a jump since the check before it


class ParticleFilter:
    def __init__(
        self,
        parameters: Parameters,
        motion: MotionModel,
        ground: Ground,
        compass: bool,
        evidence: Evidence,
        when: Control,
    ) -> None:
        """Starts from that evidence alone. Each `when` leads from now to its readings' time."""
        self._parameters, self._motion, self._ground = parameters, motion, ground
        self._noise, self._compass = Noise(parameters.seed), compass
        self._kept, kept = slice(parameters.particles), self._draw(evidence, when)
        self.particles = kept.join(kept.take(slice(parameters.candidates)))
        self.weight = np.full(len(self.particles.floor), _TINY)
        self.weight[self._kept] = 1 / parameters.particles
        self._possible_since_s = dict.fromkeys(self._possible_floors(), -math.inf)
        self._blur = self._noise.normal(len(self.weight))
        self._trial: Optional[HeadingTrial] = None
        self._parent: Optional[np.ndarray] = None  # is kept only once a cloud has been asked for
        self._check_gap_s = 0.0

    def cloud(self, when: Control) -> Cloud:
        parent, self._parent = self._parent, np.arange(len(self.weight))
        chance = -math.expm1(-self._parameters.jumps_per_s * self._check_gap_s)
        places_m, candidates = self._places_m(self.particles, when), slice(self._kept.stop, None)
        return Cloud(self.particles.floor, places_m, self.weight.copy(), parent, candidates, chance)

    def _descend(self, chosen: np.ndarray) -> None:
        if self._parent is not None:
            self._parent[: len(chosen)] = self._parent[chosen]

    def restart_odometry(self, compass: bool, broken: bool) -> None:
        """Its frame is a new one."""
        old, self._compass, self._trial = self.particles, compass, None
        new = self._motion.start(old.floor, old.place_m, self._noise, compass, broken)
        self.particles = new._replace(velocity_m_s=old.velocity_m_s)

    def move(self, control: Control) -> float:
        """Returns the probability that the odometry can be believed."""
        before, given = self.particles, self._parameters
        if self._trial and self._trial.starts_with(control.step_m or 0j):
            # Only now, since resampling would lose them in a long stop. Jitter leaves steps alone.
            doubters = before.site_from_odometry[::_DOUBTERS]
            doubters *= np.exp(1j * math.tau * self._noise.uniform(len(doubters)))
            before.mode[::_DOUBTERS] = STEPS
        self.particles = after = self._motion.move(before, control, self._noise, self._compass)
        aided = self._aided(control)
        # Only a measured path meets the ground. A random one would be paid for standing still.
        if aided and control.path_m and self._ground.rasters:
            blocked, off_path_m = self._ground.at(after.floor, after.place_m)
            off_path = -np.expm1(-((off_path_m / _PATH_DEVIATION_M) ** 2) / 2)
            deeper = np.maximum(blocked - self._ground.at(before.floor, before.place_m)[0], 0)
            cost = given.blocked_cost * deeper + given.off_path_cost_m * control.path_m * off_path
            # It only chooses among those that follow the odometry on one floor, so it can neither
            # stop them all nor name a floor.
            follows = after.mode != UNAIDED
            self.weight = _within(2 * after.floor + follows, self.weight, np.exp(-cost * follows))
        return aided

    def note_scan(self) -> None:
        if self._trial:
            self._trial.note_scan()

    def weigh(self, evidence: Evidence, when: Control) -> None:
        floor = self.particles.floor
        new = evidence.weigh(floor, self._places_m(self.particles, when), False).new
        self.weight = _updated(self.weight, new, floor, evidence)
        if evidence.only_floor is None:
            self._doubt_a_new_floor(evidence)

    def weigh_and_check(self, evidence: Evidence, when: Control, gap_s: float) -> None:
        """Also asks if the recent readings fit better after a jump, made within `gap_s`."""
        given, count = self._parameters, self._parameters.particles
        kept, stayed = self.particles.take(self._kept), float(self.weight[self._kept].sum())
        weight = self.weight[self._kept] / stayed
        drawn = evidence.propose(given.candidates, self._noise)
        new, recent, posterior = evidence.weigh(
            np.concatenate([kept.floor, drawn.floor]),
            np.concatenate([self._places_m(kept, when), drawn.place_m]),
            True,
        )
        assert recent is not None
        drawn_weight = self._weights(drawn, None if posterior is None else posterior[count:])
        likelihood = np.exp(recent - recent.max(), dtype=float)
        own = weight if evidence.only_floor is None else weight * (kept.floor == drawn.floor[0])
        here = own.dot(likelihood[:count]) / (own.sum() + _TINY) + _TINY
        gain = math.exp(-evidence.jump_cost) * drawn_weight.dot(likelihood[count:]) / here
        stayed *= math.exp(-given.jumps_per_s * gap_s)
        odds = max(1 - stayed, 0) / (stayed + _TINY) * min(gain**evidence.novelty, _MAX_JUMP_GAIN)

        weight = _updated(weight, new[:count], kept.floor, evidence)
        self.particles = kept.join(self._started(drawn.floor, drawn.place_m, when, True))
        self.weight = np.concatenate([weight, odds * drawn_weight + _TINY]) / (1 + odds)
        if self._parent is not None:
            self._parent[count:], self._check_gap_s = JUMPED, gap_s
        if evidence.only_floor is None:
            self._doubt_a_new_floor(evidence)
        if self.weight[count:].sum() > 0.5:
            self._admit_candidates(drawn, when)

    def _doubt_a_new_floor(self, evidence: Evidence) -> None:
        """Any one scan may be wild, so a floor cannot lead on the scan that made it possible."""
        floor, newest_s = self.particles.floor, max(evidence.scans_s)
        by_floor, since_s = np.bincount(floor, self.weight), self._possible_since_s
        if since_s.get(int(by_floor.argmax()), newest_s) in evidence.scans_s:
            # Its neighbours are as new, and must not lead in its place.
            new = [since_s.get(one, newest_s) in evidence.scans_s for one in range(len(by_floor))]
            own = np.array(new)[floor]
            others = self.weight[~own].sum() + _TINY
            self.weight[own] *= _NEW_FLOOR_ODDS * others / self.weight[own].sum()
            self.weight /= self.weight.sum()
        self._possible_since_s = {
            one: since_s.get(one, newest_s) for one in self._possible_floors()
        }

    def _possible_floors(self) -> List[int]:
        """Those that an `ok` fix could not leave out, or else the likeliest."""
        by_floor = np.bincount(self.particles.floor, self.weight)
        return list(np.flatnonzero(by_floor >= min(1 - OK_PROBABILITY, by_floor.max())).tolist())

    def _admit_candidates(self, drawn: Draw, when: Control) -> None:
        """Each copy of a candidate gets its own heading and velocity."""
        count = self._parameters.particles
        chosen = self._noise.choose(self.weight, count)
        stayed, jumped = chosen[chosen < count], chosen[chosen >= count] - count
        started = self._started(drawn.floor[jumped], drawn.place_m[jumped], when, True)
        candidates = self.particles.take(slice(count, None))
        self.particles = self.particles.take(stayed).join(started).join(candidates)
        self._descend(chosen)
        self.weight[:count], self.weight[count:] = 1 / count, _TINY

    def take_hint(self, hints: Sequence[Hint], blur_m: float, yaw_rad: Optional[float]) -> bool:
        """Moves a share of the particles towards the likeliest, unless the readings refuse all."""
        count, particles = self._parameters.particles, self.particles
        floor = max(hints[0].floors, key=lambda one: self.weight.dot(particles.floor == one))
        own = self.weight * (particles.floor == floor)
        chance = float(own.sum()) + _TINY
        mean_m = complex(own.dot(particles.place_m)) / chance
        spread_m2 = float(own.dot(squared(particles.place_m - mean_m))) / chance / 2 + blur_m**2

        def agreement(hint: Hint) -> float:
            both_m2 = spread_m2 + hint.deviation_m**2
            return chance * math.exp(-(abs(hint.place_m - mean_m) ** 2) / both_m2 / 2)

        hints = [hint for hint in hints if agreement(hint) >= _MIN_AGREEMENT]
        if not hints:
            return False
        hint, heading_rad = max(hints, key=agreement), common_heading_rad(hints)
        odds, gain = _HINT_ODDS * agreement(hint), spread_m2 / (spread_m2 + hint.deviation_m**2)
        moved = int(count * odds / (1 + odds))
        index = np.arange(len(self.weight))
        index[:moved] = self._noise.choose(own, moved)
        index[moved:count] = self._noise.choose(self.weight, count - moved)
        self.particles = particles = particles.take(index)
        self._descend(index)
        self.weight[:count], self.weight[count:] = 1 / count, _TINY
        # An ensemble Kalman update, so that readings finer than the hint keep their place.
        hinted_m = hint.place_m + hint.deviation_m * self._noise.normal(moved)
        particles.place_m[:moved] += gain * (hinted_m - particles.place_m[:moved])
        if heading_rad is not None and yaw_rad is not None:
            self._trial = HeadingTrial()
            errors_rad = HEADING_ERROR_RAD * self._noise.normal(len(index)).real
            turn = np.exp(1j * (heading_rad - yaw_rad + errors_rad))
            particles.site_from_odometry[:] = abs(particles.site_from_odometry) * turn
        return True

    def resample(self, around: Optional[Estimate], radius_m: float) -> None:
        """If few particles hold most of the weight. The candidates stay as they are.

        `around` is the fix, or None without odometry, when each copy will go its own way.
        """
        count, weight = self._parameters.particles, self.weight[self._kept]
        total = float(weight.sum())
        if total**2 >= _MIN_EFFECTIVE_SHARE * count * weight.dot(weight):
            return
        index = np.arange(len(self.weight))
        index[:count] = self._noise.choose(weight, count)
        self.particles, weight[:] = self.particles.take(index), total / count
        self._descend(index)
        if not around:
            return
        # Wheels add too little noise to part the copies. Only the fix's own cluster is shaken.
        kept = self.particles.take(self._kept)
        near = (kept.floor == around.floor) & (squared(kept.place_m - around.place_m) < radius_m**2)
        (own,) = (near & (kept.mode == WHEELS)).nonzero()
        if len(own) >= _MIN_JITTERED:
            kept.shake(own, self._parameters.jitter, self._noise)

    def estimate(self, ahead: Control, blur_m: float, still_s: float, within_m: float) -> Estimate:
        """At `ahead` of the last move. Odometry that has stood for `still_s` may be on a cart."""
        particles, aided = self.particles, self._aided(ahead)
        by_floor = np.bincount(particles.floor, self.weight)
        floor = int(by_floor.argmax())
        sure = by_floor.item(floor) / sum(by_floor.tolist())
        weight = self.weight if sure == 1 else self.weight * (particles.floor == floor) / sure
        places_m = self._places_m(particles, Control(0.0, ahead.step_m))
        place_m = centre_m(weight, places_m, MEDIAN_SOFTNESS * within_m)
        offsets_m = places_m - place_m
        xx_m2, xy_m2, yy_m2 = covariance_m2(weight, offsets_m)
        more_m2 = blur_m**2 + (1 - aided) * (DRIFT_M_S * ahead.gap_s) ** 2
        rotation_rad, unmeasured_s = None, ahead.gap_s
        if aided > 0.5:
            believes = particles.mode != UNAIDED
            rotation_rad = self._rotation_rad(weight * believes)
            unmeasured_s = still_s
        strayed_m = self._parameters.stray_m_s * unmeasured_s
        if self._trial:
            strayed_m += self._trial.blind_m(ahead.step_m or 0j, within_m)
        doubt_m = math.hypot(blur_m, strayed_m)
        offsets_m += doubt_m * self._blur
        within = sure * float(weight.dot(squared(offsets_m) <= within_m**2))
        cov_m2 = xx_m2 + more_m2, xy_m2, yy_m2 + more_m2
        return Estimate(floor, sure, place_m, cov_m2, within, rotation_rad, more_m2, doubt_m)

    def _rotation_rad(self, weight: np.ndarray) -> Tuple[float, float]:
        vectors = self.particles.site_from_odometry
        found = mean_direction(weight, vectors)
        if not self._trial:
            return found
        leading = weight * (abs(np.angle(vectors * np.exp(-1j * found[0]))) < _LEADING_RAD)
        leads = leading.sum() > _LEADING_SHARE * weight.sum()
        return mean_direction(leading, vectors) if leads else found

    def _aided(self, control: Control) -> float:
        """The probability that the odometry can be believed."""
        if control.step_m is None:
            return 0.0
        return min(float(self.weight.dot(self.particles.mode != UNAIDED)), 1.0)

    @staticmethod
    def _places_m(particles: Particles, when: Control) -> np.ndarray:
        if not (when.gap_s or when.step_m or when.facing):
            return particles.place_m
        return particles.place_m + likely_moves_m(particles, when)

    def _weights(self, drawn: Draw, posterior: Optional[np.ndarray]) -> np.ndarray:
        log_weight = np.zeros(len(drawn.floor))
        if posterior is not None:
            log_weight += posterior - drawn.log_density
        if self._ground.rasters:
            blocked, _ = self._ground.at(drawn.floor, drawn.place_m)
            log_weight -= self._parameters.blocked_cost * blocked
        return normalised(log_weight)

    def _draw(self, evidence: Evidence, when: Control) -> Particles:
        """Of equal weight. Headings are dealt last, so that each likely place gets all of them."""
        count = self._parameters.particles
        drawn = evidence.propose(count, self._noise)
        weight = self._weights(drawn, evidence.weigh(drawn.floor, drawn.place_m, True).posterior)
        chosen = self._noise.choose(weight, count)
        return self._started(drawn.floor[chosen], drawn.place_m[chosen], when, False)

    def _started(
        self, floor: np.ndarray, place_m: np.ndarray, when: Control, jumped: bool
    ) -> Particles:
        """They were at these places when the readings were taken, and have moved on since."""
        started = self._motion.start(floor, place_m, self._noise, self._compass, jumped)
        return started._replace(place_m=place_m - likely_moves_m(started, when))


def _updated(
    weight: np.ndarray, log_likelihood: np.ndarray, floor: np.ndarray, evidence: Evidence
) -> np.ndarray:
    """A sensor of one floor only chooses among the particles there."""
    if evidence.only_floor is not None and np.count_nonzero(floor != evidence.only_floor):
        own = floor == evidence.only_floor
        return _within(own, weight, np.exp(own * (log_likelihood - log_likelihood.max())))
    likelihood = np.exp(log_likelihood - log_likelihood[log_likelihood.argmax()], dtype=float)
    return weight * likelihood / weight.dot(likelihood) + _TINY


def _within(group: np.ndarray, weight: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """The weights times the factors, and scaled so that each group weighs what it did."""
    changed = weight * (factor + _TINY)
    return (
        changed * np.bincount(group, weight).take(group) / np.bincount(group, changed).take(group)
        + _TINY
    )
