"""What a report shows, worked out from labelled scans and the fixes made on them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from calibration.radio_map.ap_positions import distance_m
from calibration.radio_map.area import surveyed_area
from calibration.survey.model import XY, Survey, scan_places
from edge.bundle.archive import Bundle
from edge.bundle.grid_map import read_grid_map
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.bundle.survey_sample import SCANS
from edge.constants import MIN_APS
from edge.plans.plan import Plan
from edge.scan import RANGE, RSS, ap_key
from edge.site import Floor, ap_index

_SUGGESTIONS_OF_A_KIND = 2
_SUGGESTIONS_APART_M, _SUGGESTIONS_APART_SHARE = 3.0, 0.08  # of the floor's size, if that is more
_WEAK_FLOOR_SHARE = 0.5
_NEAR_DBM = -60
_WEAK_ERROR_RATIO = 2.0  # of the floor's median error


@dataclass(frozen=True)
class FloorReport:
    floor: Floor
    plan: Plan | None
    surveyed_m: np.ndarray  # [point, 2]
    scans: pd.DataFrame  # its `outcomes`
    aps: pd.DataFrame  # name, position, coverage, RSS, and biases
    suggestions: pd.DataFrame  # x_m, y_m, why


def floor_reports(bundle: Bundle, survey: Survey, scans: pd.DataFrame) -> list[FloorReport]:
    """`scans` holds the `outcomes` of the scored ones."""
    reports, survey = [], survey.placed()
    for index, floor in enumerate(survey.floors):
        in_bundle = bundle.find_floor(floor)
        on_floor = survey.select(survey.scans["floor"].to_numpy() == index)
        own = scans[scans["floor"] == index]
        plan = None if in_bundle is None else bundle.plans[in_bundle]
        surveyed_m = surveyed_points_m(bundle, in_bundle)
        aps = _ap_table(bundle, in_bundle, on_floor)
        suggestions = _suggestions(bundle, on_floor, surveyed_m, own)
        reports.append(FloorReport(floor, plan, surveyed_m, own, aps, suggestions))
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
    table = by_ap.agg(coverage="size", rss_dbm="median")
    table["coverage"] /= place.max(initial=0) + 1
    own = {ap: index.get(ap_key(survey.aps[ap])) for ap in table.index}
    table["name"] = [survey.aps[ap] + " (not in the bundle)" * (own[ap] is None) for ap in own]
    loud = levels[levels[RSS] > _NEAR_DBM].sort_values(RSS).groupby(level="ap")[XY].last()
    rows = table.join(loud[[own[ap] is not None for ap in loud.index]] if len(loud) else loud)
    rows = rows.to_dict("index")
    mapped = {ap for spec in bundle.gtcns.values() for ap in spec.aps}
    for ap in own:
        if own[ap] in mapped:
            rows[ap] |= _against_the_map(bundle, floor, own[ap], levels.loc[ap])
    columns = ["name", *XY, "coverage", "rss_dbm", "range_bias_m", "range_shift_m", "rss_shift_db"]
    return pd.DataFrame(list(rows.values()), columns=columns).sort_values(
        "coverage", ascending=False
    )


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


def _suggestions(
    bundle: Bundle, survey: Survey, surveyed_m: np.ndarray, scans: pd.DataFrame
) -> pd.DataFrame:
    if len(surveyed_m) < 4 or not survey.has_positions:
        return pd.DataFrame(columns=[*XY, "why"])
    squares = [scans[axis].round().to_numpy() for axis in XY]
    scans = scans.assign(astray=scans["answered"] & ~scans["right_floor"])
    places = scans[[*XY, "error_m", "astray"]].groupby(squares).mean()
    astray = places[places["astray"] > _WEAK_FLOOR_SHARE]
    weak = places[places["error_m"] > _WEAK_ERROR_RATIO * places["error_m"].dropna().median()]
    kinds = [
        (astray[XY].to_numpy(), astray["astray"].to_numpy(), "{:.0%} are on a wrong floor here"),
        (weak[XY].to_numpy(), weak["error_m"].to_numpy(), "fixes are {:.1f} m off here"),
    ]

    area = surveyed_area(surveyed_m)
    inside_m = area.xy_m[area.weight > 0.5]
    gaps_m = KDTree(surveyed_m).query(inside_m)[0]
    wide = gaps_m > max(area.spacing_m, 1.0)
    kinds.append((inside_m[wide], gaps_m[wide], "the nearest survey point is {:.1f} m away"))

    index, place = ap_index(bundle.aps), scan_places(survey)
    physical_aps = np.array(
        [
            bundle.aps[index[k]].physical_ap if (k := ap_key(n)) in index else np.nan
            for n in survey.aps
        ]
    )
    readings = survey.readings.dropna(subset=[RSS, RANGE], how="all")
    heard = pd.Series(physical_aps[readings["ap"]]).groupby(place[readings["scan"]]).nunique()
    missing = MIN_APS - heard.reindex(range(place.max() + 1), fill_value=0).to_numpy()
    places_m = survey.scans.groupby(place)[XY].mean().to_numpy()
    why = "too few APs are heard; add {:.0f} near here"
    kinds.insert(0, (places_m[missing > 0], missing[missing > 0], why))
    apart_m = max(_SUGGESTIONS_APART_M, _SUGGESTIONS_APART_SHARE * np.ptp(surveyed_m, axis=0).max())
    return pd.DataFrame(_worst(kinds, apart_m), columns=[*XY, "why"])


def _worst(
    kinds: list[tuple[np.ndarray, np.ndarray, str]], apart_m: float
) -> list[tuple[float, float, str]]:
    """The worst few places of each kind, which is its places, how bad each is, and why."""
    rows: list[tuple[float, float, str]] = []
    for xy_m, badness, why in kinds:
        for _ in range(_SUGGESTIONS_OF_A_KIND):
            taken_m = np.array([row[:2] for row in rows]).reshape(-1, 2)
            free = (np.linalg.norm(xy_m[:, None] - taken_m, axis=2) > apart_m).all(axis=1)
            if free.any():
                at = np.where(free, badness, -np.inf).argmax()
                rows.append((xy_m[at, 0], xy_m[at, 1], why.format(badness[at])))
    return rows
