"""Carries the networks' weights over to the new list of APs, and tunes them from there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import softmax

from calibration.cores import Advance
from calibration.gtcn.network import Gtcn
from calibration.gtcn.stages import DEFAULT_UPDATES
from calibration.gtcn.training import GtcnTrainer
from calibration.heterognn.training import HeteroGnnTrainer, default_updates
from calibration.radio_map.area import SurveyedArea
from calibration.radio_map.fit import NOISE_STEPS, Errors, RadioMap
from calibration.radio_map.steps import Steps, to_steps
from calibration.survey.model import Survey
from edge.bundle.archive import HETEROGNN, Bundle
from edge.bundle.grid_map import ERROR_SPAN, ERROR_TABLE, GridMap
from edge.bundle.level_map import LevelMap, PlaceLevels
from edge.site import AccessPoint, GtcnSpec, HeteroGnnSpec
from maintenance.levels import drawn_fingerprints
from maintenance.ranging import ChangedFloor

_TUNING_SHARE = 0.3  # of the updates of a whole training
_HETEROGNN_RATE, _GTCN_RATE = 0.002, 0.004
_FULL_RATE_UPDATES = 300
# The HeteroGNN's weights that have a row for each AP, each floor and each cell.
_BY_ROW = (
    {"mac_embedding", "band_steps", "seen_messages"},
    {"floor_head.weight", "floor_head.bias"},
    {"cell_head.weight", "cell_head.bias"},
)
_ERROR_SAMPLES = 1000
_USUAL_HEARD_SHARE = 0.95

Weights = dict[str, torch.Tensor]


class Tuning(NamedTuple):
    updates: int | None  # of the optimiser, for each network
    seed: int
    advance: Advance


def _rate(full_rate: float, updates: int) -> float:
    """A few large updates would shake the weights, with none left to settle them."""
    return full_rate * min(updates / _FULL_RATE_UPDATES, 1)


def _weights(bundle: Bundle, network: str) -> Weights:
    folder = f"{network}/weights/"
    names = [name.removesuffix(".npy") for name in bundle.files if name.startswith(folder)]
    return {name.removeprefix(folder): torch.tensor(bundle.array(name)) for name in names}


def carried_heterognn(
    bundle: Bundle,
    aps: Sequence[AccessPoint],
    spec: HeteroGnnSpec,
    like: tuple[Sequence[int], Sequence[int], Sequence[int]],
    seed: int,
) -> HeteroGnnTrainer:
    """`like` has the old one that each AP, floor and cell starts as, or -1 to start afresh."""
    trainer, old = HeteroGnnTrainer(aps, spec, seed), _weights(bundle, HETEROGNN)
    # A network with one type of edge has no steps between bands to store.
    weights = trainer.network.state_dict() | old
    for names, rows in zip(_BY_ROW, like, strict=True):
        was = torch.tensor(list(rows))
        for name in old.keys() & names:
            weights[name] = trainer.network.state_dict()[name]
            weights[name][was >= 0] = old[name][was[was >= 0]]
    trainer.network.load_state_dict(weights)
    return trainer


def tune_heterognn(
    trainer: HeteroGnnTrainer,
    places: PlaceLevels,
    level_map: LevelMap,
    tuning: Tuning,
    afresh: bool = False,
) -> None:
    """`afresh` trains it as long and as hard as a new one, for parts that have yet to learn."""
    rng = np.random.default_rng(tuning.seed)
    prints = drawn_fingerprints(places, len(trainer.physical_aps), rng)
    updates = tuning.updates or round((1 if afresh else _TUNING_SHARE) * default_updates(prints))
    rate = None if afresh else _rate(_HETEROGNN_RATE, updates)
    trainer.train(prints, level_map, updates, tuning.advance, rate)


def tune_gtcn(
    bundle: Bundle,
    name: str,
    floor: ChangedFloor,
    sample: Survey,
    tuning: Tuning,
) -> tuple[Gtcn, GtcnSpec]:
    """`sample` is the bundle's labelled scans, as the changed APs would read."""
    updates, seed, advance = tuning
    spec, old = floor.spec, bundle.gtcns[name]
    weights, quantities = _weights(bundle, name), len(spec.quantities)
    anchors_m = weights["first_anchors_m"].numpy()
    before = Gtcn.from_weights(weights)
    origin_m = np.mean(old.anchors_m - before.anchors_m().detach().numpy(), axis=0)
    network = _carried_over(
        before, Gtcn(np.subtract(spec.ap_xy_m, origin_m), anchors_m, quantities), floor.old_nodes
    )

    sample = sample.select(sample.scans["floor"].to_numpy() == spec.floor)
    steps = to_steps(sample, np.array(spec.aps), [quantity.name for quantity in spec.quantities])
    trainer = GtcnTrainer(network, spec.quantities, origin_m, seed)
    updates = updates or round(_TUNING_SHARE * DEFAULT_UPDATES)
    trainer.train(
        steps, _radio_map(floor, steps), updates, _rate(_GTCN_RATE, updates), advance, tuning=True
    )
    return network, spec._replace(
        anchors_m=(network.anchors_m().detach().numpy() + origin_m).tolist()
    )


@torch.no_grad()
def _carried_over(before: Gtcn, network: Gtcn, old_nodes: list[int]) -> Gtcn:
    """A new node starts as the mean of the others. Edges between old ones stay as they were."""
    weights = before.state_dict()
    weights["ap_shift"] = before.ap_bias()
    for name in "ap_scale", "ap_shift":
        weights[name] = torch.vstack([weights[name], weights[name].mean(dim=0)])[old_nodes]
    weights["ap_shift"] -= before.embed_coordinates(network.coordinates)
    residual = torch.nn.functional.pad(weights["residual_adjacency"], (0, 1, 0, 1))
    weights["residual_adjacency"] = residual[old_nodes][:, old_nodes]
    old, edges = torch.tensor(old_nodes) >= 0, before.base_adjacency[old_nodes][:, old_nodes]
    weights["base_adjacency"] = torch.where(old[:, None] & old, edges, network.base_adjacency)
    network.load_state_dict(weights | {"coordinates": network.coordinates})
    return network


def _radio_map(floor: ChangedFloor, steps: Steps) -> RadioMap:
    """The device's map, back in the form that simulates training sequences."""
    spec, grid = floor.spec, floor.grid_map
    centre, spread = np.array([[q.centre, q.spread] for q in spec.quantities]).T[..., None]
    mean, deviation = (
        a.T.reshape(len(grid.xy_m), len(spread), -1) * spread for a in (grid.mean, grid.deviation)
    )
    places_m = steps.place_xy_m()
    tree = KDTree(places_m)
    spacing_m = float(np.median(tree.query(places_m, [min(4, len(places_m))])[0]))
    area = SurveyedArea(
        grid.grid_m[:2],
        grid.grid_m[2],
        grid.raster,
        grid.xy_m,
        np.exp(grid.log_prior, dtype=float),
        spacing_m,
    )
    heard = np.zeros((len(places_m), *steps.values.shape[1:]))
    np.add.at(heard, steps.place, ~np.isnan(steps.values))
    heard /= np.bincount(steps.place)[:, None, None]
    heard[:, ~heard.any(axis=0)] = _USUAL_HEARD_SHARE  # mapped since the survey
    return RadioMap(
        area,
        np.array(spec.ap_xy_m),
        (mean + centre).astype(np.float32),
        deviation.astype(np.float32),
        tree.query(grid.xy_m)[1],
        heard,
        tuple(_errors(grid, quantity) for quantity in range(len(spread))),
    )


def _errors(grid: GridMap, quantity: int) -> Errors:
    shares = (np.arange(_ERROR_SAMPLES) + 0.5) / _ERROR_SAMPLES
    chance, bins = softmax(grid.log_density[quantity]), np.linspace(-1, 1, ERROR_TABLE)
    of_place = ERROR_SPAN * np.interp(shares, chance.cumsum() - chance / 2, bins)
    noise = np.random.default_rng(0).standard_t(5, (_ERROR_SAMPLES, NOISE_STEPS))
    return Errors(of_place, (noise * np.sqrt(grid.scan_variance[quantity])).astype(np.float32))
