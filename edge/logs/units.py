"""Refuses a table whose times, ranges or levels seem to be in another unit than expected."""

import math
import re
from typing import Dict, List, Set

import numpy as np

from edge.errors import InputError
from edge.logs.cells import parse_number
from edge.logs.chosen import UNITS, ChosenColumns, fits_in_option
from edge.logs.headers import column_unit
from edge.logs.table import Cells
from edge.logs.times import EPOCH_S, MAX_TIME_S, epoch_seconds, is_date
from edge.scan import MAX_RANGE_M, RANGE, RSS

# If readings are this far apart, their times could be milliseconds as well as seconds.
_SUSPECT_SWEEP_INTERVAL_S, _SUSPECT_RANGING_INTERVAL_S = 40.0, 5.0
_SUSPECT_TO_USUAL = 1 / 20  # usually there is a sweep every 2 s, and ranges come at 4 Hz
# An uptime seldom looks like an epoch time by chance, so such times need more evidence.
_SUSPECT_EPOCH_INTERVAL_S, _MIN_EPOCH_INTERVALS = 180.0, 10
_RECENT_EPOCH_S = (1.3e9, 2.1e9)  # 2011 to 2036
_MAX_PLAUSIBLE_INTERVAL_S = 3600.0
_COMPACT_DATE = re.compile(r"\s*20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d\b")
_HAS_DIGIT = re.compile(r"\d")
_SAMPLE_ROWS = 3000
_SUSPECT_RANGE = 60.0  # indoors, most ranges are below this in metres, and above it in cm
_MIN_DISTINCT_VALUES = 10
_WRONG_UNIT_SPANS = {RANGE: (MAX_RANGE_M, 1000 * MAX_RANGE_M), RSS: (1.0, 120.0)}
_WORDS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def _unit_remedy(chosen: ChosenColumns, word: str, name: str, header: str, unit: str) -> str:
    """The option that sets a unit. `word` is short for `name`; no header means all such columns."""
    number = chosen.columns.get(name, "")
    column = number if number.isdecimal() else header if fits_in_option(header) else ""
    return chosen.remedy(f"{word}={column}:{unit}")


class TimeUnitCheck:
    """Refuses times with no stated unit if their intervals would be implausible as seconds."""

    def __init__(self, source: str, chosen: ChosenColumns) -> None:
        self._source, self._chosen = source, chosen
        self._header = ""  # stays empty if the unit is certain
        self._rows, self._first_time, self._suspect_s = 0, 0.0, _SUSPECT_SWEEP_INTERVAL_S
        self._last_s: Dict[object, float] = {}
        self._intervals_s: List[float] = []

    def watch(self, cells: Cells, times_s: np.ndarray, keys: np.ndarray) -> None:
        """Collects the intervals between rows that have the same key: one AP, or one place."""
        header = cells.headers.get("time_s", "time_s")
        if self._rows >= _SAMPLE_ROWS or column_unit("time_s", header, self._chosen):
            return
        if np.isnan(times_s).all():
            return
        first = next(filter(_HAS_DIGIT.search, cells.columns["time_s"]))
        if is_date(first) or _COMPACT_DATE.match(first):
            return
        self._header, self._rows = header, self._rows + len(keys)
        self._first_time = self._first_time or parse_number(first, cells.decimal_comma)
        if RANGE in cells.columns:
            self._suspect_s = _SUSPECT_RANGING_INTERVAL_S
        for key, time_s in zip(keys[:_SAMPLE_ROWS].tolist(), times_s.tolist()):
            interval_s = abs(time_s - self._last_s.get(key, math.nan))
            self._last_s[key] = time_s
            if interval_s > 0:
                self._intervals_s.append(interval_s)
        if self._rows >= _SAMPLE_ROWS or np.nanmax(times_s) >= MAX_TIME_S:
            self.check()

    def check(self) -> None:
        """Call this after the last block, since a short file never fills the sample."""
        if not self._header:
            return
        first_s = float(epoch_seconds(np.array([self._first_time]))[0])
        interval_s = float(np.median(self._intervals_s or [0.0]))
        if EPOCH_S[0] < first_s < EPOCH_S[1]:
            too_few = len(self._intervals_s) < _MIN_EPOCH_INTERVALS
            if too_few or interval_s < _SUSPECT_EPOCH_INTERVAL_S:
                return
        elif interval_s < self._suspect_s and first_s < MAX_TIME_S:
            return
        remedies = (
            f"{_unit_remedy(self._chosen, 'time', 'time_s', self._header, unit)} "
            f"if it counts {_WORDS[unit]}"
            for unit in self._likely_units(first_s, interval_s)
        )
        raise InputError(
            f"{self._source}: {self._header!r:.40} states no unit, and its intervals are "
            f"implausible; give {', or '.join(remedies)}"
        )

    def _likely_units(self, first_s: float, interval_s: float) -> List[str]:
        """The two units to suggest, the likelier first."""
        per_s = UNITS["time_s"]
        assumed = min(_WORDS, key=lambda unit: abs(self._first_time / per_s[unit] - first_s))
        interval = interval_s * per_s[assumed] or self._first_time  # in the file's own unit
        usual_s = _SUSPECT_TO_USUAL * self._suspect_s
        units = sorted(_WORDS, key=lambda unit: abs(math.log(interval / per_s[unit] / usual_s)))
        is_recent = _RECENT_EPOCH_S[0] < first_s < _RECENT_EPOCH_S[1]
        if is_recent and interval_s < _MAX_PLAUSIBLE_INTERVAL_S:
            units.insert(0, assumed)
        elif first_s < MAX_TIME_S:
            units.insert(1, assumed)
        return sorted(set(units), key=units.index)[:2]


class MeasurementCheck:
    """Refuses ranges or levels if most are absurd and they vary, so are no mark for "missing"."""

    def __init__(self, source: str, chosen: ChosenColumns) -> None:
        self._source, self._chosen, self._range_header = source, chosen, RANGE
        self._count = dict.fromkeys(_WRONG_UNIT_SPANS, 0)
        self._absurd_count = dict.fromkeys(_WRONG_UNIT_SPANS, 0)
        self._absurd_values: Dict[str, Set[float]] = {name: set() for name in _WRONG_UNIT_SPANS}

    def watch(self, cells: Cells, rows: Dict[str, np.ndarray]) -> None:
        self._range_header = cells.headers.get(RANGE, RANGE)
        for name, (low, high) in _WRONG_UNIT_SPANS.items():
            if name == RANGE and not column_unit(RANGE, self._range_header, self._chosen):
                low = _SUSPECT_RANGE
            # Loggers write 0 or -1 for a range that failed.
            values = rows[name][rows[name] > 0 if name == RANGE else ~np.isnan(rows[name])]
            absurd = values[(low <= values) & (values < high)]
            self._count[name] += len(values)
            self._absurd_count[name] += len(absurd)
            if len(self._absurd_values[name]) < _MIN_DISTINCT_VALUES:
                self._absurd_values[name].update(absurd.tolist())

    def check(self) -> None:
        for name, values in self._absurd_values.items():
            mostly_absurd = self._absurd_count[name] > 0.8 * self._count[name]
            if not mostly_absurd or len(values) < _MIN_DISTINCT_VALUES:
                continue
            if name == RSS:
                cause = "is positive; expected dBm, which is negative"
            else:
                typical = float(np.median(list(values)))
                remedies = range_remedies(self._chosen, self._range_header, typical)
                cause = f"seems to be in cm or mm; expected metres, or {remedies}"
            raise InputError(f"{self._source}: {name} {cause}")


def range_remedies(chosen: ChosenColumns, header: str, typical: float) -> str:
    """Suggests units for ranges. The first makes the `typical` range nearest to 10 m."""
    per_m = UNITS[RANGE]
    units = sorted(
        ("m", "cm", "mm"), key=lambda unit: abs(math.log(max(typical, 1) / per_m[unit] / 10))
    )
    others = " or ".join(f":{unit}" for unit in units[1:])
    return (
        f"give {_unit_remedy(chosen, 'range', RANGE, header, units[0])} or the same with {others}"
    )
