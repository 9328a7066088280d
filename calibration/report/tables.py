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
from edge.scan import RANGE, RSS, ap_key
from edge.site import Floor, ap_index

_SUGGESTIONS_OF_A_KIND = 3
_SUGGESTIONS_APART_M = 3.0
_WEAK_ERROR_RATIO = 2.0  # of the floor's median error


@dataclass(frozen=True)
class FloorReport:
    floor: Floor
    surveyed_m: np.ndarray  # [point, 2]
    scans: pd.DataFrame  # x_m, y_m, fix_x_m, fix_y_m, error_m, place
    aps: pd.DataFrame  # name, position, coverage, RSS, and biases
    suggestions: pd.DataFrame  # x_m, y_m, why


def floor_reports(bundle: Bundle, survey: Survey, scans: pd.DataFrame) -> list[FloorReport]:
    """`scans` holds the scored ones: floor (the survey's number), x_m, y_m and their fix."""
    scans = scans.assign(
        error_m=np.hypot(scans["fix_x_m"] - scans["x_m"], scans["fix_y_m"] - scans["y_m"])
    )
    reports, survey = [], survey.placed()
    for index, floor in enumerate(survey.floors):
        in_bundle = bundle.find_floor(floor)
        on_floor = survey.select(survey.scans["floor"].to_numpy() == index)
        own = scans[scans["floor"] == index].dropna(subset=["error_m"])
        own = own.assign(place=own.groupby([own["x_m"].round(), own["y_m"].round()]).ngroup())
        surveyed_m = _surveyed_m(bundle, in_bundle)
        aps = _ap_table(bundle, in_bundle, on_floor)
        suggestions = _suggestions(bundle, on_floor, surveyed_m, own)
        reports.append(FloorReport(floor, surveyed_m, own, aps, suggestions))
    return reports


def _surveyed_m(bundle: Bundle, floor: int | None) -> np.ndarray:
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
    table = []
    for ap, heard in levels.groupby(level="ap"):
        own = index.get(ap_key(survey.aps[ap]))
        row = {
            "name": survey.aps[ap] + (" (not in the bundle)" if own is None else ""),
            "coverage": len(heard) / (place.max() + 1),
            "rss_dbm": heard[RSS].median(),
        }
        if own is not None and heard[RSS].max() > -60:
            row |= heard.loc[heard[RSS].idxmax(), XY].to_dict()
        table.append(row | _against_the_map(bundle, floor, own, heard))
    columns = ["name", *XY, "coverage", "rss_dbm", "range_bias_m", "range_shift_m", "rss_shift_db"]
    return pd.DataFrame(table, columns=columns).sort_values("coverage", ascending=False)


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
    places = scans.groupby("place")[[*XY, "error_m"]].mean()
    weak = places[places["error_m"] > _WEAK_ERROR_RATIO * places["error_m"].median()]
    rows = _worst(weak[XY].to_numpy(), weak["error_m"].to_numpy(), "fixes are {:.1f} m off here")

    area = surveyed_area(surveyed_m)
    inside_m = area.xy_m[area.weight > 0.5]
    gaps_m = KDTree(surveyed_m).query(inside_m)[0]
    wide = gaps_m > max(area.spacing_m, 1.0)
    rows += _worst(inside_m[wide], gaps_m[wide], "the nearest survey point is {:.1f} m away")

    index, place = ap_index(bundle.aps), scan_places(survey)
    units = np.array(
        [
            bundle.aps[index[k]].physical_ap if (k := ap_key(n)) in index else np.nan
            for n in survey.aps
        ]
    )
    readings = survey.readings.dropna(subset=[RSS, RANGE], how="all")
    heard = pd.Series(units[readings["ap"]]).groupby(place[readings["scan"]]).nunique()
    missing = MIN_APS - heard.reindex(range(place.max() + 1), fill_value=0).to_numpy()
    places_m = survey.scans.groupby(place)[XY].mean().to_numpy()
    why = "too few APs are heard; add {:.0f} near here"
    rows += _worst(places_m[missing > 0], missing[missing > 0], why)
    return pd.DataFrame(rows, columns=[*XY, "why"])


def _worst(xy_m: np.ndarray, badness: np.ndarray, why: str) -> list[tuple[float, float, str]]:
    rows: list[tuple[float, float, str]] = []
    while len(xy_m) and len(rows) < _SUGGESTIONS_OF_A_KIND:
        at = badness.argmax()
        rows.append((xy_m[at, 0], xy_m[at, 1], why.format(badness[at])))
        far = np.linalg.norm(xy_m - xy_m[at], axis=1) > _SUGGESTIONS_APART_M
        xy_m, badness = xy_m[far], badness[far]
    return rows
