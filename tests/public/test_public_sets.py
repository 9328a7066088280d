"""Trains on every public set with default settings, and holds each to its recorded figures.

These are test files. When one of them fails, mend the cause on parts held out of the surveys.
"""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import sites, store
from benchmarks.accuracy import bad_share, figures, fix_outcomes
from benchmarks.damage import with_wheels
from benchmarks.headline import with_few_aps
from benchmarks.integrity import room_figures
from benchmarks.motion import on_the_mall
from benchmarks.office import simulated_survey
from benchmarks.parts import MOTION, measured, scores, with_odometry
from benchmarks.scenarios import new_localizer
from benchmarks.sites import CETC, LIBRARY, MALL, PLAZA, ROOMS, RTT_SITES, SITES, WALKS
from calibration.evaluation import verdict
from calibration.evaluation.scores import fixes_and_truths, follow, sequence_events
from calibration.ground import lay_ground
from calibration.plans import survey_plans
from calibration.report.tables import floor_reports
from calibration.simulated_office import LabelledScan
from calibration.survey.ap_file import ApFile
from calibration.train import Recipe
from edge.bundle.archive import Bundle, load_bundle
from edge.bundle.ground import Ground, pack_ground
from edge.estimator.parameters import DEFAULTS
from edge.fix import NO_FIX, Fix
from edge.scan import ENU, FULL, Motion, Reading, Scan, retimed
from export.pipeline import train_site
from tests.edge.estimator.damage import errors_m
from tests.trained import ROOT
from wifiloc.cli import main

RECORDED = json.loads((ROOT / "tests/public/recorded.json").read_text())
# Another training seed, or another processor, moves an error by up to about 5%.
ALLOWED_RISE = 1.08
BY_NAME = {"ids": lambda site: site.name}


@pytest.fixture(scope="module", autouse=True)
def nothing_kept(data, tmp_path_factory):
    """The benchmarks keep what they measure, and here it must all be measured anew."""
    folder = tmp_path_factory.mktemp("public")
    with pytest.MonkeyPatch.context() as patch:
        for module in sites, store:
            patch.setattr(module, "FOLDER", folder)
        yield


def check_as_recorded(name, found):
    """A share may stray by three times its sampling error, over so many independent places."""
    recorded = RECORDED[name]
    assert found["mean_m"] <= ALLOWED_RISE * recorded["mean_m"]
    for key, worse in ("ok_share", -1), ("bad_share", 1), ("floor_accuracy", -1):
        share, places = recorded.get(key, 1.0), recorded["places"]
        slack = 3 * (max(share * (1 - share), 1 / places) / places) ** 0.5
        assert worse * (found.get(key, 1.0) - share) <= slack, key


@pytest.mark.parametrize("site", [site for site in SITES if site is not PLAZA], **BY_NAME)
def test_each_set_scores_as_recorded(site):
    check_as_recorded(site.name, scores(site))


def test_the_plaza_without_wheels_scores_as_recorded():
    """One turn loses the fix for 5 to 20 ranges, by the filter's seed, so five seeds are taken."""
    test = PLAZA.test.without_motion()
    found = [measured(PLAZA, test, DEFAULTS._replace(seed=seed)) for seed in range(5)]
    check_as_recorded(PLAZA.name, sorted(found, key=lambda one: one["mean_m"])[2])


def test_the_older_sets_are_no_worse_than_with_release_0_2_0():
    older = [site for site in SITES if site is not PLAZA]
    ratios = [scores(site)["mean_m"] / RECORDED[site.name]["mean_m_in_0.2.0"] for site in older]
    assert max(ratios) <= 1.08 and np.log(ratios).mean() <= 0


@pytest.mark.parametrize("site", [WALKS, PLAZA], **BY_NAME)
def test_a_robot_with_wheels_scores_as_recorded(site):
    found = scores(site, MOTION)
    # Its error is nearly all the filter's own, which varies by up to 15% between seeds.
    assert found["mean_m"] <= 1.2 * RECORDED[f"{site.name}, with wheels"]["mean_m"]
    assert found["ok_share"] >= 0.95 and found["bad_share"] == 0


@pytest.mark.parametrize(
    "case",
    [
        "steps",
        "steps, the 30 loudest APs",
        "one scan in 30 s, steps",
        "one scan in 30 s, backwards",
        "one scan in 30 s, sideways",
        "one scan in 30 s, on a cart",
    ],
)
def test_a_phone_in_the_mall_scores_as_recorded(case):
    found = on_the_mall(case)
    check_as_recorded(f"mall, {case}", found)
    assert found["bad_anywhere"] <= 0.15


def test_a_radio_that_reports_its_30_loudest_aps_errs_little_more():
    loudest, every = (on_the_mall(case) for case in ("steps, the 30 loudest APs", "steps"))
    assert loudest["mean_m"] <= 1.25 * every["mean_m"]


@pytest.mark.parametrize("site", RTT_SITES, **BY_NAME)
def test_a_clean_room_is_ok(site):
    assert scores(site)["ok_share"] >= 0.95


@pytest.mark.parametrize("count", [3, 4])
def test_with_few_aps_a_room_is_ok_and_no_place_spoils_the_next(count):
    found = with_few_aps(ROOMS[1], count)
    assert np.mean([one["ok"] for one in found]) >= 0.95
    assert max(one["ratio"] for one in found) <= 1.03


def test_swapped_and_frozen_aps_give_few_confident_wrong_fixes():
    # One of its 29 places is worth 3.4 points.
    assert max(room_figures(ROOMS[2], ROOMS[2].bundle()).values()) < 0.04


def command(capsys, *arguments):
    capsys.readouterr()
    main([*map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("months", [(10, 13), (4, 7, 25)])
def test_the_library_s_newest_month_wins(data, capsys, months):
    logs = [data / f"library/field_{month:02}.csv.gz" for month in months]
    both, alone = (
        command(capsys, "check", LIBRARY.bundle_path(), *own) for own in (logs, logs[-1:])
    )
    assert both["verdict"] == "needs_update" and both["changed_share"] > 0.4
    assert len(set(both["vanished"]) ^ set(alone["vanished"])) <= 0.2 * len(alone["vanished"])


def test_walks_beyond_the_mall_s_survey_accuse_no_ap(data, capsys):
    health = command(capsys, "check", MALL.bundle_path(), *sorted(data.glob("mall/test/F4*")))
    assert health["vanished"] == [] and health["scans"] > 50


def test_the_mall_s_rings_lie_in_its_unsurveyed_corridors_and_blame_no_lack_of_aps():
    survey = MALL.survey.placed()
    unscored = verdict.outcomes([Fix(0.0, NO_FIX)], survey.scans[:1], survey.floors)[:0]
    for at, floor in enumerate(floor_reports(MALL.bundle(), survey, unscored, 5)):
        scans_m = survey.xy_m[survey.scans["floor"] == at]
        assert len(floor.rings) >= 3
        for ring in floor.rings:
            said_m = float(ring.why.removeprefix("Walkable ground about ").split()[0])
            assert said_m == round(np.hypot(*(floor.surveyed_m - ring.xy_m).T).min())
            assert np.hypot(*(scans_m - ring.xy_m).T).min() > 3


@pytest.mark.parametrize("odd", [0, 1])
def test_a_radio_that_hears_half_of_the_library_does_no_harm(data, tmp_path, capsys, odd):
    rows, log = pd.read_csv(data / "library/field_07.csv.gz"), tmp_path / "half.csv"
    rows[rows["bssid"].str[2:].astype(int) % 2 == odd].to_csv(log, index=False)
    old, new, test = (
        LIBRARY.bundle_path(),
        tmp_path / "new.wifiloc",
        data / "library/test_01.csv.gz",
    )
    assert command(capsys, "update", old, log, "-o", new)["retired"] == []
    before, after = (command(capsys, "evaluate", one, test)["mean_m"] for one in (old, new))
    assert after <= 1.05 * before


def test_cetc331_s_top_floor_is_added_as_well_as_it_is_trained(tmp_path, capsys):
    rows, site = pd.read_csv(CETC.survey_files[0]), tmp_path / "site.wifiloc"
    for name, own in rows.groupby(rows["FloorID"] == rows["FloorID"].max()):
        own.to_csv(tmp_path / f"top-{name}.csv", index=False)
    assert main(["train", str(tmp_path / "top-False.csv"), "-o", str(site)]) == 0
    assert command(capsys, "update", site, tmp_path / "top-True.csv", "-o", site)["added_floors"]
    added = command(capsys, "evaluate", site, *CETC.test_files)
    assert added["mean_m"] <= 1.1 * scores(CETC)["mean_m"] and added["floor_accuracy"] > 0.99


def test_an_almost_untrained_network_gives_no_confident_wrong_fix_in_a_real_room():
    office = ROOMS[1]
    bundle = train_site(office.survey, office.ap_file, Recipe(updates=5), print).bundle
    rows = fix_outcomes(*fixes_and_truths(new_localizer(bundle), office.test), office.test.floors)
    assert bad_share(rows, 3.0) < 0.01


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_robot_that_parks_amid_real_ranges_keeps_its_place_and_heading(share):
    test = with_wheels(WALKS.test)
    at, rng = int(share * len(test.scans)), np.random.default_rng(0)
    ((_, events),), parked_s = sequence_events(test), test.scans["time_s"][at]
    there = np.linalg.norm(test.xy_m - test.xy_m[at], axis=1) < 0.5
    scans, events = (
        list(test.select(there).radio_scans()),
        [e for e in events if e.time_s <= parked_s],
    )
    pose, driven = [e for e in events if isinstance(e, Motion)][-1], len(events)
    for time_s in parked_s + 0.15 * np.arange(1, 2000):
        scan = scans[rng.integers(len(scans))]
        readings = [
            r._replace(range_m=r.range_m + rng.normal(0, 0.01)) for r in scan.readings if r.range_m
        ]
        events += [pose._replace(time_s=time_s), retimed(scan._replace(readings=readings), time_s)]
    fixes = follow(new_localizer(WALKS.bundle()), [events])[(driven - len(events)) // 2 :]
    assert errors_m(fixes, [complex(fixes[0].x_m, fixes[0].y_m)] * len(fixes)).max() < 1.5
    headings_rad = np.array([fix.heading_rad for fix in fixes], float)
    assert np.nanmax(abs(np.angle(np.exp(1j * (headings_rad - headings_rad[0]))))) < 0.3
    # A run of bad ranges can withhold it for a moment, and it must then come back.
    assert np.isnan(headings_rad).mean() < 0.05 and np.isfinite(headings_rad[-100:]).any()


def test_a_simulated_walker_is_followed_into_the_mall_s_shops():
    """The radio is simulated over the real F1, whose survey then went into no shop."""
    floor, rng = (
        next(floor for floor in MALL.survey.floors if floor.floor == "F1"),
        np.random.default_rng(0),
    )
    plans = survey_plans(str(MALL.plans_file), MALL.survey, print)
    real = MALL.survey.select(
        (MALL.survey.scans["floor"] == MALL.survey.floors.index(floor)).to_numpy()
    )
    (raster,) = lay_ground(real, plans).values()
    paths_m = real.xy_m @ [1, 1j]
    aps_m = paths_m[::6] + 8 * rng.standard_normal(2 * len(paths_m[::6])).view(complex)

    def scan(time_s, place_m):
        levels_dbm = (
            -38 - 30 * np.log10(np.hypot(abs(aps_m - place_m), 2)) + rng.normal(0, 3, len(aps_m))
        )
        readings = [
            Reading(time_s, f"ap{n}", round(dbm)) for n, dbm in enumerate(levels_dbm) if dbm > -88
        ]
        return Scan(time_s, FULL, readings)

    items = [
        LabelledScan(scan(20.0 * n, m), np.array([m.real, m.imag]), 1)
        for n, m in enumerate(paths_m)
    ]
    bundle = train_site(simulated_survey(items), ApFile(), Recipe(updates=600), print).bundle
    bundle = Bundle(bundle.manifest | {"east_rad": [0.0]}, bundle.files | pack_ground({0: raster}))

    def blocked(places_m):
        return Ground({0: raster}, 1).at(np.zeros(len(places_m), int), np.array(places_m))[0]

    entered = []
    for at in range(12, len(paths_m), 3):
        corridor_m = paths_m[at - 8 : at + 1]
        inwards_m = corridor_m[-1] + 1j * np.arange(1, 9) * np.exp(
            1j * np.angle(corridor_m[-1] - corridor_m[-3])
        )
        if abs(np.diff(corridor_m)).max() > 4 or blocked(inwards_m[-4:]).min() < 1:
            continue
        true_m, events = [*corridor_m, *inwards_m[1::2], *[inwards_m[-1]] * 5], []
        for time_s, place_m in zip(range(0, 99, 2), true_m):
            events += [Motion(time_s, place_m.real, place_m.imag, 0.0, ENU), scan(time_s, place_m)]
        fixes = follow(new_localizer(bundle), [events])
        entered.append(blocked([complex(fix.x_m, fix.y_m) for fix in (fixes[-6], fixes[-1])]) > 0)
    # The map has no place in any shop, so only the steps lead in. About 90% are inside when they
    # stop, and 70% after standing for 10 s. Each bound allows three times the sampling error.
    assert len(entered) >= 45 and (np.mean(entered, axis=0) >= [0.76, 0.5]).all()


@pytest.mark.parametrize(
    "site, error", [(PLAZA, "mean_m"), (WALKS, "rmse_m")], ids=["plaza", "walks"]
)
def test_a_robot_is_within_a_metre_and_a_half_with_no_survey(site, error, tmp_path):
    path, test = str(tmp_path / "site.wifiloc"), with_odometry(site)
    assert main(["train", "--aps", str(site.aps_file), "--steps", "600", "-o", path]) == 0
    fixes, truths = fixes_and_truths(new_localizer(load_bundle(path)), test)
    found = figures(fixes, truths, test.floors, site.wrong_m)
    assert found[error] <= 1.5 and found["ellipse_share"] >= 0.9
