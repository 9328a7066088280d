"""Decides which of a survey's BSSIDs are fit to locate by, and describes them for the bundle."""

import fnmatch
from collections.abc import Sequence

import numpy as np

from calibration.cleaning.hotspots import carried_hotspots
from calibration.cleaning.physical_aps import physical_aps
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, scan_places
from edge.errors import InputError
from edge.scan import RANGE, RSS, ap_key, is_address
from edge.site import AccessPoint

MIN_AP_PLACES = 3


def position_given(survey: Survey, ap_file: ApFile) -> np.ndarray:
    """Marks the APs that the AP file places. Cleaning never takes those for carried or moved."""
    given_m = [list(ap_file.xy_m.get(ap_key(name), {}).values()) for name in survey.aps]
    return np.array([np.isfinite(xy_m).any() for xy_m in given_m], bool)


def address_of(name: str, ap_file: ApFile) -> str | None:
    return ap_key(name) if is_address(name) else ap_file.address.get(ap_key(name))


def unfit_aps(survey: Survey, ap_file: ApFile, exclude: Sequence[str]) -> dict[str, np.ndarray]:
    """Maps each reason for dropping APs to a mask over the APs. No AP has two reasons."""
    names = [{ap_key(name), address_of(name, ap_file) or ap_key(name)} for name in survey.aps]
    excluded = np.zeros(len(names), bool)
    for pattern in map(ap_key, exclude):
        named = [pattern in keys or bool(fnmatch.filter(keys, pattern)) for keys in names]
        if not any(named):
            raise InputError(f"--exclude {pattern}: the survey has no such AP")
        excluded |= named
    readings = survey.readings.dropna(subset=[RSS, RANGE], how="all")
    heard = readings[["ap"]].assign(place=scan_places(survey)[readings["scan"]]).drop_duplicates()
    rare = ~excluded & (np.bincount(heard["ap"], minlength=len(names)) < MIN_AP_PLACES)
    travelled = np.zeros(len(names), bool)
    travelled[~rare] = carried_hotspots(survey.select_aps(~rare))
    return {
        "excluded": excluded,
        f"heard at fewer than {MIN_AP_PLACES} places": rare,
        "travelled with the surveyor": travelled & ~excluded & ~position_given(survey, ap_file),
    }


def access_points(survey: Survey, ap_file: ApFile) -> list[AccessPoint]:
    readings = survey.readings
    addresses = [address_of(name, ap_file) for name in survey.aps]
    ranged = set(readings["ap"][readings[RANGE].notna()])
    freq_mhz = readings.dropna(subset=["freq_mhz"]).groupby("ap")["freq_mhz"].last()
    each_mhz = freq_mhz.reindex(range(len(addresses))).to_numpy(float)
    physical_ap = physical_aps(survey, addresses, each_mhz, ap_file)
    return [
        AccessPoint(name, addresses[ap], physical_ap[ap], ap in ranged, freq_mhz.get(ap))
        for ap, name in enumerate(survey.aps)
    ]
