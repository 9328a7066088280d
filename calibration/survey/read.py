"""Reads the files of a survey, checks them, and joins them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.frame import SurveyPart, in_metres
from calibration.survey.log import SurveyTables
from calibration.survey.model import TRUTH, XY, Survey, combine
from calibration.survey.tables import NO_LABELS, TableReader
from edge.errors import InputError, Say
from edge.logs.limits import check_count
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.report_text import shortened
from edge.scan import RANGE, SANE, WAYPOINT
from edge.site import Floor, Georeference


def read_survey(
    paths: Sequence[Path],
    scale_m: float = 1.0,
    reader: TableReader | None = None,
    *,
    frame: Georeference | None = None,
    keep_unplaced: bool = False,
    needs_labels: bool = True,
) -> Survey:
    """`scale_m` is the length of one unit of the files' coordinates.

    Degrees are projected into `frame`, if one is given. Scans that a walk's waypoints do not reach
    are useless for training, but a device would hear them. So scoring and converting pass
    `keep_unplaced`, which keeps them with NaN positions.
    """
    source, reader = shortened(paths), reader or TableReader()
    parts = _read_parts(paths, reader, needs_labels, scale_m)
    surveys, frame = in_metres(parts, scale_m, frame, reader.say, reader.user_chose_degrees)
    survey = replace(combine(surveys), georeference=frame)
    _check_spelling(survey)
    if len(survey.waypoints) and survey.scans["x_m"].isna().all():
        raise InputError(
            f"{source}: no scan is between two waypoints of one floor, at most "
            f"{MAX_WAYPOINT_GAP_S:g} s apart"
        )
    limits.check_survey(survey, source)
    return survey if keep_unplaced or survey.waypoints.empty else _only_placed(survey, reader.say)


def _read_parts(
    paths: Sequence[Path], reader: TableReader, needs_labels: bool, scale_m: float
) -> list[SurveyPart]:
    """A part for each file or sheet that has scans. All must have the same kinds of labels."""
    read = [pair for path in paths for pair in reader.read(Path(path), needs_labels, scale_m)]
    reader.check_chosen()
    for name, tables in read:
        if len(tables.scans) and _is_unlabelled(tables.scans):
            if needs_labels:
                raise InputError(f"{name}: {NO_LABELS}; record one with wifiloc survey")
            reader.say(f"{name}: {NO_LABELS}, though it can be replayed")
    parts = [_to_part(name, tables) for name, tables in read if len(tables.scans)]
    if not parts:
        raise InputError(f"{shortened(paths)}: has no Wi-Fi scans")
    if empty := [name for name, tables in read if tables.scans.empty]:
        reader.say(f"Left out {len(empty):,} file(s) with no Wi-Fi scan, such as {empty[0]}")
    expected = _label_kinds(parts[0].survey)
    for part in parts:
        if (kinds := _label_kinds(part.survey)) != expected:
            raise InputError(
                f"{part.name}: is labelled with {kinds}, but {parts[0].name} with {expected}"
            )
    return parts


def _only_placed(whole: Survey, say: Say) -> Survey:
    """Drops the scans without a position, and the APs and floors that no other scan has."""
    survey = whole.placed()
    if count := len(whole.scans) - len(survey.scans):
        say(
            f"Left out {count:,} of {len(whole.scans):,} scans: they are not between two waypoints "
            f"of one floor, at most {MAX_WAYPOINT_GAP_S:g} s apart"
        )
    survey = survey.select_aps(np.isin(np.arange(len(survey.aps)), survey.readings["ap"]))
    used = np.unique(survey.scans["floor"])
    scans, waypoints = (
        table.assign(floor=np.searchsorted(used, table["floor"]))[table["floor"].isin(used)]
        for table in (survey.scans, survey.waypoints)
    )
    floors = tuple(survey.floors[at] for at in used)
    return replace(survey, floors=floors, scans=scans, waypoints=waypoints.reset_index(drop=True))


def _check_spelling(survey: Survey) -> None:
    seen: dict[str, Floor] = {}
    for floor in survey.floors:
        other = seen.setdefault(str(floor).lower(), floor)
        if other != floor:
            raise InputError(
                f"{str(other)!r} and {str(floor)!r} differ only in letter case; use one spelling"
            )


def _label_kinds(survey: Survey) -> str:
    kinds = ["positions"] if survey.has_positions else []
    kinds += [name for name, label in survey.floors[0]._asdict().items() if label]
    return ", ".join(kinds) or "nothing"


def _to_part(source: str, tables: SurveyTables) -> SurveyPart:
    aps, scans, readings, motion = tables
    is_waypoint = scans["kind"] == WAYPOINT
    in_walk = scans["sequence"].isin(scans["sequence"][is_waypoint])
    _check_labels(source, scans[~(in_walk & scans["x_m"].isna())])
    _drop_absurd(source, readings)
    for axis in XY:  # outside walks, a reading without a position gets its scan's
        of_scan = scans[axis].mask(in_walk).to_numpy()[readings["scan"]]
        own = readings.get(axis, of_scan)
        readings[axis] = np.where(np.isfinite(own), own, of_scan)
    named_degrees = "named_degrees" in scans and bool(scans.pop("named_degrees").any())
    floor, floors = _number_floors(scans)
    check_count(source, len(floors), limits.MAX_FLOORS, "floors")
    runs = scans["run"].map({run: f"{source} {run}".strip() for run in scans["run"].unique()})
    scans = scans.assign(floor=floor, run=runs, file=source, own_run=scans["run"])
    scans = scans.drop(columns=["building", "line"])
    waypoints = scans.loc[is_waypoint, TRUTH].sort_values(["sequence", "time_s"], ignore_index=True)
    survey = Survey(aps, floors, scans[~is_waypoint], readings, waypoints, motion=motion)
    return SurveyPart(source, survey, named_degrees)


def _number_floors(scans: pd.DataFrame) -> tuple[np.ndarray, tuple[Floor, ...]]:
    """Each scan's floor number, and the floors in order of appearance."""
    building, buildings = pd.factorize(scans["building"])
    level, levels = pd.factorize(scans["floor"])
    floor, pairs = pd.factorize(building * len(levels) + level)
    indices = (divmod(pair, len(levels)) for pair in pairs)
    return floor, tuple(Floor(buildings[b] or None, levels[f] or None) for b, f in indices)


def _is_unlabelled(scans: pd.DataFrame) -> bool:
    placed = np.isfinite(scans[XY].to_numpy(float)).any()
    return not (placed or any((scans[name] != "").any() for name in Floor._fields))


def _check_labels(source: str, scans: pd.DataFrame) -> None:
    """Each label must be on every scan or on none, and x and y must come together."""
    missing = pd.concat([~np.isfinite(scans[XY]), scans[["building", "floor"]] == ""], axis=1)
    has_positions = not missing[XY].all(axis=None)
    for name, absent in missing.items():
        if absent.any() and (not absent.all() or (has_positions and name in XY)):
            raise InputError(f"{source}, line {scans['line'][absent].min()}: {name} is missing")


def _drop_absurd(source: str, readings: pd.DataFrame) -> None:
    """Treats absurd values as missing, unless they are so many that the unit must be wrong."""
    for quantity, (low, high) in SANE.items():
        unit = "metres" if quantity == RANGE else "dBm, which is negative"
        values = readings[quantity]
        sane = values.between(low, high, inclusive="neither")
        if sane.sum() < 0.2 * np.isfinite(values).sum():
            typical = values[~sane].median()
            raise InputError(f"{source}: {quantity} is typically {typical:g}; expected {unit}")
        readings[quantity] = values.where(sane)
