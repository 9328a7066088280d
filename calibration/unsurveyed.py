"""Simulates a survey for a site of which only the positions of the ranging APs are known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from calibration.cleaning.access_points import address_of
from calibration.cleaning.clean import Cleaned
from calibration.gtcn.network import MAX_APS
from calibration.gtcn.sequences import simulate_sequences
from calibration.gtcn.stages import GtcnPlan
from calibration.radio_map.ap_positions import LOSS_DB_PER_DECADE, distance_m
from calibration.radio_map.geometry import ap_spacing_m, geometry_map, open_area, unsurveyed_map
from calibration.survey.ap_file import ApFile
from calibration.survey.model import MEASUREMENTS, XY, Survey
from edge.constants import MIN_APS
from edge.errors import InputError, Say
from edge.report_text import shortened
from edge.scan import RANGE, RANGING
from edge.site import AccessPoint, Floor

# The APs' RMS distance from their best-fitting line must reach both of these.
_MIN_WIDTH_M, _MIN_WIDTH_SPACINGS = 1.0, 0.1
_MAX_SPACING_M = 200.0  # if APs are further apart, no receiver can range to three
_WALKS_PER_FLOOR, _WALK_STEPS = 300, 12
_ROUND_ROBIN_SHARE = 0.3  # on this share of the walks, the radio ranges to one AP at a time
_STOREY_M = 3.5
_SLAB_LOSS_LIMITS_DB = (3.0, 25.0)
_MAX_THROUGH_FLOOR_M = 100.0  # another floor's AP is not heard beyond this equivalent range


def ranging_aps(site: Survey, ap_file: ApFile, floor: Floor, source: str, say: Say) -> np.ndarray:
    """Returns the indices of the APs to use on a floor. Refuses a layout that gives no fix."""
    xy_m = _ap_positions_m(site, ap_file, floor)
    aps, where = np.flatnonzero(~np.isnan(xy_m[:, 0])), f"{source}: {floor}"
    spots_m = np.unique(xy_m[aps], axis=0)
    if len(spots_m) < MIN_APS:
        raise InputError(
            f"{where} has too few APs, at {len(spots_m)} position(s); with no survey it needs "
            f"{MIN_APS} that range, and are not in one line. Add APs, or give a survey"
        )
    apart_m, _ = KDTree(spots_m).query(xy_m[aps], [2])
    if apart_m.max() > _MAX_SPACING_M:
        name = site.aps[aps[apart_m.argmax()]]
        raise InputError(
            f"{where} has {name!r} {apart_m.max():,.0f} m from any other "
            "AP, which is out of range; check its position, and give metres or use --scale"
        )
    width_m = np.linalg.svd(spots_m - spots_m.mean(axis=0)).S.min() / np.sqrt(len(spots_m))
    if width_m < max(_MIN_WIDTH_M, _MIN_WIDTH_SPACINGS * ap_spacing_m(spots_m)):
        raise InputError(
            f"{where} has its APs in one line, to within {width_m:.1f} m, so ranges cannot tell "
            "one side of it from the other. Add an AP off that line, or give a survey"
        )
    if len(aps) > MAX_APS:
        say(f"{floor}: only {MAX_APS} of its {len(aps):,} APs are used, spread over the floor")
    return aps[_most_spread_out(xy_m[aps])]


def _ap_positions_m(site: Survey, ap_file: ApFile, floor: Floor) -> np.ndarray:
    return np.array([ap_file.position_m(name, floor) for name in site.aps])


def _most_spread_out(xy_m: np.ndarray) -> np.ndarray:
    """Returns a mask of up to MAX_APS points, chosen by farthest-point sampling."""
    chosen, apart_m = np.zeros(len(xy_m), bool), np.full(len(xy_m), np.inf)
    for _ in range(min(len(xy_m), MAX_APS)):
        at = np.where(chosen, -1, apart_m).argmax()
        chosen[at], apart_m = True, np.minimum(apart_m, np.linalg.norm(xy_m - xy_m[at], axis=1))
    return chosen


class Unsurveyed:
    """Stands in for a survey with scans that are simulated from the APs' geometry."""

    def __init__(self, site: Survey, ap_file: ApFile, source: str, seed: int, say: Say) -> None:
        """`site` has no scans, only the AP file's names and floors. `source` names that file."""
        self._nodes = [ranging_aps(site, ap_file, floor, source, say) for floor in site.floors]
        self._xy_m = [_ap_positions_m(site, ap_file, floor) for floor in site.floors]
        self._floors, self._rng = site.floors, np.random.default_rng(seed)
        survey = _as_survey(site, [self._walks(floor) for floor in range(len(site.floors))])
        # BSSIDs at one spot are one AP.
        spots_m = np.nan_to_num(np.hstack(self._xy_m), nan=np.inf)
        _, first, spot = np.unique(spots_m, axis=0, return_index=True, return_inverse=True)
        aps = [
            AccessPoint(name, address_of(name, ap_file), int(first[own]), True, None)
            for name, own in zip(site.aps, spot, strict=True)
        ]
        self.cleaned = Cleaned(survey, aps, {}, [])
        if nameless := [ap.name for ap in aps if not ap.address]:
            say(f"{source}: a live radio needs a bssid column to find {shortened(nameless)}")

    def plan(self, floor: int, held: np.ndarray) -> GtcnPlan:
        keep, nodes = self.cleaned.survey.scans["floor"].to_numpy() == floor, self._nodes[floor]
        survey = self.cleaned.survey.select(keep)
        return GtcnPlan(
            survey, held[keep], nodes, [RANGE], self._xy_m[floor][nodes], unsurveyed_map
        )

    def _walks(self, floor: int) -> tuple[pd.DataFrame, np.ndarray]:
        """Simulates one floor's walks. Returns their scans, and their ranges as [scan, AP]."""
        nodes, rng = self._nodes[floor], self._rng
        ap_xy_m, walks = self._xy_m[floor][nodes], _WALKS_PER_FLOOR
        radio_map = geometry_map(ap_xy_m, open_area(ap_xy_m))
        drawn = simulate_sequences(radio_map, walks, _WALK_STEPS, rng)
        ranges_m = self._through_floors_m(floor, drawn.xy_m)
        ranges_m[..., nodes] = drawn.values[:, :, 0]
        turn = rng.integers(len(nodes), size=(walks, 1)) + np.arange(_WALK_STEPS)
        not_asked = np.arange(ranges_m.shape[-1]) != nodes[turn % len(nodes)][..., None]
        ranges_m[not_asked & (rng.random((walks, 1, 1)) < _ROUND_ROBIN_SHARE)] = np.nan
        scans = pd.DataFrame(drawn.xy_m.reshape(-1, 2), columns=XY).assign(
            time_s=drawn.time_s.ravel(),
            sequence=floor * walks + np.arange(walks).repeat(_WALK_STEPS),
            floor=floor,
        )
        return scans, ranges_m.reshape(len(scans), -1)

    def _through_floors_m(self, floor: int, xy_m: np.ndarray) -> np.ndarray:
        """Returns [walk, step, AP] ranges to the APs of the building's other floors, else NaN.

        Ranges stand in for levels when the floor is chosen, so a slab's loss counts as distance.
        """
        ranges_m = np.full((*xy_m.shape[:2], len(self._xy_m[floor])), np.nan)
        slab_db = self._rng.uniform(*_SLAB_LOSS_LIMITS_DB, (_WALKS_PER_FLOOR, 1, 1))
        for other, (label, nodes) in enumerate(zip(self._floors, self._nodes, strict=True)):
            if other != floor and label.building == self._floors[floor].building:
                storeys = abs(other - floor)
                across_m = distance_m(xy_m[:, :, None], self._xy_m[other][nodes])
                factor = 10 ** (storeys * slab_db / LOSS_DB_PER_DECADE)
                ranges_m[..., nodes] = factor * np.hypot(across_m, storeys * _STOREY_M)
        return np.where(ranges_m < _MAX_THROUGH_FLOOR_M, ranges_m, np.nan)


def _as_survey(site: Survey, floors: Sequence[tuple[pd.DataFrame, np.ndarray]]) -> Survey:
    tables, ranges_by_floor_m = zip(*floors, strict=True)
    scans = pd.concat(tables, ignore_index=True).assign(
        kind=RANGING, device="", location="", run=""
    )
    ranges_m = np.vstack(ranges_by_floor_m)
    scan, ap = np.nonzero(~np.isnan(ranges_m))
    readings = pd.DataFrame({"scan": scan, "ap": ap, RANGE: ranges_m[scan, ap]})
    readings = readings.reindex(columns=["scan", "ap", *MEASUREMENTS])
    readings = readings.join(scans[["time_s", *XY]], on="scan")
    return replace(site, scans=scans, readings=readings).select(~np.isnan(ranges_m).all(axis=1))
