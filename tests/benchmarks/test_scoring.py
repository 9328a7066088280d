"""What the results rest on: the integrity figures, and baselines that are right and causal."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from benchmarks.accuracy import integrity
from benchmarks.baselines.ekf import Ekf, EkfSettings
from benchmarks.baselines.history import POOLINGS, DenseScans, Estimates, smoothed
from benchmarks.baselines.knn import Knn, Neighbours
from benchmarks.baselines.others import Multilateration
from benchmarks.damage import shifted
from benchmarks.office import simulated_survey
from calibration.simulated_office import DemoSite

PLAIN = {"cell_m": 0, "window_s": 0, "pooling": "mean", "m_per_db": 1}
PLAIN.update(levels="linear", ranges="linear")


def random_rows(seed=0):
    """Two sequences of 20 scans, a second apart, that hear about half of 12 APs."""
    rng = np.random.default_rng(seed)
    strengths = rng.uniform(5, 70, (40, 12)) * (rng.random((40, 12)) < 0.5)
    scans = pd.DataFrame(rng.uniform(0, 9, (40, 2)), columns=["x_m", "y_m"])
    scans = scans.assign(sequence=np.arange(40) // 20, time_s=np.arange(40) % 20.0, floor=0)
    return DenseScans(strengths, np.zeros(12, bool), scans)


def test_a_wrong_floor_is_wrong_and_only_right_fixes_can_be_false_alarms():
    rows = pd.DataFrame(
        [
            (True, 1.0, False),
            (False, 1.0, False),
            (True, 1.0, True),
            (True, 4.0, False),
            (False, 4.0, False),
            (False, np.nan, False),
        ],
        columns=["ok", "error_m", "wrong_floor"],
    )
    assert integrity(rows, 3.0) == {"bad_share": 2 / 6, "alarm_share": 1 / 2}
    assert integrity(rows[2:], 3.0)["alarm_share"] is None


@pytest.mark.parametrize(
    ("metric", "scipys"),
    [
        ("Manhattan", "cityblock"),
        ("Euclidean", "euclidean"),
        ("Sorensen", "braycurtis"),
        ("cosine", "cosine"),
    ],
)
def test_distances_are_scipys(metric, scipys):
    rows, queries = random_rows(), random_rows(1).strengths
    found = Knn(rows, np.ones(40, bool), dict(PLAIN, metric=metric)).neighbours(queries)
    expected = np.sort(cdist(queries, rows.strengths, scipys))
    assert found.distance == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("cell_m", [0, 2])
def test_held_out_scans_are_no_references(cell_m):
    rows, settings = random_rows(), dict(PLAIN, metric="Manhattan", cell_m=cell_m, window_s=5)
    keep = np.arange(40) < 20
    scans = rows.scans.assign(x_m=np.where(keep, rows.scans["x_m"], 99))
    found = Knn(replace(rows, scans=scans), keep, settings).neighbours(rows.strengths)
    assert found.xy_m.max() < 9


def test_the_position_comes_from_the_floor_that_wins_the_vote():
    xy_m = np.array([[[50.0, 0], [1, 0], [2, 0], [6, 0], [70, 0]]])
    near = Neighbours(np.array([[1.0, 2, 3, 4, 5]]), np.array([[0, 1, 1, 1, 1]]), xy_m)
    floor, found_m = near.estimates(k=3, power=0)
    assert (floor.tolist(), found_m.tolist()) == ([1], [[3, 0]])


@pytest.mark.parametrize("pooling", POOLINGS)
def test_history_is_the_past_of_the_same_sequence(pooling):
    rows = random_rows()
    past = pd.DataFrame(rows.strengths[20:24])
    heard = past.where(past > 0)
    expected = {
        "mean": past.mean(),
        "mean of those heard": heard.mean(),
        "median": heard.median(),
        "upper quartile": heard.quantile(0.75, interpolation="midpoint"),
    }[pooling]
    assert rows.recent(np.array([23]), 8, pooling)[0] == pytest.approx(expected.fillna(0).tolist())


def test_smoothing_uses_the_past_and_starts_again_with_each_sequence_and_floor():
    scans = pd.DataFrame({"sequence": [0, 0, 0, 0, 1], "time_s": [0.0, 1, 2, 3, 0]})
    found = Estimates(np.array([0, 0, 0, 1, 1]), np.outer([0, 2, 4, 6, 8], [1.0, 0]))
    assert smoothed(found, scans, 1.5).xy_m[:, 0].tolist() == [0, 1, 3, 6, 8]


@pytest.mark.parametrize("wheels", [False, True])
def test_the_ekf_follows_a_circle_better_than_multilateration(wheels):
    rng, aps_m = np.random.default_rng(0), np.array([0, 30, 30 + 20j, 20j])
    true_m = 15 + 10j + 8 * np.exp(1j * np.arange(600) * 0.025)
    ranges_m = abs(true_m[:, None] - aps_m) + rng.normal(0, 0.5, (600, 4))
    table = {"sequence": 0, "time_s": 0.2 * np.arange(600), "floor": 0}
    scans = pd.DataFrame(dict(table, x_m=true_m.real, y_m=true_m.imag))
    rows = DenseScans(60 - ranges_m, np.ones(4, bool), scans, far_m=60)
    settings = dict(PLAIN, aps_m=np.c_[aps_m.real, aps_m.imag], scale_m=1.5)
    lateration = Multilateration(rows, np.ones(600, bool), settings)
    # The wheels' frame is turned by two radians, which the filter is not told.
    steps = np.diff(true_m, prepend=true_m[0]) * np.exp(2j) if wheels else np.full(600, 0.2 + 0j)
    ekf = Ekf(lateration, EkfSettings(1e-4, 1e-5 if wheels else 0.03, 1.0, 0.5, 3.0))
    filtered_m, alone_m = (
        abs(xy_m @ [1, 1j] - true_m)[100:].mean()
        for xy_m in (ekf.positions_m(rows, steps), lateration.predict(rows.strengths).xy_m)
    )
    # Without wheels it averages about four scans, and with them over thirty.
    assert filtered_m < (0.3 if wheels else 0.7) * alone_m


def test_long_ranges_are_kept_whole():
    survey = shifted(simulated_survey(DemoSite().walk()), range_m=70, rss_db=0)
    rows = DenseScans.of(survey, survey)
    longest_m = (
        rows.far_m - rows.strengths[:, rows.ranged][rows.strengths[:, rows.ranged] > 0].min()
    )
    assert longest_m == pytest.approx(survey.readings["range_m"].max())
