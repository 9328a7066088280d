import itertools
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.bundle.zones import FloorZones
from edge.estimator.smoother import Point
from edge.fix import Fix
from edge.site import Floor
from edge.track.rows import track_rows

# West of x = 0 and east of it, in cells of 1 cm.
HALVES = FloorZones([None, "west", "east"], -0.005 + 0j, 0.01, np.array([[1], [2]], np.uint8))
SITE = SimpleNamespace(floors=[Floor(None, None)], georeferences=[None], zones=[HALVES])


def points(xs_m):
    fixes = (Fix(None, "ok", None, float(x_m), 0.0, (0.25, 0.0, 0.25)) for x_m in xs_m)
    return [Point(0.2 * at, fix, True, False) for at, fix in enumerate(fixes)]


def zones(given_points):
    return [row.fix.zone for row in track_rows(SITE, given_points, "log", "run")]


def changes(values):
    return len(list(itertools.groupby(values))) - 1


def test_a_zone_changes_where_the_position_crossed():
    xs_m = np.arange(-4.95, 5, 0.1)
    assert zones(points(xs_m)) == ["west" if x_m < 0 else "east" for x_m in xs_m]


def test_a_walk_along_a_border_does_not_flicker():
    xs_m = np.random.RandomState(0).normal(0, 0.3, 500)
    assert changes(zones(points(xs_m))) <= changes(xs_m > 0) / 5


def test_a_jump_changes_the_zone_at_once():
    *before, last, after = points([-5, -5, 5])
    assert zones([*before, last._replace(ends=True), after]) == ["west", "west", "east"]


@given(st.lists(st.tuples(st.floats(-2, 2), st.booleans())))
def test_every_point_has_one_row_in_its_turn(drawn):
    own = [p._replace(ends=ends) for p, (_, ends) in zip(points(x for x, _ in drawn), drawn)]
    rows = list(track_rows(SITE, own, "log", "run"))
    assert [(row.time_s, row.fix.x_m) for row in rows] == [(p.time_s, p.fix.x_m) for p in own]
    assert np.diff([row.segment for row in rows]).tolist() == [p.ends for p in own[:-1]]
