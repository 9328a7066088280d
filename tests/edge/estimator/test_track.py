from hypothesis import given
from hypothesis import strategies as st

from edge.estimator.track import Track
from edge.fix import Position


def smoothed_x_m(xs_m, gap_s, variance_m2):
    track = Track()
    for at, x_m in enumerate(xs_m):
        position = track.smoothed(at * gap_s, Position(x_m, 0, variance_m2, 0, variance_m2))
        track.put(at * gap_s, position, 5, None, gap_s)
    return position.x_m


@given(st.floats(0.2, 30), st.floats(0.1, 500))
def test_a_walk_is_trailed_by_under_a_second_however_wide_the_ellipse(gap_s, variance_m2):
    xs_m = [1.4 * gap_s * at for at in range(60)]
    assert xs_m[-1] - smoothed_x_m(xs_m, gap_s, variance_m2) < 1.4


def test_the_jitter_of_quick_scans_is_smoothed():
    assert abs(smoothed_x_m([1, -1] * 20, 0.2, 5.0)) < 0.25
