"""Stops a table whose numbers would be taken in a unit that they are probably not in."""

import math
from typing import Dict, List, Optional, Set

import numpy as np

from edge.errors import InputError
from edge.logs.cells import plain_number
from edge.logs.chosen import UNITS, Chosen
from edge.logs.headers import unit_of
from edge.logs.table import Cells
from edge.logs.times import EPOCH_S, MAX_TIME_S, epoch_seconds
from edge.scan import MAX_RANGE_M, RANGE, RSS

# Read as seconds, radios deliver sooner than this. Read as milliseconds, some would be this quick.
_DOUBTED_INTERVAL, _DOUBTED_EPOCH_INTERVAL = 40.0, 100.0
_PACE_ROWS = 3000
_DOUBTED_RANGE = 60.0  # indoors, most ranges are shorter than this in metres, and longer in cm
_MIN_UNIT_EVIDENCE = 10  # different values
_WRONG = {RANGE: (MAX_RANGE_M, 1000 * MAX_RANGE_M), RSS: (1.0, 120.0)}
_WORDS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def unit_remedy(chosen: Chosen, name: str, header: str, unit: str) -> str:
    column = header if header.isprintable() and "," not in header else ""
    return chosen.remedy(f"{name}={column}:{unit}")


class TimeUnitCheck:
    """Times with no stated unit are seconds or epoch times only if their pace bears that out."""

    def __init__(self, source: str, chosen: Chosen, trusts_epochs: bool = False) -> None:
        """A table `trusts_epochs`, since its rows at one place may well be hours apart."""
        self._source, self._chosen, self._header = source, chosen, ""
        self._rows, self._first, self._trusts_epochs = 0, 0.0, trusts_epochs
        self._last_s: Dict[object, float] = {}
        self._intervals_s: List[float] = []

    def watch(self, cells: Cells, times_s: np.ndarray, keys: np.ndarray) -> None:
        """Intervals are between rows with the same key: an AP's readings, or a place's scans."""
        header = cells.headers.get("time_s", "time_s")
        if self._rows >= _PACE_ROWS or unit_of("time_s", header, self._chosen):
            return
        first = next(filter(str.strip, cells.columns["time_s"]), ":")
        if ":" in first:  # a date
            return
        self._header, self._rows = header, self._rows + len(keys)
        for key, time_s in zip(keys[:_PACE_ROWS].tolist(), times_s.tolist()):
            interval_s, self._last_s[key] = abs(time_s - self._last_s.get(key, math.nan)), time_s
            self._intervals_s += [interval_s] * (interval_s > 0)
        self._first = self._first or float(np.nan_to_num(plain_number(first, cells.decimal_comma)))
        if self._rows >= _PACE_ROWS or np.nanmax(np.r_[0, times_s]) >= MAX_TIME_S:
            self.check()

    def check(self) -> None:
        """Call it at the end too, for a short file."""
        if not self._header:
            return
        first_s = float(epoch_seconds(np.array([self._first]))[0])
        interval_s = float(np.median(self._intervals_s or [0.0]))
        is_epoch = EPOCH_S[0] < first_s < EPOCH_S[1]
        limit_s = _DOUBTED_EPOCH_INTERVAL if is_epoch else _DOUBTED_INTERVAL
        if (interval_s < limit_s and first_s < MAX_TIME_S) or (is_epoch and self._trusts_epochs):
            return
        interval = interval_s * (self._first / first_s if is_epoch else 1) or self._first
        per_s = UNITS["time_s"]
        likeliest, other = sorted(_WORDS, key=lambda u: abs(math.log(interval / per_s[u])))[:2]
        assumed = min(_WORDS, key=lambda u: abs(self._first / per_s[u] - first_s))
        other = assumed if assumed != likeliest and first_s < MAX_TIME_S else other
        remedies = (
            f"{unit_remedy(self._chosen, 'time', self._header, unit)} if it counts {_WORDS[unit]}"
            for unit in (likeliest, other)
        )
        raise InputError(
            f"{self._source}: {self._header!r:.40} states no unit, and may not count seconds; "
            f"give {', or '.join(remedies)}"
        )


class MeasurementCheck:
    """A few absurd readings are missing ones. Nearly all, and of every size, is a wrong unit."""

    def __init__(self, source: str, chosen: Chosen) -> None:
        self._source, self._chosen = source, chosen
        self._measured, self._wrong = dict.fromkeys(_WRONG, 0), dict.fromkeys(_WRONG, 0)
        self._values: Dict[str, Set[float]] = {name: set() for name in _WRONG}
        self._header: Optional[str] = None

    def watch(self, cells: Cells, rows: Dict[str, np.ndarray]) -> None:
        self._header = cells.headers.get(RANGE, RANGE)
        for name, (low, high) in _WRONG.items():
            if name == RANGE and not unit_of(RANGE, self._header, self._chosen):
                low = _DOUBTED_RANGE
            values = rows[name][~np.isnan(rows[name])]
            wrong = values[(low <= values) & (values < high)]
            self._measured[name] += len(values)
            self._wrong[name] += len(wrong)
            if len(self._values[name]) < _MIN_UNIT_EVIDENCE:
                self._values[name].update(wrong.tolist())

    def check(self) -> None:
        for name, values in self._values.items():
            if len(values) < _MIN_UNIT_EVIDENCE or self._wrong[name] <= 0.8 * self._measured[name]:
                continue
            if name == RSS:
                raise InputError(
                    f"{self._source}: {RSS} is positive; expected dBm, which is negative"
                )
            remedies = range_remedies(self._chosen, self._header or "", float(np.median([*values])))
            raise InputError(
                f"{self._source}: {RANGE} seems to be in cm or mm; expected metres, or {remedies}"
            )


def range_remedies(chosen: Chosen, header: str, typical: float) -> str:
    """The likeliest unit first: the one in which a `typical` range is nearest to 10 m."""
    per_m = UNITS[RANGE]
    units = sorted(per_m, key=lambda unit: abs(math.log(max(typical, 1) / per_m[unit] / 10)))
    others = " or ".join(f":{unit}" for unit in units[1:])
    return f"give {unit_remedy(chosen, 'range', header, units[0])} or the same with {others}"
