"""Weighted k nearest neighbours: a vote for the floor, then the neighbours on that floor."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.baselines.history import DenseScans, Estimates
from calibration.survey.model import XY

Settings = dict[str, Any]

_CANDIDATES = 96  # enough to leave k on the floor that wins
_LOUD_DB = 60.0
LEVELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda db: db,
    "linear above -90 dBm": lambda db: np.maximum(db - 15, 0),
    "powed": lambda db: _LOUD_DB * (db / _LOUD_DB) ** np.e,
    "exponential": lambda db: _LOUD_DB * np.expm1(db / 24) / float(np.expm1(_LOUD_DB / 24)),
}
RANGES: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "linear": lambda short_m, far_m: short_m,
    "linear within 30 m": lambda short_m, far_m: np.maximum(short_m - (far_m - 30), 0),
    "logarithmic": lambda short_m, far_m: (
        -15 * np.log1p(-short_m.clip(max=far_m + 2) / (far_m + 5))
    ),
}
METRICS = (
    "Sorensen",
    "Manhattan",
    "Euclidean",
    "cosine",
    "Manhattan over those heard",
    "Euclidean over those heard",
)


class Neighbours(NamedTuple):
    """The references nearest to each query, as [query, candidate], nearest first."""

    distance: np.ndarray
    floor: np.ndarray
    xy_m: np.ndarray

    def estimates(self, k: int, power: float) -> Estimates:
        """A neighbour's weight is its distance raised to minus `power`."""
        weight = (self.distance[:, :1] / self.distance) ** power
        floors = np.arange(self.floor.max() + 1)
        votes = np.einsum("qk,qkf->qf", weight[:, :k], self.floor[:, :k, None] == floors)
        floor = votes.argmax(axis=1)
        there = self.floor == floor[:, None]
        weight *= there & (there.cumsum(axis=1) <= k)
        weight /= weight.sum(axis=1, keepdims=True)
        return Estimates(floor, (weight[:, None] @ self.xy_m)[:, 0])


class Knn:
    """Weighted kNN on one set of references."""

    def __init__(self, rows: DenseScans, keep: np.ndarray, settings: Settings) -> None:
        """Its references are the scans in `keep`: each with its history, or pooled by cell."""
        self._settings, self._ranged, self._far_m = settings, rows.ranged, rows.far_m
        scans, pooling = rows.scans, settings["pooling"]
        if settings["cell_m"]:
            scans = scans[keep]
            cells = scans.groupby(["floor", *(scans[axis] // settings["cell_m"] for axis in XY)])
            groups = [np.flatnonzero(keep)[members] for members in cells.indices.values()]
            strengths = rows.pooled(groups, pooling)
        else:
            chosen = rows.each_second(keep)
            groups = list(chosen[:, None])
            strengths = rows.recent(chosen, settings["window_s"], pooling)
        sizes = np.array([len(group) for group in groups])
        members, starts = rows.scans.iloc[np.concatenate(groups)], sizes.cumsum() - sizes
        self._xy_m = np.add.reduceat(members[XY].to_numpy(float), starts) / sizes[:, None]
        self._floor = members["floor"].to_numpy()[starts]
        self._columns = np.ascontiguousarray(self._features(strengths).T)
        self._sums, self._squares = self._columns.sum(axis=0), (self._columns**2).sum(axis=0)

    def predict(self, strengths: np.ndarray) -> Estimates:
        return self.neighbours(strengths).estimates(self._settings["k"], self._settings["power"])

    def neighbours(self, strengths: np.ndarray) -> Neighbours:
        count = min(_CANDIDATES, len(self._floor))
        nearest, distances = [], []
        for query in self._features(strengths):
            distance = self._distances(query)
            near = np.argpartition(distance, count - 1)[:count]
            nearest.append(near[distance[near].argsort()])
            distances.append(distance[nearest[-1]])
        at = np.array(nearest)
        return Neighbours(np.array(distances, float) + 1e-6, self._floor[at], self._xy_m[at])

    def _features(self, strengths: np.ndarray) -> np.ndarray:
        settings, features = self._settings, np.zeros_like(strengths)
        heard = np.nonzero(strengths)
        values = strengths[heard]
        levels = settings["m_per_db"] * LEVELS[settings["levels"]](values)
        ranges = RANGES[settings["ranges"]](values, self._far_m)
        features[heard] = np.where(self._ranged[heard[1]], ranges, levels)
        return features

    def _distances(self, query: np.ndarray) -> np.ndarray:
        """Reads only the columns that the query heard, which on a large site are few."""
        metric, heard = self._settings["metric"], np.flatnonzero(query)
        own, others = query[heard], self._columns[heard]
        if metric == "Manhattan over those heard":
            return np.abs(others - own[:, None]).sum(axis=0)
        if metric == "Euclidean over those heard":
            return np.sqrt(((others - own[:, None]) ** 2).sum(axis=0))
        if metric == "cosine":
            return (1 - own @ others / np.sqrt(self._squares * (own @ own) + 1e-9)).clip(0)
        if metric == "Euclidean":
            return np.sqrt((self._squares + own @ own - 2 * (own @ others)).clip(0))
        total = self._sums + own.sum()
        apart = (total - 2 * np.minimum(others, own[:, None]).sum(axis=0)).clip(0)
        return apart if metric == "Manhattan" else apart / (total + 1e-9)
