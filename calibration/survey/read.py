"""Reads the files of a survey, checks them, and joins them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.model import XY, Survey, combine
from calibration.survey.tables import TableReader
from edge.errors import InputError
from edge.scan import RANGE, SANE
from edge.site import Floor


def read_survey(
    paths: Sequence[Path], scale_m: float = 1.0, reader: TableReader | None = None
) -> Survey:
    """`scale_m` is the length of one unit of the files' coordinates."""
    reader = reader or TableReader()
    named = [
        (name, _to_survey(name, *tables, scale_m))
        for path in paths
        for name, tables in reader.read(Path(path))
    ]
    reader.check_chosen()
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
        raise InputError(
            f"{source}: has readings, but no positions or floors, so it is not a survey; "
            "if it has them under other headers, give --columns x=HEADER,y=HEADER or floor=HEADER"
        )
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
