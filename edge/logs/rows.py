"""Turns a log's cells of text into checked rows of numbers and names."""

import math
from typing import Dict, Iterable, Iterator, Sequence, Union

import numpy as np

from edge.errors import InputError, NoScansError
from edge.logs.cells import CellParser
from edge.logs.chosen import CM_PER_M, UNITS, ChosenColumns
from edge.logs.encoding import MEASUREMENTS, ODOMETRY, POSE_COLUMNS
from edge.logs.headers import named_degrees, squashed
from edge.logs.table import Cells
from edge.logs.times import MAX_TIME_S
from edge.logs.units import MeasurementCheck, TimeUnitCheck
from edge.scan import ENU, KINDS, MOTION, RANGE, RSS, WAYPOINT

# Columns of equal length, keyed as in a scan log, plus "line". A missing number is NaN, and a
# missing name is "". If "named_degrees" is present and true, x_m and y_m are said to be degrees.
Rows = Dict[str, np.ndarray]

_NAMES = ("scan", "kind", "bssid", "run")
_LABEL_NUMBERS, _LABEL_NAMES = ("x_m", "y_m"), ("building", "floor", "device")
_CHOICES = {"kind": (*KINDS, WAYPOINT, MOTION), "odom_frame": (ENU,)}
_BLOCK_ROWS = 4096
_SAME_SCAN_S = 0.01


def select_rows(rows: Rows, which: Union[np.ndarray, slice]) -> Rows:
    return {name: column[which] for name, column in rows.items()}


def in_blocks(rows: Rows) -> Iterator[Rows]:
    """Splits rows, so that a caller turns only a few at a time into bulky Python objects."""
    for start in range(0, len(rows["time_s"]), _BLOCK_ROWS):
        yield select_rows(rows, slice(start, start + _BLOCK_ROWS))


def join_rows(blocks: Sequence[Rows]) -> Rows:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def refuse_rows(source: str, rows: Rows, wrong: np.ndarray, cause: str) -> None:
    """Raises InputError for the first row that is `wrong`, if there is one."""
    if wrong.any():
        raise InputError(f"{source}, line {rows['line'][wrong].min()}: {cause}")


def parse_rows(
    source: str, blocks: Iterable[Cells], labels: bool, chosen: ChosenColumns
) -> Iterator[Rows]:
    """Label columns are parsed only with `labels`. A wrong unit may be refused only at the end."""
    parser, has_rows = _RowParser(source, labels, chosen), False
    for cells in blocks:
        rows = parser.parse(cells)
        if len(rows["line"]):
            has_rows = True
            yield rows
    if not has_rows:
        raise NoScansError(f"{source}: no rows below the header")
    parser.time_unit.check()
    parser.measurements.check()


class _RowParser:
    """Parses the blocks of one log, in order."""

    def __init__(self, source: str, labels: bool, chosen: ChosenColumns) -> None:
        self.time_unit = TimeUnitCheck(source, chosen)
        self.measurements = MeasurementCheck(source, chosen)
        self._source, self._chosen, self._parser = source, chosen, CellParser(source, chosen)
        self._number_columns = MEASUREMENTS + _LABEL_NUMBERS if labels else MEASUREMENTS
        self._name_columns = _NAMES + _LABEL_NAMES if labels else _NAMES
        self._last_row_s = self._last_scan_s = math.nan

    def parse(self, cells: Cells) -> Rows:
        rows = {name: self._numbers(cells, name) for name in self._number_columns}
        rows.update({name: self._names(cells, name) for name in self._name_columns})
        rows["line"], rows["time_s"] = cells.lines, self._parser.times_s(cells)
        self.time_unit.watch(cells, rows["time_s"], rows["bssid"])
        self.measurements.watch(cells, rows)
        is_motion = rows["kind"] == MOTION
        if is_motion.any():
            rows.update(self._odometry(cells, is_motion))
        if "x_m" in rows and named_degrees(cells.headers, self._chosen):
            rows["named_degrees"] = np.ones(len(cells.lines), bool)
        rows["freq_mhz"][rows["freq_mhz"] < 1000] = np.nan  # a band in GHz, or a channel number
        is_foreign = cells.headers.get("time_s", "time_s").lower() != "time_s"
        if is_foreign and "scan" not in cells.columns and RANGE not in cells.columns:
            rows["time_s"][~is_motion] = self._scan_times_s(rows["time_s"][~is_motion])
        if "floor" in rows and squashed(cells.headers.get("floor", "")) == "level":
            self._check_level_is_floor(rows, is_motion)
        return self._complete_rows(rows, is_motion)

    def _complete_rows(self, rows: Rows, is_motion: np.ndarray) -> Rows:
        """Drops empty rows, and refuses any other that lacks its time or its AP."""
        measured = ~np.isnan(rows[RSS]) | ~np.isnan(rows[RANGE])
        empty = np.isnan(rows["time_s"]) & ~measured & ~is_motion
        if empty.any():
            kept = ~empty | (rows["kind"] == WAYPOINT)
            rows, measured = select_rows(rows, kept), measured[kept]
        untimed = ~(np.abs(rows["time_s"]) < MAX_TIME_S)
        if untimed.any():
            remedy = f"give {self._chosen.remedy('time=')} to go by the rows' order"
            cause = f"time_s needs seconds, an epoch time or a date; {remedy}"
            refuse_rows(self._source, rows, untimed, cause)
        refuse_rows(self._source, rows, measured & (rows["bssid"] == ""), "bssid is missing")
        return rows

    def _check_level_is_floor(self, rows: Rows, is_motion: np.ndarray) -> None:
        """A column named `level` that changes within a scan holds something else, such as bars."""
        differs = (np.diff(rows["time_s"]) == 0) & (rows["floor"][1:] != rows["floor"][:-1])
        differs &= ~is_motion[1:] & ~is_motion[:-1] & (rows["run"][1:] == rows["run"][:-1])
        remedy = f"give {self._chosen.remedy('floor=')} if it is not the floor"
        cause = f"level differs within a scan; {remedy}"
        refuse_rows(self._source, rows, np.r_[False, differs], cause)

    def _odometry(self, cells: Cells, is_motion: np.ndarray) -> Rows:
        """Parses the odometry columns, ignoring whatever they hold on rows of other kinds."""
        columns: Dict[str, Sequence[str]] = {
            name: [cell if wanted else "" for cell, wanted in zip(texts, is_motion.tolist())]
            for name, texts in cells.columns.items()
            if name in ODOMETRY
        }
        cells = cells._replace(columns=columns)
        rows = {name: self._numbers(cells, name) for name in POSE_COLUMNS}
        return dict(rows, odom_frame=self._names(cells, "odom_frame"))

    def _scan_times_s(self, times_s: np.ndarray) -> np.ndarray:
        """Gives each row its scan's first time. Scripts often read the clock again for each row."""
        step_s = np.diff(np.r_[self._last_row_s, times_s])
        starts_scan = ~((step_s >= 0) & (step_s < _SAME_SCAN_S))
        scan_s: np.ndarray = np.r_[self._last_scan_s, times_s[starts_scan]][np.cumsum(starts_scan)]
        if len(times_s):
            self._last_row_s, self._last_scan_s = times_s[-1], scan_s[-1]
        return scan_s

    def _names(self, cells: Cells, name: str) -> np.ndarray:
        return self._parser.names(cells, name, _CHOICES.get(name, ()))

    def _numbers(self, cells: Cells, name: str) -> np.ndarray:
        per_m = 1.0
        if name in (RANGE, "range_std_m"):
            unit = self._parser.unit(cells, name) or self._parser.unit(cells, RANGE)
            per_m = UNITS[name][unit or "m"]
        values = self._parser.numbers(cells, name, usually_whole=per_m >= CM_PER_M)
        # Android's loggers write 0 mm for a range that failed.
        return values if per_m == 1 else np.where(values == 0, np.nan, values / per_m)
