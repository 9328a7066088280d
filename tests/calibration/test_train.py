import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.campus import Campus
from benchmarks.office import simulated_survey
from calibration.evaluation.scores import localize, score
from calibration.simulated_office import DemoSite
from calibration.survey.ap_file import ApFile
from calibration.survey.read import read_survey
from calibration.train import Recipe
from edge.errors import InputError
from export.pipeline import train_site
from tests.support import new_localizer, run
from tests.trained import SEED
from wifiloc.cli import main


def test_a_workbook_of_floors_gives_floors_alone(tmp_path):
    campus = Campus(aps=30, floors=3)
    for name, places in ("train.xlsx", 120), ("test.xlsx", 40):
        rows = [
            {"Floor": item.floor + 6, "Location": at // 2 + 1}
            | {reading.bssid: 100 - abs(reading.rss_dbm) for reading in item.scan.readings}
            for at, item in enumerate(campus.survey(places, 2))
        ]
        pd.DataFrame(rows).to_excel(tmp_path / name, index=False)
    bundle = train_site(
        read_survey([tmp_path / "train.xlsx"]), ApFile(), Recipe(SEED, 200), print
    ).bundle
    test = read_survey([tmp_path / "test.xlsx"])
    fixes = localize(new_localizer(bundle), test)
    scores = score(fixes, test)
    assert scores["floor_accuracy"] > 0.9 and scores["ok_share"] > 0.8 and scores["rmse_m"] is None
    assert {(fix.x_m, fix.cov_m2) for fix in fixes} == {(None, None)}
    assert {fix.floor for fix in fixes} == {"7", "8", "9"}


@pytest.mark.slow
def test_ranges_alone_name_the_floor_and_give_no_position_to_a_radio_without_them():
    site = DemoSite(floors=2)
    survey = simulated_survey(site.survey(3.0, 6)).without("rss_dbm")
    localizer = new_localizer(train_site(survey, ApFile(), Recipe(SEED, 60), print).bundle)
    walk = simulated_survey(site.walk())
    assert score(localize(localizer, walk.without("rss_dbm")), walk)["floor_accuracy"] > 0.9
    assert {fix.status for fix in localize(localizer, walk.without("range_m"))} == {"no_fix"}


def test_a_survey_with_every_ap_excluded_is_refused(trained):
    with pytest.raises(InputError, match="no AP is left"):
        train_site(
            read_survey([trained / "room_survey.csv"]), ApFile(), Recipe(exclude=["*"]), print
        )


def test_a_real_rssi_site_from_end_to_end(data, tmp_path):
    run("train", data / "cetc331/Training_CETC331.csv", "--steps", 1200, "-o", tmp_path / "site")
    arguments = ["evaluate", tmp_path / "site", data / "cetc331/Testing_CETC331.csv"]
    scores = json.loads(run(*arguments, "--json"))
    assert scores["floor_accuracy"] >= 0.995 and scores["mean_m"] <= 3.0
    assert np.sum(scores["confusion"]) == 840
    assert "precision" in run(*arguments)


@pytest.mark.slow
def test_a_driver_that_reports_one_constant_rss(trained):
    survey = read_survey([trained / "room_survey.csv"])
    survey = replace(survey, readings=survey.readings.assign(rss_dbm=-60.0))
    bundle = train_site(survey, ApFile(), Recipe(SEED, 4), print).bundle
    assert score(localize(new_localizer(bundle), survey), survey)["fix_share"] == 1


def test_a_clock_that_never_advances_is_refused(trained):
    survey = read_survey([trained / "room_survey.csv"])
    with pytest.raises(InputError, match="time_s"):
        train_site(
            replace(survey, scans=survey.scans.assign(time_s=0.0)), ApFile(), Recipe(SEED, 2), print
        )


@pytest.mark.slow
def test_a_gtcn_on_rss_alone_follows_a_slow_radio(trained):
    survey = read_survey([trained / "room_survey.csv"]).without("range_m")
    bundle = train_site(survey, ApFile(), Recipe(SEED, 150), print).bundle
    walk = simulated_survey(DemoSite().walk(speed_m_s=0.2, interval_s=4.0)).without("range_m")
    scores = score(localize(new_localizer(bundle), walk), walk)
    assert bundle.gtcns and scores["rmse_m"] < 3.5 and scores["ok_share"] > 0.8


def test_long_lists_are_cut_short_and_kept_whole_in_the_bundle(trained, tmp_path, capsys):
    rows = pd.read_csv(trained / "room_survey.csv")
    rows["device"] = "phone " + (rows.groupby(["x_m", "y_m"]).ngroup() % 7).astype(str)
    rare = [rows[:1].assign(bssid=f"rare{at}") for at in range(300)]
    pd.concat([*rare, rows]).to_csv(tmp_path / "survey.csv", index=False)
    site = str(tmp_path / "site")
    assert main(["train", str(tmp_path / "survey.csv"), "--steps", "2", "-o", site]) == 0
    said = capsys.readouterr().err
    assert "and 297 more" in said and "In all, 6 devices" in said and said.count("Device") == 3
    assert "\r" not in said and max(map(len, said.splitlines())) < 200
    provenance = json.loads(run("info", site, "--json"))["provenance"]
    assert len(provenance["cleaning_notes"]) == 6
    assert len(provenance["dropped_aps"]["heard at fewer than 3 places"]) == 300


@pytest.mark.slow
def test_the_bundle_is_the_same_on_any_number_of_cores(trained, tmp_path, monkeypatch):
    sites = [tmp_path / "one.wifiloc", tmp_path / "all.wifiloc"]
    for site, cores in zip(sites, ("1", "64")):
        monkeypatch.setenv("LOKY_MAX_CPU_COUNT", cores)
        monkeypatch.setenv("OMP_NUM_THREADS", "1" if cores == "1" else "4")
        run("train", trained / "office_survey.csv", "--steps", 240, "-o", site)
    assert sites[0].read_bytes() == sites[1].read_bytes()


@pytest.mark.parametrize("seed", range(2))
def test_a_survey_of_one_walk_is_scored_between_its_few_waypoints(tmp_path, seed):
    site, rows = DemoSite(), ["time_s,kind,bssid,rss_dbm,x_m,y_m"]
    turns_m = np.array([[1, 1], [23, 1], [23, 6], [1, 6], [1, 11], [23, 11]], float)
    rows += [f"{20 * at},waypoint,,,{x_m},{y_m}" for at, (x_m, y_m) in enumerate(turns_m)]
    for time_s in range(1, 100):
        xy_m = np.array([np.interp(time_s / 20, range(6), axis) for axis in turns_m.T])
        heard = site.scan(time_s, xy_m, 1).scan.readings
        rows += [f"{time_s},,{reading.bssid},{reading.rss_dbm},," for reading in heard]
    (tmp_path / "walk.csv").write_text("\n".join(rows) + "\n")
    trained = train_site(read_survey([tmp_path / "walk.csv"]), ApFile(), Recipe(seed, 4), print)
    assert trained.validation.scores["scans"] >= 10 and "areas" in trained.validation.what
