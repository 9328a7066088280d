"""The GTCN of a floor that is new, or whose ranging ground has grown."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from calibration.cleaning.clean import MIN_PLACES
from calibration.gtcn.stages import DEFAULT_UPDATES, FIRST_RATE, GtcnPlan, TrainedGtcn, trained_gtcn
from calibration.gtcn.training import GtcnTrainer
from calibration.radio_map.area import surveyed_area
from calibration.radio_map.fit import RadioMap, fit_radio_map
from calibration.radio_map.steps import Steps, to_steps
from calibration.survey.model import scan_places
from edge.bundle.grid_map import GridMap
from edge.places import group_places
from edge.scan import RANGE
from edge.site import GtcnSpec
from maintenance.networks import Tuning

_BEYOND_M = 1.0  # from the old map; nearer ground is its edge
_WELL_INSIDE = -0.1  # of the log prior
_UNSAMPLED_M = 1.5  # old ground so far from the sample needs a place of its own to stay in the area
_GUESSED_SHARE = 0.5  # of scans on the old ground that range to a new AP, where it is in reach

OldFloor = tuple[GtcnSpec, GridMap]


def has_grown(plan: GtcnPlan, old: OldFloor) -> bool:
    """`plan` is for the bundle's sample and the new survey together."""
    spec, grid = old
    beyond = KDTree(grid.xy_m).query(plan.survey.xy_m)[0] > _BEYOND_M
    places = len(np.unique(scan_places(plan.survey, _BEYOND_M)[beyond]))
    return places >= MIN_PLACES or not set(plan.nodes) <= set(spec.aps)


def grown_gtcn(plan: GtcnPlan, old: OldFloor | None, tuning: Tuning) -> TrainedGtcn:
    """The old ground keeps its map, which was made from far more than the sample."""
    steps = to_steps(plan.survey, plan.nodes, plan.quantities)
    radio_map = _joined_map(plan, steps, *old) if old else fit_radio_map(steps, plan.given_ap_xy_m)
    trainer = GtcnTrainer.untrained(steps, radio_map, tuning.seed)
    trainer.train(steps, radio_map, tuning.updates or DEFAULT_UPDATES, FIRST_RATE, tuning.advance)
    return trained_gtcn(plan, trainer, radio_map)


def _joined_map(plan: GtcnPlan, steps: Steps, spec: GtcnSpec, grid: GridMap) -> RadioMap:
    was = np.array([spec.aps.index(ap) if ap in spec.aps else -1 for ap in plan.nodes])
    known = (was >= 0)[:, None] & np.isnan(plan.given_ap_xy_m)
    ap_xy_m = np.where(known, np.array(spec.ap_xy_m)[was], plan.given_ap_xy_m)
    places_m, inside_m = steps.place_xy_m(), grid.xy_m[grid.log_prior > _WELL_INSIDE]
    unsampled_m = inside_m[KDTree(places_m).query(inside_m)[0] > _UNSAMPLED_M]
    spot = group_places(np.zeros(len(unsampled_m)), unsampled_m, _UNSAMPLED_M)
    more_m = unsampled_m[np.unique(spot, return_index=True)[1]]
    found = fit_radio_map(steps, ap_xy_m, area=surveyed_area(np.vstack([places_m, more_m])))

    apart_m, cell = KDTree(grid.xy_m).query(found.area.xy_m)
    (own,), (nodes,) = np.nonzero(apart_m <= grid.grid_m[2]), np.nonzero(was >= 0)
    for row, quantity in enumerate(spec.quantities):
        if quantity.name in plan.quantities:
            at = own[:, None], list(plan.quantities).index(quantity.name), nodes
            stored = row * len(spec.aps) + was[nodes], cell[own, None]
            mean = quantity.centre + quantity.spread * grid.mean[stored]
            mapped = ~np.isnan(mean)
            found.mean[at] = np.where(mapped, mean, found.mean[at])
            deviation = quantity.spread * grid.deviation[stored]
            found.deviation[at] = np.where(mapped, deviation, found.deviation[at])
    if plan.quantities[0] != RANGE:
        return found
    # The first survey never asked the new APs, but a device on the old ground will.
    on_old_ground = KDTree(grid.xy_m).query(places_m)[0] <= _BEYOND_M
    range_m = found.mean[KDTree(found.area.xy_m).query(places_m)[1], 0]
    in_reach = (range_m < np.nanmax(steps.values[:, 0])) & (was < 0) & on_old_ground[:, None]
    guessed = _GUESSED_SHARE * in_reach[:, None]
    return replace(found, heard_share=np.maximum(found.heard_share, guessed))
