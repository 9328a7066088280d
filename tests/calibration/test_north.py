"""East on a site with a georeference, where compasses point to magnetic north. All is simulated."""

import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.office import simulated_survey
from calibration.north import east_rad
from calibration.simulated_office import DemoSite
from calibration.survey.ap_file import ApFile
from calibration.train import Recipe
from edge.bundle.archive import Bundle
from edge.scan import ENU
from edge.site import Georeference
from export.pipeline import train_site
from tests.calibration.survey.test_walked_motion import compass_walk, read, true_way
from tests.calibration.survey.test_walked_motion import walk as survey_walk
from tests.edge.estimator.damage import by_rss, errors_m, laps
from tests.edge.estimator.test_motion import follow, odometry, path_m  # noqa: F401

# Minneapolis, Seattle and Bangor, by their declination in degrees, clockwise from true north.
PLACES = {
    0: Georeference(45.0, -93.3),
    15: Georeference(47.6, -122.3),
    -15: Georeference(44.8, -68.8),
}


def surveyed(tmp_path, frame, compass_east_rad=None):
    way, blind = true_way(0), compass_east_rad is None
    table = survey_walk(way, way) if blind else compass_walk(0, "1", compass_east_rad)
    return replace(read(tmp_path, table), georeference=frame)


def test_the_walks_are_believed_before_a_georeference(tmp_path):
    assert east_rad(surveyed(tmp_path, PLACES[15], 0.2)) == [pytest.approx(0.2, abs=1e-3)]


def test_directions_either_side_of_a_half_turn_agree(tmp_path):
    survey = surveyed(tmp_path, PLACES[0]._replace(east_rad=3.1), -3.1)
    assert east_rad(survey, say=pytest.fail) == [pytest.approx(-3.1, abs=1e-3)]


def test_walks_far_from_a_georeference_give_way_to_it_with_one_note(tmp_path):
    walks = [
        compass_walk(0, "1", math.pi / 2),
        compass_walk(1, "2", -0.6),
        compass_walk(2, "3", 0.3),
    ]
    survey, said = replace(read(tmp_path, *walks), georeference=PLACES[0]), []
    assert east_rad(survey, say=said.append) == pytest.approx([0, 0, 0.3], abs=0.01)
    assert len(said) == 1 and "floor 1" in said[0] and "floor 2" in said[0]
    assert "floor 3" not in said[0]
    assert east_rad(survey, say=pytest.fail, known_rad=[1.0, 0.0, None])[:2] == [1.0, 0.0]


def test_training_says_so_once(tmp_path):
    survey, said = simulated_survey(DemoSite().survey(4.0, 3)), []
    walked = surveyed(tmp_path, None, math.pi / 2)
    survey = replace(survey, waypoints=walked.waypoints, motion=walked.motion)
    survey = replace(survey, georeference=PLACES[0])
    bundle = train_site(survey, ApFile(), Recipe(updates=2), said.append).bundle
    assert bundle.east_rad == [pytest.approx(0, abs=0.01)]
    assert sum("compass" in note for note in said) == 1


def test_a_georeference_gives_no_east_by_a_magnetic_pole(tmp_path):
    assert east_rad(surveyed(tmp_path, Georeference(-64, 135))) == [None]


def mean_error_m(room, scans, true_m, easts_rad, compass_east_rad, seeds=range(4)):
    """With one scan in 30 s, as on a throttled phone, so that the steps decide it."""
    bundle = Bundle(room.manifest | {"east_rad": easts_rad}, room.files)
    motions = odometry(true_m, compass_east_rad, ENU)
    return np.mean([errors_m(follow(bundle, scans, motions, 150, seed), true_m) for seed in seeds])


@pytest.mark.parametrize("walked", [True, False], ids=["walks", "georeference alone"])
def test_declination_adds_no_error(tmp_path, room, walk, path_m, walked):  # noqa: F811
    scans, error_m = by_rss(laps(walk, 2)), {}
    for declination_deg, frame in PLACES.items():
        compass_east_rad = -math.radians(declination_deg)
        easts_rad = east_rad(surveyed(tmp_path, frame, compass_east_rad if walked else None))
        error_m[declination_deg] = mean_error_m(room, scans, path_m, easts_rad, compass_east_rad)
    assert [error_m[15], error_m[-15]] == pytest.approx([error_m[0]] * 2, rel=0.05)
