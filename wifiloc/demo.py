"""The whole product on a simulated site: survey, train, and follow a walk through the real loop."""

import json
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from calibration.plans import survey_plans
from calibration.report.scored_scans import ScoredScans, score_scans
from calibration.simulated_office import DemoSite, draw_plan, rooms_geojson, write_labelled_log
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey
from calibration.survey.read import read_survey
from calibration.train import Recipe
from edge.bundle.archive import save_bundle
from edge.clock import MonotonicClock
from edge.loop.session import Session
from edge.plans.file import stored_entry, write_entries
from edge.sources.feeds import Replay, replay_radios
from export.pipeline import train_site

SURVEY, WALK, SITE = "simulated_survey.csv", "simulated_walk.csv", "simulated.wifiloc"
PLANS, AREAS, REPORT = "simulated_plans.json", "simulated_areas.geojson", "report.html"
TARGET_M = 2.0
_UPDATES = 400  # a small part of the usual training, to be quick


def build_demo(folder: Path, say: Callable[[str], None], seed: int, updates: int | None) -> None:
    site = DemoSite(floors=2, seed=seed)
    write_labelled_log(folder / SURVEY, site.survey(2.0))
    write_labelled_log(folder / WALK, site.walk(speed_m_s=1.4))
    recipe = Recipe(seed, updates or _UPDATES)
    (folder / AREAS).write_text(json.dumps(rooms_geojson()))
    path, areas = str(folder / PLANS), {"areas": AREAS, "areas_unit": "m"}
    drawn = map(draw_plan, range(1, site.floors + 1))
    write_entries(path, [stored_entry(path, plan) | areas for plan in drawn])
    survey = read_survey([folder / SURVEY])
    plans = survey_plans(path, survey, say)
    save_bundle(train_site(survey, ApFile(), recipe, say, plans).bundle, str(folder / SITE))


def follow_walk(folder: Path, session: Session) -> tuple[Survey, ScoredScans]:
    """Replays the walk in real time, and scores each fix against the truth at its time."""
    feed = Replay(next(replay_radios(str(folder / WALK))))
    fixes = {fix.time_s: fix for fix in session.fixes(feed, MonotonicClock())}
    walk = read_survey([folder / WALK])
    walk = walk.select(np.array([time_s in fixes for time_s in walk.scans["time_s"]]))
    method = "A simulated walk through a simulated office, replayed through the loop."
    return walk, score_scans([fixes[time_s] for time_s in walk.scans["time_s"]], walk, method)


def view_hint(folder: Path) -> str:
    """`make demo` runs a command that is not on the user's path."""
    command = ["wifiloc"] if shutil.which("wifiloc") else [sys.executable, "-m", "wifiloc"]
    command += ["view", str(folder / SITE), "--replay", str(folder / WALK)]
    return f"To watch that walk on the live map: {shlex.join(command)}"
