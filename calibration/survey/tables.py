"""Reads CSV files and workbooks: scan logs, and tables with one scan per row."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.log import log_tables
from calibration.survey.model import MEASUREMENTS, XY
from calibration.survey.sheets import Sheet, open_sheets
from edge import scan
from edge.features.rolling import STEP_S
from edge.logs.reader import read_rows
from edge.logs.rows import parse_rows
from edge.logs.text import is_csv_log, is_log_header
from edge.scan import RANGE, RSS

_LABELS = ["building", "floor", "location"]
_EXPECTED = "a scan log (time_s, bssid, and rss_dbm or range_m) or a survey table (docs/formats.md)"
Tables = tuple[tuple[str, ...], pd.DataFrame, pd.DataFrame]  # APs, scans and readings


@dataclass(frozen=True)
class _Layout:
    """A table with one scan per row."""

    required: tuple[str, ...]  # keys of _COLUMNS
    quantities: dict[str, str]  # quantity to a pattern whose first group is the AP's name
    decode: Callable[[str, np.ndarray], np.ndarray]  # cells to metres or dBm, NaN if not heard

    def column(self, ours: str, names: list[str]) -> str:
        pattern = _COLUMNS[ours]
        return next((name for name in names if re.fullmatch(pattern, name)), "")

    def channels(self, header: list[str]) -> list[tuple[str, str, str]]:
        """(column, AP, quantity) for each column of readings."""
        return [
            (name.lower(), match[1], quantity)
            for name in header
            for quantity, pattern in self.quantities.items()
            if (match := re.fullmatch(pattern, name, re.IGNORECASE))
        ]

    def fits(self, names: list[str]) -> bool:
        return all(self.column(ours, names) for ours in self.required) and bool(
            self.channels(names)
        )


def _decode_ranging_table(quantity: str, cells: np.ndarray) -> np.ndarray:
    if quantity == RANGE:
        return np.where(cells == 100_000, np.nan, cells / 1000)
    return np.where(cells == -200, np.nan, cells)


def _decode_dbm(quantity: str, cells: np.ndarray) -> np.ndarray:
    return np.where(cells == 100, np.nan, cells)


def _decode_workbook(quantity: str, cells: np.ndarray) -> np.ndarray:
    """100 - |dBm|, and 0 for not heard. A negative cell can only be in dBm already."""
    return np.select([(cells == 0) | (cells == 100), cells > 0], [np.nan, cells - 100], cells)


# Our name for a label, to a pattern for the file's.
_COLUMNS = {
    "x_m": "x|x_m|longitude|ecoord",
    "y_m": "y|y_m|latitude|ncoord",
    "time_s": "timestamp|time_s",
    "floor": r"floor[ _]?(id|labels?)?",
    "building": r"building[ _]?(id)?",
    "location": r"(location|rp)[ _]?(id|labels?)?",
}
_RSSI_COLUMNS = {RSS: rf"((?:WAP|MAC|AP)[ _]?\d+|{scan.ADDRESS_PATTERN})"}
_LAYOUTS = (
    # Feng, Nguyen and Luo's RTT and RSS tables.
    _Layout(
        ("x_m", "y_m"),
        {RANGE: r"(.+?)[ _]*RTT *\(mm\)", RSS: r"(.+?)[ _]*RSS *\(dBm\)"},
        _decode_ranging_table,
    ),
    # The HeteroGNN paper's workbook.
    _Layout(("floor", "location"), _RSSI_COLUMNS, _decode_workbook),
    # UJIIndoorLoc and CETC331.
    _Layout(("x_m", "y_m"), _RSSI_COLUMNS, _decode_dbm),
)


def _is_header(names: list[str]) -> bool:
    return is_log_header(names) or any(layout.fits(names) for layout in _LAYOUTS)


def read_tables(path: Path) -> Iterator[tuple[str, Tables]]:
    """The tables of the file, or of each sheet in it, with a name for messages."""
    if path.suffix.lower() != ".xlsx" and is_csv_log(str(path)):
        yield str(path), log_tables(str(path), read_rows(str(path), labels=True))
        return
    for sheet in open_sheets(path, _is_header, _EXPECTED):
        if is_log_header(sheet.columns):
            rows = parse_rows(sheet.name, sheet.log_cells(), labels=True)
            yield sheet.name, log_tables(sheet.name, rows)
        else:
            layout = next(layout for layout in _LAYOUTS if layout.fits(sheet.columns))
            yield sheet.name, _read_table(sheet, layout)


def _read_table(sheet: Sheet, layout: _Layout) -> Tables:
    channels = layout.channels(sheet.header)
    read = {column for column, _, _ in channels}
    for name in sheet.header:
        if re.search(r"(?<![a-z])(rtt|rssi?)(?![a-z])", name.lower()) and name.lower() not in read:
            cause = f"{name!r} is not understood; such columns are 'AP RTT(mm)' and 'AP RSS(dBm)'"
            raise sheet.error(sheet.header_line, cause)
    names = {scan.ap_key(name): name for _, name, _ in channels}
    limits.check_count(sheet.name, len(names), limits.MAX_APS, "APs")
    ap_of = {key: index for index, key in enumerate(names)}
    theirs = {ours: layout.column(ours, sheet.columns) for ours in ["time_s", *XY, *_LABELS]}
    scan_parts, reading_parts, count = [], [], 0
    for chunk in sheet.chunks([theirs[ours] for ours in _LABELS], [*read, *theirs.values()]):
        cells = np.full((2, len(chunk), len(names)), np.nan)
        for column, name, quantity in channels:
            values = layout.decode(quantity, sheet.numbers(chunk, column))
            cells[int(quantity == RANGE), :, ap_of[scan.ap_key(name)]] = values
        row, ap = np.nonzero(~np.isnan(cells).all(axis=0))
        rss_dbm, range_m = cells[:, row, ap]
        reading_parts.append(
            pd.DataFrame({"scan": row + count, "ap": ap, RSS: rss_dbm, RANGE: range_m})
        )
        numbers = {ours: sheet.numbers(chunk, theirs[ours]) for ours in ["time_s", *XY]}
        labels = {ours: sheet.labels(chunk, theirs[ours]) for ours in _LABELS}
        scan_parts.append(pd.DataFrame({**numbers, **labels, "line": chunk.index}))
        count += len(chunk)

    scans = pd.concat(scan_parts, ignore_index=True)
    place = scans[XY + _LABELS].fillna(0)
    scans["sequence"] = (place != place.shift()).any(axis=1).cumsum() - 1
    # Whole-second stamps repeat, yet each row is a new scan.
    gap_s = scans.groupby("sequence")["time_s"].diff().clip(lower=STEP_S).fillna(STEP_S)
    scans["time_s"] = (gap_s.groupby(scans["sequence"]).cumsum() - STEP_S).round(6)
    scans = scans.assign(kind=scan.FULL, run="", device="")
    readings = pd.concat(reading_parts, ignore_index=True)
    readings["time_s"] = scans["time_s"].to_numpy()[readings["scan"]]
    readings = readings.reindex(columns=["scan", "ap", "time_s", *MEASUREMENTS])
    return tuple(names.values()), scans, readings
