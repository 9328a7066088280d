from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.office import simulated_survey
from calibration.evaluation.held_out import hold_out
from calibration.evaluation.scores import localize, score
from calibration.simulated_office import DemoSite
from calibration.survey.model import scan_places
from calibration.survey.read import read_survey
from tests.support import new_localizer


@pytest.fixture(scope="module")
def survey():
    return simulated_survey(DemoSite(floors=2).survey(1.0, 3))


def labelled(survey, **columns):
    return replace(survey, scans=survey.scans.assign(**columns))


@settings(max_examples=5)
@given(st.integers(0, 99))
def test_a_standing_survey_holds_out_whole_areas_of_every_floor(survey, seed):
    fold, floor = hold_out(survey, seed)[0], survey.scans["floor"]
    area = np.column_stack([floor, (survey.xy_m - survey.xy_m.min(axis=0)) // 2.5])
    assert not set(map(tuple, area[fold.held])) & set(map(tuple, area[~fold.held]))
    assert np.bincount(floor, fold.held) / np.bincount(floor) == pytest.approx(0.2, abs=0.07)


def test_walks_are_held_out_whole_and_scored_only_near_the_rest(survey):
    x_m = survey.xy_m[:, 0]
    walk = 100 * survey.scans["floor"].to_numpy() + np.where(x_m < 14, x_m // 1, 14).astype(int)
    folds = [f for seed in range(4) for f in hold_out(labelled(survey, sequence=walk), seed)]
    assert all(not set(walk[fold.held]) & set(walk[~fold.held]) for fold in folds)
    assert any(fold.held[x_m > 18].any() for fold in folds)
    assert not any(fold.tried[x_m > 18].any() for fold in folds)


def test_scans_are_scored_on_a_device_and_at_a_place_that_training_never_saw(survey):
    device, place = np.array(list("abc"))[np.arange(len(survey.scans)) % 3], scan_places(survey)
    for fold in hold_out(labelled(survey, device=device), 0):
        assert fold.tried.any() and not set(device[fold.tried]) & set(device[~fold.held])
        assert not set(place[fold.tried]) & set(place[~fold.held])


def test_the_figure_in_the_bundle_is_no_better_than_a_new_walk_s(trained, room):
    walk, figure = read_survey([trained / "room_walk.csv"]), room.manifest["validation"]
    assert 0.9 < figure["mean_m"] / score(localize(new_localizer(room), walk), walk)["mean_m"] < 2.5
    assert "another day and another device will be worse" in figure["method"]
