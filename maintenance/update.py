"""Runs the steps of an update in order, and reports what changed."""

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
from maintenance import comparison, unsurveyed
from maintenance.ap_changes import ApChanges, ApDecision
from maintenance.apply_changes import with_changed_maps, with_changes
from maintenance.comparison import Figure
from maintenance.floors_and_wings import SiteExtension
from maintenance.hindsight import place_runs
from maintenance.labelled import label_problem
from maintenance.layout import with_new_plans
from maintenance.logs import UpdateRequest
from maintenance.networks import Tuning
from maintenance.sample import on_floors, stored_sample, with_simulated_aps, without_aps

_TENTHS_HELD_OUT = (2, 7)  # of the usable visits, in time order
_OUTCOMES = ("retired", "replaced", "moved", "new", "waiting", "unheard")


@dataclass
class Update:
    """An update's result. docs/maintenance.md describes what `summary` reports."""

    bundle: Bundle | None  # None if there are failures
    scans: int
    placed: int  # the number of scans that were well placed or labelled
    floors: dict[str, list[str]]  # the names of the added and the dropped floors
    new_plans: bool  # whether plans or areas were given
    learned: bool = False  # whether a site without a survey learned new ground from the logs
    aps: dict[str, list[str]] = field(default_factory=lambda: {key: [] for key in _OUTCOMES})
    figures: list[Figure] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        return {
            "scans": self.scans,
            "placed_scans": self.placed,
            "learned": self.learned,
            "new_plans": self.new_plans,
            **self.aps,
            **self.floors,
            "comparison": [asdict(figure) | {"worse": figure.worse} for figure in self.figures],
            "failures": self.failures,
        }

    def add_figures(self, figures: list[Figure]) -> None:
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
    request: UpdateRequest,
    updates: int | None = None,
    seed: int = 0,
    say: Say = lambda text: None,
) -> Update:
    """`updates` is the number of optimiser updates for each network that is tuned."""
    updater = _Updater(old, request, say)
    result, has_scans = updater.result, bool(runs or request.survey)
    result.scans += sum(len(run.scans) for run in runs)
    with one_thread():
        if request.survey and (problem := label_problem(old, request.survey, request.kept)):
            result.failures.append(problem)
        if not has_scans and request.floors == old.floors:
            new = _dated(old, with_new_plans(old, request, say))
        elif has_scans and old.basis == GEOMETRY:
            recipe = Recipe(seed, updates, ok_within_m=old.ok_within_m, on_foot=False)
            new = updater.learn(runs, recipe)
        else:
            with tqdm(desc="Tuning", mininterval=1, disable=None, delay=1) as bar:
                new = updater.maintain(runs, Tuning(updates, seed, bar.update))
    result.bundle = None if result.failures else new
    return result


class _Updater:
    """Makes the new bundle, and records its findings, figures and failures in `result`."""

    def __init__(self, old: Bundle, request: UpdateRequest, say: Say) -> None:
        self._old, self._request, self._say = old, request, say
        added = [floor for floor in request.floors if floor not in request.kept]
        dropped = [floor for floor in old.floors if floor not in request.kept]
        floors = {"added_floors": list(map(str, added)), "dropped_floors": list(map(str, dropped))}
        # The scans of an added floor are in no run, so they are counted here.
        labelled = len(on_floors(request.survey, added).scans) if request.survey else 0
        new_plans = bool(request.plans.plans or request.plans.areas)
        self.result = Update(old, labelled, labelled, floors, new_plans)

    def learn(self, runs: list[Run], recipe: Recipe) -> Bundle:
        """Makes the first update of a site that has no survey."""
        old, result = self._old, self.result
        placed = unsurveyed.place_by_ranges(old, runs)
        result.placed += sum(fix.status == OK for run in placed for fix in run.fixes)
        result.placed += sum(len(run.fixes) for run in runs)  # only labelled runs have fixes yet
        if problem := unsurveyed.ap_file_problem(old, placed):
            result.failures.append(problem)
        if result.failures:
            return old
        request = unsurveyed.with_tracks(old, self._request, unsurveyed.tracked_survey(old, placed))
        new, known = unsurveyed.learned_bundle(old, request, recipe, self._say), ap_index(old.aps)
        result.aps["new"] = [ap.name for ap in new.aps if ap_key(ap.name) not in known]
        result.learned = True
        return self._finished(new, runs, has_new_ground=True)

    def maintain(self, runs: list[Run], tuning: Tuning) -> Bundle:
        """Makes any other update. It returns the old bundle itself if nothing changes."""
        old, result = self._old, self.result
        table = VisitTable(old, place_runs(old, runs))
        found = Findings(table)
        changes, figures = _tested_changes(table, found)
        result.placed += int(table.visits.scans[table.visits.well_placed].sum())
        result.add_figures(figures)
        if old.basis == FIELD_LOGS:
            tracked = unsurveyed.tracked_survey(old, unsurveyed.place_by_ranges(old, runs))
            if unsurveyed.learned_floors(tracked):
                self._request = unsurveyed.with_tracks(old, self._request, tracked)
                result.learned = True
        new = old
        if not result.failures:
            new = self._changed(changes, _runs_since_changes(table, found, runs), tuning)
        result.aps = _ap_outcomes(old, new, changes)
        result.aps["unheard"] = [table.names[one.ap] for one in found.of_kind(UNHEARD)]
        return new

    def _changed(self, changes: ApChanges, runs: list[Run], tuning: Tuning) -> Bundle:
        old, request = self._old, self._request
        new = with_aps = old
        if changes.columns or changes.retired != old.retired:
            new = with_aps = with_changes(old, changes, tuning, tune_levels=not request.survey)
        has_new_ground = False
        if request.survey or request.floors != old.floors or self.result.new_plans:
            extension = SiteExtension(with_aps, request, tuning, self._say)
            new = extension.bundle()
            has_new_ground = extension.has_new_ground
        if new is old:
            return old
        new = with_known_outputs(with_known_inputs(new), FP32)

        before = on_floors(without_aps(stored_sample(old), changes.mapped), request.kept)
        unsampled = {*changes.mapped, *range(len(old.aps), len(new.aps))}
        after = with_simulated_aps(request.carried(stored_sample(with_aps)), new, unsampled)
        if len(before.scans):
            figures = comparison.on_sample(
                old, new, (before, after), changes.mapped, has_new_ground, bool(request.survey)
            )
            self.result.add_figures(figures)
        return self._finished(new, runs, has_new_ground)

    def _finished(self, new: Bundle, runs: list[Run], has_new_ground: bool) -> Bundle:
        """Tests the new bundle on the logs, exports the old one's precisions, and dates it."""
        old, failures = self._old, self.result.failures
        if runs and self._request.kept == old.floors:  # or the runs may be on a dropped floor
            self.result.add_figures(comparison.on_logs(old, new, runs, has_new_ground))
        for target in TARGETS.values():
            if target.precision in old.precisions and not failures:
                new = add_variant(new, target)
                for trial in run_trials(new, target.precision):
                    if cause := trial.failure(target.precision):
                        failures.append(f"{target.precision} is refused: {cause}")
        return _dated(old, new)


def _tested_changes(table: VisitTable, found: Findings) -> tuple[ApChanges, list[Figure]]:
    """Decides the changes, and bars the APs whose new maps are worse until the rest pass."""
    barred: set[str] = set()
    while True:
        decision = ApDecision(table, found, barred)
        figures, worse = _cross_validated(table.bundle, decision)
        if worse <= barred:
            return decision.changes, figures
        barred = barred | worse


def _cross_validated(old: Bundle, decision: ApDecision) -> tuple[list[Figure], set[str]]:
    """Makes the new maps without a fifth of the visits, and tests them on that fifth."""
    usable, held = np.flatnonzero(decision.usable), np.zeros(len(decision.usable), bool)
    held[usable] = np.isin(10 * np.arange(len(usable)) // len(usable), _TENTHS_HELD_OUT)
    columns = list(decision.changes.columns.values())
    if not (columns and held.any()):
        return [], set()
    draft, _ = with_changed_maps(
        old, decision.changes_from(decision.spots(decision.usable & ~held))
    )
    return comparison.on_held_out(old, draft, decision.spots(held), columns)


def _runs_since_changes(table: VisitTable, found: Findings, runs: list[Run]) -> list[Run]:
    """Returns the runs after the APs' median time of change, oldest first.

    Earlier scans show the site as it no longer is, so the new bundle need not fit them.
    """
    firsts = [one.first_visit for one in found.all if one.visit_before is not None]
    start, visits = int(np.median(firsts)) if firsts else 0, table.visits
    since_s: dict[Source, float] = {}
    for number, elapsed_s in zip(visits.source[start:], visits.elapsed_s[start:], strict=True):
        since_s.setdefault(table.sources[number], table.sources[number].start_s + elapsed_s)
    order = {source: at for at, source in enumerate(since_s)}
    later = [
        Run(run.source, [event for event in run.events if event.time_s >= since_s[run.source]], [])
        for run in runs
        if run.source in since_s
    ]
    return sorted((run for run in later if run.scans), key=lambda run: order[run.source])


def _dated(old: Bundle, new: Bundle) -> Bundle:
    dates = [*old.manifest["provenance"].get("updated", []), datetime.date.today().isoformat()]
    provenance = new.manifest["provenance"] | {"updated": dates}
    return Bundle(new.manifest | {"provenance": provenance}, new.files)


def _ap_outcomes(old: Bundle, new: Bundle, changes: ApChanges) -> dict[str, list[str]]:
    """Lists the APs' names by what became of them, or would have if the update had not failed."""
    known, names = len(old.aps), [ap.name for ap in max(new.aps, changes.aps, key=len)]
    retired, replaced = changes.retired | (new.retired - old.retired), sorted(changes.replaced)
    returned = sorted(old.retired - retired - set(replaced))
    added = set(map(ap_key, names[known:]))  # a labelled survey may add an AP that was waiting
    return {
        "retired": [names[ap] for ap in sorted(retired - old.retired)],
        "replaced": [f"{old.aps[ap].name} by {changes.aps[ap].name}" for ap in replaced],
        "moved": [names[ap] for ap in sorted(changes.mapped) if ap < known],
        "new": [names[ap] for ap in returned] + names[known:],
        "waiting": [name for name in changes.waiting if ap_key(name) not in added],
    }
