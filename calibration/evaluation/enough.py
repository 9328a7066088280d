"""Withholds figures that rest on too few points. Scans at one point share their error."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from calibration.survey.model import XY
from edge.places import group_places
from edge.site import Floor

MIN_POINTS = 10  # for a median or a share
MIN_TAIL_POINTS = 20  # with fewer, the worst 5% is less than one point
_POINT_RADIUS_M = 0.5


def count_points(truths: pd.DataFrame) -> int:
    """Counts the distinct true positions. Without positions, each scan counts as one."""
    if truths["x_m"].isna().all():
        return len(truths)
    floor, xy_m = truths["floor"].to_numpy(), truths[XY].to_numpy(float)
    return int(group_places(floor, xy_m, _POINT_RADIUS_M).max()) + 1


def withhold_unsupported(
    scores: dict[str, Any], scans: pd.DataFrame, floors: Sequence[Floor]
) -> dict[str, Any]:
    """Replaces percentiles and rates that lack points with None. `scans` is from `outcomes`."""
    placed = count_points(scans.dropna(subset="fix_x_m"))
    needs = {"median_m": MIN_POINTS, "p90_m": MIN_TAIL_POINTS, "p95_m": MIN_TAIL_POINTS}
    kept = scores | {key: None for key, least in needs.items() if placed < least}

    def rated(row: dict[str, Any]) -> dict[str, Any]:
        label = Floor(row["building"], row["floor"])
        own = scans["floor"].isin([at for at, floor in enumerate(floors) if floor.matches(label)])
        few = count_points(scans[own]) < MIN_POINTS
        return row | dict.fromkeys(["precision", "recall", "f1"]) if few else row

    if "floors" in scores:
        kept["floors"] = list(map(rated, scores["floors"]))
    return kept | {"points": count_points(scans)}
