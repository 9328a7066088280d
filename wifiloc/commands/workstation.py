"""The commands that need the training extra: train, update, evaluate, convert and export."""

import itertools
import os
import stat
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from calibration.cleaning.scale import check_test_scale
from calibration.evaluation.scored_scans import ScoredScans, score_fixes
from calibration.evaluation.scores import fixes_and_truths
from calibration.evaluation.verdict import FIX_XY, MIN_TAIL_POINTS, verdict, verdict_text
from calibration.plans import in_floor_frames, survey_plans
from calibration.survey.ap_file import ApFile, read_ap_file, read_aps_alone
from calibration.survey.dates import survey_dates
from calibration.survey.model import XY, Survey
from calibration.survey.read import read_survey
from calibration.survey.tables import TableReader
from calibration.survey.write import write_scan_log
from edge.bundle.archive import Bundle, describe, load_bundle, save_bundle
from edge.errors import InputError
from edge.estimator.parameters import DEFAULTS, NETWORKS_ALONE
from edge.files import BUNDLE_FILE, check_output, replacing
from edge.profile import load_profile
from edge.report_text import EXAMPLES, shortened
from edge.scan import RANGE
from wifiloc.printing import say, show
from wifiloc.result_text import export_text, scores_text, update_text
from wifiloc.wiring import open_site


def train(options: Namespace) -> None:
    if not options.surveys:
        _train_from_aps(options)
        return
    survey = read_survey(options.surveys, options.scale, TableReader(options.columns, say))
    ap_file = read_ap_file(Path(options.aps), survey, options.scale) if options.aps else ApFile()
    plans = survey_plans(options.plans, survey, say) if options.plans else None
    inputs = [*options.surveys, *_site_files(options)]
    check_output(options.output, *inputs, may_be=BUNDLE_FILE)
    _check_report(options, survey, options.output, *inputs)

    from calibration.train import Recipe  # torch takes seconds to import
    from export.pipeline import train_site

    exclude = [name for names in options.exclude for name in names.split(",") if name.strip()]
    recipe = Recipe(options.seed, options.steps, exclude, options.ok_within_m)
    trained = train_site(survey, ap_file, recipe, say, plans)
    trained.bundle.manifest["provenance"]["surveyed"] = survey_dates(survey, options.surveys)
    _save_trained(trained.bundle, options.output)
    if options.report or options.target_m:
        held_out, survey = trained.validation, trained.model.cleaned.survey
        if not held_out:
            raise InputError("no report or verdict: the survey is too small to hold any out")
        scored = score_fixes(
            held_out.fixes, held_out.truths, survey.floors, held_out.method, provisional=True
        )
        if options.target_m:
            say(f"On the held-out scans: {verdict_text(verdict(scored.scans, options.target_m))}")
        if options.report:
            write_site_report(
                options.report, options.output, trained.bundle, survey, scored, options.target_m
            )


def _train_from_aps(options: Namespace) -> None:
    if not options.aps:
        raise InputError("give a survey, or with --aps the positions of APs that range")
    if options.report or options.target_m:
        raise InputError(
            "--report and --target-m need a survey to score on; give labelled scans to `evaluate`"
        )
    if options.exclude or options.columns:
        raise InputError(f"--exclude and --columns are for surveys; edit {options.aps} instead")
    aps, ap_file = read_aps_alone(Path(options.aps), options.scale, say)
    check_output(options.output, *_site_files(options), may_be=BUNDLE_FILE)

    from calibration.train import Recipe  # torch takes seconds to import
    from calibration.unsurveyed import Unsurveyed
    from export.pipeline import train_from_aps

    site = Unsurveyed(aps, ap_file, options.aps, options.seed, say)
    plans = survey_plans(options.plans, aps, say) if options.plans else None
    say(
        f"No survey: training on scans simulated from the positions of {len(aps.aps):,} APs. "
        "Only devices that range can use the bundle, until `update` has learned from their logs"
    )
    recipe = Recipe(options.seed, options.steps, ok_within_m=options.ok_within_m)
    _save_trained(train_from_aps(site, recipe, say, plans), options.output)


def _site_files(options: Namespace) -> list[str]:
    return [path for path in (options.aps, options.plans) if path]


def _save_trained(bundle: Bundle, path: str) -> None:
    if _holds_updates(path):
        _back_up(path)
    save_bundle(bundle, path)
    say(f"wrote {path}")


def update(options: Namespace) -> int:
    if not (options.logs or options.drop_floor or options.plans):
        raise InputError("give logs to learn from, or --drop-floor, or --plans")
    bundle = load_bundle(options.site)
    check_output(options.output, *options.logs, *_site_files(options), may_be=BUNDLE_FILE)

    from maintenance.logs import read_logs  # torch takes seconds to import
    from maintenance.sample import stored_sample
    from maintenance.update import check_updatable, update_bundle

    if options.logs or options.drop_floor:
        check_updatable(bundle, options.site)
    reader = TableReader(options.columns, say)
    runs, extent = read_logs(bundle, options.logs, options.scale, reader, options.drop_floor)
    site = extent.with_sample(stored_sample(bundle), extent.survey)
    site = replace(site, georeference=bundle.georeference)
    if options.aps:
        extent = replace(extent, ap_file=read_ap_file(Path(options.aps), site, options.scale))
    if options.plans:
        floors = zip(bundle.floors, bundle.plans, bundle.georeferences)
        drawn = {floor: frame for floor, plan, frame in floors if plan}
        extent = replace(extent, plans=survey_plans(options.plans, site, say, drawn))
    result = update_bundle(bundle, runs, extent, options.steps, options.seed, say)
    summary = result.summary()
    if result.bundle:
        in_place = os.path.realpath(options.site) == os.path.realpath(options.output)
        needs_backup = result.bundle is not bundle if in_place else _holds_updates(options.output)
        if needs_backup:
            _back_up(options.output)
        save_bundle(result.bundle, options.output)
    show(summary, options.json, update_text(summary))
    if not result.bundle:
        say(f"wrote nothing: {'; '.join(result.failures)}")
        return 1
    say(f"wrote {options.output}")
    return 0


def _holds_updates(path: str) -> bool:
    """Whether the file is an updated bundle, which training alone could not make again."""
    try:
        return os.path.exists(path) and bool(
            load_bundle(path).manifest["provenance"].get("updated")
        )
    except InputError:
        return False


def _back_up(path: str) -> None:
    """Copies a bundle to a numbered name before it is overwritten."""
    names = (f"{path}.{number}.old" for number in itertools.count(1))
    copy = next(name for name in names if not os.path.lexists(name))
    with replacing(copy) as stream:
        os.fchmod(stream.fileno(), stat.S_IMODE(os.stat(path).st_mode))
        stream.write(Path(path).read_bytes())
    say(f"kept the old bundle as {copy}")


def evaluate(options: Namespace) -> None:
    bundle = load_bundle(options.site)
    profile = load_profile(options.profile) if options.profile else None
    notes: list[str] = []
    reader = TableReader(options.columns, notes.append)
    survey = _read_tests(options, bundle, reader)
    backend, precision = options.backend, options.precision
    with open_site(bundle, backend, precision, profile, notes.append, repeatable=True) as site:
        localizer = site.localizer(NETWORKS_ALONE if options.network_only else DEFAULTS)
        fixes, truths = fixes_and_truths(localizer, survey)
    if not fixes:
        raise InputError(f"{options.tests[0]}: no waypoint comes after its walk's first scan")
    names = [Path(test).name for test in options.tests]
    method = f"Scored on {shortened(names) if len(names) <= EXAMPLES else f'{len(names):,} files'}."
    walks = survey.waypoints["sequence"].nunique()
    if walks:
        notes.append(
            f"{walks:,} walk(s) were scored at their waypoints, which count as scans here."
        )
        method += " Walks are scored at their waypoints."
    scored = score_fixes(fixes, truths, survey.floors, method)
    check_test_scale(truths[XY].to_numpy(), scored.scans[FIX_XY].to_numpy())
    points = scored.scores["points"]
    if points < MIN_TAIL_POINTS:
        notes.append(
            f"These figures describe only {points} point(s), not the site. "
            f"Score at least {MIN_TAIL_POINTS} to fill the dashes."
        )
    say("\n".join(notes))
    scores, text = scored.scores, scores_text(scored.scores)
    if options.target_m:
        scores = scores | {"verdict": verdict(scored.scans, options.target_m)}
        text += "\n\n" + verdict_text(scores["verdict"])
    show(scores, options.json, text)
    if options.report:
        write_site_report(options.report, options.site, bundle, survey, scored, options.target_m)


def _read_tests(options: Namespace, bundle: Bundle, reader: TableReader) -> Survey:
    survey = read_survey(
        options.tests, options.scale, reader, frame=bundle.georeference, keep_unplaced=True
    )
    if survey.georeference and not bundle.georeference:
        survey = in_floor_frames(options.tests[0], survey, bundle)
    _check_report(options, survey, options.site, *options.tests)
    if options.no_ranges:
        survey = survey.without(RANGE)
    return survey.without_motion() if options.no_motion else survey


def _check_report(options: Namespace, survey: Survey, *others: str) -> None:
    if options.target_m and not survey.has_positions:
        raise InputError("--target-m needs scans with positions, and these have only floors")
    if options.report:
        check_output(options.report, *others)


def write_site_report(
    path: str,
    site: str,
    bundle: Bundle,
    survey: Survey,
    scored: ScoredScans,
    target_m: float | None,
) -> None:
    from calibration.report.page import write_report  # matplotlib is slow to import

    write_report(path, Path(site).name.removesuffix(".wifiloc"), bundle, survey, scored, target_m)
    say(f"wrote {path}")


def convert(options: Namespace) -> None:
    reader = TableReader(options.columns, say)
    survey = read_survey(
        options.surveys, options.scale, reader, keep_unplaced=True, needs_labels=False
    )
    check_output(options.output, *options.surveys)
    write_scan_log(survey, options.output)
    say(f"wrote {len(survey.scans):,} scans to {options.output}")


def export(options: Namespace) -> None:
    bundle = load_bundle(options.site)
    check_output(options.output, may_be=BUNDLE_FILE)

    from export.gate import PrecisionComparison, export_bundle  # slow to import

    def report(bundle: Bundle, precision: str, trials: list[PrecisionComparison]) -> None:
        print(export_text(describe(bundle), precision, trials))

    save_bundle(export_bundle(bundle, options.target, report), options.output)
    say(f"wrote {options.output}")
