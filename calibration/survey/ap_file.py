"""The optional file of AP positions and addresses."""

import gzip
import itertools
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey.degrees import are_degrees, points_to_metres
from calibration.survey.frame import Part, in_metres
from calibration.survey.model import XY, Survey, floor_order
from calibration.survey.workbook import sheets_of
from edge.errors import InputError, Say
from edge.logs.cells import CellParser
from edge.logs.chosen import Chosen
from edge.logs.headers import listed
from edge.logs.rows import Rows, joined, taken
from edge.logs.table import by_shape, find_table
from edge.report_text import shortened
from edge.scan import ap_key, is_address
from edge.site import Floor

_LABELS = ["ap", "bssid", *Floor._fields]
_MAX_APART_M = 300.0  # no AP is heard from so far
_MAX_ROWS, _MAX_BYTES = 100_000, 16 * 2**20  # unpacked
_ANYWHERE = Floor(None, None)
_AXES = (("x", "y"), ("longitude", "latitude"), ("lon", "lat"), ("lon_deg", "lat_deg"))
_EXPECTED = "the columns ap, x, y (or ap, longitude, latitude)"


@dataclass(frozen=True)
class ApFile:
    """What the file says, by `ap_key` of the survey's name for the AP."""

    xy_m: dict[str, dict[Floor, tuple[float, float]]] = field(default_factory=dict)
    address: dict[str, str] = field(default_factory=dict)

    def position_m(self, name: str, floor: Floor = _ANYWHERE) -> tuple[float, float]:
        """NaN if not given, or given only for other floors, whose frames may differ."""
        given = self.xy_m.get(ap_key(name), {})
        return next((given[label] for label in given if label.matches(floor)), (np.nan, np.nan))


def read_ap_file(path: Path, survey: Survey, scale_m: float = 1.0) -> ApFile:
    return _checked(path, *_read_rows(path), survey, scale_m)


def read_aps_alone(path: Path, scale_m: float, say: Say) -> tuple[Survey, ApFile]:
    """For a site with no survey. Gives one with the file's floors, and a scan at each AP."""
    rows, in_degrees = _read_rows(path)
    table = pd.DataFrame({"ap": rows["ap"], "x_m": rows["x"], "y_m": rows["y"]})
    table = table.replace({"ap": {"": None}})
    labels = zip(rows["building"], rows["floor"], strict=True)
    table["label"] = [Floor(building or None, floor or None) for building, floor in labels]
    placed = table.dropna(subset=["ap", *XY])
    if placed.empty:
        raise InputError(
            f"{path}: gives no AP a name and a position; fill them in, or give a survey"
        )
    names = {ap_key(name): name for name in placed["ap"][::-1]}
    if unplaced := [name for name in table["ap"].dropna().unique() if ap_key(name) not in names]:
        say(f"{path}: left out {shortened(unplaced)}, for lack of a position")
    floors = sorted(set(placed["label"]), key=floor_order)
    for one, other in itertools.combinations(floors, 2):
        if one.matches(other) or str(one).lower() == str(other).lower():
            raise InputError(
                f"{path}: '{one}' and '{other}' may be one floor; give every AP its floor and "
                "building, spelt alike, or give none"
            )
    if not in_degrees and len(placed) > 1 and are_degrees(scale_m * placed[XY].to_numpy(float)):
        raise InputError(f"{path}: x and y seem to be degrees; name them longitude and latitude")
    scans = placed[XY].assign(floor=[floors.index(label) for label in placed["label"]])
    site = Survey(tuple(names.values())[::-1], tuple(floors), scans, pd.DataFrame(columns=XY))
    (site,), frame = in_metres([Part(str(path), site, in_degrees)], scale_m, None, say, False)
    site = replace(site, georeference=frame)
    return site, _checked(path, rows, in_degrees, site, scale_m)


def _checked(path: Path, rows: Rows, in_degrees: bool, survey: Survey, scale_m: float) -> ApFile:
    xy_m = _in_metres(
        str(path), np.column_stack([rows["x"], rows["y"]]), in_degrees, survey, scale_m
    )
    labels = (rows[column] for column in _LABELS)

    def error(line: int, cause: str) -> InputError:
        return InputError(f"{path}, line {line}: {cause}")

    surveyed = {ap_key(name) for name in survey.aps}
    spots = survey.scans[["floor", *XY]].drop_duplicates().to_numpy(float)
    result, key_of = ApFile(), dict[str, str]()
    for line, (x_m, y_m), name, bssid, *where in zip(rows["line"], xy_m, *labels, strict=True):
        if not name:
            raise error(line, "ap is missing")
        if bssid and not is_address(bssid):
            raise error(line, f"bssid {bssid!r} is not a MAC address")
        if np.isfinite(x_m) != np.isfinite(y_m):
            raise error(line, "x and y need two numbers, or must both be empty")
        aliases = {ap_key(name), ap_key(bssid)} - {""}
        if aliases <= surveyed and len(aliases) == 2:
            raise error(line, f"the survey has both {name!r} and {bssid!r}; use one name")
        key = ap_key(bssid) if ap_key(bssid) in surveyed else ap_key(name)
        label, given = Floor(*where), result.xy_m.setdefault(key, {})
        for alias in sorted(aliases):
            if key_of.setdefault(alias, key) != key or any(_meet(label, o, survey) for o in given):
                raise error(line, f"{alias!r} is listed twice")
        given[label] = (x_m, y_m)
        if key in surveyed and (apart_m := _apart_m(survey, spots, label, x_m, y_m)) > _MAX_APART_M:
            cause = f"{name!r} is {apart_m:,.0f} m from the survey; give it in the survey's frame"
            raise error(line, cause)
        if bssid and result.address.setdefault(key, ap_key(bssid)) != ap_key(bssid):
            raise error(line, f"{name!r} has two addresses")
    if not surveyed & set(key_of):
        raise InputError(f"{path}: names none of the survey's APs, such as {survey.aps[0]!r}")
    floors = {label for given in result.xy_m.values() for label in given}
    if not any(label.matches(floor) for label in floors for floor in survey.floors):
        raise InputError(f"{path}: no AP is on a surveyed floor, such as '{survey.floors[0]}'")
    return result


def _read_rows(path: Path) -> tuple[Rows, bool]:
    """And whether x and y are named as degrees."""
    _check_size(path)
    sheets = sheets_of(path)
    found = (find_table(ways, Chosen(), lambda header: bool(_axes(header))) for ways in sheets)
    tables = [table for table in found if table]
    if not tables:
        seen = [
            listed(way.header) for ways in sheets for way in by_shape(ways())[:1] if way.is_named
        ]
        raise InputError(f"{path}: its header has {(seen or ['nothing'])[0]}; expected {_EXPECTED}")
    table, *others = tables
    if others:
        raise InputError(f"{path}: has APs on several sheets; put them on one")
    lower, axes = [name.lower() for name in table.header], _axes(table.header)
    names = {
        **dict(zip("xy", axes, strict=True)),
        **{name: name for name in _LABELS if name in lower},
    }
    for name in (name for name in names.values() if lower.count(name) > 1):
        raise table.error(f"two columns are named {name!r}")
    parser, blocks = CellParser(table.name, Chosen()), []
    for cells in table.blocks({ours: lower.index(name) for ours, name in names.items()}):
        rows = {name: parser.names(cells, name) for name in _LABELS} | {"line": cells.lines}
        rows |= {axis: parser.numbers(cells, axis) for axis in "xy"}
        blocks.append(
            taken(
                rows,
                [any(map(str.strip, row)) for row in zip(*cells.columns.values(), strict=True)],
            )
        )
    if not blocks:
        raise InputError(f"{path}: no rows below the header")
    return joined(blocks), axes != _AXES[0]


def _axes(header: list[str]) -> tuple[str, ...]:
    return next((axes for axes in _AXES if {"ap", *axes} <= set(map(str.lower, header))), ())


def _in_metres(
    source: str, points: np.ndarray, lon_lat: bool, survey: Survey, scale_m: float
) -> np.ndarray:
    """Beside a survey in degrees, x and y may be degrees too, or metres in its frame."""
    frame, degrees = survey.georeference, are_degrees(points, survey.georeference)
    if frame and (lon_lat or degrees):
        half = np.isnan(points).any(axis=1, keepdims=True)  # the caller names such a row
        return np.where(half, points, points_to_metres(source, points, frame))
    if lon_lat and degrees:
        raise InputError(f"{source}: is in degrees, but the survey is not")
    return points * scale_m


def _check_size(path: Path) -> None:
    """It is read whole, so a survey's limits are too wide. `sheets_of` names any damage."""
    size = rows = 0
    with suppress(OSError, EOFError, zlib.error, zipfile.BadZipFile):
        if path.suffix.lower() == ".xlsx":
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
        elif path.is_file():
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
                content = stream.read(_MAX_BYTES + 1)
            size, rows = len(content), max(content.count(b"\n"), content.count(b"\r"))
    if size > _MAX_BYTES or rows > _MAX_ROWS:
        limit = f"{_MAX_ROWS:,} rows or {_MAX_BYTES >> 20} MiB"
        raise InputError(f"{path}: is over an AP file's limit of {limit}")


def _meet(one: Floor, other: Floor, survey: Survey) -> bool:
    """True if some floor could take its position from either row."""
    return any(one.matches(floor) and other.matches(floor) for floor in (one, *survey.floors))


def _apart_m(survey: Survey, spots: np.ndarray, label: Floor, x_m: float, y_m: float) -> float:
    """From the nearest (floor, x, y) on the label's floors; NaN where either has no position."""
    floors = [index for index, floor in enumerate(survey.floors) if label.matches(floor)]
    apart_m = np.hypot(*(spots[np.isin(spots[:, 0], floors), 1:] - (x_m, y_m)).T)
    return float(apart_m.min()) if len(apart_m) else np.nan
