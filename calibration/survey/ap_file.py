"""Reads the optional file of APs' positions and addresses."""

import itertools
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.survey.frame import SurveyPart, are_degrees, in_metres, points_to_metres
from calibration.survey.model import XY, Survey, floor_order
from calibration.survey.workbook import sheet_layouts
from edge.errors import InputError, Say, errors_at
from edge.logs.cells import CellParser
from edge.logs.chosen import ChosenColumns
from edge.logs.headers import quoted_list
from edge.logs.limits import first_bytes
from edge.logs.table import Table, find_table, layouts_by_width
from edge.report_text import shortened
from edge.scan import ap_key, is_address
from edge.site import Floor

_NAME_COLUMNS = ["ap", "bssid", "building", "floor"]
_AXES = (("x", "y"), ("longitude", "latitude"), ("lon", "lat"), ("lon_deg", "lat_deg"))
_EXPECTED = "the columns ap, x, y (or ap, longitude, latitude)"
_MAX_FROM_SURVEY_M = 300.0  # no AP is heard from so far
_MAX_ROWS, _MAX_BYTES = 100_000, 16 * 2**20  # unpacked
_ANYWHERE = Floor(None, None)
# What spreadsheets and their users call a row of totals. Only its name can give such a row away,
# since a real AP may well hang at the mean, or even the sum, of the others' positions.
_SUMMARY_ROW = re.compile(
    r"(.*\W)?(sub|grand)?totals?\W*(\(.*\))?|"
    r"(sum|average|avg|mean|median|min|minimum|max|maximum|count|totale|totaal|somme|moyenne|suma|"
    r"promedio|summe|gesamt|(gesamt)?ergebnis|mittelwert|итого|合计|总计|合計)\W*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ApFile:
    """The APs' positions and addresses, keyed by the `ap_key` of the survey's name for each."""

    xy_m: dict[str, dict[Floor, tuple[float, float]]] = field(default_factory=dict)
    address: dict[str, str] = field(default_factory=dict)

    def position_m(self, name: str, floor: Floor = _ANYWHERE) -> tuple[float, float]:
        """NaN if none is given for this floor. Another floor's may be in a different frame."""
        given = self.xy_m.get(ap_key(name), {})
        return next((given[label] for label in given if label.matches(floor)), (np.nan, np.nan))


class _ApRow(NamedTuple):
    """One row of the file. A missing name is "", and a missing number is NaN."""

    line: int
    name: str
    bssid: str
    floor: Floor
    xy: tuple[float, float]  # in the file's unit

    @property
    def is_summary(self) -> bool:
        return not self.bssid and bool(_SUMMARY_ROW.fullmatch(self.name))


def read_ap_file(path: Path, survey: Survey, scale_m: float = 1.0) -> ApFile:
    rows, named_degrees = _read_rows(path)
    surveyed = set(map(ap_key, survey.aps))
    rows = [row for row in rows if not row.is_summary or ap_key(row.name) in surveyed]
    return _to_ap_file(path, rows, named_degrees, survey, scale_m)


def read_aps_alone(path: Path, scale_m: float, say: Say) -> tuple[Survey, ApFile]:
    """For a site with no survey. Also makes a stand-in survey, with an empty scan at each AP."""
    rows, named_degrees = _read_rows(path)
    if summaries := [f"{row.name!r} on line {row.line}" for row in rows if row.is_summary]:
        say(
            f"{path}: left out {shortened(summaries)}, as a spreadsheet's summary; "
            "if it is an AP, give it a bssid or another name"
        )
    rows = [row for row in rows if not row.is_summary]
    placed = [row for row in rows if row.name and not np.isnan(row.xy).any()]
    if not placed:
        raise InputError(
            f"{path}: gives no AP a name and a position; fill them in, or give a survey"
        )
    names = {ap_key(row.name): row.name for row in reversed(placed)}  # the first spelling wins
    if unplaced := [row.name for row in rows if row.name and ap_key(row.name) not in names]:
        say(f"{path}: left out {shortened(list(dict.fromkeys(unplaced)))}, for lack of a position")
    floors = sorted({row.floor for row in placed}, key=floor_order)
    for one, other in itertools.combinations(floors, 2):
        if one.matches(other) or str(one).lower() == str(other).lower():
            raise InputError(
                f"{path}: '{one}' and '{other}' may be one floor; give every AP its floor and "
                "building, spelt alike, or give none"
            )
    points = np.array([row.xy for row in placed])
    if not named_degrees and len(placed) > 1 and are_degrees(scale_m * points):
        raise InputError(f"{path}: x and y seem to be degrees; name them longitude and latitude")
    scans = pd.DataFrame(points, columns=XY).assign(floor=[floors.index(r.floor) for r in placed])
    site = Survey(tuple(reversed(names.values())), tuple(floors), scans, pd.DataFrame(columns=XY))
    (site,), frame = in_metres([SurveyPart(str(path), site, named_degrees)], scale_m, None, say)
    site = replace(site, georeference=frame)
    return site, _to_ap_file(path, rows, named_degrees, site, scale_m)


def _to_ap_file(
    path: Path, rows: list[_ApRow], named_degrees: bool, survey: Survey, scale_m: float
) -> ApFile:
    points = np.array([row.xy for row in rows]).reshape(-1, 2)
    xy_m = _in_survey_frame(str(path), points, named_degrees, survey, scale_m)
    builder = _ApFileBuilder(survey)
    for row, (x_m, y_m) in zip(rows, xy_m, strict=True):
        with errors_at(f"{path}, line {row.line}"):
            builder.add(row, x_m, y_m)
    if not builder.surveyed & set(builder.key_of):
        raise InputError(f"{path}: names none of the survey's APs, such as {survey.aps[0]!r}")
    if not any(row.floor.matches(floor) for row in rows for floor in survey.floors):
        raise InputError(f"{path}: no AP is on a surveyed floor, such as '{survey.floors[0]}'")
    return builder.ap_file


class _ApFileBuilder:
    """Checks each row against the survey and the earlier rows, and adds it to `ap_file`."""

    def __init__(self, survey: Survey) -> None:
        self.ap_file, self.surveyed = ApFile(), set(map(ap_key, survey.aps))
        self.key_of: dict[str, str] = {}  # from each name and address to its key in `ap_file`
        self._floors = survey.floors
        places = survey.scans[["floor", *XY]].drop_duplicates()
        self._place_floor, self._place_xy_m = places["floor"].to_numpy(), places[XY].to_numpy(float)

    def add(self, row: _ApRow, x_m: float, y_m: float) -> None:
        if not row.name:
            raise InputError("ap is missing")
        if row.bssid and not is_address(row.bssid):
            raise InputError(f"bssid {row.bssid!r} is not a MAC address")
        if np.isfinite(x_m) != np.isfinite(y_m):
            raise InputError("x and y need two numbers, or must both be empty")
        name, address = ap_key(row.name), ap_key(row.bssid)
        if name != address and {name, address} <= self.surveyed:
            raise InputError(f"the survey has both {row.name!r} and {row.bssid!r}; use one name")
        key = address if address in self.surveyed else name
        positions = self.ap_file.xy_m.setdefault(key, {})
        has_position = any(self._overlap(row.floor, floor) for floor in positions)
        for alias in sorted({name, address} - {""}):
            if self.key_of.setdefault(alias, key) != key or has_position:
                raise InputError(f"{alias!r} is listed twice")
        positions[row.floor] = (x_m, y_m)
        if key in self.surveyed:
            self._check_near_survey(row, x_m, y_m)
        if address and self.ap_file.address.setdefault(key, address) != address:
            raise InputError(f"{row.name!r} has two addresses")

    def _overlap(self, one: Floor, other: Floor) -> bool:
        """Whether both labels apply to the same floor."""
        return any(one.matches(floor) and other.matches(floor) for floor in (one, *self._floors))

    def _check_near_survey(self, row: _ApRow, x_m: float, y_m: float) -> None:
        floors = [index for index, floor in enumerate(self._floors) if row.floor.matches(floor)]
        places_m = self._place_xy_m[np.isin(self._place_floor, floors)]
        distance_m = np.hypot(*(places_m - (x_m, y_m)).T).min() if len(places_m) else np.nan
        if distance_m > _MAX_FROM_SURVEY_M:
            raise InputError(
                f"{row.name!r} is {distance_m:,.0f} m from the survey; "
                "give it in the survey's frame"
            )


def _read_rows(path: Path) -> tuple[list[_ApRow], bool]:
    """The rows that are not empty, and whether x and y are named as degrees."""
    _check_size(path)
    table = _find_ap_table(path)
    header, (x, y) = [name.lower() for name in table.header], _axes(table.header)
    header_of = {"x": x, "y": y} | {name: name for name in _NAME_COLUMNS if name in header}
    for name in header_of.values():
        if header.count(name) > 1:
            raise table.error(f"two columns are named {name!r}")
    parser, rows = CellParser(table.name, ChosenColumns()), []
    for cells in table.blocks({name: header.index(text) for name, text in header_of.items()}):
        names = zip(*(parser.names(cells, name) for name in _NAME_COLUMNS), strict=True)
        points = zip(parser.numbers(cells, "x"), parser.numbers(cells, "y"), strict=True)
        for at, ((name, bssid, building, floor), xy) in enumerate(zip(names, points, strict=True)):
            if any(column[at].strip() for column in cells.columns.values()):
                label = Floor(building or None, floor or None)
                rows.append(_ApRow(cells.lines[at], name, bssid, label, xy))
    if not rows:
        raise InputError(f"{path}: no rows below the header")
    return rows, x != "x"


def _find_ap_table(path: Path) -> Table:
    sheets = sheet_layouts(path)
    found = (
        find_table(layouts, ChosenColumns(), lambda header: bool(_axes(header)))
        for layouts in sheets
    )
    tables = [table for table in found if table]
    if len(tables) > 1:
        raise InputError(f"{path}: has APs on several sheets; put them on one")
    if not tables:
        firsts = (line for layouts in sheets for line in layouts_by_width(layouts())[:1])
        seen = next((quoted_list(line.header) for line in firsts if line.has_header), "nothing")
        raise InputError(f"{path}: its header has {seen}; expected {_EXPECTED}")
    return tables[0]


def _axes(header: list[str]) -> tuple[str, ...]:
    """The names of the two coordinates, or nothing if this is not an AP file's header."""
    return next((axes for axes in _AXES if {"ap", *axes} <= set(map(str.lower, header))), ())


def _in_survey_frame(
    source: str, points: np.ndarray, named_degrees: bool, survey: Survey, scale_m: float
) -> np.ndarray:
    """If the survey was in degrees, x and y may be degrees too, or metres in the survey's frame."""
    frame, look_like_degrees = survey.georeference, are_degrees(points, survey.georeference)
    if frame and (named_degrees or look_like_degrees):
        incomplete = np.isnan(points).any(axis=1, keepdims=True)  # kept, to be refused by line
        return np.where(incomplete, points, points_to_metres(source, points, frame))
    if named_degrees and look_like_degrees:
        raise InputError(f"{source}: is in degrees, but the survey is not")
    return points * scale_m


def _check_size(path: Path) -> None:
    """The limits are tighter than a survey's, since this file is checked row by row."""
    content = first_bytes(str(path), _MAX_BYTES + 1)
    size_bytes, rows = len(content), max(content.count(b"\n"), content.count(b"\r"))
    if path.suffix.lower() == ".xlsx":
        rows = 0
        # `sheet_layouts` reports a damaged workbook.
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            size_bytes = sum(entry.file_size for entry in archive.infolist())
    if size_bytes > _MAX_BYTES or rows > _MAX_ROWS:
        limit = f"{_MAX_ROWS:,} rows or {_MAX_BYTES >> 20} MiB"
        raise InputError(f"{path}: is over an AP file's limit of {limit}")
