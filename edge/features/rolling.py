"""The GTCN's inputs: causal rolling statistics of each AP's readings.

A *channel* is one quantity (range or RSS) of one AP. A *step* holds the readings of about 0.2 s,
normalised, with NaN for what is missing. Training and the device share `_window_statistics`; they
differ only in how many windows they hand it at once.
"""

import math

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
# These bring each statistic to about [-1, 1], where the network clips them.
_GAINS = (0.25, 0.25, 0.25, 1.0, 1.5, 1.25, 0.075, 0.04)
# This floor, in normalised units, keeps the skewness and kurtosis of a constant window finite.
_VARIANCE_FLOOR = 0.03**2


def feature_count(quantities: int) -> int:
    """Features per AP: each statistic of each quantity, then the gap before the step."""
    return len(STATISTICS) * quantities + 1


def _gains(quantities: int) -> np.ndarray:
    return np.repeat(_GAINS, quantities).astype(np.float32)


def _gap_feature(gap_s: float) -> float:
    """Is 0 at the nominal rate and after a reset, and about 0.5 at the longest gap."""
    return 0.125 * math.log(gap_s / STEP_S)


def _window_statistics(window: np.ndarray, latest_row: int) -> np.ndarray:
    """Turns [step, column] into [statistic, column]. The steps may be in any order."""
    valid = ~np.isnan(window)
    heard = valid.sum(axis=0)
    count = np.maximum(heard, 1).astype(np.float32)
    # NaN sorts last, so the number of readings says where the middle is.
    ordered, columns = np.sort(window, axis=0), np.arange(window.shape[1])
    middle = (ordered[(heard - 1) // 2, columns] + ordered[heard // 2, columns]) / 2
    median = np.where(heard, middle, 0)

    offsets = np.where(valid, window - median, 0)
    mean = offsets.sum(axis=0) / count
    centred = (offsets - mean) * valid
    squares = centred * centred
    variance = squares.sum(axis=0) / count + _VARIANCE_FLOOR
    deviation, spread = np.sqrt(variance), count * variance
    skewness = (squares * centred).sum(axis=0) / spread / deviation
    kurtosis = (squares * squares).sum(axis=0) / spread / variance
    share, latest = heard / WINDOW_STEPS, offsets[latest_row]
    rows = valid[latest_row], share, median, latest, mean, deviation, skewness, kurtosis
    return np.array(rows, np.float32)


class FeatureStream:
    """Writes the features of one step after another into `out`, which is [AP, feature]."""

    def __init__(self, out: np.ndarray) -> None:
        aps, quantities = len(out), out.shape[1] // len(STATISTICS)
        self._out, self._gains = out, _gains(quantities)
        self._window = np.empty((WINDOW_STEPS, quantities * aps), np.float32)  # a ring of steps
        self._times_s = np.empty(WINDOW_STEPS)
        self.reset()
        self._unheard = self._features()[0]

    def reset(self) -> None:
        self._window.fill(np.nan)
        self._times_s.fill(math.inf)
        self._row = 0

    def open_step(self, time_s: float, gap_s: float) -> np.ndarray:
        """Starts a step, and returns its empty channels for the caller to fill."""
        self._row = (self._row + 1) % WINDOW_STEPS
        self._times_s[self._row], self._gap_s = time_s, gap_s
        self._window[time_s - self._times_s > WINDOW_S] = np.nan
        self._window[self._row] = np.nan
        return self._window[self._row]

    def compute(self) -> None:
        self._out[:, :-1], self._out[:, -1] = self._features(), _gap_feature(self._gap_s)

    def silence(self, aps: np.ndarray) -> None:
        """Overwrites these APs' features with those of an AP that was not heard."""
        self._out[aps, :-1] = self._unheard

    def _features(self) -> np.ndarray:
        statistics = _window_statistics(self._window, self._row)
        return statistics.reshape(-1, len(self._out)).T * self._gains


def sequence_features(values: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """Turns values as [sequence, step, quantity, AP] into [sequence, step, AP, feature]."""
    sequences, steps, quantities, aps = values.shape
    window = np.full((WINDOW_STEPS, *values.shape), np.nan, np.float32)
    for lag in range(min(WINDOW_STEPS, steps)):
        window[lag, :, lag:] = values[:, : steps - lag]
        window[lag, :, lag:][times_s[:, lag:] - times_s[:, : steps - lag] > WINDOW_S] = np.nan
    out = _window_statistics(window.reshape(WINDOW_STEPS, -1), 0)

    features = np.empty((sequences, steps, aps, feature_count(quantities)), np.float32)
    by_ap = out.reshape((len(STATISTICS), *values.shape)).transpose(1, 2, 4, 0, 3)
    features[..., :-1] = by_ap.reshape(sequences, steps, aps, -1) * _gains(quantities)
    gaps_s = np.diff(times_s, axis=1, prepend=times_s[:, :1] - STEP_S)
    features[..., -1] = np.vectorize(_gap_feature)(gaps_s)[..., None]
    return features
