"""Makes a labelled survey fit to join a site: cleaned, and as the site's device would read it."""

import contextlib
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from calibration.cleaning.access_points import access_points, unfit_aps
from calibration.cleaning.devices import MAX_DEVIATION, align_devices
from calibration.cleaning.mistyped_places import drop_stray_places
from calibration.cleaning.scale import check_scale
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey
from edge.bundle.archive import Bundle
from edge.errors import InputError, Say
from edge.scan import RANGE, RSS, ap_key
from edge.site import AccessPoint, Floor, Place, ap_index
from edge.tools.fit_profile import fit_profile


def joining_survey(
    bundle: Bundle, kept: Collection[Floor], survey: Survey, ap_file: ApFile, say: Say
) -> tuple[list[AccessPoint], Survey]:
    """The site's APs and after them the survey's new ones; and the survey, with those numbers."""
    survey = drop_stray_places(survey, say)
    check_scale(survey)
    survey = _as_the_site_reads(bundle, kept, align_devices(survey, say), say)
    index, aps = ap_index(bundle.aps), list(bundle.aps)
    number = np.array([index.get(ap_key(name), -1) for name in survey.aps])
    excluded = set(map(ap_key, bundle.manifest["provenance"]["dropped_aps"].get("excluded", [])))
    new = (number < 0) & ~np.isin(list(map(ap_key, survey.aps)), list(excluded))
    new &= ~np.any(list(unfit_aps(survey, ap_file, ()).values()), axis=0)
    if new.any():
        entries = access_points(survey.select_aps(new), ap_file)
        aps += [one._replace(physical_ap=len(bundle.aps) + one.physical_ap) for one in entries]
        number[new] = np.arange(len(bundle.aps), len(aps))
    readings = survey.readings.assign(ap=number[survey.readings["ap"]])
    readings = readings[readings["ap"] >= 0].reset_index(drop=True)
    for ap in readings["ap"][readings[RANGE].notna()].unique():
        aps[ap] = aps[ap]._replace(ranging=True)
    heard = set(
        survey.scans["floor"].to_numpy()[readings.dropna(subset=[RSS, RANGE], how="all")["scan"]]
    )
    for floor in set(survey.scans["floor"]) - heard:
        raise InputError(
            f"no usable AP was heard on {survey.floors[floor]}; survey more places there"
        )
    return aps, replace(survey, aps=tuple(ap.name for ap in aps), readings=readings)


def _as_the_site_reads(bundle: Bundle, kept: Collection[Floor], survey: Survey, say: Say) -> Survey:
    """Less its device's offsets, where it overlaps the first survey enough to show them."""
    floors = [survey.floors[at] for at in survey.scans["floor"]]
    labelled = (
        (Place(xy_m[0], xy_m[1], floor.floor, floor.building), reading)
        for floor, xy_m, scan in zip(
            floors, survey.xy_m.tolist(), survey.radio_scans(), strict=True
        )
        if floor in kept
        for reading in scan.readings
    )
    readings = survey.readings.copy()
    with contextlib.suppress(InputError):  # it lies wholly beyond the first survey
        offsets = fit_profile(bundle, labelled, "")
        for quantity, unit, offset in zip((RANGE, RSS), ("m", "dB"), offsets, strict=True):
            if offset and offset.deviation <= min(MAX_DEVIATION[quantity], abs(offset.value) / 3):
                readings[quantity] -= offset.value
                say(f"Aligned the labelled logs, which read {offset.value:+.1f} {unit}")
    return replace(survey, readings=readings)
