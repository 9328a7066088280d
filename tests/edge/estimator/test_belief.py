import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.constants import FLOOR_BOUND, SURE_PROBABILITY
from edge.estimator.belief import Belief
from edge.estimator.position import Position, blend

GAPS_S = st.floats(0.2, 30)


def at(x_m, variance_m2=5.0):
    return Position(x_m, 0.0, variance_m2, 0.0, variance_m2)


def voted(floors, gap_s):
    """Each scan is sure of its floor."""
    belief, seen = Belief(), []
    for count, floor in enumerate(floors):
        belief.see_levels(count * gap_s, {floor: (0.0, at(0))}, count * gap_s)
        seen.append((belief.floor, belief.floor_probability > SURE_PROBABILITY))
    return seen


@given(st.integers(1, 9), st.floats(0.2, 0.25))
def test_one_wild_scan_of_a_quick_radio_does_not_change_the_floor(before, gap_s):
    seen = voted([1] * before + [2, 1], gap_s)
    assert seen[-2:] == [(1, False), (1, True)]


@given(st.lists(st.integers(0, 3), max_size=8), GAPS_S)
def test_three_scans_always_do(past, gap_s):
    seen = voted([*past, 4, 4, 4], gap_s)
    assert seen[-1] == (4, True)


def test_a_repeated_scan_does_not_add_up_to_certainty_of_the_floor():
    belief = Belief()
    for count in range(5):
        belief.see_levels(0.2 * count, {0: (0.0, None), 1: (-1.0, None)}, 0.2 * count)
    assert belief.floor == 0 and belief.floor_probability < 0.8


def followed(xs_m, gap_s, variance_m2):
    belief = Belief()
    for count, x_m in enumerate(xs_m):
        belief.see_levels(count * gap_s, {0: (0.0, at(x_m, variance_m2))}, count * gap_s)
    belief.elsewhere = 0
    return belief.position()


@given(GAPS_S, st.floats(0.1, 100))
def test_a_walk_is_trailed_by_under_half_a_deviation(gap_s, variance_m2):
    xs_m = [1.4 * gap_s * count for count in range(100)]
    assert abs(xs_m[-1] - followed(xs_m, gap_s, variance_m2).x_m) < 0.5 * variance_m2**0.5


def test_the_jitter_of_quick_scans_is_smoothed():
    assert abs(followed([1, -1] * 20, 0.2, 5.0).x_m) < 0.3


@given(GAPS_S, st.floats(0.1, 100))
def test_standing_gives_no_false_confidence(gap_s, variance_m2):
    assert followed([0] * 300, gap_s, variance_m2).xx_m2 > variance_m2 / 4


def test_a_late_reading_is_applied_where_the_receiver_then_was():
    def x_m(late_s):
        belief = Belief()
        for time_s in range(0, 60, 2):
            belief.see_levels(time_s, {0: (0.0, at(1.4 * (time_s - 1.5), 1.0))}, time_s - late_s)
        return belief.position().x_m

    assert abs(x_m(1.5) - 1.4 * 58) < 0.6 * abs(x_m(0) - 1.4 * 58)


@given(st.lists(st.floats(-20, 3), max_size=30), GAPS_S)
def test_being_elsewhere_is_noticed_and_forgotten_within_three_scans(past, gap_s):
    belief = Belief()
    for count, fit in enumerate([*past, -5, -5, -5]):
        belief.see_fit(count * gap_s, fit)
    assert belief.elsewhere > 0.5
    for later in range(1, 4):
        belief.see_fit((count + later) * gap_s, 3)
    assert belief.elsewhere < 0.5


SEEN = st.tuples(st.floats(-1e3, 1e3), st.floats(0.003, 1e4), st.floats(-0.95, 0.95))


@given(
    st.lists(
        st.tuples(
            st.floats(0, 170), st.integers(0, 5), st.floats(-FLOOR_BOUND, 0), SEEN, st.booleans()
        ),
        min_size=1,
    )
)
def test_any_measurements_leave_a_proper_belief(events):
    belief, time_s = Belief(), 1.7e9
    for gap_s, floor, charge, (x_m, variance_m2, tilt), ranged in events:
        time_s += gap_s
        seen = Position(x_m, 4.9e6, variance_m2, tilt * variance_m2, variance_m2)
        if ranged:
            belief.see_ranges(time_s, belief.floor or 0, seen)
        else:
            belief.see_levels(time_s, {floor: (0.0, seen), floor + 1: (charge, None)}, time_s - 1)
        assert math.fsum(track.weight for track in belief.tracks) == pytest.approx(1)
        _, _, xx, xy, yy = belief.position() or at(0)
        assert xx > 0 and xx * yy > xy * xy


def test_a_blend_is_as_wide_as_the_two_disagree():
    np.testing.assert_allclose(blend(at(0, 1), at(4, 3), 0.5), (2, 0, 6, 0, 2))
