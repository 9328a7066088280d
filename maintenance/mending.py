"""Puts the changed APs into a bundle's maps, sample and networks."""

import numpy as np

from edge.bundle.archive import HETEROGNN, Bundle, plain
from edge.bundle.arrays import array_files
from edge.bundle.grid_map import map_array, read_grid_map
from edge.bundle.level_map import LEVEL_MAP, LevelMap
from export.networks import pack_gtcn, pack_heterognn, stored_network, with_networks
from export.survey_sample import survey_arrays
from maintenance.changes import Changes
from maintenance.levels import level_arrays
from maintenance.networks import Tuning, carried_heterognn, tune_gtcn, tune_heterognn
from maintenance.ranging import ChangedFloor, change_floor
from maintenance.sample import changed_sample, stored_sample


def with_maps(old: Bundle, changes: Changes) -> tuple[Bundle, dict[str, ChangedFloor]]:
    """With the new APs and radio maps, but with the old graphs. The floors are by network."""
    networks, arrays, floors = dict(old.networks), dict[str, np.ndarray](), {}
    for name, spec in old.gtcns.items():
        floors[name] = floor = change_floor(spec, read_grid_map(old, name), changes)
        networks[name] = networks[name] | {"spec": plain(floor.spec)}
        arrays |= {map_array(name, field): a for field, a in floor.grid_map._asdict().items()}
    if changes.places and old.levels:
        arrays |= level_arrays(changes.places, changes.aps, changes.retired, old.levels.bandwidth_m)
    manifest = {"aps": plain(changes.aps), "retired": sorted(changes.retired), "networks": networks}
    return Bundle(old.manifest | manifest, old.files | array_files(arrays)), floors


def mended(old: Bundle, changes: Changes, tuning: Tuning, tune_levels: bool) -> Bundle:
    """With its networks in FP32, but without their known inputs and outputs.

    Without `tune_levels` the HeteroGNN is only carried over, for a caller that will train it.
    """
    draft, floors = with_maps(old, changes)
    sample, networks = changed_sample(stored_sample(old), changes, floors.values()), {}
    for name, floor in floors.items():
        if floor.old_nodes == list(range(len(old.gtcns[name].aps))) and not floor.shifts.any():
            networks[name] = stored_network(old, name)
        else:
            networks[name] = pack_gtcn(*tune_gtcn(old, name, floor, sample, tuning), floor.grid_map)
    if old.heterognn and changes.places:
        # An AP that was mapped from the logs starts as the surveyed one that is most like it.
        spec, aps = old.heterognn, [changes.mapped.get(ap, ap) for ap in range(len(changes.aps))]
        like = aps, range(len(spec.floor_cells)), range(len(spec.cells_m))
        trainer = carried_heterognn(old, changes.aps, spec, like, tuning.seed)
        if tune_levels and (changes.mapped or changes.gain_db.any()):
            tune_heterognn(trainer, changes.places, draft.arrays(LEVEL_MAP, LevelMap), tuning)
        networks[HETEROGNN] = pack_heterognn(trainer.network, spec)
    files = {path: data for path, data in draft.files.items() if path.split("/")[0] not in networks}
    return with_networks(draft.manifest, files | array_files(survey_arrays(sample)), networks)
