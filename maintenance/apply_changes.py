"""Writes the changed APs into a bundle's maps, its survey sample and its networks."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from calibration.survey.model import Survey
from edge.bundle.archive import HETEROGNN, Bundle, plain
from edge.bundle.arrays import array_files
from edge.bundle.grid_map import map_array, read_grid_map
from edge.bundle.level_map import LEVEL_MAP, LevelMap
from edge.scan import RANGE, RSS
from export.networks import pack_heterognn, stored_network, with_networks
from export.survey_sample import survey_arrays
from maintenance.ap_changes import ApChanges
from maintenance.level_table import level_arrays
from maintenance.networks import OldRows, Tuning, carried_heterognn, tune_heterognn, tuned_gtcn
from maintenance.range_maps import ChangedFloor, changed_floor
from maintenance.sample import stored_sample, without_aps


def with_changed_maps(old: Bundle, changes: ApChanges) -> tuple[Bundle, dict[str, ChangedFloor]]:
    """Returns a draft with the new APs and maps but the old graphs, and each GTCN's floor."""
    networks, arrays, floors = dict(old.networks), dict[str, np.ndarray](), {}
    for name, spec in old.gtcns.items():
        floors[name] = floor = changed_floor(spec, read_grid_map(old, name), changes)
        networks[name] = networks[name] | {"spec": plain(floor.spec)}
        arrays |= {map_array(name, field): a for field, a in floor.grid_map._asdict().items()}
    if changes.places and old.levels:
        arrays |= level_arrays(changes.places, changes.aps, changes.retired, old.levels.bandwidth_m)
    manifest = {"aps": plain(changes.aps), "retired": sorted(changes.retired), "networks": networks}
    return Bundle(old.manifest | manifest, old.files | array_files(arrays)), floors


def with_changes(old: Bundle, changes: ApChanges, tuning: Tuning, tune_levels: bool) -> Bundle:
    """Returns the changed bundle, with FP32 networks that still lack their self-test data.

    Without `tune_levels` the HeteroGNN is only carried over, for a caller that will train it.
    """
    draft, floors = with_changed_maps(old, changes)
    sample, networks = _changed_sample(stored_sample(old), changes, floors.values()), {}
    for name, floor in floors.items():
        if floor.shifts.any():  # NaN, for an AP that was mapped anew, counts too
            networks[name] = tuned_gtcn(old, name, floor, sample, tuning)
        else:
            networks[name] = stored_network(old, name)
    if (spec := old.heterognn) and changes.places:
        # An AP that was mapped from the logs starts as the surveyed one that is most like it.
        aps = [changes.mapped.get(ap, ap) for ap in range(len(changes.aps))]
        rows = OldRows(aps, range(len(spec.floor_cells)), range(len(spec.cells_m)))
        trainer = carried_heterognn(old, changes.aps, spec, rows, tuning.seed)
        if tune_levels and (changes.mapped or changes.gain_db.any()):
            tune_heterognn(trainer, changes.places, draft.arrays(LEVEL_MAP, LevelMap), tuning)
        networks[HETEROGNN] = pack_heterognn(trainer.network, spec)
    folders = tuple(f"{name}/" for name in networks)
    files = {path: data for path, data in draft.files.items() if not path.startswith(folders)}
    return with_networks(draft.manifest, files | array_files(survey_arrays(sample)), networks)


def _changed_sample(sample: Survey, changes: ApChanges, floors: Iterable[ChangedFloor]) -> Survey:
    """A replacement takes over its predecessor's readings, shifted. A moved AP's are dropped."""
    sample = without_aps(sample, changes.mapped)
    readings, (scan, ap) = sample.readings, sample.readings[["scan", "ap"]].to_numpy().T
    readings[RSS] += changes.gain_db[ap]
    for floor in floors:
        if floor.spec.quantities[0].name == RANGE:
            shift_m = np.zeros(len(changes.aps))
            shift_m[list(floor.spec.aps)] = floor.shifts[0]
            on_floor = sample.scans["floor"].to_numpy()[scan] == floor.spec.floor
            readings[RANGE] += np.where(on_floor, shift_m[ap], 0)
    return replace(sample, aps=tuple(one.name for one in changes.aps))
