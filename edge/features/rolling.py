"""The GTCN's inputs: causal rolling statistics of each AP's readings.

A *channel* is one quantity (range or RSS) of one AP. A *step* holds the readings of about 0.2 s,
normalised, with NaN for what is missing. Training and the device share `WindowStatistics`; they
differ only in how many windows they hand it at once.
"""

import math
from typing import Any

import numpy as np

STEP_S = 0.2
# A scan sooner than this joins the open step, so that a fast radio cannot shorten the network's
# memory. It is below STEP_S so that a 5 Hz radio's jitter does not join two scans.
MIN_STEP_S = 0.15
# After a longer gap the receiver may be anywhere, and the network starts afresh.
MAX_GAP_S = 10.0
WINDOW_STEPS = 8
WINDOW_S = 3.1

# `latest` and `mean` are offsets from the median, which keeps them small when standing still.
STATISTICS = ("valid", "share", "median", "latest", "mean", "deviation", "skewness", "kurtosis")
# Bring each to about [-1, 1], where the network clips them.
_GAINS = (0.25, 0.25, 0.25, 1.0, 1.5, 1.25, 0.075, 0.04)
# In normalised units. It keeps the skewness and kurtosis of a constant window finite.
_VARIANCE_FLOOR = 0.03**2


def feature_count(quantities: int) -> int:
    """Features per AP: each statistic of each quantity, then the gap before the step."""
    return len(STATISTICS) * quantities + 1


def _gains(quantities: int) -> np.ndarray:
    return np.repeat(_GAINS, quantities).astype(np.float32)


def gap_feature(gap_s: float) -> float:
    """0 at the nominal rate and after a reset, about 0.5 at the longest gap."""
    return 0.125 * math.log(gap_s / STEP_S)


class WindowStatistics:
    """Fills `out` [statistic, column] from `window` [step, column], without allocating.

    On a device the arrays are tiny, so the cost is the number of numpy calls.
    """

    def __init__(self, out: np.ndarray) -> None:
        columns = out.shape[1]
        shape = (WINDOW_STEPS, columns)
        self.window = np.full(shape, np.nan, np.float32)
        self._out = (out[:2], out[3:5], out[2], *out[4:])
        self._missing, self._heard = np.empty((2, *shape), bool)
        self._valid = np.empty(shape, np.float32)
        # Below the sorted steps is a row of zeros: the median of no readings.
        self._sorted_and_zero = np.zeros((WINDOW_STEPS + 1, columns), np.float32)
        self._sorted = self._sorted_and_zero[:-1]
        powers = np.empty((4, *shape), np.float32)
        self._powers, self._higher_powers = tuple(powers), powers[1:].reshape(-1, columns)
        self._moments = np.empty((3, columns), np.float32)
        self._moment_rows = tuple(self._moments)
        self._count = np.empty(columns, np.float32)
        self._count_index = np.empty(columns, np.intp)
        self._middle_index = np.empty((2, columns), np.intp)
        self._middle = np.empty((2, columns), np.float32)

        middles = [((count - 1) // 2, count // 2) for count in range(1, WINDOW_STEPS + 1)]
        self._middle_of_count = np.array([(WINDOW_STEPS,) * 2, *middles]).T.copy() * columns
        self._column = np.tile(np.arange(columns), (2, 1))
        # Arrays, because numpy converts a Python scalar anew on every call.
        self._ones = ones = np.ones(WINDOW_STEPS, np.float32)
        rows = np.eye(WINDOW_STEPS, dtype=np.float32)
        self._row_and_share = [np.stack([row, ones / WINDOW_STEPS]) for row in rows]
        self._row_and_sum = [np.stack([row, ones]) for row in rows]
        self._sum_each_power = np.kron(np.eye(3, dtype=np.float32), ones)
        self._halves = np.full(2, 0.5, np.float32)
        self._zero = np.zeros((), np.float32)
        self._one = np.ones(columns, np.float32)
        self._floor = np.full(columns, _VARIANCE_FLOOR, np.float32)

    def compute(self, latest_row: int) -> None:
        """The rows of `window` may be in any order; `latest_row` is the current step."""
        valid_and_share, latest_and_mean, median, mean, deviation, skewness, kurtosis = self._out
        window, missing, valid, count = self.window, self._missing, self._valid, self._count
        first, second, third, fourth = self._powers
        variance, third_moment, fourth_moment = self._moment_rows
        multiply, divide = np.multiply, np.divide

        valid[...] = np.invert(np.isnan(window, missing), self._heard)
        self._row_and_share[latest_row].dot(valid, valid_and_share)
        self._count_index[...] = self._ones.dot(valid, count)

        # NaN sorts last, so the count of valid steps says where the middle is.
        self._sorted[...] = window
        self._sorted.sort(0)
        index = self._middle_of_count.take(self._count_index, 1, self._middle_index, "clip")
        np.add(index, self._column, index)
        self._halves.dot(self._sorted_and_zero.take(index, None, self._middle, "clip"), median)

        np.fmax(count, self._one, count)
        first[...] = median  # a copy spreads a row over the steps faster than a ufunc does
        np.putmask(np.subtract(window, first, first), missing, self._zero)
        self._row_and_sum[latest_row].dot(first, latest_and_mean)
        divide(mean, count, mean)

        second[...] = mean
        multiply(np.subtract(first, second, first), valid, first)
        multiply(first, first, second)
        multiply(second, first, third)
        multiply(second, second, fourth)
        self._sum_each_power.dot(self._higher_powers, self._moments)
        np.add(divide(variance, count, variance), self._floor, variance)
        np.sqrt(variance, deviation)
        multiply(count, variance, count)
        divide(divide(third_moment, count, third_moment), deviation, skewness)
        divide(divide(fourth_moment, count, fourth_moment), variance, kurtosis)


class FeatureStream:
    """Writes the features of one step after another into `out` [AP, feature]."""

    def __init__(self, out: np.ndarray) -> None:
        aps, features = out.shape
        unscaled = np.zeros((features, aps), np.float32)
        by_channel = unscaled[:-1].reshape(len(STATISTICS), -1)
        self._statistics = WindowStatistics(by_channel)
        self._rows = list(self._statistics.window)
        self._cells = [row.data for row in self._rows]  # quicker to write one at a time
        self._gap, self._unscaled, self._out = unscaled[-1], unscaled, out
        self._gains = np.append(_gains(features // len(STATISTICS)), np.float32(1))
        self._each_gain, self._scaled = self._gains[:, None].repeat(aps, 1), unscaled.copy()
        self._statistics.compute(0)
        self._unheard = (unscaled[:, 0] * self._gains)[:-1]
        self.reset()

    def reset(self) -> None:
        self._statistics.window.fill(np.nan)
        self._times_s = [math.inf] * WINDOW_STEPS
        self._row = 0

    def open_step(self, time_s: float, gap_s: float) -> Any:
        """Starts a step, and returns its empty channels for the caller to fill."""
        self._row = row = (self._row + 1) % WINDOW_STEPS
        times_s = self._times_s
        times_s[row] = time_s
        if time_s - min(times_s) > WINDOW_S:
            for old in range(WINDOW_STEPS):
                if time_s - times_s[old] > WINDOW_S:
                    self._rows[old].fill(np.nan)
                    times_s[old] = math.inf
        self._gap.fill(gap_feature(gap_s))
        self._rows[row].fill(np.nan)
        return self._cells[row]

    def compute(self) -> None:
        self._statistics.compute(self._row)
        self._out[...] = np.multiply(self._unscaled, self._each_gain, self._scaled).T

    def silence(self, aps: np.ndarray) -> None:
        """As if these APs had not been heard."""
        self._out[aps, :-1] = self._unheard


def sequence_features(values: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """[sequence, step, quantity, AP] and [sequence, step] to [sequence, step, AP, feature]."""
    sequences, steps, quantities, aps = values.shape
    out = np.empty((len(STATISTICS), values.size), np.float32)
    statistics = WindowStatistics(out)
    window = statistics.window.reshape((WINDOW_STEPS, *values.shape))
    for lag in range(min(WINDOW_STEPS, steps)):
        window[lag, :, lag:] = values[:, : steps - lag]
        window[lag, :, lag:][times_s[:, lag:] - times_s[:, : steps - lag] > WINDOW_S] = np.nan
    statistics.compute(0)

    features = np.empty((sequences, steps, aps, feature_count(quantities)), np.float32)
    by_ap = out.reshape((len(STATISTICS), *values.shape)).transpose(1, 2, 4, 0, 3)
    features[..., :-1] = by_ap.reshape(sequences, steps, aps, -1) * _gains(quantities)
    gaps_s = np.diff(times_s, axis=1, prepend=times_s[:, :1] - STEP_S)
    features[..., -1] = np.vectorize(gap_feature)(gaps_s)[..., None]
    return features
