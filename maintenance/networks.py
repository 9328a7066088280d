"""Carries the networks' weights over to the new list of APs, and tunes them from there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from calibration.cores import Advance
from calibration.gtcn.network import Gtcn
from calibration.gtcn.stages import DEFAULT_UPDATES
from calibration.gtcn.training import GtcnTrainer
from calibration.heterognn.training import HeteroGnnTrainer, default_updates
from calibration.radio_map.steps import to_steps
from calibration.survey.fingerprints import Fingerprints
from calibration.survey.model import Survey
from edge.bundle.archive import HETEROGNN, Bundle
from edge.bundle.level_map import LevelMap, PlaceLevels, sparse_rows
from edge.site import AccessPoint, HeteroGnnSpec
from export.networks import Network, pack_gtcn
from maintenance.range_maps import ChangedFloor, training_map

_TUNING_SHARE = 0.3  # tuning takes this share of a full training's optimiser updates
_HETEROGNN_RATE, _GTCN_RATE = 0.002, 0.004
_FULL_RATE_UPDATES = 300
_SCANS_PER_PLACE = 4


class Tuning(NamedTuple):
    """The options for tuning the networks."""

    updates: int | None  # the optimiser's, for each network; None for the default
    seed: int
    advance: Advance  # reports progress


class OldRows(NamedTuple):
    """For each AP, floor and cell of a HeteroGNN, the old one whose weights it gets, or -1."""

    aps: Sequence[int]
    floors: Sequence[int]
    cells: Sequence[int]


def _rate(full_rate: float, updates: int) -> float:
    """A short tuning gets a lower learning rate, since the weights have no time to settle."""
    return full_rate * min(updates / _FULL_RATE_UPDATES, 1)


def _weights(bundle: Bundle, network: str) -> dict[str, torch.Tensor]:
    folder = f"{network}/weights/"
    names = [name.removesuffix(".npy") for name in bundle.files if name.startswith(folder)]
    return {name.removeprefix(folder): torch.tensor(bundle.array(name)) for name in names}


def carried_heterognn(
    bundle: Bundle, aps: Sequence[AccessPoint], spec: HeteroGnnSpec, rows: OldRows, seed: int
) -> HeteroGnnTrainer:
    """Returns a trainer whose network has the bundle's weights, except in rows that are new."""
    trainer, old = HeteroGnnTrainer(aps, spec, seed), _weights(bundle, HETEROGNN)
    initial = trainer.network.state_dict()
    # A bundle lacks `band_steps` if its network has only one type of edge.
    weights = initial | old
    for names, old_rows in (
        ({"mac_embedding", "band_steps", "seen_messages"}, rows.aps),
        ({"floor_head.weight", "floor_head.bias"}, rows.floors),
        ({"cell_head.weight", "cell_head.bias"}, rows.cells),
    ):
        source = torch.tensor(list(old_rows))
        for name in old.keys() & names:
            weights[name] = initial[name]
            weights[name][source >= 0] = old[name][source[source >= 0]]
    trainer.network.load_state_dict(weights)
    return trainer


def tune_heterognn(
    trainer: HeteroGnnTrainer,
    places: PlaceLevels,
    level_map: LevelMap,
    tuning: Tuning,
    afresh: bool = False,
) -> None:
    """With `afresh` it gets a full training, which untrained rows need."""
    rng = np.random.default_rng(tuning.seed)
    prints = _simulated_fingerprints(places, len(trainer.physical_aps), rng)
    updates = tuning.updates or round((1 if afresh else _TUNING_SHARE) * default_updates(prints))
    rate = None if afresh else _rate(_HETEROGNN_RATE, updates)
    trainer.train(prints, level_map, updates, tuning.advance, rate)


def _simulated_fingerprints(
    places: PlaceLevels, ap_count: int, rng: np.random.Generator
) -> Fingerprints:
    """Draws scans from the table of levels. They stand in for the survey, which a bundle lacks."""
    place = np.repeat(np.arange(len(places.floor)), np.minimum(places.scans, _SCANS_PER_PLACE))
    row, entries = sparse_rows(places.starts, place)
    heard = rng.random(len(row)) < places.heard_share[entries]
    row, entries = row[heard], entries[heard]
    rss_dbm = rng.normal(places.mean_dbm[entries], np.sqrt(places.variance_db2[entries]))
    levels = sparse.csr_array((rss_dbm, (row, places.aps[entries])), (len(place), ap_count))
    floor, xy_m = places.floor[place].astype(int), places.xy_m[place]
    velocity_m_s, time_s = np.zeros((len(place), 2)), np.zeros(len(place))
    prints = Fingerprints(levels, floor, xy_m, velocity_m_s, time_s, place, place)
    return prints.select(np.diff(levels.indptr) > 0)


def tuned_gtcn(
    bundle: Bundle, name: str, floor: ChangedFloor, sample: Survey, tuning: Tuning
) -> Network:
    """Tunes the named GTCN on its changed map. `sample` must already have the APs' changes."""
    spec, weights = floor.spec, _weights(bundle, name)
    old = Gtcn.from_weights(weights)
    # The network works in a frame of its own, whose origin the bundle does not store.
    origin_m = np.mean(bundle.gtcns[name].anchors_m - old.anchors_m().detach().numpy(), axis=0)
    anchors_m = weights["first_anchors_m"].numpy()
    network = Gtcn(np.subtract(spec.ap_xy_m, origin_m), anchors_m, len(spec.quantities))
    _copy_weights(old, network, floor.old_nodes)

    sample = sample.select(sample.scans["floor"].to_numpy() == spec.floor)
    steps = to_steps(sample, np.array(spec.aps), [quantity.name for quantity in spec.quantities])
    trainer = GtcnTrainer(network, spec.quantities, origin_m, tuning.seed)
    radio_map = training_map(spec, floor.grid_map, steps)
    updates = tuning.updates or round(_TUNING_SHARE * DEFAULT_UPDATES)
    trainer.train(
        steps, radio_map, updates, _rate(_GTCN_RATE, updates), tuning.advance, tuning=True
    )
    anchors_m = network.anchors_m().detach().numpy() + origin_m
    return pack_gtcn(network, spec._replace(anchors_m=anchors_m.tolist()), floor.grid_map)


@torch.no_grad()
def _copy_weights(before: Gtcn, network: Gtcn, old_nodes: list[int]) -> None:
    """A new node starts as the mean of the others. Edges between old ones stay as they were."""
    weights = before.state_dict()
    weights["ap_shift"] = before.ap_bias()
    # A new node's old number is -1, so it reads the row that is appended to each table.
    for name in "ap_scale", "ap_shift":
        weights[name] = torch.vstack([weights[name], weights[name].mean(dim=0)])[old_nodes]
    weights["ap_shift"] -= before.embed_coordinates(network.coordinates)
    residual = torch.nn.functional.pad(weights["residual_adjacency"], (0, 1, 0, 1))
    weights["residual_adjacency"] = residual[old_nodes][:, old_nodes]
    old, edges = torch.tensor(old_nodes) >= 0, before.base_adjacency[old_nodes][:, old_nodes]
    weights["base_adjacency"] = torch.where(old[:, None] & old, edges, network.base_adjacency)
    network.load_state_dict(weights | {"coordinates": network.coordinates})
