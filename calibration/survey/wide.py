"""Turns a wide table, which has a row for each scan, into tables of scans and readings."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.ap_columns import ApColumn
from calibration.survey.log import SurveyTables, uncached
from calibration.survey.model import XY, no_motion
from edge.errors import NoScansError
from edge.features.rolling import STEP_S
from edge.logs.cells import CellParser
from edge.logs.chosen import CM_PER_M, ChosenColumns
from edge.logs.limits import check_count
from edge.logs.rows import Rows, join_rows, select_rows
from edge.logs.scans import ScanTable
from edge.logs.table import Cells
from edge.logs.times import DateParser
from edge.logs.units import TimeUnitCheck
from edge.scan import FULL, RANGE, RSS, ap_key

_PLACE_NAMES = ["building", "floor", "location"]
_NAMES = [*_PLACE_NAMES, "device"]
WIDE_LABELS = ["time_s", *XY, *_NAMES]
_NO_RANGE_M = 100.0  # the public sets write 100,000 mm for a range that failed


def wide_tables(
    source: str, blocks: Iterable[Cells], columns: Sequence[ApColumn], chosen: ChosenColumns
) -> SurveyTables:
    """The blocks have WIDE_LABELS as their columns, and the AP `columns` as their grid."""
    grid = _ApGrid(columns)
    check_count(source, len(grid.aps), limits.MAX_APS, "APs")
    parser = CellParser(source, chosen, DateParser(intervals_only=True))
    time_unit = TimeUnitCheck(source, chosen)
    scan_blocks, reading_blocks, count = list[Rows](), list[Rows](), 0
    repeats = _RepeatFinder(len(grid.aps))
    for cells in blocks:
        rows = {name: parser.numbers(cells, name) for name in XY}
        rows |= {name: parser.names(cells, name) for name in _NAMES if name in cells.columns}
        rows |= {"time_s": parser.times_s(cells), "line": cells.lines}
        values = grid.parse(parser, cells)
        filled = ~np.isnan(rows["x_m"]) | ~np.isnan(values).all(axis=1)
        for name in set(_PLACE_NAMES) & set(rows):
            filled |= rows[name] != ""
        if not filled.any():
            continue
        if not filled.all():
            rows, values = select_rows(rows, filled), values[filled]
        rows["moved"] = _moved(rows, scan_blocks[-1] if count else select_rows(rows, slice(1)))
        time_unit.watch(cells, rows["time_s"], rows["moved"].cumsum() + count)
        rss_dbm, range_m = grid.by_ap(values, cells.headers)
        heard = ~(np.isnan(rss_dbm) & np.isnan(range_m))
        row, ap = np.nonzero(heard)
        reading_blocks.append(
            {"scan": row + count, "ap": ap, RSS: rss_dbm[heard], RANGE: range_m[heard]}
        )
        scan_blocks.append(rows | {"repeats": repeats.find(rss_dbm, range_m)})
        count += len(heard)
    if not count:
        raise NoScansError(f"{source}: no rows below the header")
    time_unit.check()
    scans, readings = _as_sequences(join_rows(scan_blocks)), join_rows(reading_blocks)
    readings["time_s"] = scans["time_s"].to_numpy()[readings["scan"]]
    scans, readings = _without_cached(scans, readings)
    readings |= {name: np.full(len(readings["ap"]), np.nan) for name in ("range_std_m", "freq_mhz")}
    return SurveyTables(grid.aps, scans, pd.DataFrame(readings, copy=False), no_motion())


class _ApGrid:
    """Parses a table's AP columns, and arranges their values by AP."""

    def __init__(self, columns: Sequence[ApColumn]) -> None:
        names = {ap_key(column.ap): column.ap for column in columns}
        self.aps = tuple(names.values())
        number = {key: index for index, key in enumerate(names)}
        columns = sorted(columns)  # into the order of the header
        self._headers = [column.header for column in columns]
        self._per_m = np.array([column.per_m for column in columns])
        # Each column's slot in a row that holds every AP's level, and then every AP's range.
        first_slot = {RSS: 0, RANGE: len(names)}
        self._slots = np.array([first_slot[c.quantity] + number[ap_key(c.ap)] for c in columns])
        self._says_dbm = any("dbm" in header.lower() for header in self._headers)

    def parse(self, parser: CellParser, cells: Cells) -> np.ndarray:
        """[row, column], with ranges in metres."""
        return parser.grid(cells, self._headers, (self._per_m >= CM_PER_M).tolist()) / self._per_m

    def by_ap(self, values: np.ndarray, labels: Mapping[str, str]) -> tuple[np.ndarray, np.ndarray]:
        """Levels and ranges, each [row, AP], with NaN for the public sets' "not heard" marks."""
        slots = np.full((len(values), 2 * len(self.aps)), np.nan)
        slots[:, self._slots] = values
        rss_dbm, range_m = np.hsplit(slots, 2)
        if not self._says_dbm and _is_heterognn_layout(labels):
            # Its cells hold 100 - |dBm|, and 0 for not heard. A negative cell is in dBm already.
            rss_dbm[(rss_dbm == 0) | (rss_dbm == 100)] = np.nan
            rss_dbm[rss_dbm > 0] -= 100
        range_m[range_m == _NO_RANGE_M] = np.nan
        return np.where((rss_dbm == 100) | (rss_dbm == -200), np.nan, rss_dbm), range_m


def _is_heterognn_layout(headers: Mapping[str, str]) -> bool:
    """Whether the label columns are those of the HeteroGNN paper's workbook."""
    return (
        headers.get("floor", "").lower().startswith("floor")
        and re.match("location|rp", headers.get("location", "").lower()) is not None
    )


def _moved(rows: Rows, above: Rows) -> np.ndarray:
    """Which rows are at another place than the row before. The block follows the rows `above`."""
    moved = np.zeros(len(rows["line"]), bool)
    for name in {*XY, *_PLACE_NAMES} & set(rows):
        column = np.concatenate([above[name][-1:], rows[name]])
        column = np.where(np.isnan(column), 0, column) if name in XY else column
        moved |= column[1:] != column[:-1]
    return moved


def _as_sequences(rows: Rows) -> pd.DataFrame:
    """Makes consecutive rows at one place a sequence, whose clock starts at 0."""
    moved = rows.pop("moved")
    scans = pd.DataFrame(rows).assign(sequence=moved.cumsum(), kind=FULL, run="")
    # Times in whole seconds repeat, but each row is still a new scan.
    gap_s = scans["time_s"].diff().mask(moved).clip(lower=STEP_S).fillna(STEP_S)
    scans["time_s"] = (gap_s.groupby(scans["sequence"]).cumsum() - STEP_S).round(6)
    return scans.assign(**{name: "" for name in _NAMES if name not in rows})


class _RepeatFinder:
    """Finds the rows that repeat the ranges of the row above or, if they have none, its levels."""

    def __init__(self, aps: int) -> None:
        self._last_dbm = self._last_m = np.full((1, aps), np.nan)

    def find(self, rss_dbm: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        """Takes the table's next block, as [row, AP]."""
        rss_changed = (np.abs(np.diff(rss_dbm, axis=0, prepend=self._last_dbm)) > 0).any(axis=1)
        range_changed = (np.abs(np.diff(range_m, axis=0, prepend=self._last_m)) > 0).any(axis=1)
        self._last_dbm, self._last_m = rss_dbm[-1:], range_m[-1:]
        return ~np.where(np.isnan(range_m).all(axis=1), rss_changed, range_changed)


def _without_cached(scans: pd.DataFrame, readings: Rows) -> tuple[pd.DataFrame, Rows]:
    """Drops the scans that a device would take for cached.

    A table's times always advance, so only a row that repeats its values can be cached. The rule
    is slow, so it runs only on the sequences that have such a row.
    """
    sequence = scans["sequence"].to_numpy()
    repeats = scans.pop("repeats") & (scans["time_s"] > 0)
    suspects = np.flatnonzero(np.isin(sequence, sequence[repeats]))
    if not len(suspects):
        return scans, readings
    rows = select_rows(readings, np.isin(readings["scan"], suspects))
    rows |= {"bssid": rows["ap"].astype(str), "run": sequence[rows["scan"]]}
    checked, starts = np.unique(rows["scan"], return_index=True)
    bounds, kinds = np.r_[starts, len(rows["scan"])], np.full(len(starts), FULL, object)
    _, is_fresh = uncached(ScanTable(rows, bounds, kinds))
    kept = ~np.isin(np.arange(len(scans)), checked[~is_fresh])
    readings = select_rows(readings, kept[readings["scan"]])
    readings["scan"] = (kept.cumsum() - 1)[readings["scan"]]
    return scans[kept].reset_index(drop=True), readings
