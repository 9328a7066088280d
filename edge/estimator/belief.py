"""The recursive filter: a few weighted tracks, each on one floor, and "nowhere that was surveyed".

Evidence on the floor and on being elsewhere is shared by scans at one place, as the position's
error is. So each hypothesis remembers what the last scan charged it, and is given back the part
that the new scan repeats. A repeated scan then counts once, and a sudden change in full.
"""

import math
from typing import Dict, List, Optional, Tuple

from edge.constants import (
    ASSUMED_SPEED_M_S,
    ELSEWHERE_VARIANCE,
    ERROR_LENGTH_M,
    FIT_BOUNDS,
    FLOOR_BOUND,
    JUMP_CHANCE,
    LEAVE_CHANCE,
    MAX_TRACKS,
    NEGLIGIBLE,
    OUTLIER_BOUND,
    SHARED_FLOOR_BOUND,
    USUAL_INNOVATION,
)
from edge.estimator.kalman import LEVELS, RANGES, Kalman
from edge.estimator.position import Position, blend

# For each floor that a scan supports: its log likelihood against the best's, and where on it.
Floors = Dict[int, Tuple[float, Optional[Position]]]


class Track:
    def __init__(self, floor: int, weight: float, kalman: Optional[Kalman], charge: float) -> None:
        self.floor, self.weight, self.kalman, self.charge = floor, weight, kalman, charge


def _chance(of_change: Tuple[float, float], gap_s: float) -> float:
    return min(of_change[0] + of_change[1] * gap_s, 0.5)


def _repeated(gap_s: float) -> float:
    return math.exp(-gap_s * ASSUMED_SPEED_M_S / ERROR_LENGTH_M[LEVELS])


class Belief:
    def __init__(self) -> None:
        self.tracks: List[Track] = []  # the likeliest first; their weights sum to 1
        self.elsewhere = 0.5
        self._time_s = self._fit_s = -math.inf
        self._seen_s = [-math.inf, -math.inf]
        self._fit = 0.0

    @property
    def floor(self) -> Optional[int]:
        return self.tracks[0].floor if self.tracks else None

    @property
    def floor_probability(self) -> float:
        return min(sum([track.weight for track in self.tracks if track.floor == self.floor]), 1.0)

    def position(self) -> Optional[Position]:
        """The likeliest track's. Its covariance takes in its rivals and being elsewhere."""
        best = self.tracks[0]
        if not best.kalman:
            return None
        best.kalman.predict(self._time_s)
        position = wide = best.kalman.position
        for track in self.tracks[1:]:
            if track.floor == best.floor and track.kalman:
                wide = blend(wide, track.kalman.position, track.weight)
        gain = 1 + ELSEWHERE_VARIANCE * max(2 * self.elsewhere - 1, 0)
        return Position(position.x_m, position.y_m, gain * wide[2], gain * wide[3], gain * wide[4])

    def see_levels(self, time_s: float, floors: Floors, seen_s: float) -> None:
        """Levels weigh the floors against each other. They were measured around `seen_s`."""
        gap_s = self._advance(time_s, LEVELS)
        repeated = _repeated(gap_s)
        jump = _chance(JUMP_CHANCE, gap_s) if self.tracks else 1.0
        for track in self.tracks:
            charge = floors[track.floor][0] if track.floor in floors else -FLOOR_BOUND
            track.weight *= math.exp(charge - repeated * max(track.charge, -SHARED_FLOOR_BOUND))
            track.charge = charge
        for floor, (charge, seen) in floors.items():
            self._correct(floor, LEVELS, seen, seen_s, jump * math.exp(charge), charge)
        self._prune()

    def see_ranges(self, time_s: float, floor: int, seen: Position) -> None:
        """One floor's GTCN says nothing of the others, so that floor keeps its probability."""
        gap_s = self._advance(time_s, RANGES)
        before = self.floor_probability if self.tracks else 1.0
        charge = self.tracks[0].charge if self.tracks else 0.0
        self._correct(floor, RANGES, seen, time_s, before * _chance(JUMP_CHANCE, gap_s), charge)
        on_floor = [track for track in self.tracks if track.floor == floor]
        scale = before / sum([track.weight for track in on_floor])
        for track in on_floor:
            track.weight *= scale
        if len(self.tracks) > 1:
            self._prune()

    def see_fit(self, time_s: float, fit: float) -> None:
        """`fit` is the log ratio of the readings' likelihoods: in the survey, against elsewhere."""
        gap_s, fit = max(time_s - self._fit_s, 0.0), max(fit, FIT_BOUNDS[0])
        leave, inside = _chance(LEAVE_CHANCE, gap_s), 1 - self.elsewhere
        stayed = (1 - leave) * inside * math.exp(fit - _repeated(gap_s) * self._fit)
        entered = leave * self.elsewhere * math.exp(fit)
        outside = (1 - leave) * self.elsewhere + leave * inside
        self.elsewhere = outside / (outside + stayed + entered)
        self._fit_s, self._fit = time_s, fit

    def _advance(self, time_s: float, source: int) -> float:
        """Returns how long that source has been silent."""
        self._time_s = max(self._time_s, time_s)
        gap_s, self._seen_s[source] = self._time_s - self._seen_s[source], self._time_s
        return gap_s

    def _correct(
        self,
        floor: int,
        source: int,
        seen: Optional[Position],
        seen_s: float,
        jump: float,
        charge: float,
    ) -> None:
        """A jump to the measurement joins a track that explains it, or else starts one."""
        heir = None
        for track in self.tracks:
            if track.floor != floor:
                continue
            cost = 0.0
            if seen and track.kalman:
                track.kalman.predict(self._time_s)
                gate = USUAL_INNOVATION + OUTLIER_BOUND
                cost = track.kalman.correct(source, seen, seen_s, gate) - USUAL_INNOVATION
            elif seen:
                track.kalman = Kalman(self._time_s, source, seen, seen_s)
            if cost > 0:
                track.weight *= math.exp(-min(cost, OUTLIER_BOUND))
            if heir and cost <= 0:
                heir.weight, track.weight = heir.weight + track.weight, 0.0
            elif not heir and cost <= OUTLIER_BOUND:
                heir = track
        if heir:
            heir.weight += jump
        else:
            kalman = Kalman(self._time_s, source, seen, seen_s) if seen else None
            self.tracks.append(Track(floor, jump, kalman, charge))

    def _prune(self) -> None:
        self.tracks.sort(key=lambda track: -track.weight)
        least = self.tracks[0].weight * math.exp(-NEGLIGIBLE)
        self.tracks = [track for track in self.tracks[:MAX_TRACKS] if track.weight > least]
        total = sum([track.weight for track in self.tracks])
        for track in self.tracks:
            track.weight /= total
