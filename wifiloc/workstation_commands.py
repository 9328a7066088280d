"""The commands that need the training extra."""

import tempfile
from argparse import Namespace
from pathlib import Path

from calibration.ap_file import ApFile, read_ap_file
from calibration.evaluation import localize, score
from calibration.log_export import write_scan_log
from calibration.readers import read_survey
from edge.bundle import FP32, Bundle, load_bundle, save_bundle
from edge.engine import AUTO
from edge.files import check_output
from edge.localizer import Localizer
from edge.loop import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ
from edge.report_text import loop_text
from edge.session import Session
from edge.site import RANGE
from edge.summary import describe
from wifiloc.device_commands import info
from wifiloc.printing import export_text, say, scores_text, show
from wifiloc.wiring import open_inference


def train(options: Namespace) -> None:
    from calibration.site_model import Recipe  # torch takes seconds to import
    from export.pipeline import train_bundle

    survey = read_survey(options.surveys, options.scale)
    ap_file = read_ap_file(Path(options.aps), survey, options.scale) if options.aps else ApFile()
    check_output(options.output, *options.surveys, *filter(None, [options.aps]))
    exclude = [name for names in options.exclude for name in names.split(",") if name.strip()]
    recipe = Recipe(options.seed, options.steps, exclude)
    save_bundle(train_bundle(survey, ap_file, recipe, say), options.output)
    say(f"wrote {options.output}")


def evaluate(options: Namespace) -> None:
    bundle = load_bundle(options.site)
    survey = read_survey(options.tests, options.scale)
    if options.no_ranges:
        survey = survey.without(RANGE)
    with open_inference(bundle, options) as inference:
        localizer = Localizer(bundle, inference.load, refine=not options.network_only)
        scores = score(localize(localizer, survey), survey)
    show(scores, options.json, scores_text(scores))


def convert(options: Namespace) -> None:
    survey = read_survey(options.surveys, options.scale)
    check_output(options.output, *options.surveys)
    write_scan_log(survey, options.output)
    say(f"wrote {len(survey.scans):,} scans to {options.output}")


def demo(options: Namespace) -> None:
    from export.demo import BUNDLE, build_demo, follow_walk

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.keep or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        say("Surveying a simulated office of two floors, with walls, noise and missed readings.")
        build_demo(folder, say, options.seed, options.steps)
        say("Following a simulated walk through the loop, in real time.")
        bundle = load_bundle(str(folder / BUNDLE))
        with open_inference(bundle, Namespace(backend=AUTO, precision=FP32)) as inference:
            session = Session(bundle, inference, DEFAULT_RATE_HZ, DEFAULT_BUDGET_MS)
            scores = follow_walk(folder, session)
        print("Simulated site and readings; the latency is this computer's.\n")
        print(f"{scores_text(scores)}\n\n{loop_text(session.statistics.summary())}\n")
        info(Namespace(site=str(folder / BUNDLE), json=False))


def export(options: Namespace) -> None:
    from export.gate import Trial, export_bundle

    def report(bundle: Bundle, precision: str, trials: list[Trial]) -> None:
        print(export_text(describe(bundle), precision, trials))

    bundle = load_bundle(options.site)
    check_output(options.output)
    save_bundle(export_bundle(bundle, options.target, report), options.output)
    say(f"wrote {options.output}")
