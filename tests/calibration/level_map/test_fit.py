"""On a simulated building of many APs, with the radio map alone."""

import numpy as np
import pytest

from benchmarks.campus import Campus
from benchmarks.office import simulated_survey
from calibration.evaluation.held_out import hold_out
from calibration.level_map.fit import MAX_FALSE_ALARM_RATE, choose_spec, fit_levels
from calibration.level_map.trials import HeldOutScan, inside_shares
from calibration.simulated_office import DemoSite
from calibration.survey.fingerprints import to_fingerprints
from edge.bundle.level_map import TILE
from edge.constants import TILES_COMPARED
from edge.estimator.level_likelihood import LevelLikelihood


@pytest.fixture(scope="module")
def site():
    """Floor 3 of 5 is left out of the survey."""
    campus = Campus(aps=100)
    scans = [item for item in campus.survey(700, 1) if item.floor != 3]
    survey = simulated_survey(scans)
    survey = survey.select_aps(np.isin(survey.aps, campus.bssids))
    physical_aps = np.array([campus.bssids.index(name) // 4 for name in survey.aps])
    prints = to_fingerprints(survey)
    spec = choose_spec(prints, physical_aps, hold_out(survey, 0), 0)
    likelihood = LevelLikelihood(fit_levels(prints, physical_aps, spec).level_map, physical_aps)
    index = {name: at for at, name in enumerate(survey.aps)}

    def judge(readings):
        """Its fit beyond the limit, and its likeliest floor and place."""
        heard = {index[r.bssid]: r.rss_dbm for r in readings if r.bssid in index}
        aps = np.array(list(heard))
        found = likelihood.compare(aps, np.array(list(heard.values())))
        assert len(found.floor) == TILE * TILES_COMPARED < len(prints.floor)
        log_likelihood = found.log_likelihood(full=True)
        best = log_likelihood.argmax()
        fit = found.fit_scale * log_likelihood[best] - spec.fit_limit
        return fit, survey.floors[found.floor[best]].floor, found.xy_m[best]

    return campus, judge


def scans_on(campus, floor):
    return [campus.scan(0, campus.anywhere()[0], floor) for _ in range(100)]


def test_new_scans_are_placed_and_seldom_called_elsewhere(site):
    campus, judge = site
    scans = scans_on(campus, 2)
    fits, floors, xy_m = zip(*(judge(item.scan.readings) for item in scans))
    assert np.mean(np.less(fits, 0)) <= MAX_FALSE_ALARM_RATE and set(floors) == {"2"}
    assert np.hypot(*(np.array(xy_m) - [item.xy_m for item in scans]).T).mean() < 3


def test_a_floor_that_was_never_surveyed_is_elsewhere(site):
    campus, judge = site
    assert np.mean([judge(item.scan.readings)[0] > 0 for item in scans_on(campus, 3)]) <= 0.05


def test_aps_that_are_never_heard_together_are_elsewhere(site):
    campus, judge = site
    pairs = zip(scans_on(campus, 1), scans_on(campus, 5))
    assert np.mean([judge([*a.scan.readings, *b.scan.readings])[0] > 0 for a, b in pairs]) <= 0.05


def test_a_radio_that_reports_only_its_loudest_aps_is_placed_and_not_elsewhere(site):
    campus, judge = site
    scans = scans_on(campus, 2)
    loudest = (sorted(item.scan.readings, key=lambda r: -r.rss_dbm)[:20] for item in scans)
    fits, floors, xy_m = zip(*map(judge, loudest))
    assert np.mean(np.less(fits, 0)) <= MAX_FALSE_ALARM_RATE and set(floors) == {"2"}
    assert np.hypot(*(np.array(xy_m) - [item.xy_m for item in scans]).T).mean() < 3


def test_a_missing_loud_ap_costs_more_than_a_faint_one(site):
    campus, judge = site
    costs = []
    for item in scans_on(campus, 2):
        readings = sorted(item.scan.readings, key=lambda reading: reading.rss_dbm)
        costs.append(judge(readings[4:])[0] - judge(readings[:-4])[0])
    assert np.mean(costs) > 4 * np.std(costs) / len(costs) ** 0.5


@pytest.mark.parametrize(
    "xy_m, share", [((11.5, 5.5), 1), ((11.5, 0.5), 0.5), ((23.5, 11.5), 0.25)]
)
def test_a_place_on_the_surveys_edge_stands_for_less_ground(xy_m, share):
    prints = to_fingerprints(simulated_survey(DemoSite().survey(1.0, 1)))
    trial = HeldOutScan(np.empty(0), np.empty(0), 0, np.array(xy_m), np.inf)
    assert inside_shares(prints, [trial], 0.5) == [share]


def test_a_tie_between_two_maps_does_not_hang_on_the_seed():
    survey = simulated_survey(DemoSite().survey(2.0, 12))
    prints, physical_aps = to_fingerprints(survey), np.arange(len(survey.aps))
    specs = [choose_spec(prints, physical_aps, hold_out(survey, seed), seed) for seed in range(3)]
    assert len({spec.position_power for spec in specs}) == 1
