"""Tables with one scan per row, and a column for each AP."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.ap_columns import ApColumn
from calibration.survey.model import MEASUREMENTS, XY
from calibration.survey.sheets import Sheet
from edge import scan
from edge.features.rolling import STEP_S
from edge.logs.rows import CellParser
from edge.logs.times import Dates
from edge.scan import RANGE, RSS

_PLACE = ["building", "floor", "location"]
_TEXTS = [*_PLACE, "device"]
LABELS = ["time_s", *XY, *_TEXTS]


def read_wide(
    sheet: Sheet, labels: dict[str, str], channels: Sequence[ApColumn]
) -> tuple[tuple[str, ...], pd.DataFrame, pd.DataFrame]:
    """`labels` has the sheet's column for each of our names that it holds."""
    names = {scan.ap_key(name): name for _, name, _ in channels}
    limits.check_count(sheet.name, len(names), limits.MAX_APS, "APs")
    ap_of = {key: index for index, key in enumerate(names)}
    theirs = {ours: labels.get(ours, "") for ours in LABELS}
    from_100 = _counts_from_100(theirs, channels)
    read = [*(one.column for one in channels), *theirs.values()]
    scan_parts, reading_parts, count = [], [], 0
    parser = CellParser(sheet.name, labels=False, dates=Dates(gaps_only=True))
    for chunk in sheet.chunks([theirs[ours] for ours in ["time_s", *_TEXTS]], read):
        cells = np.full((2, len(chunk), len(names)), np.nan)
        for column, name, quantity in channels:
            values = _decoded(quantity, sheet.numbers(chunk, column), from_100)
            cells[int(quantity == RANGE), :, ap_of[scan.ap_key(name)]] = values
        row, ap = np.nonzero(~np.isnan(cells).all(axis=0))
        rss_dbm, range_m = cells[:, row, ap]
        reading_parts.append(
            pd.DataFrame({"scan": row + count, "ap": ap, RSS: rss_dbm, RANGE: range_m})
        )
        numbers = {"time_s": parser.times(sheet.time_cells(chunk, theirs["time_s"]))}
        numbers |= {ours: sheet.numbers(chunk, theirs[ours]) for ours in XY}
        texts = {ours: sheet.labels(chunk, theirs[ours]) for ours in _TEXTS}
        scan_parts.append(pd.DataFrame({**numbers, **texts, "line": chunk.index}))
        count += len(chunk)

    scans = pd.concat(scan_parts, ignore_index=True)
    place = scans[XY + _PLACE].fillna(0)
    scans["sequence"] = (place != place.shift()).any(axis=1).cumsum() - 1
    # Whole-second stamps repeat, yet each row is a new scan.
    gap_s = scans.groupby("sequence")["time_s"].diff().clip(lower=STEP_S).fillna(STEP_S)
    scans["time_s"] = (gap_s.groupby(scans["sequence"]).cumsum() - STEP_S).round(6)
    scans = scans.assign(kind=scan.FULL, run="")
    readings = pd.concat(reading_parts, ignore_index=True)
    readings["time_s"] = scans["time_s"].to_numpy()[readings["scan"]]
    readings = readings.reindex(columns=["scan", "ap", "time_s", *MEASUREMENTS])
    return tuple(names.values()), scans, readings


def _counts_from_100(theirs: dict[str, str], channels: Sequence[ApColumn]) -> bool:
    """Whether this is the layout of the HeteroGNN paper's workbook, which holds 100 - |dBm|."""
    return (
        theirs["floor"].startswith("floor")
        and re.match("location|rp", theirs["location"]) is not None
        and not any("dbm" in one.column for one in channels)
    )


def _decoded(quantity: str, cells: np.ndarray, from_100: bool) -> np.ndarray:
    """Metres or dBm, and NaN for the marks that the public sets use for "not heard"."""
    if quantity == RANGE:
        return np.where(cells == 100_000, np.nan, cells / 1000)
    if from_100:  # a negative cell can only be in dBm already
        cells = np.select([(cells == 0) | (cells == 100), cells > 0], [np.nan, cells - 100], cells)
    return np.where((cells == 100) | (cells == -200), np.nan, cells)
