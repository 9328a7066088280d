"""The measurement model for one floor's ranges: its GTCN, and its radio map beside it.

The network runs on every step. The map is consulted about once a second: it tests for faulty APs,
measures the device's offsets and the fit, and gives a second position, whose difference from the
network's is kept until the next time.
"""

import collections
import math
from typing import Deque, FrozenSet, Optional, Sequence, Tuple

import numpy as np

from edge.bundle.grid_map import GridMap
from edge.cached import Fresh
from edge.constants import (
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
        self._consulted_s = self._looked_s = -math.inf
        self._consulted_on = np.inf * self._noticeable  # the medians then
        self._correction: Optional[Position] = None  # the map's position, less the network's
        self._left_out: FrozenSet[int] = frozenset()
        self._applied: Sequence[float] = (0.0, 0.0)
        self._shifts = np.zeros(len(self._channel_aps), np.float32)

    def measure(
        self, fresh: Fresh, offsets: DeviceOffsets, faults: Faults
    ) -> Tuple[Position, Optional[float]]:
        """Of a scan that the stream takes. Also its fit, if the map was consulted."""
        stream = self.stream
        opened = stream.add(fresh)
        self._follow(offsets, faults)
        channels = self._due(fresh.time_s) if opened else None
        if channels is not None:
            channels, chance, fit = self._test(channels, offsets, faults)

        if any(self._applied):
            stream.features.shift(self._shifts)
        if self._left_out:
            silent = np.isin(self._node_aps, list(self._left_out))
            if self._enough(stream.counts() * ~np.resize(silent, len(self._shifts))):
                stream.features.silence(silent)
        position = stream.run()
        if opened:
            self._trail.append((fresh.time_s, position))
        if channels is not None:
            self._correct(channels)
            reach_m = _AGREEMENT_M + 2 * math.sqrt(position.xx_m2 + position.yy_m2)
            near = np.hypot(*(self._likelihood.xy_m - position[:2]).T) < reach_m
            fit = min(fit, math.log(chance.dot(near) / _AGREEMENT_CHANCE + 1e-9))
        if self._correction:
            dx_m, dy_m, *cov_m2 = self._correction
            mapped = Position(position.x_m + dx_m, position.y_m + dy_m, *cov_m2)
            position = blend(position, mapped, self._map_share)
        return position, None if channels is None else fit

    def _enough(self, counts: np.ndarray) -> bool:
        """Without APs enough to place the receiver, doubtful ones are better than none."""
        return len(set(self._channel_aps[counts > 0].tolist())) >= MIN_APS

    def _due(self, time_s: float) -> Optional[np.ndarray]:
        """The channels on which to consult the map now, if it might say something new."""
        if time_s - self._looked_s < RANGE_MAP_PERIODS_S[0]:
            return None
        medians, counts = self.stream.features.medians, self.stream.counts()
        channels = np.flatnonzero(counts * self._likelihood.mapped)
        if len(channels) < MIN_APS:
            return None
        self._looked_s = time_s
        changed = (np.abs(medians - self._consulted_on) > self._noticeable).any()
        if not changed and time_s - self._consulted_s < RANGE_MAP_PERIODS_S[1]:
            return None
        # A median of a reading or two is soon worth replacing, though it may not have moved.
        self._consulted_s, self._consulted_on = time_s, medians + (counts.max() < 3) * 1e3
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
    ) -> Tuple[np.ndarray, np.ndarray, float]:
        """The channels that are believed, the chance of each coarse cell, and the fit."""
        likelihood = self._likelihood
        medians, counts = self._medians(channels), self.stream.counts()[channels]
        found = likelihood.compare(channels, medians, counts)
        fitted = likelihood.fit_offsets(found)
        believed, chance, _, _, evidence = faults.test(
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
        return found.channels, chance, min(fit, FIT_BOUNDS[1])

    def _correct(self, channels: np.ndarray) -> None:
        # The rolling medians trail a moving receiver. So does the network's mean over their
        # window, and by as much, so the difference between the two carries no lag.
        now_s, position = self._trail[-1]
        window = [past for step_s, past in self._trail if now_s - step_s <= WINDOW_S]
        first_s, first = self._trail[-len(window)]
        reach_m = MAX_SPEED_M_S * max(now_s - first_s, 1.0)
        if math.hypot(first.x_m - position.x_m, first.y_m - position.y_m) > reach_m:
            # Across a jump, a mean and a median are of different places.
            self._correction, self._consulted_s = None, -math.inf
            return
        x_m, y_m = (sum([past[axis] for past in window]) / len(window) for axis in (0, 1))
        guess = Position(x_m, y_m, *position[2:])
        mapped = self._likelihood.near(guess, channels, self._medians(channels))
        if mapped:
            gain = USUAL_GAIN
            new = Position(mapped.x_m - x_m, mapped.y_m - y_m, *(gain * m2 for m2 in mapped[2:]))
            old = self._correction if len(window) > 1 else None
            self._correction = blend(old, new, _CORRECTION_WEIGHT) if old else new
