"""Reads the files of a survey, checks them, and joins them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.frame import Part, in_metres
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
    """`scale_m` is the length of one unit of the files' coordinates. Degrees land in `frame`.

    Training leaves out what a walk's waypoints do not reach. A device would hear it, though, so
    scoring and converting `keep_unplaced`, with NaN for its positions.
    """
    source, reader = shortened(paths), reader or TableReader()
    say = reader.say
    read = [
        (name, tables)
        for path in paths
        for name, tables in reader.read(Path(path), needs_labels, scale_m)
    ]
    reader.check_chosen()
    silent = [name for name, (_, scans, *_) in read if scans.empty]
    for name in (name for name, (_, scans, *_) in read if len(scans) and _is_unlabelled(scans)):
        if needs_labels:
            raise InputError(f"{name}: {NO_LABELS}; record one with wifiloc survey")
        say(f"{name}: {NO_LABELS}, though it can be replayed")
    parts = [_to_part(name, *tables) for name, tables in read if len(tables[1])]
    del read
    if not parts:
        raise InputError(f"{source}: has no Wi-Fi scans")
    if silent:
        say(f"Left out {len(silent):,} file(s) with no Wi-Fi scan, such as {silent[0]}")
    for name, part, _ in parts:
        if _columns_held(part) != _columns_held(parts[0].survey):
            held, first = (
                ", ".join(_columns_held(one)) or "nothing" for one in (part, parts[0].survey)
            )
            raise InputError(f"{name}: is labelled with {held}, but {parts[0].name} with {first}")
    surveys, frame = in_metres(parts, scale_m, frame, say, reader.says_degrees)
    survey = replace(combine(surveys), georeference=frame)
    _check_spelling(survey)
    if len(survey.waypoints) and survey.scans["x_m"].isna().all():
        raise InputError(
            f"{source}: no scan is between two waypoints of one floor, at most "
            f"{MAX_WAYPOINT_GAP_S:g} s apart"
        )
    limits.check_survey(survey, source)
    return survey if keep_unplaced or survey.waypoints.empty else _for_training(survey, say)


def _for_training(whole: Survey, say: Say) -> Survey:
    """Less what has no position, and the APs and floors that only it had."""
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


def _columns_held(survey: Survey) -> list[str]:
    labels = [name for name, label in survey.floors[0]._asdict().items() if label]
    return ["positions"] * survey.has_positions + labels


def _to_part(
    source: str,
    aps: tuple[str, ...],
    scans: pd.DataFrame,
    readings: pd.DataFrame,
    motion: pd.DataFrame,
) -> Part:
    marked = scans["kind"] == WAYPOINT
    walked = scans["sequence"].isin(scans["sequence"][marked])
    _check_labels(source, scans[~(walked & scans["x_m"].isna())])
    _drop_absurd(source, readings)
    for axis in XY:  # where a reading has no position of its own, it has its scan's
        of_scan = scans[axis].mask(walked).to_numpy()[readings["scan"]]
        own = readings.get(axis, of_scan)
        readings[axis] = np.where(np.isfinite(own), own, of_scan)
    lon_lat = "named_degrees" in scans and bool(scans.pop("named_degrees").any())
    (building, buildings), (level, levels) = (pd.factorize(scans[name]) for name in Floor._fields)
    codes, pairs = pd.factorize(building * len(levels) + level)
    floors = tuple(
        Floor(buildings[one] or None, levels[other] or None)
        for one, other in zip(*np.divmod(pairs, len(levels)), strict=True)
    )
    check_count(source, len(floors), limits.MAX_FLOORS, "floors")
    runs = scans["run"].map({run: f"{source} {run}".strip() for run in scans["run"].unique()})
    scans = scans.assign(floor=codes, run=runs, file=source, own_run=scans["run"]).drop(
        columns=["building", "line"]
    )
    waypoints = scans.loc[marked, TRUTH].sort_values(["sequence", "time_s"], ignore_index=True)
    survey = Survey(aps, floors, scans[~marked], readings, waypoints, motion=motion)
    return Part(source, survey, lon_lat)


def _is_unlabelled(scans: pd.DataFrame) -> bool:
    placed = np.isfinite(scans[XY].to_numpy(float)).any()
    return not (placed or any((scans[name] != "").any() for name in Floor._fields))


def _check_labels(source: str, scans: pd.DataFrame) -> None:
    missing = pd.concat([~np.isfinite(scans[XY]), scans[["building", "floor"]] == ""], axis=1)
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
