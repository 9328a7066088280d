import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.fix import Position
from edge.floor_map import ERROR_SPAN, ERROR_TABLE, FloorMap
from edge.refiner import Refiner

ROUND = Position(5.0, 5.0, 0.1, 0.0, 0.1)


def refined(position, reading, deviation=0.1, gain=1.0):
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
    )
    refiner = Refiner(floor_map, gain)
    refiner.follow(position, 1.0)
    refiner.measure(position, np.array([0]), np.array([reading]))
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
