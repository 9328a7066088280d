import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.places import group_places

POINTS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(-40, 40), st.integers(-40, 40)), min_size=1
)


@given(POINTS, st.floats(0, 5), st.sampled_from([0.0, 4e6]))
def test_a_place_lies_on_one_floor_around_one_of_its_points(points, radius_m, origin_m):
    floor, xy_m = np.array(points)[:, 0], np.array(points)[:, 1:] / 4 + origin_m
    place = group_places(floor, xy_m, radius_m)
    assert set(place) == set(range(place.max() + 1))
    for one in set(place):
        own_m = xy_m[place == one]
        apart_m = np.linalg.norm(own_m[:, None] - own_m, axis=2)
        assert len(set(floor[place == one])) == 1 and apart_m.max(axis=1).min() <= radius_m + 1e-6
    assert (group_places(floor[::-1], xy_m[::-1], radius_m)[::-1] == place).all()


def test_the_heaviest_point_gathers_its_neighbours_on_both_sides():
    floor, xy_m = np.zeros(3, int), np.array([[0, 0], [1, 0], [2, 0]], float)
    assert group_places(floor, xy_m, 1.2).tolist() == [0, 0, 1]
    assert group_places(floor, xy_m, 1.2, np.array([1, 5, 1])).tolist() == [0, 0, 0]
