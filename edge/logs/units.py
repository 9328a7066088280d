"""Stops a table whose numbers would be taken in a unit that they are probably not in."""

import math
import re
from typing import Dict, List, Optional, Set

import numpy as np

from edge.errors import InputError
from edge.logs.cells import plain_number
from edge.logs.chosen import UNITS, Chosen, can_name
from edge.logs.headers import unit_of
from edge.logs.table import Cells
from edge.logs.times import EPOCH_S, MAX_TIME_S, epoch_seconds, is_date
from edge.scan import MAX_RANGE_M, RANGE, RSS

# Radios deliver sooner than this many seconds, and some as soon as this many milliseconds.
_DOUBTED_SWEEP, _DOUBTED_RANGING = 40.0, 5.0
_USUAL_SHARE = 1 / 20  # of those, in seconds: a sweep every 2 s, and ranges at 4 Hz
# Few uptimes look like a date, so that takes more to doubt.
_DOUBTED_EPOCH, _MIN_EPOCH_INTERVALS = 180.0, 10
_RECENT_S, _SLOWEST_S = (1.3e9, 2.1e9), 3600.0  # 2011 to 2036
_COMPACT_DATE = re.compile(r"\s*20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d\b")
_HAS_DIGIT = re.compile(r"\d")
_PACE_ROWS = 3000
_DOUBTED_RANGE = 60.0  # indoors, most ranges are shorter than this in metres, and longer in cm
_MIN_UNIT_EVIDENCE = 10  # different values
_WRONG = {RANGE: (MAX_RANGE_M, 1000 * MAX_RANGE_M), RSS: (1.0, 120.0)}
_WORDS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def unit_remedy(chosen: Chosen, word: str, name: str, header: str, unit: str) -> str:
    """`word` is short for `name`. With no header, it is for every such column."""
    number = chosen.columns.get(name, "")
    column = number if number.isdecimal() else header if can_name(header) else ""
    return chosen.remedy(f"{word}={column}:{unit}")


class TimeUnitCheck:
    """Times with no stated unit are seconds or epoch times only if their pace bears that out."""

    def __init__(self, source: str, chosen: Chosen) -> None:
        self._source, self._chosen, self._header = source, chosen, ""
        self._rows, self._first, self._limit_s = 0, 0.0, _DOUBTED_SWEEP
        self._last_s: Dict[object, float] = {}
        self._intervals_s: List[float] = []

    def watch(self, cells: Cells, times_s: np.ndarray, keys: np.ndarray) -> None:
        """Intervals are between rows with the same key: an AP's readings, or a place's scans."""
        header, timed = cells.headers.get("time_s", "time_s"), np.flatnonzero(~np.isnan(times_s))
        if self._rows >= _PACE_ROWS or unit_of("time_s", header, self._chosen) or not len(timed):
            return
        first = next(filter(_HAS_DIGIT.search, cells.columns["time_s"]))
        if is_date(first) or _COMPACT_DATE.match(first):
            return
        self._header, self._rows = header, self._rows + len(keys)
        self._first = self._first or plain_number(first, cells.decimal_comma)
        self._limit_s = _DOUBTED_RANGING if RANGE in cells.columns else _DOUBTED_SWEEP
        for key, time_s in zip(keys[:_PACE_ROWS].tolist(), times_s.tolist()):
            interval_s, self._last_s[key] = abs(time_s - self._last_s.get(key, math.nan)), time_s
            self._intervals_s += [interval_s] * (interval_s > 0)
        if self._rows >= _PACE_ROWS or times_s[timed].max() >= MAX_TIME_S:
            self.check()

    def check(self) -> None:
        """Call it at the end too, for a short file."""
        if not self._header:
            return
        first_s = float(epoch_seconds(np.array([self._first]))[0])
        interval_s = float(np.median(self._intervals_s or [0.0]))
        if EPOCH_S[0] < first_s < EPOCH_S[1]:
            if interval_s < _DOUBTED_EPOCH or len(self._intervals_s) < _MIN_EPOCH_INTERVALS:
                return
        elif interval_s < self._limit_s and first_s < MAX_TIME_S:
            return
        remedies = (
            f"{unit_remedy(self._chosen, 'time', 'time_s', self._header, unit)} "
            f"if it counts {_WORDS[unit]}"
            for unit in self._likely_units(first_s, interval_s)
        )
        raise InputError(
            f"{self._source}: {self._header!r:.40} states no unit, and its pace is odd; "
            f"give {', or '.join(remedies)}"
        )

    def _likely_units(self, first_s: float, interval_s: float) -> List[str]:
        """The one that makes an interval nearest to the usual, and the one that was assumed."""
        per_s = UNITS["time_s"]
        assumed = min(_WORDS, key=lambda unit: abs(self._first / per_s[unit] - first_s))
        interval = interval_s * per_s[assumed] or self._first
        usual_s = _USUAL_SHARE * self._limit_s
        paced = sorted(_WORDS, key=lambda unit: abs(math.log(interval / per_s[unit] / usual_s)))
        is_recent = _RECENT_S[0] < first_s < _RECENT_S[1] and interval_s < _SLOWEST_S
        units = [assumed] * is_recent + paced[:1] + [assumed] * (first_s < MAX_TIME_S) + paced
        return sorted(set(units), key=units.index)[:2]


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
            # Loggers write 0 or -1 for a range that failed.
            values = rows[name][rows[name] > 0 if name == RANGE else ~np.isnan(rows[name])]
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
    units = sorted(
        ("m", "cm", "mm"), key=lambda unit: abs(math.log(max(typical, 1) / per_m[unit] / 10))
    )
    others = " or ".join(f":{unit}" for unit in units[1:])
    return f"give {unit_remedy(chosen, 'range', RANGE, header, units[0])} or the same with {others}"
