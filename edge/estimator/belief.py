"""The recursive filter: a few weighted tracks, each on one floor, and "nowhere that was surveyed".

Evidence on the floor and on being elsewhere is shared by scans at one place, as the position's
error is. So each hypothesis remembers what the last scan charged it, and is given back the part
that the new scan repeats. A repeated scan then counts once, and a sudden change in full.
"""

import math
from typing import Dict, List, Optional, Sequence, Tuple

from edge.constants import (
    ASSUMED_SPEED_M_S,
    ELSEWHERE_VARIANCE,
    ERROR_LENGTH_M,
    FIT_BOUNDS,
    FLOOR_BOUND,
    FLOOR_CHANGE_CHANCE,
    JUMP_CHANCE,
    LEAVE_CHANCE,
    MAX_TRACKS,
    NEGLIGIBLE,
    OUTLIER_BOUND,
    SHARED_FLOOR_BOUND,
    SURE_PROBABILITY,
)
from edge.estimator.kalman import LEVELS, RANGES
from edge.estimator.odometry import Odometry
from edge.estimator.position import Position, blend
from edge.estimator.scan_pool import POOL_S
from edge.estimator.track import Measurement, Reckoned, Track
from edge.scan import MAX_SWEEP_S

# For each floor that a scan supports: its log likelihood against the best's, and where on it.
Floors = Dict[int, Tuple[float, Optional[Position]]]


def _chance(of_change: Tuple[float, float], gap_s: float) -> float:
    chance = of_change[0] + of_change[1] * gap_s
    return chance if chance < 0.5 else 0.5


class Belief:
    def __init__(
        self, odometry: Optional[Odometry] = None, east_rad: Sequence[Optional[float]] = ()
    ) -> None:
        """`east_rad` is by floor."""
        self._odometry, self._east_rad = odometry or Odometry(), dict(enumerate(east_rad))
        self.tracks: List[Track] = []  # the likeliest first; their weights sum to 1
        self.elsewhere = 0.5
        self._time_s = self._fit_s = -math.inf
        self._seen_s = [-math.inf, -math.inf]
        self._fit, self._widening = 0.0, 1.0

    @property
    def floor(self) -> Optional[int]:
        return self.tracks[0].floor if self.tracks else None

    @property
    def floor_probability(self) -> float:
        if len(self.tracks) == 1:
            return 1.0
        return min(sum([track.weight for track in self.tracks if track.floor == self.floor]), 1.0)

    def settled(self) -> bool:
        """Sure of one track, and of being within the survey."""
        inside = 1 - self.elsewhere > SURE_PROBABILITY
        return inside and bool(self.tracks) and self.tracks[0].weight > SURE_PROBABILITY

    def position(self) -> Optional[Position]:
        """The likeliest track's, by Wi-Fi alone, at the newest reading."""
        position = self.tracks[0].position(self._time_s)
        return position and self._widened(position)

    def reckon(self, now_s: float) -> Optional[Reckoned]:
        """The same at the newest pose, if the device's own motion can be believed."""
        found = self.tracks[0].reckon(now_s) if self.tracks else None
        return found and found._replace(position=self._widened(found.position))

    def _widened(self, position: Position) -> Position:
        """By rivals on its floor, by being elsewhere, and by the lasting error of ranges."""
        wide, gain = position, 1.0
        if self.elsewhere > 0.5:
            gain += ELSEWHERE_VARIANCE * (2 * self.elsewhere - 1)
        if self._time_s - self._seen_s[RANGES] <= POOL_S:
            gain *= self._widening
        for track in self.tracks[1:]:
            rival = track.position(self._time_s) if track.floor == self.floor else None
            wide = blend(wide, rival, track.weight) if rival else wide
        if gain == 1 and wide is position:
            return position
        return Position(position.x_m, position.y_m, gain * wide[2], gain * wide[3], gain * wide[4])

    def see_levels(self, time_s: float, floors: Floors, seen_s: float, lead_s: float = 0.0) -> None:
        """Levels weigh the floors against each other. They were measured around `seen_s`."""
        gap_s = self._advance(time_s, LEVELS)
        repeated, before = self._repeated(gap_s), self.floor
        jump = _chance(JUMP_CHANCE, gap_s) if self.tracks else 1.0
        for track in self.tracks:
            charge = floors[track.floor][0] if track.floor in floors else -FLOOR_BOUND
            track.weight *= math.exp(charge - repeated * max(track.charge, -SHARED_FLOOR_BOUND))
            track.charge = charge
        for floor, (charge, position) in floors.items():
            seen = position and Measurement(LEVELS, position, seen_s, lead_s)
            chance = jump if before in (None, floor) else FLOOR_CHANGE_CHANCE
            self._correct(floor, seen, chance * math.exp(charge), charge)
        self._prune()

    def see_ranges(self, time_s: float, floor: int, seen: Position, widening: float = 1.0) -> None:
        """One floor's GTCN says nothing of the others, so that floor keeps its probability."""
        gap_s, self._widening = self._advance(time_s, RANGES), widening
        before, charge = (self.floor_probability, self.tracks[0].charge) if self.tracks else (1, 0)
        jump = before * _chance(JUMP_CHANCE, gap_s)
        self._correct(floor, Measurement(RANGES, seen, time_s), jump, charge)
        if len(self.tracks) == 1:
            self.tracks[0].weight = 1.0
            return
        on_floor = [track for track in self.tracks if track.floor == floor]
        scale = before / sum([track.weight for track in on_floor])
        for track in on_floor:
            track.weight *= scale
        self._prune()

    def see_fit(self, time_s: float, fit: float) -> None:
        """`fit` is the log ratio of the readings' likelihoods: in the survey, against elsewhere."""
        gap_s, fit = max(time_s - self._fit_s, 0.0), max(fit, FIT_BOUNDS[0])
        leave, inside = _chance(LEAVE_CHANCE, gap_s), 1 - self.elsewhere
        stayed = (1 - leave) * inside * math.exp(fit - self._repeated(gap_s) * self._fit)
        entered = leave * self.elsewhere * math.exp(fit)
        outside = (1 - leave) * self.elsewhere + leave * inside
        self.elsewhere = outside / (outside + stayed + entered)
        self._fit_s, self._fit = time_s, fit

    def _advance(self, time_s: float, source: int) -> float:
        """Returns how long that source has been silent."""
        if time_s > self._time_s:
            self._time_s = time_s
        gap_s, self._seen_s[source] = self._time_s - self._seen_s[source], self._time_s
        return gap_s

    def _repeated(self, gap_s: float) -> float:
        """The share of the last scan's error that a scan after this gap still has."""
        odometry, moved_m = self._odometry, gap_s * ASSUMED_SPEED_M_S[LEVELS]
        if gap_s < MAX_SWEEP_S and odometry.live(self._time_s):
            moved_m = abs(
                odometry.pose.path_m - odometry.pose_at(odometry.pose.time_s - gap_s).path_m
            )
        return math.exp(-moved_m / ERROR_LENGTH_M[LEVELS])

    def _correct(self, floor: int, seen: Optional[Measurement], jump: float, charge: float) -> None:
        """A jump to the measurement joins a track that explains it, or else starts one."""
        heir = None
        for track in self.tracks:
            if track.floor != floor:
                continue
            cost = track.see(self._time_s, seen) if seen else 0.0
            track.weight *= math.exp(-cost)
            if heir and not cost:
                heir.weight, track.weight = heir.weight + track.weight, 0.0
            elif not heir and cost < OUTLIER_BOUND:
                heir = track
        if not heir:
            heir = Track(floor, charge, self._odometry, self._east_rad.get(floor))
            self.tracks.append(heir)
            if seen:
                heir.see(self._time_s, seen)
        heir.weight += jump

    def _prune(self) -> None:
        self.tracks.sort(key=lambda track: -track.weight)
        least = self.tracks[0].weight * math.exp(-NEGLIGIBLE)
        self.tracks = [track for track in self.tracks[:MAX_TRACKS] if track.weight > least]
        total = sum([track.weight for track in self.tracks])
        for track in self.tracks:
            track.weight /= total
