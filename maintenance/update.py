"""From a bundle and its field logs to a better bundle."""

import datetime
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from calibration.cores import one_thread
from calibration.train import Recipe
from edge.bundle.archive import FP32, Bundle
from edge.errors import InputError, Say
from edge.evidence.runs import Run, Source
from edge.evidence.table import VisitTable
from edge.fix import OK
from edge.health.findings import UNHEARD, Findings
from edge.scan import ap_key
from edge.site import FIELD_LOGS, GEOMETRY, ap_index
from export.gate import add_variant, run_trials
from export.self_test import with_known_inputs, with_known_outputs
from export.targets import TARGETS
from maintenance.changes import Changes, Decision
from maintenance.comparison import Figure, on_held_out, on_logs, on_sample, wrong_labels
from maintenance.extent import Extent
from maintenance.growth import Growth
from maintenance.hindsight import place_runs
from maintenance.layout import with_new_plans
from maintenance.learning import (
    contradiction,
    learned_bundle,
    learned_floors,
    place_by_ranges,
    tracked_survey,
    with_tracks,
)
from maintenance.mending import mended, with_maps
from maintenance.networks import Tuning
from maintenance.sample import filled, on_floors, stored_sample, without_aps
from maintenance.spots import pool_spots

_PARTS = 5  # of the logs, one of which is held out
_FATES = ("retired", "replaced", "moved", "new", "waiting", "unheard")


@dataclass
class Update:
    bundle: Bundle | None  # None if it would be worse
    scans: int
    placed: int
    learned: bool = False  # new ground, from the logs of a site that has no survey
    new_plans: bool = False  # or areas
    # Names, by what became of them.
    aps: dict[str, list[str]] = field(default_factory=lambda: {fate: [] for fate in _FATES})
    floors: dict[str, list[str]] = field(default_factory=dict)  # likewise
    figures: list[Figure] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        figures = [asdict(figure) | {"worse": figure.worse} for figure in self.figures]
        counts = {
            "scans": self.scans,
            "placed_scans": self.placed,
            "learned": self.learned,
            "new_plans": self.new_plans,
        }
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
    result = Update(old, sum(len(run.scans) for run in runs), 0)
    result.floors = {
        "added_floors": [str(floor) for floor in extent.floors if floor not in extent.kept],
        "dropped_floors": [str(floor) for floor in old.floors if floor not in extent.kept],
    }
    result.new_plans = bool(extent.plans.plans or extent.plans.areas)
    if extent.survey:  # the scans of a new floor are in no run
        is_new = np.array([floor not in extent.kept for floor in extent.floors])
        result.placed = int(is_new[extent.survey.scans["floor"]].sum())
        result.scans += result.placed
    with one_thread():
        if extent.survey and (cause := wrong_labels(old, extent.survey, extent.kept)):
            result.failures.append(cause)
        if not (runs or extent.survey) and extent.floors == old.floors:
            new = _dated(old, with_new_plans(old, extent, say))
        elif old.basis == GEOMETRY and (runs or extent.survey):
            new = _learned(
                old,
                runs,
                extent,
                Recipe(seed, updates, ok_within_m=old.ok_within_m, on_foot=False),
                say,
                result,
            )
        else:
            with tqdm(desc="Tuning", mininterval=1, disable=None, delay=1) as bar:
                new = _maintained(old, runs, extent, Tuning(updates, seed, bar.update), say, result)
    result.bundle = None if result.failures else new
    return result


def _learned(
    old: Bundle, runs: list[Run], extent: Extent, recipe: Recipe, say: Say, result: Update
) -> Bundle:
    """The first update of a site with no survey. What it finds is added to `result`."""
    placed = place_by_ranges(old, runs)
    result.placed += sum(fix.status == OK for run in placed for fix in run.fixes)
    result.placed += sum(len(run.fixes) for run in runs)
    if cause := contradiction(old, placed):
        result.failures.append(cause)
    if result.failures:
        return old
    new = learned_bundle(old, with_tracks(old, extent, tracked_survey(old, placed)), recipe, say)
    known = ap_index(old.aps)
    result.aps["new"] = [ap.name for ap in new.aps if ap_key(ap.name) not in known]
    result.learned = True
    if runs and extent.kept == old.floors:
        result.compare(on_logs(old, new, runs, True))
    return _dated(old, _with_precisions(old, new, result))


def _maintained(
    old: Bundle, runs: list[Run], extent: Extent, tuning: Tuning, say: Say, result: Update
) -> Bundle:
    """What it finds is added to `result`."""
    table = VisitTable(old, place_runs(old, runs))
    found = Findings(table)
    changes, figures = _decided(table, found)
    result.placed += int(table.visits.scans[table.visits.well_placed].sum())
    result.compare(figures)
    if old.basis == FIELD_LOGS:
        tracked = tracked_survey(old, place_by_ranges(old, runs))
        if learned_floors(tracked):
            extent, result.learned = with_tracks(old, extent, tracked), True
    new = old
    if not result.failures:
        runs = _since_the_changes(table, found, runs)
        new = _changed(old, changes, extent, runs, tuning, say, result)
    unheard = [table.names[one.ap] for one in found.of_kind(UNHEARD)]
    result.aps = _ap_names(old, new, changes, unheard)
    return new


def _decided(table: VisitTable, found: Findings) -> tuple[Changes, list[Figure]]:
    """APs whose new maps are worse on held-out visits wait, and the rest go ahead."""
    barred: set[str] = set()
    while True:
        decision = Decision(table, found, barred)
        figures, worse = _on_held_out(table, found, decision)
        if worse <= barred:
            return decision.changes, figures
        barred = barred | worse


def _on_held_out(
    table: VisitTable, found: Findings, decision: Decision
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


def _since_the_changes(table: VisitTable, found: Findings, runs: list[Run]) -> list[Run]:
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
    if extent.survey or extent.floors != old.floors or result.new_plans:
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
    return _dated(old, _with_precisions(old, new, result))


def _with_precisions(old: Bundle, new: Bundle, result: Update) -> Bundle:
    """Those that the old one had. Each must pass its test again."""
    for target in TARGETS.values():
        if target.precision in old.precisions and not result.failures:
            new = add_variant(new, target)
            causes = [one.failure(target.precision) for one in run_trials(new, target.precision)]
            result.failures += [f"{target.precision} is refused: {one}" for one in causes if one]
    return new


def _dated(old: Bundle, new: Bundle) -> Bundle:
    dates = [*old.manifest["provenance"].get("updated", []), datetime.date.today().isoformat()]
    provenance = new.manifest["provenance"] | {"updated": dates}
    return Bundle(new.manifest | {"provenance": provenance}, new.files)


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
