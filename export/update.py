"""From a bundle and its field logs to a better bundle."""

import datetime
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from calibration.cores import Advance, one_thread
from calibration.ground import with_places
from calibration.gtcn.network import RECEPTIVE_STEPS
from calibration.train import MIN_RANGING_APS
from calibration.update.changes import Changes, decide
from calibration.update.comparison import (
    Figure,
    labels_disagree,
    on_held_out,
    on_labelled,
    split_runs,
)
from calibration.update.hindsight import UNPLACED, place_runs
from calibration.update.logs import Logs, labelled_survey
from calibration.update.networks import tune_gtcn, tune_heterognn
from calibration.update.ranging import ChangedFloor, change_floor
from calibration.update.sample import changed_sample
from edge.bundle.archive import FP32, GTCN, HETEROGNN, Bundle, graph_file, plain
from edge.bundle.arrays import array_files, named_arrays
from edge.bundle.grid_map import map_array, read_grid_map
from edge.bundle.ground import pack_ground
from edge.bundle.level_map import LEVEL_MAP, PLACES, LevelMap
from edge.bundle.level_smoothing import smooth
from edge.errors import InputError
from edge.health.runs import Run
from edge.scan import ap_key
from export.gate import add_variant, run_trials
from export.graphs.gtcn import gtcn_step_graph
from export.graphs.heterognn import heterognn_graph
from export.pipeline import network_entry, weight_arrays
from export.self_test import with_known_inputs, with_known_outputs
from export.survey_sample import survey_arrays
from export.targets import TARGETS

Floors = dict[str, ChangedFloor]  # by network

_WRONG_LABELS = (
    "most `ok` fixes are far from the logs' labels; check their origin, axes and --scale"
)


@dataclass(frozen=True)
class Update:
    bundle: Bundle | None  # None if it would be worse
    scans: int
    placed: int
    aps: dict[str, list[str]]  # names, by what became of them
    figures: list[Figure]
    failures: list[str]

    def summary(self) -> dict[str, Any]:
        figures = [asdict(figure) | {"worse": figure.worse} for figure in self.figures]
        counts = {"scans": self.scans, "placed_scans": self.placed}
        return counts | self.aps | {"comparison": figures, "failures": self.failures}


def check_updatable(bundle: Bundle, path: str) -> None:
    if not any("/weights/" in name for name in bundle.files):
        raise InputError(
            f"{path}: was trained as a format 1 bundle, which lacks the weights that an update "
            "starts from; train it again from its survey, once"
        )
    if bundle.heterognn and not bundle.heterognn.cells_m:
        raise InputError(f"{path}: its survey has no positions, so logs cannot be placed on it")


def update_bundle(bundle: Bundle, logs: Logs, updates: int | None = None, seed: int = 0) -> Update:
    """`updates` is the number of optimiser updates for each network that is tuned."""
    with one_thread():
        runs = place_runs(bundle, logs.unlabelled) + logs.labelled
        placed = [sum(fix is not UNPLACED for fix in run.fixes) for run in runs]
        scans = sum(len(run.fixes) for run in runs)
        runs = [run for run, count in zip(runs, placed, strict=True) if count]
        changes = decide(bundle, runs, logs.survey, logs.freq_mhz)
        new, figures, failures = bundle, list[Figure](), list[str]()
        if labels_disagree(bundle, logs.labelled):
            failures = [_WRONG_LABELS]
        elif changes.any:
            new, figures, failures = _mend(bundle, changes, runs, logs, updates, seed)
    if changes.any:
        provenance = bundle.manifest["provenance"]
        dates = [*provenance.get("updated", []), datetime.date.today().isoformat()]
        new = Bundle(new.manifest | {"provenance": provenance | {"updated": dates}}, new.files)
    names = _names(bundle, changes)
    return Update(None if failures else new, scans, sum(placed), names, figures, failures)


def _mend(
    old: Bundle, changes: Changes, runs: Sequence[Run], logs: Logs, updates: int | None, seed: int
) -> tuple[Bundle, list[Figure], list[str]]:
    """The cheap comparison comes first, with maps that were made without the held-out runs."""
    kept, held = split_runs(runs)
    draft = decide(old, kept, labelled_survey(logs, kept), logs.freq_mhz, changes)
    figures = on_held_out(old, _with_maps(old, draft)[0] if draft.any else old, held, logs.freq_mhz)
    new, floors = _with_maps(old, changes)
    if not new.networks or not new.aps:
        return old, figures, ["too few APs would be left"]
    if not any(figure.worse for figure in figures):
        with tqdm(desc="Tuning", mininterval=1, disable=None) as bar:
            new = _with_networks(old, new, changes, floors, updates, seed, bar.update)
        changed = changes.retired | set(changes.columns)
        unchanged = {ap_key(ap.name) for at, ap in enumerate(old.aps) if at not in changed}
        figures += on_labelled(old, new, unchanged, bool(changes.mapped))
    failures = [f"it is worse on {figure.what}" for figure in figures if figure.worse]
    for target in TARGETS.values():
        if target.precision in old.precisions and not failures:
            new = add_variant(new, target)
            causes = [one.failure(target.precision) for one in run_trials(new, target.precision)]
            failures += [f"{target.precision} is refused: {cause}" for cause in causes if cause]
    return new, figures, failures


def _with_maps(old: Bundle, changes: Changes) -> tuple[Bundle, Floors]:
    """With the new APs and radio maps, but no graphs yet. All else carries over."""
    aps, networks, arrays = changes.site_aps(), dict(old.networks), dict[str, np.ndarray]()
    floors = {
        name: change_floor(spec, read_grid_map(old, name), changes)
        for name, spec in old.gtcns.items()
    }
    for name, floor in list(floors.items()):
        if len(floor.spec.aps) < min(MIN_RANGING_APS, len(old.gtcns[name].aps)):
            del floors[name], networks[name]
            continue
        networks[name] = networks[name] | {"spec": plain(floor.spec)}
        arrays |= {map_array(name, field): a for field, a in floor.grid_map._asdict().items()}
    if changes.places and old.levels and aps:
        physical_aps = np.array([ap.physical_ap for ap in aps])
        arrays |= named_arrays(PLACES, changes.places)
        arrays |= named_arrays(
            LEVEL_MAP, smooth(changes.places, physical_aps, old.levels.bandwidth_m)
        )
    files = {
        name: data for name, data in old.files.items() if name.split("/")[0] not in old.networks
    }
    if changes.labelled and changes.places:
        files |= pack_ground(
            with_places(old.ground.rasters, changes.places.floor, changes.places.xy_m)
        )
    manifest = old.manifest | {"aps": plain(aps), "networks": networks}
    return Bundle(manifest, files | array_files(arrays)), floors


def _with_networks(
    old: Bundle,
    new: Bundle,
    changes: Changes,
    floors: Floors,
    updates: int | None,
    seed: int,
    advance: Advance,
) -> Bundle:
    sample = changed_sample(old, changes, floors.values())
    networks, files, arrays = dict(new.networks), dict(new.files), survey_arrays(sample)
    for name, floor in floors.items():
        if floor.old_nodes == list(range(len(old.gtcns[name].aps))) and not floor.shifts.any():
            kept = graph_file(name, FP32), f"{name}/weights/"
            files |= {path: data for path, data in old.files.items() if path.startswith(kept)}
            continue
        gtcn, spec = tune_gtcn(old, name, floor, sample, updates, seed, advance)
        graph = gtcn_step_graph(gtcn)
        networks[name] = network_entry(GTCN, gtcn, spec, graph, RECEPTIVE_STEPS)
        files[graph_file(name, FP32)] = graph.SerializeToString()
        arrays |= weight_arrays(name, gtcn)
    if old.heterognn:
        level_map = new.arrays(LEVEL_MAP, LevelMap)
        network, cells = tune_heterognn(old, changes, level_map, updates, seed, advance)
        graph = heterognn_graph(network)
        networks[HETEROGNN] = network_entry(HETEROGNN, network, cells, graph, 1)
        files[graph_file(HETEROGNN, FP32)] = graph.SerializeToString()
        arrays |= weight_arrays(HETEROGNN, network)
    new = Bundle(new.manifest | {"networks": networks}, files | array_files(arrays))
    return with_known_outputs(with_known_inputs(new), FP32)


def _names(old: Bundle, changes: Changes) -> dict[str, list[str]]:
    known, names = len(old.aps), [ap.name for ap in changes.aps]
    return {
        "retired": [names[ap] for ap in sorted(changes.retired)],
        "replaced": [f"{old.aps[ap].name} by {names[ap]}" for ap in sorted(changes.replaced)],
        "moved": [names[ap] for ap in sorted(changes.mapped) if ap < known],
        "new": names[known:],
        "waiting": changes.waiting,
    }
