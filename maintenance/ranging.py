"""One floor's GTCN and its radio map, with the changed APs put right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from calibration.gtcn.network import MAX_APS
from edge.bundle.grid_map import GridMap
from edge.scan import RANGE
from edge.site import GtcnSpec
from maintenance.changes import Changes
from maintenance.fields import MIN_SPOTS, fit_ap, readings

_HARMLESS_M = 0.25  # errors of position make a shift as large


@dataclass(frozen=True)
class ChangedFloor:
    spec: GtcnSpec
    grid_map: GridMap
    old_nodes: list[int]  # for each node, the one that it was, or -1
    # [quantity, node]: what to add to the survey's readings, or NaN where they no longer hold.
    shifts: np.ndarray


def change_floor(spec: GtcnSpec, grid_map: GridMap, changes: Changes) -> ChangedFloor:
    centre, spread = np.array([[q.centre, q.spread] for q in spec.quantities]).T[..., None]
    quantities = [quantity.name for quantity in spec.quantities]
    shape = len(spec.quantities), len(spec.aps), -1
    means, deviations = (
        a.reshape(shape).swapaxes(0, 1) * spread for a in (grid_map.mean, grid_map.deviation)
    )
    nodes: list[tuple[int, int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]] = []
    for ap in [*spec.aps, *(ap for ap in changes.mapped if ap not in spec.aps)]:
        old = spec.aps.index(ap) if ap in spec.aps else -1
        if old < 0 and len(nodes) >= MAX_APS:
            continue
        shift = np.zeros(len(quantities))
        if ap in changes.columns and changes.spots:
            xy_m, values = readings(changes.spots, changes.columns[ap], spec.floor, quantities)
            if ap in changes.replaced:
                errors = values - (means[old] + centre)[:, KDTree(grid_map.xy_m).query(xy_m)[1]]
                shift = _shift(errors[0], quantities, changes.replaced[ap])
            elif fitted := fit_ap(xy_m, values, quantities, grid_map.xy_m):
                nodes.append((ap, old, shift + np.nan, *fitted))
                continue
        if old < 0:  # it is seldom heard on this floor
            continue
        mean = means[old] + centre + shift[:, None]
        nodes.append((ap, old, shift, np.array(spec.ap_xy_m[old]), mean, deviations[old]))

    aps, old_nodes, shifts, ap_xy_m, mean, deviation = (
        np.array([n[at] for n in nodes]) for at in range(6)
    )
    mean, deviation = (
        (a / spread).swapaxes(0, 1).reshape(-1, len(grid_map.xy_m)).astype(np.float16)
        for a in (mean - centre, deviation)
    )
    return ChangedFloor(
        spec._replace(aps=aps.tolist(), ap_xy_m=ap_xy_m.tolist()),
        grid_map._replace(
            mean=mean, deviation=deviation, log_prior=grid_map.log_prior.astype(np.float16)
        ),
        old_nodes.tolist(),
        shifts.T,
    )


def _shift(errors: np.ndarray, quantities: Sequence[str], gain_db: float) -> np.ndarray:
    """Of a replacement against the old map. `errors` are of the first quantity."""
    errors = errors[~np.isnan(errors)]
    shift_m = float(np.median(errors)) if len(errors) >= MIN_SPOTS else 0.0
    shift_m *= abs(shift_m) > _HARMLESS_M
    return np.array([shift_m if quantity == RANGE else gain_db for quantity in quantities])
