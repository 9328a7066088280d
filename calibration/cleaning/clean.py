"""Runs every check and repair on a survey, in order, and says what was found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calibration.cleaning.access_points import access_points, position_given, unfit_aps
from calibration.cleaning.devices import align_devices
from calibration.cleaning.mistyped_places import drop_mistyped_places
from calibration.cleaning.moved_aps import drop_readings_before_moves
from calibration.cleaning.scale import check_scale
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, scan_places
from edge.errors import InputError, Say
from edge.report_text import EXAMPLES, SEE_INFO, shortened
from edge.scan import RANGE, RSS
from edge.site import AccessPoint

MIN_PLACES = 8


class Cleaned(NamedTuple):
    """A survey that is ready to train on, and what cleaning did to it."""

    survey: Survey  # without the APs and places that were dropped
    aps: list[AccessPoint]
    dropped: dict[str, list[str]]  # AP names by reason
    notes: list[str]  # all that was found about places, devices and moved APs


def clean_survey(survey: Survey, ap_file: ApFile, exclude: Sequence[str], say: Say) -> Cleaned:
    """Raises InputError if what is left cannot be trained on."""
    strays: list[str] = []
    survey = drop_mistyped_places(survey, strays.append)
    _say_first(strays, "places were left out", say)
    _check_learnable(survey)
    check_scale(survey)
    devices: list[str] = []
    survey = align_devices(survey, devices.append)
    _say_first(devices, "devices were compared", say)
    moved: list[str] = []
    survey = drop_readings_before_moves(survey, position_given(survey, ap_file), moved.append)
    _say_first(moved, "APs were probably moved", say)
    survey, dropped = _drop_unfit(survey, ap_file, exclude)
    for reason, names in dropped.items():
        say(f"Dropped {len(names)}, {reason}: {shortened(names, SEE_INFO)}")
    return Cleaned(survey, access_points(survey, ap_file), dropped, strays + devices + moved)


def _say_first(found: list[str], what: str, say: Say) -> None:
    """Shortens a long list of findings to its first few and a count."""
    if len(found) > EXAMPLES + 1:
        found = [*found[:EXAMPLES], f"In all, {len(found):,} {what} ({SEE_INFO})"]
    for line in found:
        say(line)


def _check_learnable(survey: Survey) -> None:
    places = scan_places(survey).max() + 1
    if places < MIN_PLACES:
        raise InputError(f"the survey has {places} places; training needs {MIN_PLACES}")
    if not survey.has_positions and len(survey.floors) == 1:
        raise InputError("the survey has one floor and no positions, so there is nothing to learn")


def _drop_unfit(
    survey: Survey, ap_file: ApFile, exclude: Sequence[str]
) -> tuple[Survey, dict[str, list[str]]]:
    unfit = unfit_aps(survey, ap_file, exclude)
    names = np.array(survey.aps, object)
    dropped = {reason: list(names[mask]) for reason, mask in unfit.items() if mask.any()}
    survey = survey.select_aps(~np.any(list(unfit.values()), axis=0))
    if not survey.aps:
        raise InputError(f"no AP is left to locate by: {'; '.join(dropped) or 'none was heard'}")
    readings = survey.readings.dropna(subset=[RSS, RANGE], how="all")
    heard = set(survey.scans["floor"].to_numpy()[readings["scan"]])
    for index, floor in enumerate(survey.floors):
        if index not in heard:
            raise InputError(f"no usable AP was heard on {floor}; survey more places there")
    return survey, dropped
