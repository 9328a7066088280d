import os

import numpy as np
import pytest

from edge.errors import InputError
from edge.logs.reader import read_labelled, read_scan_log
from edge.logs.writer import LogWriter
from edge.scan import FULL, Motion, Reading, Scan
from edge.site import Floor, Place
from edge.tools.tap_survey import TapSurvey

GROUND = Floor(None, "G")


def scan(time_s):
    return Scan(time_s, FULL, [Reading(time_s, "ap1", -50.0), Reading(time_s, "ap2", -70.0)])


def hear(survey, *times_s):
    for time_s in times_s:
        survey.add([Motion(time_s, time_s, 0.0, 0.0), scan(time_s)], time_s)


def placed(path):
    return {reading.time_s: tuple(place[:3]) for place, reading in read_labelled(path)}


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "survey.csv")


def test_readings_are_placed_along_legs_and_never_between_walks(path):
    with LogWriter(path) as log:
        survey = TapSurvey(log)
        hear(survey, 5)
        survey.tap(Place(0, 0, "G"), 10)
        hear(survey, 12, 15)
        assert survey.tap(Place(10, 0, "G"), 20) == "10.0 m, with 2 scans."
        hear(survey, 23)
        survey.end()
        survey.add([scan(19)._replace(readings=[Reading(19, "late", -60.0)])], 24)
        hear(survey, 26)
        survey.tap(Place(50, 50, "G"), 30)
        hear(survey, 35)
        survey.tap(Place(50, 60, "G"), 40)
        survey.stand(Place(7, 8, "G"), 50, scans=2)
        hear(survey, 51, 52, 53)
        covered = survey.coverage(GROUND)
    expected = {12: (2, 0), 15: (5, 0), 19: (9, 0), 35: (50, 55), 51: (7, 8), 52: (7, 8)}
    assert placed(path) == {time_s: (*xy_m, "G") for time_s, xy_m in expected.items()}
    assert set(covered.heard_m) == set(expected.values())
    assert [leg.scans for leg in covered.legs] == [3, 1]
    assert sum(isinstance(event, Motion) for _, event in read_scan_log(path)) == 6


def test_a_resumed_survey_starts_a_new_walk_even_on_the_same_clock(path):
    for start_s in 0, 20:
        with LogWriter(path) as log:
            survey = TapSurvey(log)
            survey.tap(Place(start_s, 0, "G"), start_s)
            hear(survey, start_s + 5)
            survey.tap(Place(start_s + 10, 0, "G"), start_s + 10)
            hear(survey, start_s + 15)
    assert placed(path) == {5: (5, 0, "G"), 25: (25, 0, "G")}


def test_a_tap_is_synced_before_it_is_answered(path, monkeypatch):
    synced = []
    with LogWriter(path, sync=False) as log:
        monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_size))
        TapSurvey(log).tap(Place(1, 2, "G"), 3)
    assert synced == [os.path.getsize(path)]


def test_a_leg_of_over_a_minute_is_not_covered(path):
    with LogWriter(path) as log:
        survey = TapSurvey(log)
        survey.tap(Place(0, 0, "G"), 0)
        hear(survey, 30)
        assert "does not count" in survey.tap(Place(9, 0, "G"), 61)
        assert survey.coverage(GROUND).heard_m == []
    assert placed(path) == {}


@pytest.mark.parametrize(
    "place", [Place(float("nan"), 0, "G"), Place(0, 0, "=1+1"), Place(0, 0), Place(0, 0, "G", "B")]
)
def test_a_bad_tap_leaves_the_walk_going(path, place):
    with LogWriter(path) as log:
        survey = TapSurvey(log)
        survey.tap(Place(0, 0, "G"), 0)
        with pytest.raises(InputError):
            survey.tap(place, 1)
        assert len(survey.walk.taps) == 1


@pytest.mark.parametrize("seed", range(15))
def test_any_session_resumes_as_it_was_and_undoes_to_nothing(path, seed):
    random = np.random.RandomState(seed)
    floors = GROUND, Floor(None, "1")
    with LogWriter(path, sync=False) as log:
        survey = TapSurvey(log)
        for time_s in range(0, 400, 4):
            place = Place(*random.uniform(0, 50, 2), floors[int(random.rand() < 0.1)].floor)
            action = random.choice(["tap", "stand", "end", "undo"], p=[0.6, 0.1, 0.1, 0.2])
            arguments = {"tap": (place, time_s), "stand": (place, time_s, 2)}.get(action, ())
            getattr(survey, action)(*arguments)
            hear(survey, time_s + 2)
        covered = [survey.coverage(floor) for floor in floors]
    heard_m = sorted(xy_m for floor in covered for xy_m in floor.heard_m)
    np.testing.assert_allclose(sorted(place[:2] for place in placed(path).values()), heard_m)
    with LogWriter(path) as log:
        survey = TapSurvey(log)
        assert [survey.coverage(floor) for floor in floors] == covered
        while survey.pieces:
            survey.undo()
        assert list(log.rows()) == []
