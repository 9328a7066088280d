import json
import os
import shutil
import subprocess

import pytest

from calibration.simulated_office import draw_plan
from edge.bundle.archive import load_bundle
from tests.calibration.test_plans import COMPASS_EAST
from tests.edge.plans.test_earth import control_points
from tests.support import need, run, save_plans

NAME = "<img src=x onerror=document.title='ran'>$\\bad$"


def in_browser(page, tmp_path):
    """The document as a real browser built it."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    need(browser, "Chromium")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'browser'}"]
    command = [browser, *flags, "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
def test_reports_are_whole_and_names_stay_text(trained, office, tmp_path):
    survey, site, page = tmp_path / "survey.csv", tmp_path / "site", tmp_path / "train.html"
    text = (trained / "office_survey.csv").read_text()
    survey.write_text(text.replace(office.aps[0].name, NAME))
    plans, plan = (
        tmp_path / "plans.json",
        draw_plan(2)._replace(control_points=(*control_points(),)),
    )
    save_plans(str(plans), [plan])
    run(
        "train",
        survey,
        "--steps",
        20,
        "-o",
        site,
        "--report",
        page,
        "--plans",
        plans,
        "--target-m",
        0.01,
    )
    bundle = load_bundle(str(site))
    assert bundle.plans == [None, plan] and bundle.east_rad == [None, COMPASS_EAST]
    options = ["--report", tmp_path / "test.html", "--target-m", 30, "--json"]
    assert json.loads(run("evaluate", site, trained / "office_walk.csv", *options))["verdict"][
        "met"
    ]
    assert "The target of 30 m at 95% is met" in (tmp_path / "test.html").read_text()

    document = in_browser(page, tmp_path)
    assert "&lt;img src=x onerror" in document and "<title>wifiloc report" in document
    assert document.count("<img") == document.count('<img src="data:image/png') == 3
    assert "Provisionally, the target of 0.01 m at 95% is not met" in document
    for html in document, (tmp_path / "test.html").read_text():
        assert all(
            part in html for part in ("Floor confusion", "Where to survey more", "Range bias")
        )
        assert "://" not in html
