"""What a report shows, worked out from labelled scans and the fixes made on them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from calibration.evaluation.enough import MIN_POINTS
from calibration.radio_map.ap_positions import distance_m
from calibration.report.advice import Gaps, Ring, find_gaps, find_rings
from calibration.survey.model import XY, Survey, scan_places
from edge.bundle.archive import Bundle
from edge.bundle.grid_map import read_grid_map
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.bundle.survey_sample import SCANS
from edge.plans.plan import Plan
from edge.scan import RANGE, RSS, ap_key
from edge.site import Floor, ap_index

_NEAR_DBM = -60


@dataclass(frozen=True)
class FloorReport:
    floor: Floor
    plan: Plan | None
    surveyed_m: np.ndarray  # [point, 2]
    scans: pd.DataFrame  # its `outcomes`
    aps: pd.DataFrame  # name, position, how many places hear it, RSS, and biases
    gaps: Gaps
    rings: list[Ring]


def floor_reports(
    bundle: Bundle, survey: Survey, scans: pd.DataFrame, limit_m: float
) -> list[FloorReport]:
    """`scans` holds the `outcomes` of the scored ones."""
    reports, survey = [], survey.placed()
    for index, floor in enumerate(survey.floors):
        in_bundle = bundle.find_floor(floor)
        on_floor = survey.select(survey.scans["floor"].to_numpy() == index)
        own = scans[scans["floor"] == index]
        plan = None if in_bundle is None else bundle.plans[in_bundle]
        surveyed_m = surveyed_points_m(bundle, in_bundle)
        aps = _ap_table(bundle, in_bundle, on_floor)
        gaps = find_gaps(bundle, in_bundle, surveyed_m)
        rings = find_rings(bundle, on_floor, surveyed_m, gaps, own, limit_m)
        reports.append(FloorReport(floor, plan, surveyed_m, own, aps, gaps, rings))
    return reports


def surveyed_points_m(bundle: Bundle, floor: int | None) -> np.ndarray:
    if bundle.heterognn:
        places = bundle.arrays(PLACES, PlaceLevels)
        xy_m = places.xy_m[places.floor == floor]
    else:
        sample = bundle.array(SCANS)
        xy_m = np.unique(sample[sample[:, 3] == floor, 4:].round(1), axis=0)
    return xy_m[np.isfinite(xy_m[:, 0])]


def _ap_table(bundle: Bundle, floor: int | None, survey: Survey) -> pd.DataFrame:
    place, index = scan_places(survey), ap_index(bundle.aps)
    rows = survey.readings.dropna(subset=[RSS, RANGE], how="all")
    xy_m = dict(zip(XY, survey.xy_m[rows["scan"]].T, strict=True))
    levels = rows.assign(place=place[rows["scan"]], **xy_m).groupby(["ap", "place"]).median()
    by_ap = levels[RSS].groupby(level="ap")
    table = by_ap.agg(heard_at="size", rss_dbm="median")
    table["places"] = place.max(initial=0) + 1
    own = {ap: index.get(ap_key(survey.aps[ap])) for ap in table.index}
    table["name"] = [survey.aps[ap] + " (not in the bundle)" * (own[ap] is None) for ap in own]
    loud = levels[levels[RSS] > _NEAR_DBM].sort_values(RSS).groupby(level="ap")[XY].last()
    rows = table.join(loud[[own[ap] is not None for ap in loud.index]] if len(loud) else loud)
    rows = rows.to_dict("index")
    mapped = {ap for spec in bundle.gtcns.values() for ap in spec.aps}
    for ap in own:
        if own[ap] in mapped:
            rows[ap] |= _against_the_map(bundle, floor, own[ap], levels.loc[ap])
    figures = ["rss_dbm", "range_bias_m", "range_shift_m", "rss_shift_db"]
    table = pd.DataFrame(list(rows.values()), columns=["name", *XY, "heard_at", "places", *figures])
    table.loc[table["heard_at"] < MIN_POINTS, figures] = np.nan
    return table.sort_values("heard_at", ascending=False)


def _against_the_map(
    bundle: Bundle, floor: int | None, ap: int | None, heard: pd.DataFrame
) -> dict[str, float]:
    for name, spec in bundle.gtcns.items():
        if spec.floor == floor and ap in spec.aps and heard["x_m"].notna().all():
            node, grid_map = spec.aps.index(ap), read_grid_map(bundle, name)
            x_m, y_m = spec.ap_xy_m[node]
            distances_m = distance_m(heard[XY].to_numpy(), np.array([x_m, y_m]))
            found = {"x_m": x_m, "y_m": y_m, "range_bias_m": (heard[RANGE] - distances_m).median()}
            cells = KDTree(grid_map.xy_m).query(heard[XY])[1]
            for row, quantity in enumerate(spec.quantities):
                mean = grid_map.mean[row * len(spec.aps) + node, cells] * quantity.spread
                key = "range_shift_m" if quantity.name == RANGE else "rss_shift_db"
                found[key] = (heard[quantity.name] - quantity.centre - mean).median()
            return found
    return {}
