from dataclasses import replace

import numpy as np
import pytest

from benchmarks.office import simulated_survey
from calibration.cleaning.mistyped_places import drop_mistyped_places
from calibration.simulated_office import DemoSite
from calibration.survey.model import combine
from edge.scan import RANGE, RSS
from tests.calibration.cleaning.sites import Site


@pytest.fixture(scope="module")
def survey():
    return simulated_survey(DemoSite().survey(2.0, 4))


def mistyped(survey, ys_m):
    rows = (survey.scans["x_m"] == 13) & survey.scans["y_m"].isin(ys_m)
    scans = survey.scans.assign(x_m=survey.scans["x_m"].mask(rows, 130))
    return replace(survey, scans=scans), rows.to_numpy()


@pytest.mark.parametrize("ys_m", [[], [5], [3, 5]])
@pytest.mark.parametrize("missing", [RANGE, RSS])
def test_mistyped_places_are_named_and_left_out(survey, missing, ys_m):
    said, (wrong, rows) = [], mistyped(survey.without(missing), ys_m)
    kept = drop_mistyped_places(wrong, said.append)
    assert np.array_equal(kept.xy_m, survey.xy_m[~rows])
    assert len(said) == len(ys_m) and all("(130.0, " in line for line in said)


def test_a_place_that_really_is_far_away_is_kept(survey):
    far, rows = mistyped(survey, [5])
    readings = far.readings.copy()
    readings.loc[rows[readings["scan"]], RSS] -= 25
    assert len(drop_mistyped_places(replace(far, readings=readings), print).scans) == len(rows)


def test_short_separate_walks_are_not_mistyped():
    site = Site("floor", 0)
    along_m = np.column_stack([np.arange(0, 6, 2.0), np.zeros(3)])
    paths_m = [
        site.grid_m[site.grid_m[:, 0] < 35],
        *(along_m + at_m for at_m in [(70, 2), (72, 38)]),
    ]
    walks = combine([site.survey(path_m) for path_m in paths_m])
    assert len(drop_mistyped_places(walks, print).scans) == len(walks.scans)
