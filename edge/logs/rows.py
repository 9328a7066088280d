"""The second step of reading a log: cells of text to checked rows of numbers and names."""

import math
from typing import Dict, Iterable, Iterator, Sequence

import numpy as np

from edge.errors import InputError, NoScansError
from edge.logs.cells import CellParser
from edge.logs.chosen import FINE_PER_M, UNITS, Chosen
from edge.logs.encoding import ODOMETRY
from edge.logs.headers import bare, named_degrees
from edge.logs.table import Cells
from edge.logs.times import MAX_TIME_S
from edge.logs.units import MeasurementCheck, TimeUnitCheck
from edge.scan import ENU, KINDS, MOTION, RANGE, RSS, WAYPOINT, Reading

# Columns of equal length: "line", numbers with NaN for none, and names with "" for none.
Rows = Dict[str, np.ndarray]

MEASUREMENTS = Reading._fields[2:]
_NAMES = ("scan", "kind", "bssid", "run")
_LABEL_NUMBERS, _LABEL_NAMES = ("x_m", "y_m"), ("building", "floor", "device")
_CHOICES = {"kind": (*KINDS, WAYPOINT, MOTION), "odom_frame": (ENU,)}
_SLICE_ROWS = 4096
_SAME_TIME_S = 0.01


def taken(rows: Rows, which: object) -> Rows:
    return {name: column[which] for name, column in rows.items()}  # type: ignore[call-overload]


def slices(rows: Rows) -> Iterator[Rows]:
    """Short blocks, since a row is many times larger as Python's objects."""
    for start in range(0, len(rows["time_s"]), _SLICE_ROWS):
        yield taken(rows, slice(start, start + _SLICE_ROWS))


def joined(blocks: Sequence[Rows]) -> Rows:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def refuse_rows(source: str, rows: Rows, wrong: np.ndarray, cause: str) -> None:
    if wrong.any():
        raise InputError(f"{source}, line {rows['line'][wrong].min()}: {cause}")


def parse_rows(
    source: str, blocks: Iterable[Cells], labels: bool, chosen: Chosen
) -> Iterator[Rows]:
    """Without `labels`, their columns are not even looked at. Some faults show only at the end."""
    parser, found = _RowParser(source, labels, chosen), False
    for cells in blocks:
        rows = parser.parse(cells)
        if len(rows["line"]):
            found = True
            yield rows
    if not found:
        raise NoScansError(f"{source}: no rows below the header")
    parser.time_unit.check()
    parser.measurements.check()


class _RowParser:
    def __init__(self, source: str, labels: bool, chosen: Chosen) -> None:
        self.time_unit = TimeUnitCheck(source, chosen)
        self.measurements = MeasurementCheck(source, chosen)
        self._source, self._chosen, self._cells = source, chosen, CellParser(source, chosen)
        self._number_columns = MEASUREMENTS + _LABEL_NUMBERS * labels
        self._name_columns = _NAMES + _LABEL_NAMES * labels
        self._last_s = (math.nan, math.nan)

    def parse(self, cells: Cells) -> Rows:
        rows = {name: self._numbers(cells, name) for name in self._number_columns}
        rows.update({name: self._names(cells, name) for name in self._name_columns})
        rows["line"], rows["time_s"] = cells.lines, self._cells.times(cells)
        self.time_unit.watch(cells, rows["time_s"], rows["bssid"])
        self.measurements.watch(cells, rows)
        moving = rows["kind"] == MOTION
        if moving.any():
            rows.update(self._odometry(cells, moving))
        if "x_m" in rows and named_degrees(cells.headers, self._chosen):
            rows["named_degrees"] = np.ones(len(cells.lines), bool)
        rows["freq_mhz"][rows["freq_mhz"] < 1000] = np.nan  # a band or a channel
        if cells.headers.get("time_s", "time_s").lower() != "time_s" and not (
            {"scan", RANGE} & set(cells.columns)
        ):
            rows["time_s"][~moving] = self._stamped_once(rows["time_s"][~moving])
        if "floor" in rows and bare(cells.headers.get("floor", "")) == "level":
            self._check_level(rows, moving)
        measured = ~np.isnan(rows[RSS]) | ~np.isnan(rows[RANGE])
        empty = np.isnan(rows["time_s"]) & ~measured & ~moving
        if empty.any():
            kept = ~empty | (rows["kind"] == WAYPOINT)
            rows, measured = taken(rows, kept), measured[kept]
        untimed = ~(np.abs(rows["time_s"]) < MAX_TIME_S)
        if untimed.any():
            remedy = f"give {self._chosen.remedy('time=')} to go by the rows' order"
            cause = f"time_s needs seconds, an epoch time or a date; {remedy}"
            refuse_rows(self._source, rows, untimed, cause)
        refuse_rows(self._source, rows, measured & (rows["bssid"] == ""), "bssid is missing")
        return rows

    def _check_level(self, rows: Rows, moving: np.ndarray) -> None:
        differs = (np.diff(rows["time_s"]) == 0) & (rows["floor"][1:] != rows["floor"][:-1])
        differs &= ~moving[1:] & ~moving[:-1] & (rows["run"][1:] == rows["run"][:-1])
        cause = (
            f"level differs within a scan; give {self._chosen.remedy('floor=')} if it is no floor"
        )
        refuse_rows(self._source, rows, np.r_[False, differs], cause)

    def _odometry(self, cells: Cells, moving: np.ndarray) -> Rows:
        """On other rows than those of motion, these columns are not looked at."""
        columns: Dict[str, Sequence[str]] = {
            name: [cell if wanted else "" for cell, wanted in zip(texts, moving.tolist())]
            for name, texts in cells.columns.items()
            if name in ODOMETRY
        }
        cells = cells._replace(columns=columns)
        rows = {name: self._numbers(cells, name) for name in ODOMETRY[:3]}
        return dict(rows, odom_frame=self._names(cells, "odom_frame"))

    def _stamped_once(self, times_s: np.ndarray) -> np.ndarray:
        """Scripts often read the clock anew for each row of a scan, as they write it."""
        row_s, scan_s = self._last_s
        step_s = np.diff(np.r_[row_s, times_s])
        new = ~((step_s >= 0) & (step_s < _SAME_TIME_S))
        stamps_s: np.ndarray = np.r_[scan_s, times_s[new]][np.cumsum(new)]
        if len(times_s):
            self._last_s = (times_s[-1], stamps_s[-1])
        return stamps_s

    def _names(self, cells: Cells, name: str) -> np.ndarray:
        return self._cells.names(cells, name, _CHOICES.get(name, ()))

    def _numbers(self, cells: Cells, name: str) -> np.ndarray:
        per_m = 1.0
        if name in (RANGE, "range_std_m"):
            unit = self._cells.unit(cells, name) or self._cells.unit(cells, RANGE)
            per_m = UNITS[name][unit or "m"]
        values = self._cells.numbers(cells, name, is_whole=per_m >= FINE_PER_M)
        # Android's loggers write 0 mm for a range that failed.
        return values if per_m == 1 else np.where(values == 0, np.nan, values / per_m)
