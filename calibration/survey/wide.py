"""Tables with one scan per row, and a column for each AP."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.ap_columns import ApColumn
from calibration.survey.log import fresh_rows
from calibration.survey.model import MEASUREMENTS, XY
from edge import scan
from edge.errors import NoScansError
from edge.features.rolling import STEP_S
from edge.logs.cells import CellParser
from edge.logs.chosen import FINE_PER_M, Chosen
from edge.logs.limits import check_count
from edge.logs.rows import Rows, joined, taken
from edge.logs.table import Cells
from edge.logs.times import Dates
from edge.logs.units import TimeUnitCheck
from edge.scan import RANGE, RSS

_PLACE = ["building", "floor", "location"]
_TEXTS = [*_PLACE, "device"]
LABELS = ["time_s", *XY, *_TEXTS]
_NO_RANGE_M = 100.0  # as the public sets write it, in millimetres


def read_wide(
    source: str, blocks: Iterable[Cells], channels: Sequence[ApColumn], chosen: Chosen
) -> tuple[tuple[str, ...], pd.DataFrame, pd.DataFrame]:
    """The blocks have LABELS under our names, and the channels as their grid."""
    names = {scan.ap_key(one.ap): one.ap for one in channels}
    check_count(source, len(names), limits.MAX_APS, "APs")
    ap_of = {key: index for index, key in enumerate(names)}
    channels = sorted(channels)
    quantity, ap = np.array([(c.quantity == RANGE, ap_of[scan.ap_key(c.ap)]) for c in channels]).T
    headers, per_m = [one.column for one in channels], np.array([one.per_m for one in channels])
    are_whole, columns = (per_m >= FINE_PER_M).tolist(), quantity * len(names) + ap
    says_dbm = any("dbm" in header.lower() for header in headers)
    parser, time_unit = (
        CellParser(source, chosen, Dates(gaps_only=True)),
        TimeUnitCheck(source, chosen),
    )
    scan_parts, reading_parts, count = list[Rows](), list[Rows](), 0
    for cells in blocks:
        rows = {name: parser.numbers(cells, name) for name in XY}
        rows |= {name: parser.names(cells, name) for name in _TEXTS if name in cells.columns}
        rows |= {"time_s": parser.times(cells), "line": cells.lines}
        values = parser.grid(cells, headers, are_whole) / per_m
        filled = ~np.isnan(rows["x_m"]) | ~np.isnan(values).all(axis=1)
        for name in set(_PLACE) & set(rows):
            filled |= rows[name] != ""
        if not filled.any():
            continue
        rows = taken(rows, filled)
        rows["moved"] = _moved(rows, scan_parts[-1] if scan_parts else taken(rows, slice(1)))
        time_unit.watch(cells, rows["time_s"], rows["moved"].cumsum() + count)
        grid = np.full((len(values), 2 * len(names)), np.nan)
        grid[:, columns] = values
        rss_dbm, range_m = np.hsplit(grid if filled.all() else grid[filled], 2)
        rss_dbm = _decoded_dbm(rss_dbm, not says_dbm and _counts_from_100(cells.headers))
        range_m[range_m == _NO_RANGE_M] = np.nan
        heard = ~(np.isnan(rss_dbm) & np.isnan(range_m))
        row, ap = np.nonzero(heard)
        reading_parts.append(
            {"scan": row + count, "ap": ap, RSS: rss_dbm[heard], RANGE: range_m[heard]}
        )
        scan_parts.append(rows | {"repeats": _repeats(rss_dbm, range_m)})
        count += len(heard)
    if not count:
        raise NoScansError(f"{source}: no rows below the header")
    time_unit.check()
    scans, readings = _timed(joined(scan_parts)), joined(reading_parts)
    readings["time_s"] = scans["time_s"].to_numpy()[readings["scan"]]
    scans, readings = _without_frozen(scans, readings)
    unmeasured = {name: np.full(len(readings["ap"]), np.nan) for name in MEASUREMENTS[2:]}
    return tuple(names.values()), scans, pd.DataFrame(readings | unmeasured, copy=False)


def _moved(rows: Rows, above: Rows) -> np.ndarray:
    """The rows at another place than the one before, which for the first is the last `above`."""
    moved = np.zeros(len(rows["line"]), bool)
    for name in {*XY, *_PLACE} & set(rows):
        column = np.concatenate([above[name][-1:], rows[name]])
        column = np.where(np.isnan(column), 0, column) if name in XY else column
        moved |= column[1:] != column[:-1]
    return moved


def _timed(rows: Rows) -> pd.DataFrame:
    """Consecutive rows at one place are a sequence, whose clock starts at 0."""
    moved = rows.pop("moved")
    scans = pd.DataFrame(rows).assign(sequence=moved.cumsum(), kind=scan.FULL, run="")
    # Whole-second stamps repeat, yet each row is a new scan.
    gap_s = scans["time_s"].diff().mask(moved).clip(lower=STEP_S).fillna(STEP_S)
    scans["time_s"] = (gap_s.groupby(scans["sequence"]).cumsum() - STEP_S).round(6)
    return scans.assign(**{name: "" for name in _TEXTS if name not in rows})


def _repeats(rss_dbm: np.ndarray, range_m: np.ndarray) -> np.ndarray:
    """The rows with no range, or failing that no level, that differs from the row above."""
    changed = [(np.abs(np.diff(values, axis=0)) > 0).any(axis=1) for values in (range_m, rss_dbm)]
    ranged = ~np.isnan(range_m[1:]).all(axis=1)
    return np.r_[False, ~np.where(ranged, *changed)]


def _without_frozen(scans: pd.DataFrame, readings: Rows) -> tuple[pd.DataFrame, Rows]:
    """A table's times always advance, so a device's rule can drop only rows that repeat."""
    sequence = scans["sequence"].to_numpy()
    repeats = scans.pop("repeats") & (scans["time_s"] > 0)
    doubted = np.flatnonzero(np.isin(sequence, sequence[repeats]))
    if not len(doubted):
        return scans, readings
    at = np.flatnonzero(np.isin(readings["scan"], doubted))
    rows = taken(readings, at)
    rows |= {"bssid": rows["ap"].astype(str), "run": sequence[rows["scan"]]}
    heard, starts = np.unique(rows["scan"], return_index=True)
    _, fresh = fresh_rows(rows, np.r_[starts, len(at)], [scan.FULL] * len(starts))
    kept = ~np.isin(np.arange(len(scans)), heard[~fresh])
    readings = taken(readings, kept[readings["scan"]])
    readings["scan"] = (kept.cumsum() - 1)[readings["scan"]]
    return scans[kept].reset_index(drop=True), readings


def _counts_from_100(headers: Mapping[str, str]) -> bool:
    """Whether this is the layout of the HeteroGNN paper's workbook, which holds 100 - |dBm|."""
    return (
        headers.get("floor", "").lower().startswith("floor")
        and re.match("location|rp", headers.get("location", "").lower()) is not None
    )


def _decoded_dbm(cells: np.ndarray, from_100: bool) -> np.ndarray:
    """NaN for the marks that the public sets use for "not heard"."""
    if from_100:  # a negative cell can only be in dBm already
        cells = np.select([(cells == 0) | (cells == 100), cells > 0], [np.nan, cells - 100], cells)
    return np.where((cells == 100) | (cells == -200), np.nan, cells)
