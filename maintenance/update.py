"""From a bundle and its field logs to a better bundle."""

import datetime
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from calibration.cores import one_thread
from edge.bundle.archive import FP32, Bundle
from edge.errors import InputError, Say
from edge.evidence.runs import Run, Source
from edge.evidence.table import Table
from edge.health.findings import UNHEARD, Findings
from edge.scan import ap_key
from export.gate import add_variant, run_trials
from export.self_test import with_known_inputs, with_known_outputs
from export.targets import TARGETS
from maintenance.changes import Changes, Decision
from maintenance.comparison import Figure, on_held_out, on_logs, on_sample, wrong_labels
from maintenance.growth import Extent, Growth
from maintenance.hindsight import place_runs
from maintenance.mending import mended, with_maps
from maintenance.networks import Tuning
from maintenance.sample import filled, on_floors, stored_sample, without_aps
from maintenance.spots import pool_spots

_PARTS = 5  # of the logs, one of which is held out


@dataclass
class Update:
    bundle: Bundle | None  # None if it would be worse
    scans: int
    placed: int
    aps: dict[str, list[str]] = field(default_factory=dict)  # names, by what became of them
    floors: dict[str, list[str]] = field(default_factory=dict)  # likewise
    figures: list[Figure] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        figures = [asdict(figure) | {"worse": figure.worse} for figure in self.figures]
        counts = {"scans": self.scans, "placed_scans": self.placed}
        return counts | self.aps | self.floors | {"comparison": figures, "failures": self.failures}

    def compare(self, figures: list[Figure]) -> None:
        self.figures += figures
        self.failures += [f"it is worse on {figure.what}" for figure in figures if figure.worse]


def check_updatable(bundle: Bundle, path: str) -> None:
    if not any("/weights/" in name for name in bundle.files):
        raise InputError(
            f"{path}: was trained as a format 1 bundle, which lacks the weights that an update "
            "starts from; train it again from its survey, once"
        )
    if bundle.heterognn and not bundle.heterognn.cells_m:
        raise InputError(f"{path}: its survey has no positions, so logs cannot be placed on it")


def update_bundle(
    old: Bundle,
    runs: list[Run],
    extent: Extent,
    updates: int | None = None,
    seed: int = 0,
    say: Say = lambda text: None,
) -> Update:
    """`updates` is the number of optimiser updates for each network that is tuned."""
    with one_thread(), tqdm(desc="Tuning", mininterval=1, disable=None, delay=1) as bar:
        table = Table(old, place_runs(old, runs))
        found = Findings(table)
        changes, figures = _decided(table, found)
        visits, survey = table.visits, extent.survey
        new_floors = [at for at, floor in enumerate(extent.floors) if floor not in extent.kept]
        upstairs = int(survey.scans["floor"].isin(new_floors).sum()) if survey else 0
        scans = sum(len(run.scans) for run in runs) + upstairs
        result = Update(old, scans, int(visits.scans[visits.well_placed].sum()) + upstairs)
        if survey and (cause := wrong_labels(old, survey, extent.kept)):
            result.failures.append(cause)
        result.compare(figures)
        new = old
        if not result.failures:
            runs = _since_the_changes(table, found, runs)
            new = _changed(
                old, changes, extent, runs, Tuning(updates, seed, bar.update), say, result
            )
    result.aps = _ap_names(
        old, new, changes, [table.names[one.ap] for one in found.of_kind(UNHEARD)]
    )
    result.floors = {
        "added_floors": [str(extent.floors[at]) for at in new_floors],
        "dropped_floors": [str(floor) for floor in old.floors if floor not in extent.kept],
    }
    result.bundle = None if result.failures else new
    return result


def _decided(table: Table, found: Findings) -> tuple[Changes, list[Figure]]:
    """APs whose new maps are worse on held-out visits wait, and the rest go ahead."""
    barred: set[str] = set()
    while True:
        decision = Decision(table, found, barred)
        figures, worse = _on_held_out(table, found, decision)
        if worse <= barred:
            return decision.changes, figures
        barred = barred | worse


def _on_held_out(
    table: Table, found: Findings, decision: Decision
) -> tuple[list[Figure], set[str]]:
    """Two stretches of the logs, against maps that were made without them."""
    if not decision.changes.columns:
        return [], set()
    (usable,), held = np.nonzero(decision.usable), np.zeros(len(decision.usable), bool)
    held[usable] = 2 * _PARTS * np.arange(len(usable)) // len(usable) % _PARTS == _PARTS // 2
    if not held.any():
        return [], set()
    draft = with_maps(table.bundle, decision.without(held))[0]
    spots = pool_spots(table, found.radios, held, decision.since)
    return on_held_out(table.bundle, draft, spots, decision.changes.columns.values())


def _since_the_changes(table: Table, found: Findings, runs: list[Run]) -> list[Run]:
    """Oldest first. Earlier logs are of a site that is no longer there."""
    firsts = [one.first for one in found.all if one.before is not None]
    start, visits = int(np.median(firsts)) if firsts else 0, table.visits
    since_s: dict[Source, float] = {}
    for number, elapsed_s in zip(visits.source[start:], visits.elapsed_s[start:], strict=True):
        since_s.setdefault(table.sources[number], table.sources[number].start_s + elapsed_s)
    order = {source: at for at, source in enumerate(since_s)}
    later = [
        Run(source, [event for event in events if event.time_s >= since_s[source]], [])
        for source, events, _ in runs
        if source in since_s
    ]
    return sorted((run for run in later if run.scans), key=lambda run: order[run.source])


def _changed(
    old: Bundle,
    changes: Changes,
    extent: Extent,
    runs: list[Run],
    tuning: Tuning,
    say: Say,
    result: Update,
) -> Bundle:
    """Its comparisons and failures are added to `result`."""
    new = repaired = old
    if changes.columns or changes.retired != old.retired:
        new = repaired = mended(old, changes, tuning, tune_levels=not extent.survey)
    grown = False
    if extent.survey or extent.floors != old.floors or extent.plans.plans or extent.plans.areas:
        growth = Growth(repaired, extent, tuning, say)
        new, grown = growth.bundle(), growth.has_new_ground
    if new is old:
        return old
    new = with_known_outputs(with_known_inputs(new), FP32)

    before = on_floors(without_aps(stored_sample(old), changes.mapped), extent.kept)
    after = on_floors(on_floors(stored_sample(repaired), extent.kept), extent.floors)
    after = filled(after, new, {*changes.mapped, *range(len(old.aps), len(new.aps))})
    if len(before.scans):
        result.compare(
            on_sample(old, new, (before, after), changes.mapped, grown, bool(extent.survey))
        )
    if runs and extent.kept == old.floors:
        result.compare(on_logs(old, new, runs, grown))
    for target in TARGETS.values():
        if target.precision in old.precisions and not result.failures:
            new = add_variant(new, target)
            causes = [one.failure(target.precision) for one in run_trials(new, target.precision)]
            result.failures += [f"{target.precision} is refused: {one}" for one in causes if one]
    provenance = old.manifest["provenance"]
    dates = [*provenance.get("updated", []), datetime.date.today().isoformat()]
    return Bundle(new.manifest | {"provenance": provenance | {"updated": dates}}, new.files)


def _ap_names(
    old: Bundle, new: Bundle, changes: Changes, unheard: list[str]
) -> dict[str, list[str]]:
    known, names = len(old.aps), [ap.name for ap in max(new.aps, changes.aps, key=len)]
    retired, added = changes.retired | (new.retired - old.retired), set(map(ap_key, names[known:]))
    replaced = sorted(changes.replaced)
    return {
        "retired": [names[ap] for ap in sorted(retired - old.retired)],
        "replaced": [f"{old.aps[ap].name} by {changes.aps[ap].name}" for ap in replaced],
        "moved": [names[ap] for ap in sorted(changes.mapped) if ap < known],
        "new": [names[ap] for ap in sorted(old.retired - retired - set(replaced))] + names[known:],
        "waiting": [name for name in changes.waiting if ap_key(name) not in added],
        "unheard": unheard,
    }
