"""Checks a labelled survey against the site that it is to join, cleans it and aligns it."""

import contextlib
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from calibration.cleaning.access_points import access_points, unfit_aps
from calibration.cleaning.devices import MAX_DEVIATION, align_devices
from calibration.cleaning.mistyped_places import drop_mistyped_places
from calibration.cleaning.scale import check_scale
from calibration.evaluation.scores import localize
from calibration.survey.model import Survey, with_floor_axis_m
from edge.bundle.archive import Bundle
from edge.errors import InputError, Say
from edge.evidence.expected import RadioMaps
from edge.evidence.runs import is_placed
from edge.fix import CHI2_95, OK
from edge.scan import RANGE, RSS, ap_key
from edge.site import AccessPoint, Floor, Place, ap_index
from edge.tools.fit_profile import fit_profile
from maintenance.comparison import errors_from_labels
from maintenance.hindsight import localizer_without
from maintenance.logs import UpdateRequest

# Labels are judged only if the bundle is sure of this share of their scans, and of this many.
_SURE_SHARE, _MIN_SURE_SCANS = 1 / 3, 5
_SURVEYED_M = 1.5  # a label this near a surveyed place is on surveyed ground
# These shares of the sure fixes may disagree. Beyond the survey a sure fix is often wrong.
_MAX_WRONG_SHARE, _MAX_WRONG_SHARE_SURVEYED = 0.5, 0.2
_SAME_FLOOR_SHARE = 0.8  # a "new" floor with more `ok` fixes is an old one under another name
_WRONG_FRAME = (
    "many `ok` fixes are far from the logs' labels; check their floor, origin, axes and --scale"
)


def label_problem(bundle: Bundle, survey: Survey, kept: Collection[Floor]) -> str | None:
    """Returns a message if the bundle confidently places the scans away from their labels."""
    fixes, floor = localize(localizer_without(bundle), survey), survey.scans["floor"].to_numpy()
    named = np.array([str(Floor(fix.building, fix.floor)) for fix in fixes])
    ok = np.array([fix.status == OK for fix in fixes]) & np.isin(named, list(map(str, kept)))
    sure = np.array([is_placed(fix) and bool(fix.cov_m2) for fix in fixes])
    errors = errors_from_labels(fixes, survey)
    wrong = (errors.squared_mahalanobis > 2 * CHI2_95) | errors.wrong_floor
    maps = RadioMaps(bundle)
    old_floor = np.array([bundle.floors.index(one) if one in kept else -1 for one in survey.floors])
    labels_m = with_floor_axis_m(old_floor[floor], survey.xy_m)
    apart_m, _ = KDTree(with_floor_axis_m(maps.floor, maps.xy_m)).query(labels_m)
    for at in np.unique(floor):
        own, label = floor == at, survey.floors[at]
        if label in kept:
            surveyed = own & (apart_m <= _SURVEYED_M)
            for scans, limit in (own, _MAX_WRONG_SHARE), (surveyed, _MAX_WRONG_SHARE_SURVEYED):
                enough = (scans & sure).sum() >= max(_SURE_SHARE * scans.sum(), _MIN_SURE_SCANS)
                if enough and wrong[scans & sure].mean() > limit:
                    return _WRONG_FRAME
        elif ok[own].mean() > _SAME_FLOOR_SHARE and len(bundle.floors) > 1:
            names, counts = np.unique(named[own & ok], return_counts=True)
            return f"{label} is new, but its scans fit {names[counts.argmax()]}; is it that floor?"
    return None


def prepared_survey(
    bundle: Bundle, survey: Survey, request: UpdateRequest, say: Say
) -> tuple[list[AccessPoint], Survey]:
    """Returns the site's APs followed by the survey's new ones, and the survey numbered by them."""
    survey = drop_mistyped_places(survey, say)
    check_scale(survey)
    survey = _aligned(bundle, request.kept, align_devices(survey, say), say)
    index, aps = ap_index(bundle.aps), list(bundle.aps)
    number = np.array([index.get(ap_key(name), -1) for name in survey.aps])
    excluded = set(map(ap_key, bundle.manifest["provenance"]["dropped_aps"].get("excluded", [])))
    new = (number < 0) & ~np.isin(list(map(ap_key, survey.aps)), list(excluded))
    new &= ~np.any(list(unfit_aps(survey, request.ap_file, ()).values()), axis=0)
    if new.any():
        entries = access_points(survey.select_aps(new), request.ap_file)
        aps += [one._replace(physical_ap=len(bundle.aps) + one.physical_ap) for one in entries]
        number[new] = np.arange(len(bundle.aps), len(aps))
    readings = survey.readings.assign(ap=number[survey.readings["ap"]])
    readings = readings[readings["ap"] >= 0].reset_index(drop=True)
    for ap in readings["ap"][readings[RANGE].notna()].unique():
        aps[ap] = aps[ap]._replace(ranging=True)
    floor = survey.scans["floor"].to_numpy()
    heard_on = floor[readings.dropna(subset=[RSS, RANGE], how="all")["scan"]]
    if silent := set(floor) - set(heard_on):
        label = survey.floors[min(silent)]
        raise InputError(f"no usable AP was heard on {label}; survey more places there")
    return aps, replace(survey, aps=tuple(ap.name for ap in aps), readings=readings)


def _aligned(bundle: Bundle, kept: Collection[Floor], survey: Survey, say: Say) -> Survey:
    """Takes out the survey's offsets from the site's maps, if they overlap enough to show them."""
    floors = [survey.floors[at] for at in survey.scans["floor"]]
    labelled = (
        (Place(x_m, y_m, floor.floor, floor.building), reading)
        for floor, (x_m, y_m), scan in zip(
            floors, survey.xy_m.tolist(), survey.radio_scans(), strict=True
        )
        if floor in kept
        for reading in scan.readings
    )
    readings = survey.readings.copy()
    with contextlib.suppress(InputError):  # raised if the survey lies wholly beyond the maps
        offsets = fit_profile(bundle, labelled, "")
        for quantity, unit, offset in zip((RANGE, RSS), ("m", "dB"), offsets, strict=True):
            if offset and offset.deviation <= min(MAX_DEVIATION[quantity], abs(offset.value) / 3):
                readings[quantity] -= offset.value
                say(
                    f"Aligned the new scans, which read {offset.value:+.1f} {unit} against the maps"
                )
    return replace(survey, readings=readings)
