"""Reads surveys: scan logs, and the table layouts, recognised from their header."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.model import MEASUREMENTS, XY, Survey, combine
from calibration.survey.sheets import Sheet, open_sheets
from edge import scan
from edge.errors import InputError
from edge.features.rolling import STEP_S
from edge.logs.reader import MAX_TIME_S, REUSED_S, is_log_header, reused_label
from edge.scan import RANGE, RSS, SANE
from edge.site import Floor

_LABELS = ["building", "floor", "location"]
_EXPECTED = "a scan log (time_s, bssid, and rss_dbm or range_m) or a survey table (docs/formats.md)"
_LOG_TEXT = ["scan", "kind", "bssid", "building", "floor", "run", "device"]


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
    sheets = [sheet for path in paths for sheet in open_sheets(Path(path), _is_header, _EXPECTED)]
    parts = [_read_sheet(sheet, scale_m) for sheet in sheets]
    for sheet, part in zip(sheets, parts, strict=True):
        if _columns_held(part) != _columns_held(parts[0]):
            held, first = (", ".join(_columns_held(one)) for one in (part, parts[0]))
            raise InputError(
                f"{sheet.name}: is labelled with {held}, but {sheets[0].name} with {first}"
            )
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
                f"'{other}' and '{floor}' differ only in letter case; use one spelling"
            )


def _columns_held(survey: Survey) -> list[str]:
    labels = [name for name, label in survey.floors[0]._asdict().items() if label]
    return ["positions"] * survey.has_positions + labels


def _is_header(names: list[str]) -> bool:
    return is_log_header(names) or any(layout.fits(names) for layout in _LAYOUTS)


def _read_sheet(sheet: Sheet, scale_m: float) -> Survey:
    if is_log_header(sheet.columns):
        aps, scans, readings = _read_log(sheet)
    else:
        layout = next(layout for layout in _LAYOUTS if layout.fits(sheet.columns))
        aps, scans, readings = _read_table(sheet, layout)
    _check_labels(sheet, scans)
    _drop_absurd(sheet, readings)
    scans[XY] *= scale_m
    codes, labels = pd.MultiIndex.from_frame(scans[["building", "floor"]]).factorize()
    floors = tuple(Floor(building or None, floor or None) for building, floor in labels)
    limits.check_count(sheet.name, len(floors), limits.MAX_FLOORS, "floors")
    runs = scans["run"].map({run: f"{sheet.name} {run}".strip() for run in scans["run"].unique()})
    scans = scans.assign(floor=codes, run=runs).drop(columns=["building", "line"])
    return Survey(aps, floors, scans, readings)


def _check_labels(sheet: Sheet, scans: pd.DataFrame) -> None:
    missing = pd.concat([~np.isfinite(scans[XY]), scans[["building", "floor"]] == ""], axis=1)
    if missing.all(axis=None):
        raise InputError(f"{sheet.name}: has no positions and no floors, so it is not a survey")
    positions = not missing[XY].all(axis=None)
    for name, absent in missing.items():
        if absent.any() and (not absent.all() or (positions and name in XY)):
            raise sheet.error(scans["line"][absent].min(), f"{name} is missing")


def _drop_absurd(sheet: Sheet, readings: pd.DataFrame) -> None:
    """A few absurd readings are missing ones; a majority means that the unit is wrong."""
    for quantity, (low, high) in SANE.items():
        unit = "metres" if quantity == RANGE else "dBm, which is negative"
        values = readings[quantity]
        sane = values.between(low, high, inclusive="neither")
        if sane.sum() < 0.2 * np.isfinite(values).sum():
            typical = values[~sane].median()
            raise InputError(f"{sheet.name}: {quantity} is typically {typical:g}; expected {unit}")
        readings[quantity] = values.where(sane)


def _read_table(
    sheet: Sheet, layout: _Layout
) -> tuple[tuple[str, ...], pd.DataFrame, pd.DataFrame]:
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
    for chunk in sheet.chunks([theirs[ours] for ours in _LABELS]):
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


def _read_log(sheet: Sheet) -> tuple[tuple[str, ...], pd.DataFrame, pd.DataFrame]:
    rows = pd.concat([_log_rows(sheet, chunk) for chunk in sheet.chunks(_LOG_TEXT)])
    rows["sequence"] = pd.factorize(rows["run"])[0]
    rows["burst"] = rows["time_s"].where(rows["scan"] == "", 0.0)
    by_scan = rows.groupby(["sequence", "scan", "burst"], observed=True)
    rows["label"] = rows["scan"]
    rows["scan_time_s"], rows["scan"] = by_scan["time_s"].transform("max"), by_scan.ngroup()
    _check_scan_labels(sheet, rows)
    rows = rows.sort_values(["sequence", "scan_time_s", "scan", "time_s"], kind="stable")
    rows["scan"] = pd.factorize(rows["scan"])[0]

    labels = ["time_s", "kind", "sequence", "building", "floor", *XY, "run", "device", "line"]
    scans = rows.groupby("scan")[labels].last().reset_index(drop=True).assign(location="")
    has_rss = rows.groupby("scan")[RSS].count().to_numpy() > 0
    scans["kind"] = scans["kind"].fillna(pd.Series(np.where(has_rss, scan.FULL, scan.RANGING)))

    rows = rows[rows["bssid"] != ""]
    codes, spellings = pd.factorize(rows["bssid"])
    ap_of, _ = pd.factorize(np.array([scan.ap_key(name) for name in spellings], object))
    aps = tuple(spellings[np.unique(ap_of, return_index=True)[1]])
    readings = rows.assign(ap=ap_of[codes])
    # A cached reading comes again with its old time, and is one reading.
    readings = readings.drop_duplicates(["sequence", "ap", "time_s", RSS, RANGE])
    return aps, scans, readings[["scan", "ap", "time_s", *MEASUREMENTS]].reset_index(drop=True)


def _check_scan_labels(sheet: Sheet, rows: pd.DataFrame) -> None:
    if rows["label"].ne("").any():
        first_s = rows.groupby(["scan", "bssid"])["time_s"].transform("first")
        first_m = rows.groupby(["scan", "time_s"])[XY].transform("first")
        moved = (rows[XY] - first_m).abs().max(axis=1) > 0
        reused = rows[((rows["time_s"] - first_s).abs() > REUSED_S) | moved]
        if len(reused):
            raise sheet.error(reused["line"].iloc[0], reused_label(reused["label"].iloc[0]))


def _log_rows(sheet: Sheet, chunk: pd.DataFrame) -> pd.DataFrame:
    numbers = {name: sheet.numbers(chunk, name) for name in MEASUREMENTS + XY}
    labels = {name: pd.Series(sheet.labels(chunk, name), dtype=object) for name in _LOG_TEXT}
    time_s = sheet.numbers(chunk, "time_s", required=True)
    rows = pd.DataFrame({**numbers, **labels, "time_s": time_s, "line": chunk.index})
    kind = rows["kind"].map({text: text.lower() for text in rows["kind"].unique()})
    rows["kind"] = kind.mask(kind == "").astype(object)
    for wrong, cause in (
        (rows["time_s"].abs() >= MAX_TIME_S, "time_s needs a number of seconds"),
        (~kind.isin(["", *scan.KINDS]), f"kind must be one of {', '.join(scan.KINDS)}"),
        ((rows["bssid"] == "") & rows[[RSS, RANGE]].notna().any(axis=1), "bssid is missing"),
    ):
        if wrong.any():
            raise sheet.error(rows["line"][wrong].iloc[0], cause)
    return rows
