"""Works out each floor's part of the accuracy report, from labelled scans and their fixes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibration.evaluation.verdict import MIN_POINTS
from calibration.radio_map.ap_positions import distance_m
from calibration.report.advice import Gaps, Ring, find_gaps, find_rings
from calibration.survey.model import XY, Survey, scan_places
from edge.bundle.archive import Bundle
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.bundle.survey_sample import SCAN_COLUMNS, SCANS
from edge.evidence.expected import RadioMaps
from edge.plans.plan import Plan
from edge.scan import RANGE, RSS, ap_key
from edge.site import GEOMETRY, Floor, GtcnSpec, ap_index

_NEAR_DBM = -60  # an AP with no known position is drawn only if it is this loud somewhere
_AP_FIGURES = [RSS, "range_bias_m", "range_shift_m", "rss_shift_db"]


@dataclass(frozen=True)
class FloorReport:
    """What the report shows of one floor."""

    floor: Floor
    plan: Plan | None
    surveyed_m: np.ndarray  # [point, 2]
    scans: pd.DataFrame  # its rows of `outcomes`
    aps: pd.DataFrame  # name, x_m, y_m, heard_at, places, and _AP_FIGURES
    gaps: Gaps
    rings: list[Ring]


def floor_reports(
    bundle: Bundle, survey: Survey, scans: pd.DataFrame, limit_m: float
) -> list[FloorReport]:
    """`scans` is from `outcomes`. Errors beyond `limit_m` are ringed."""
    reports, survey, maps = [], survey.placed(), RadioMaps(bundle)
    for index, floor in enumerate(survey.floors):
        in_bundle = bundle.find_floor(floor)
        on_floor = survey.select(survey.scans["floor"].to_numpy() == index)
        own = scans[scans["floor"] == index]
        plan = None if in_bundle is None else bundle.plans[in_bundle]
        trained_m = _trained_points_m(bundle, in_bundle)
        # A bundle that had no survey was trained on simulated points, which must not be shown.
        surveyed_m = np.empty((0, 2)) if bundle.basis == GEOMETRY else trained_m
        aps = _ap_table(bundle, maps, in_bundle, on_floor)
        gaps = find_gaps(bundle, in_bundle, surveyed_m)
        rings = find_rings(bundle, on_floor, trained_m, gaps, own, limit_m)
        reports.append(FloorReport(floor, plan, surveyed_m, own, aps, gaps, rings))
    return reports


def _trained_points_m(bundle: Bundle, floor: int | None) -> np.ndarray:
    if bundle.heterognn:
        places = bundle.arrays(PLACES, PlaceLevels)
        xy_m = places.xy_m[places.floor == floor]
    else:
        sample = pd.DataFrame(bundle.array(SCANS), columns=SCAN_COLUMNS)
        xy_m = np.unique(sample.loc[sample["floor"] == floor, XY].to_numpy().round(1), axis=0)
    return xy_m[np.isfinite(xy_m[:, 0])]


def _ap_table(bundle: Bundle, maps: RadioMaps, floor: int | None, survey: Survey) -> pd.DataFrame:
    """Returns a row for each AP that one floor's `survey` hears, the most widely heard first."""
    place, index = scan_places(survey), ap_index(bundle.aps)
    in_bundle = np.array([index.get(ap_key(name), -1) for name in survey.aps])
    rows = survey.readings.dropna(subset=[RSS, RANGE], how="all")
    x_m, y_m = survey.xy_m[rows["scan"]].T
    rows = rows.assign(place=place[rows["scan"]], x_m=x_m, y_m=y_m, in_bundle=in_bundle[rows["ap"]])
    medians = rows.groupby(["ap", "in_bundle", "place"], as_index=False).median()

    table = medians.groupby("ap")[RSS].agg(heard_at="size", rss_dbm="median")
    table["places"] = place.max(initial=0) + 1
    table["name"] = [
        survey.aps[ap] if in_bundle[ap] >= 0 else f"{survey.aps[ap]} (not in the bundle)"
        for ap in table.index
    ]
    loud = medians[(medians[RSS] > _NEAR_DBM) & (medians["in_bundle"] >= 0)]
    table = table.join(loud.sort_values(RSS).groupby("ap")[XY].last())
    table = table.reindex(columns=["name", *XY, "heard_at", "places", *_AP_FIGURES])
    spec = next((spec for spec in bundle.gtcns.values() if spec.floor == floor), None)
    if spec and survey.has_positions:
        table.update(_against_the_map(maps, spec, medians[medians["in_bundle"].isin(spec.aps)]))
    table.loc[table["heard_at"] < MIN_POINTS, _AP_FIGURES] = np.nan
    return table.sort_values("heard_at", ascending=False)


def _against_the_map(maps: RadioMaps, spec: GtcnSpec, medians: pd.DataFrame) -> pd.DataFrame:
    """Returns the positions and median residuals of a GTCN's APs, from their medians by place."""
    aps, xy_m = medians["in_bundle"].to_numpy(), medians[XY].to_numpy(float)
    expected_m, expected_dbm = np.full((2, len(medians)), np.nan)
    for rows in medians.groupby("place").indices.values():
        expected = maps.expected(spec.floor, xy_m[rows].mean(axis=0))
        has_level = maps.has_rss & np.isfinite(expected.rss_deviation_db)
        expected_m[rows] = expected.range_m[aps[rows]]
        expected_dbm[rows] = np.where(has_level, expected.rss_dbm, np.nan)[aps[rows]]
    ap_xy_m = np.array(spec.ap_xy_m)[[spec.aps.index(ap) for ap in aps]]
    residuals = pd.DataFrame(ap_xy_m, medians.index, XY).assign(
        range_bias_m=medians[RANGE] - distance_m(xy_m, ap_xy_m),
        range_shift_m=medians[RANGE] - expected_m,
        rss_shift_db=medians[RSS] - expected_dbm,
    )
    return residuals.groupby(medians["ap"]).median()
