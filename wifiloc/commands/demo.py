"""The `demo` command: surveys a simulated site, trains on it, and replays a walk in real time."""

import json
import shlex
import shutil
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np

from calibration.evaluation.scored_scans import ScoredScans, score_scans
from calibration.plans import survey_plans
from calibration.simulated_office import DemoSite, draw_plan, rooms_geojson, write_labelled_log
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey
from calibration.survey.read import read_survey
from calibration.train import Recipe
from edge.bundle.archive import load_bundle, save_bundle
from edge.clock import MonotonicClock
from edge.loop.session import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ, Session
from edge.plans.file import stored_entry, write_entries
from edge.report_text import loop_text
from edge.sources.feeds import Replay, replay_radios
from export.pipeline import train_site
from wifiloc.commands.field import info
from wifiloc.commands.workstation import write_site_report
from wifiloc.printing import printable, say
from wifiloc.result_text import scores_text
from wifiloc.wiring import open_site

_SURVEY, _WALK, _SITE = "simulated_survey.csv", "simulated_walk.csv", "simulated.wifiloc"
_PLANS, _AREAS, _REPORT = "simulated_plans.json", "simulated_areas.geojson", "report.html"
_TARGET_M = 2.0
_UPDATES = 400  # far fewer than usual, so that the demo is quick


def demo(options: Namespace) -> None:
    folder = Path(options.output)
    folder.mkdir(parents=True, exist_ok=True)
    say("Surveying a simulated office of two floors, with walls, noise and missed readings.")
    _simulate_and_train(folder, options.seed, options.steps)
    bundle = load_bundle(str(folder / _SITE))
    with open_site(bundle) as site:
        say("Following a simulated walk through the loop, in real time.")
        session = Session(site, DEFAULT_RATE_HZ, DEFAULT_BUDGET_MS)
        walk, scored = _follow_walk(folder, session)
    print("Simulated site and readings; the latency is this computer's.\n")
    print(f"{scores_text(scored.scores)}\n\n{loop_text(session.statistics.summary())}\n")
    info(Namespace(site=str(folder / _SITE), json=False))
    write_site_report(str(folder / _REPORT), _SITE, bundle, walk, scored, _TARGET_M)
    print(printable(_view_hint(folder)))


def _simulate_and_train(folder: Path, seed: int, updates: int | None) -> None:
    site = DemoSite(floors=2, seed=seed)
    write_labelled_log(folder / _SURVEY, site.survey(2.0))
    write_labelled_log(folder / _WALK, site.walk(speed_m_s=1.4))
    recipe = Recipe(seed, updates or _UPDATES)
    (folder / _AREAS).write_text(json.dumps(rooms_geojson()))
    path, areas = str(folder / _PLANS), {"areas": _AREAS, "areas_unit": "m"}
    drawn = map(draw_plan, range(1, site.floors + 1))
    write_entries(path, [stored_entry(path, plan) | areas for plan in drawn])
    survey = read_survey([folder / _SURVEY])
    plans = survey_plans(path, survey, say)
    save_bundle(train_site(survey, ApFile(), recipe, say, plans).bundle, str(folder / _SITE))


def _follow_walk(folder: Path, session: Session) -> tuple[Survey, ScoredScans]:
    """Replays the walk in real time, and scores each fix against the truth at its time."""
    feed = Replay(next(replay_radios(str(folder / _WALK))))
    fixes = {fix.time_s: fix for fix in session.fixes(feed, MonotonicClock())}
    walk = read_survey([folder / _WALK])
    walk = walk.select(np.array([time_s in fixes for time_s in walk.scans["time_s"]]))
    method = "A simulated walk through a simulated office, replayed through the loop."
    return walk, score_scans([fixes[time_s] for time_s in walk.scans["time_s"]], walk, method)


def _view_hint(folder: Path) -> str:
    """Falls back on `python -m`, since after `make demo` wifiloc is not on the user's path."""
    command = ["wifiloc"] if shutil.which("wifiloc") else [sys.executable, "-m", "wifiloc"]
    command += ["view", str(folder / _SITE), "--replay", str(folder / _WALK)]
    return f"To watch that walk on the live map: {shlex.join(command)}"
