"""Edits the radio map of a ranging floor, for APs that have changed and for new ground."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from calibration.cleaning.clean import MIN_PLACES
from calibration.gtcn.network import MAX_APS
from calibration.gtcn.stages import GtcnPlan
from calibration.radio_map.area import SurveyedArea, surveyed_area
from calibration.radio_map.fit import NOISE_STEPS, MapErrors, RadioMap, fit_radio_map
from calibration.radio_map.steps import Steps
from calibration.survey.model import scan_places
from edge.bundle.grid_map import ERROR_SPAN, ERROR_TABLE, GridMap
from edge.places import group_places
from edge.scan import RANGE
from edge.site import GtcnSpec
from maintenance.ap_changes import ApChanges
from maintenance.ap_mapping import fit_ap
from maintenance.spots import MIN_SPOTS

_MIN_SHIFT_M = 0.25  # errors in the fixes can cause a smaller shift by themselves
_ERROR_SAMPLES = 1000
_USUAL_HEARD_SHARE = 0.95

_NEW_GROUND_M = 1.0  # ground that is farther than this from the old map is new
_INTERIOR_LOG_PRIOR = -0.1  # cells with a lower prior lie on the old map's edge
_UNSAMPLED_M = 1.5  # old ground this far from the sample needs a point of its own to stay mapped
# The assumed chance that a scan on old ground gets a range from a new AP within reach.
_GUESSED_SHARE = 0.5


class ChangedFloor(NamedTuple):
    """A ranging floor after its APs' changes. A node is one of its GTCN's APs."""

    spec: GtcnSpec
    grid_map: GridMap
    old_nodes: list[int]  # each node's old number, or -1 for a new AP
    # [quantity, node]: what to add to the survey's readings, or NaN for an AP that was mapped anew.
    shifts: np.ndarray


class _Node(NamedTuple):
    """One AP's part of a `ChangedFloor`, in metres and dB."""

    old_node: int
    shift: np.ndarray  # [quantity]
    ap_xy_m: Sequence[float] | np.ndarray
    mean: np.ndarray  # [quantity, cell]
    deviation: np.ndarray


def changed_floor(spec: GtcnSpec, grid: GridMap, changes: ApChanges) -> ChangedFloor:
    """Shifts the maps of replaced APs, and fits those of moved and new ones to the logs."""
    quantities = [quantity.name for quantity in spec.quantities]
    no_shift, (means, deviations) = np.zeros(len(quantities)), _in_units(spec, grid)
    nodes = {
        ap: _Node(at, no_shift, spec.ap_xy_m[at], means[at], deviations[at])
        for at, ap in enumerate(spec.aps)
    }
    for ap, column in changes.columns.items():
        assert changes.spots
        old = nodes.get(ap)
        xy_m, values = changes.spots.readings(column, spec.floor, quantities)
        if ap in changes.replaced:
            if old:
                _, cell = KDTree(grid.xy_m).query(xy_m)
                shift = _shift(values - old.mean[:, cell], quantities, changes.replaced[ap])
                nodes[ap] = old._replace(shift=shift, mean=old.mean + shift[:, None])
        elif (old or len(nodes) < MAX_APS) and (fit := fit_ap(xy_m, values, quantities, grid.xy_m)):
            nodes[ap] = _Node(old.old_node if old else -1, no_shift + np.nan, *fit)

    old_nodes, shifts, ap_xy_m, means, deviations = map(np.array, zip(*nodes.values(), strict=True))
    centre, spread = _normalisation(spec)
    mean, deviation = (
        (one / spread).swapaxes(0, 1).reshape(-1, len(grid.xy_m)).astype(np.float16)
        for one in (means - centre, deviations)
    )
    return ChangedFloor(
        spec._replace(aps=list(nodes), ap_xy_m=ap_xy_m.tolist()),
        grid._replace(mean=mean, deviation=deviation, log_prior=grid.log_prior.astype(np.float16)),
        old_nodes.tolist(),
        shifts.T,
    )


def _normalisation(spec: GtcnSpec) -> np.ndarray:
    """Returns the quantities' centres and spreads, each as a column."""
    return np.array([[one.centre, one.spread] for one in spec.quantities]).T[..., None]


def _in_units(spec: GtcnSpec, grid: GridMap) -> tuple[np.ndarray, np.ndarray]:
    """Returns a stored map's means and deviations in metres and dB, as [node, quantity, cell]."""
    centre, spread = _normalisation(spec)
    shape = len(spec.quantities), len(spec.aps), -1
    mean, deviation = (one.reshape(shape).swapaxes(0, 1) for one in (grid.mean, grid.deviation))
    return mean * spread + centre, deviation * spread


def _shift(errors: np.ndarray, quantities: Sequence[str], gain_db: float) -> np.ndarray:
    """Returns a replacement's bias in each quantity, given its residuals from the old AP's map."""
    errors_m = errors[0, ~np.isnan(errors[0])]  # ranges come first, if the floor has them
    shift_m = float(np.median(errors_m)) if len(errors_m) >= MIN_SPOTS else 0.0
    if abs(shift_m) <= _MIN_SHIFT_M:
        shift_m = 0.0
    return np.array([shift_m if quantity == RANGE else gain_db for quantity in quantities])


def training_map(spec: GtcnSpec, grid: GridMap, steps: Steps) -> RadioMap:
    """Converts a stored map back into the form from which training simulates sequences."""
    mean, deviation = (one.T.astype(np.float32) for one in _in_units(spec, grid))
    places_m = steps.place_xy_m()
    tree = KDTree(places_m)
    third_neighbour_m, _ = tree.query(places_m, [min(4, len(places_m))])
    corner_m, cell_m = grid.grid_m[:2], grid.grid_m[2]
    prior, spacing_m = np.exp(grid.log_prior, dtype=float), float(np.median(third_neighbour_m))
    area = SurveyedArea(corner_m, cell_m, grid.raster, grid.xy_m, prior, spacing_m)
    heard = np.zeros((len(places_m), *steps.values.shape[1:]))
    np.add.at(heard, steps.place, ~np.isnan(steps.values))
    heard /= np.bincount(steps.place)[:, None, None]
    heard[:, ~heard.any(axis=0)] = _USUAL_HEARD_SHARE  # these APs were mapped after the survey
    _, nearest_place = tree.query(grid.xy_m)
    errors = tuple(_errors(grid, quantity) for quantity in range(len(spec.quantities)))
    return RadioMap(area, np.array(spec.ap_xy_m), mean, deviation, nearest_place, heard, errors)


def _errors(grid: GridMap, quantity: int) -> MapErrors:
    """Draws samples of a quantity's errors from the distributions that the map stores."""
    shares = (np.arange(_ERROR_SAMPLES) + 0.5) / _ERROR_SAMPLES
    chance, bins = softmax(grid.log_density[quantity]), np.linspace(-1, 1, ERROR_TABLE)
    of_place = ERROR_SPAN * np.interp(shares, chance.cumsum() - chance / 2, bins)
    noise = np.random.default_rng(0).standard_t(5, (_ERROR_SAMPLES, NOISE_STEPS))
    return MapErrors(of_place, (noise * np.sqrt(grid.scan_variance[quantity])).astype(np.float32))


def has_grown(spec: GtcnSpec, grid: GridMap, plan: GtcnPlan) -> bool:
    """Whether `plan`, which covers the bundle's sample and a new survey, has new ground or APs."""
    apart_m, _ = KDTree(grid.xy_m).query(plan.survey.xy_m)
    new_places = np.unique(scan_places(plan.survey, _NEW_GROUND_M)[apart_m > _NEW_GROUND_M])
    return len(new_places) >= MIN_PLACES or not set(plan.nodes) <= set(spec.aps)


def grown_map(spec: GtcnSpec, grid: GridMap, plan: GtcnPlan, steps: Steps) -> RadioMap:
    """Fits a map to `plan`. The old ground keeps its own, which the whole first survey made."""
    old_node = np.array([spec.aps.index(ap) if ap in spec.aps else -1 for ap in plan.nodes])
    keeps_position = (old_node >= 0)[:, None] & np.isnan(plan.given_ap_xy_m)
    ap_xy_m = np.where(keeps_position, np.array(spec.ap_xy_m)[old_node], plan.given_ap_xy_m)
    places_m, old_cells = steps.place_xy_m(), KDTree(grid.xy_m)
    result = fit_radio_map(steps, ap_xy_m, area=_area_with_old_ground(grid, places_m))

    apart_m, old_cell = old_cells.query(result.area.xy_m)
    cells, nodes = np.flatnonzero(apart_m <= grid.grid_m[2]), np.flatnonzero(old_node >= 0)
    for row, quantity in enumerate(spec.quantities):
        if quantity.name in plan.quantities:
            at = cells[:, None], list(plan.quantities).index(quantity.name), nodes
            stored = row * len(spec.aps) + old_node[nodes], old_cell[cells, None]
            mean = quantity.centre + quantity.spread * grid.mean[stored]
            deviation, mapped = quantity.spread * grid.deviation[stored], ~np.isnan(mean)
            result.mean[at] = np.where(mapped, mean, result.mean[at])
            result.deviation[at] = np.where(mapped, deviation, result.deviation[at])
    if plan.quantities[0] != RANGE:
        return result

    # The first survey never ranged to the new APs, but a device on the old ground will.
    from_old_ground_m, _ = old_cells.query(places_m)
    _, cell = KDTree(result.area.xy_m).query(places_m)
    in_reach = (result.mean[cell, 0] < np.nanmax(steps.values[:, 0])) & (old_node < 0)
    in_reach &= from_old_ground_m[:, None] <= _NEW_GROUND_M
    guessed = _GUESSED_SHARE * in_reach[:, None]
    return replace(result, heard_share=np.maximum(result.heard_share, guessed))


def _area_with_old_ground(grid: GridMap, places_m: np.ndarray) -> SurveyedArea:
    """The bundle's sample is sparse, so points are added where it leaves the old map bare."""
    interior_m = grid.xy_m[grid.log_prior > _INTERIOR_LOG_PRIOR]
    apart_m, _ = KDTree(places_m).query(interior_m)
    bare_m = interior_m[apart_m > _UNSAMPLED_M]
    group = group_places(np.zeros(len(bare_m)), bare_m, _UNSAMPLED_M)
    _, first = np.unique(group, return_index=True)
    return surveyed_area(np.vstack([places_m, bare_m[first]]))
