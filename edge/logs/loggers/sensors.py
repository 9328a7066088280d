"""A walk's inertial samples, which far outnumber its other lines, kept as plain numbers."""

import itertools
import operator
from array import array
from typing import Iterator, Mapping, Sequence

import numpy as np

from edge.motion.samples import InertialSample

_BLOCK_SAMPLES = 256  # few enough to be freed before the garbage collector looks at them


class SensorLines:
    """The same few fields of each of one sensor's lines."""

    def __init__(self, *positions: int) -> None:
        self._pick, self._width = operator.itemgetter(*positions), len(positions)
        self._numbers = array("d")

    def add(self, fields: Sequence[str]) -> None:
        """A damaged line is left out: the next sample does as well, and the scans are sound."""
        try:
            self._numbers.fromlist(list(map(float, self._pick(fields))))
        except (ValueError, IndexError):
            return

    def table(self) -> np.ndarray:
        table = np.array(self._numbers).reshape(-1, self._width)
        finite: np.ndarray = table[np.isfinite(table).all(axis=1)]
        return finite


def in_time_order(run: str, tables: Mapping[str, np.ndarray]) -> Iterator[InertialSample]:
    """From each sensor's table of time_s, x, y and z."""
    table = np.vstack(list(tables.values()))
    sensors = np.repeat(np.array(list(tables), object), [len(one) for one in tables.values()])
    order = np.argsort(table[:, 0], kind="stable")
    for start in range(0, len(order), _BLOCK_SAMPLES):
        at = order[start : start + _BLOCK_SAMPLES]
        columns = table[at, 0].tolist(), sensors[at].tolist(), table[at, 1:].tolist()
        yield from map(InertialSample, itertools.repeat(run), *columns)
