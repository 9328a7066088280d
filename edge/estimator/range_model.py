"""The measurement model for one floor's ranges: its GTCN, and its radio map beside it.

The network runs on every step. The map is consulted about once a second. Around the network's fix
it gives a second position, whose difference is kept until the next time. Over the whole floor it
tests for faulty APs, and measures the device's offsets and the fit; that costs far more, so it may
wait while the readings are as the map expects at the fix.
"""

import collections
import math
from typing import Deque, FrozenSet, Optional, Sequence, Tuple

import numpy as np

from edge.bundle.grid_map import GridMap
from edge.cached import Fresh
from edge.constants import (
    CLEAR_LOG_RATIO,
    FIT_BOUNDS,
    MAP_SHARE,
    MAX_SPEED_M_S,
    MIN_APS,
    NOTICEABLE_CHANGE,
    RANGE_MAP_PERIODS_S,
    USUAL_GAIN,
)
from edge.estimator.faults import Faults
from edge.estimator.gtcn import GtcnStream
from edge.estimator.kalman import RANGES
from edge.estimator.offsets import DeviceOffsets
from edge.estimator.patience import Patience
from edge.estimator.position import Position, blend
from edge.estimator.range_likelihood import RangeLikelihood
from edge.features.rolling import WINDOW_S, WINDOW_STEPS
from edge.inference.backend import Backend
from edge.site import GtcnSpec

_FIT_PER_DEVIATION = 2.0
_AGREEMENT_M, _AGREEMENT_CHANCE = 2.0, 0.05
_CORRECTION_WEIGHT = 0.7


class RangeModel:
    def __init__(
        self,
        spec: GtcnSpec,
        backend: Backend,
        grid_map: GridMap,
        physical_aps: np.ndarray,
        map_share: float = MAP_SHARE,
    ) -> None:
        self.floor, self._spec, self._map_share = spec.floor, spec, map_share
        self.widening = spec.variance_gain / USUAL_GAIN
        self._node_aps = physical_aps[list(spec.aps)]
        self.stream = GtcnStream(spec, backend)
        self._likelihood = likelihood = RangeLikelihood(spec, grid_map, self._node_aps)
        self._noticeable = np.array(NOTICEABLE_CHANGE)[likelihood.quantity] / likelihood.spread
        self._channel_aps = np.tile(self._node_aps, len(spec.quantities))
        self.reset()

    def reset(self) -> None:
        self.stream.reset()
        self._trail: Deque[Tuple[float, Position]] = collections.deque(maxlen=WINDOW_STEPS)
        self._consulted_s = self._looked_s = self._tested_s = -math.inf
        self._consulted_on = np.inf * self._noticeable  # the medians then
        self._correction: Optional[Position] = None  # the map's position, less the network's
        self._left_out: FrozenSet[int] = frozenset()
        self._applied: Sequence[float] = (0.0, 0.0)
        self._shifts = np.zeros(len(self._channel_aps), np.float32)

    def measure(
        self, fresh: Fresh, offsets: DeviceOffsets, faults: Faults, patience: Patience
    ) -> Tuple[Position, Optional[float]]:
        """Of a scan that the stream takes. Also its fit, if the whole floor was tested."""
        time_s, opened = fresh.time_s, self.stream.add(fresh)
        self._follow(offsets, faults)
        looks = opened and time_s - self._looked_s >= RANGE_MAP_PERIODS_S[0]
        channels = self._due(time_s) if looks else None
        if channels is None:
            return self._corrected(self._run(time_s, opened)), None
        # The network runs once a scan, so a test that had to wait mends only the steps after it.
        if time_s - self._tested_s < patience.wait_s and not self._left_out:
            position = self._run(time_s, opened)
            if self._correct(channels):
                return self._corrected(position), None
            _, chance, fit, log_odds = self._test(channels, offsets, faults)
        else:
            channels, chance, fit, log_odds = self._test(channels, offsets, faults)
            position = self._run(time_s, opened)
            self._correct(channels)
        reach_m = _AGREEMENT_M + 2 * math.sqrt(position.xx_m2 + position.yy_m2)
        near = np.hypot(*(self._likelihood.xy_m - position[:2]).T) < reach_m
        fit = min(fit, math.log(chance.dot(near) / _AGREEMENT_CHANCE + 1e-9))
        clear = min(-log_odds, fit) > CLEAR_LOG_RATIO
        patience.note(clear and offsets.settled() and not faults.left_out)
        self._tested_s = time_s
        return self._corrected(position), fit

    def _run(self, time_s: float, opened: bool) -> Position:
        stream = self.stream
        if any(self._applied):
            stream.features.shift(self._shifts)
        if self._left_out:
            silent = np.isin(self._node_aps, list(self._left_out))
            if self._enough(stream.counts() * ~np.resize(silent, len(self._shifts))):
                stream.features.silence(silent)
        position = stream.run()
        if opened:
            self._trail.append((time_s, position))
        return position

    def _corrected(self, position: Position) -> Position:
        if not self._correction:
            return position
        dx_m, dy_m, xx_m2, xy_m2, yy_m2 = self._correction
        mapped = position[0] + dx_m, position[1] + dy_m, xx_m2, xy_m2, yy_m2
        return blend(position, mapped, self._map_share)

    def _enough(self, counts: np.ndarray) -> bool:
        """Without APs enough to place the receiver, doubtful ones are better than none."""
        return len(set(self._channel_aps[counts > 0].tolist())) >= MIN_APS

    def _due(self, time_s: float) -> Optional[np.ndarray]:
        """The channels on which to consult the map now, if it might say something new."""
        medians, counts = self.stream.features.medians, self.stream.counts()
        (channels,) = (counts * self._likelihood.mapped).nonzero()
        if len(channels) < MIN_APS:
            return None
        self._looked_s = time_s
        changed = True in (abs(medians - self._consulted_on) > self._noticeable).tolist()
        if not changed and time_s - self._consulted_s < RANGE_MAP_PERIODS_S[1]:
            return None
        # A median of a reading or two is soon worth replacing, though it may not have moved.
        self._consulted_s = time_s
        self._consulted_on = medians + (max(counts.tolist()) < 3) * 1e3
        return channels

    def _follow(self, offsets: DeviceOffsets, faults: Faults) -> bool:
        """True if the offsets have changed so much that what was worked out is out of date."""
        if offsets.applied == self._applied and faults.left_out == self._left_out:
            return False
        changes = zip(offsets.applied, self._applied, NOTICEABLE_CHANGE)
        shifted = any(abs(new - old) > limit for new, old, limit in changes)
        if shifted or faults.left_out != self._left_out:
            self.stream.restart()
            self._trail.clear()
            self._correction = None
        self._applied, self._left_out = offsets.applied, faults.left_out
        likelihood = self._likelihood
        self._shifts[:] = np.array(self._applied)[likelihood.quantity] / likelihood.spread
        return shifted

    def _medians(self, channels: np.ndarray) -> np.ndarray:
        return (self.stream.features.medians - self._shifts)[channels]

    def _test(
        self, channels: np.ndarray, offsets: DeviceOffsets, faults: Faults, again: bool = True
    ) -> Tuple[np.ndarray, np.ndarray, float, float]:
        """The channels believed, each coarse cell's chance, the fit, and the odds of a fault."""
        likelihood = self._likelihood
        medians, counts = self._medians(channels), self.stream.counts()[channels]
        found = likelihood.compare(channels, medians, counts)
        fitted = likelihood.fit_offsets(found)
        believed, chance, _, log_odds, evidence = faults.test(
            RANGES,
            self._channel_aps[channels],
            found.terms,
            likelihood.log_prior,
            fitted.log_evidence + math.log(offsets.change_chance),
            likelihood.swaps(channels, medians, counts, fitted.shifts[1]),
        )
        if believed is not None and self._enough(
            np.bincount(channels, believed, len(self._shifts))
        ):
            found = found.select(believed)
            fitted = likelihood.fit_offsets(found)
        cell = int(chance.argmax())
        spot = self.floor, likelihood.xy_m.item(cell, 0), likelihood.xy_m.item(cell, 1)
        offsets.observe(fitted.shifts, spot, fitted.log_evidence - evidence)
        if self._follow(offsets, faults) and again:
            return self._test(channels, offsets, faults, again=False)
        fit = _FIT_PER_DEVIATION * (self._spec.surprise_limit - fitted.surprise)
        return found.channels, chance, min(fit, FIT_BOUNDS[1]), log_odds

    def _correct(self, channels: np.ndarray) -> bool:
        """True if the readings are usual for the place of the fix."""
        # The rolling medians trail a moving receiver. So does the network's mean over their
        # window, and by as much, so the difference between the two carries no lag.
        now_s, position = self._trail[-1]
        window = [past for step_s, past in self._trail if now_s - step_s <= WINDOW_S]
        first_s, first = self._trail[-len(window)]
        reach_m = MAX_SPEED_M_S * max(now_s - first_s, 1.0)
        if math.hypot(first.x_m - position.x_m, first.y_m - position.y_m) > reach_m:
            # Across a jump, a mean and a median are of different places.
            self._correction, self._consulted_s = None, -math.inf
            return False
        xs_m, ys_m, *_ = zip(*window)
        x_m, y_m = sum(xs_m) / len(window), sum(ys_m) / len(window)
        guess = Position(x_m, y_m, *position[2:])
        found = self._likelihood.near(guess, channels, self._medians(channels))
        if not found:
            return False
        (near_x_m, near_y_m, xx_m2, xy_m2, yy_m2), gain = found.position, USUAL_GAIN
        new = Position(near_x_m - x_m, near_y_m - y_m, gain * xx_m2, gain * xy_m2, gain * yy_m2)
        old = self._correction if len(window) > 1 else None
        self._correction = blend(old, new, _CORRECTION_WEIGHT) if old else new
        return found.usual
