"""Reads surveys: scan logs, and the table layouts, recognised from their header."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.log import log_tables
from calibration.survey.model import MEASUREMENTS, XY, Survey, combine
from calibration.survey.sheets import Sheet, open_sheets
from edge import scan
from edge.errors import InputError
from edge.features.rolling import STEP_S
from edge.logs.reader import read_rows
from edge.logs.rows import parse_rows
from edge.logs.text import is_csv_log, is_log_header
from edge.scan import RANGE, RSS, SANE
from edge.site import Floor

_LABELS = ["building", "floor", "location"]
_EXPECTED = "a scan log (time_s, bssid, and rss_dbm or range_m) or a survey table (docs/formats.md)"
_Tables = tuple[tuple[str, ...], pd.DataFrame, pd.DataFrame]  # APs, scans and readings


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


def read_survey(paths: Sequence[Path], scale_m: float = 1.0) -> Survey:
    """`scale_m` is the length of one unit of the files' coordinates."""
    named = [
        (name, _to_survey(name, *tables, scale_m))
        for path in paths
        for name, tables in _read_file(Path(path))
    ]
    parts = [part for _, part in named]
    for name, part in named:
        if _columns_held(part) != _columns_held(parts[0]):
            held, first = (", ".join(_columns_held(one)) for one in (part, parts[0]))
            raise InputError(f"{name}: is labelled with {held}, but {named[0][0]} with {first}")
    survey = combine(parts)
    _check_spelling(survey)
    limits.check_survey(survey, ", ".join(map(str, paths)))
    return survey


def _check_spelling(survey: Survey) -> None:
    seen: dict[str, Floor] = {}
    for floor in survey.floors:
        other = seen.setdefault(str(floor).lower(), floor)
        if other != floor:
            raise InputError(
                f"{str(other)!r} and {str(floor)!r} differ only in letter case; use one spelling"
            )


def _columns_held(survey: Survey) -> list[str]:
    labels = [name for name, label in survey.floors[0]._asdict().items() if label]
    return ["positions"] * survey.has_positions + labels


def _is_header(names: list[str]) -> bool:
    return is_log_header(names) or any(layout.fits(names) for layout in _LAYOUTS)


def _read_file(path: Path) -> Iterator[tuple[str, _Tables]]:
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


def _to_survey(
    source: str, aps: tuple[str, ...], scans: pd.DataFrame, readings: pd.DataFrame, scale_m: float
) -> Survey:
    _check_labels(source, scans)
    _drop_absurd(source, readings)
    scans[XY] *= scale_m
    codes, labels = pd.MultiIndex.from_frame(scans[["building", "floor"]]).factorize()
    floors = tuple(Floor(building or None, floor or None) for building, floor in labels)
    limits.check_count(source, len(floors), limits.MAX_FLOORS, "floors")
    runs = scans["run"].map({run: f"{source} {run}".strip() for run in scans["run"].unique()})
    scans = scans.assign(floor=codes, run=runs, file=source, own_run=scans["run"]).drop(
        columns=["building", "line"]
    )
    return Survey(aps, floors, scans, readings)


def _check_labels(source: str, scans: pd.DataFrame) -> None:
    missing = pd.concat([~np.isfinite(scans[XY]), scans[["building", "floor"]] == ""], axis=1)
    if missing.all(axis=None):
        raise InputError(f"{source}: has no positions and no floors, so it is not a survey")
    positions = not missing[XY].all(axis=None)
    for name, absent in missing.items():
        if absent.any() and (not absent.all() or (positions and name in XY)):
            raise InputError(f"{source}, line {scans['line'][absent].min()}: {name} is missing")


def _drop_absurd(source: str, readings: pd.DataFrame) -> None:
    """A few absurd readings are missing ones; a majority means that the unit is wrong."""
    for quantity, (low, high) in SANE.items():
        unit = "metres" if quantity == RANGE else "dBm, which is negative"
        values = readings[quantity]
        sane = values.between(low, high, inclusive="neither")
        if sane.sum() < 0.2 * np.isfinite(values).sum():
            typical = values[~sane].median()
            raise InputError(f"{source}: {quantity} is typically {typical:g}; expected {unit}")
        readings[quantity] = values.where(sane)


def _read_table(sheet: Sheet, layout: _Layout) -> _Tables:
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
