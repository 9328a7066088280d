import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.bundle.grid_map import ERROR_SPAN, ERROR_TABLE, FloorMap
from edge.estimator.refiner import Refiner
from edge.features.rolling import WINDOW_S, WINDOW_STEPS
from edge.fix import Position

ROUND = Position(5.0, 5.0, 0.1, 0.0, 0.1)


def new_refiner(deviation=0.1, gain=1.0):
    """On a 10 m square whose one channel reads x, and so says nothing of y."""
    xy_m = 0.2 * np.indices((51, 51)).reshape(2, -1).T
    floor_map = FloorMap(
        np.array([0, 0, 0.2]),
        np.arange(len(xy_m)).reshape(51, 51),
        xy_m,
        np.zeros(len(xy_m)),
        xy_m.T[:1].copy(),
        np.full((1, len(xy_m)), deviation),
        -0.5 * np.linspace(-ERROR_SPAN, ERROR_SPAN, ERROR_TABLE)[None] ** 2,
        np.zeros(1),
    )
    return Refiner(floor_map, gain)


def refined(position, reading, deviation=0.1, gain=1.0):
    refiner = new_refiner(deviation, gain)
    refiner.follow(position, 1.0)
    refiner.measure(np.array([0]), np.array([reading]))
    return refiner.corrected(position)


def test_the_ellipse_widens_only_where_the_map_is_unsure():
    position = refined(ROUND, 5.0)
    assert position[:2] == pytest.approx((5, 5), abs=1e-3)
    assert position.xx_m2 == pytest.approx(0.1) and position.yy_m2 > 0.15


def test_a_map_that_disagrees_moves_the_fix_half_way_and_stretches_the_ellipse():
    position = refined(ROUND, 5.8)
    assert position.x_m == pytest.approx(5.4, abs=0.02)
    assert position.xx_m2 == pytest.approx((0.1 + 0.4**2 + 0.1**2) / 2, abs=0.01)


def test_the_gain_scales_the_share_of_the_map():
    plain, scaled = (refined(ROUND, 5.0, gain=gain).yy_m2 - ROUND.yy_m2 / 2 for gain in (1, 3))
    assert scaled == pytest.approx(3 * plain)


@given(st.floats(-2, 12), st.floats(0.003, 30), st.floats(-50, 50), st.floats(0.001, 5))
def test_the_ellipse_never_narrows_in_any_direction(x_m, variance_m2, reading, deviation):
    position = Position(x_m, 5.0, variance_m2, 0.9 * variance_m2, variance_m2)
    added_m2 = np.subtract(refined(position, reading, deviation), position)
    assert np.linalg.eigvalsh(added_m2[[2, 3, 3, 4]].reshape(2, 2)).min() > -1e-9


@pytest.mark.parametrize("gap_s", [0.2, 0.35, 0.5, 1, 2, 3, 5])
def test_trailing_medians_do_not_drag_a_moving_fix_back(gap_s):
    refiner, times_s = new_refiner(), np.arange(0, 7, gap_s)
    for time_s in times_s:
        position = ROUND._replace(x_m=1.5 + time_s)
        refiner.follow(position, time_s)
    window_s = times_s[times_s >= time_s - WINDOW_S][-WINDOW_STEPS:]
    refiner.measure(np.array([0]), np.array([1.5 + np.median(window_s)]))
    assert refiner.corrected(position).x_m == pytest.approx(position.x_m, abs=0.02)
