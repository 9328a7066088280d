"""What a walk's motion adds to a survey: the way between waypoints, and east. All is simulated."""

import numpy as np
import pandas as pd
import pytest

from calibration.north import east_rad
from calibration.survey.read import read_survey

TIME_S = np.arange(0, 100.1, 0.5)
MARKED = np.arange(0, len(TIME_S), 20)


def true_way(seed):
    """It winds, and has a pause from 32 to 38 s."""
    rng = np.random.default_rng(seed)
    yaw_rad = rng.uniform(0, 6) + np.cumsum(rng.normal(0, 0.25, len(TIME_S)))
    return np.cumsum(0.6 * np.exp(1j * yaw_rad) * (abs(TIME_S - 35) > 3))


def walk(way, poses, floor="1", frame="", marked=MARKED):
    def rows(kind, time_s, **columns):
        return pd.DataFrame({"time_s": time_s, "kind": kind, **columns})

    marks = way[marked]
    odometry = {"odom_x_m": poses.real, "odom_y_m": poses.imag, "odom_yaw_rad": 0}
    return pd.concat(
        [
            rows("full", TIME_S, bssid="a", rss_dbm=-50 - TIME_S % 7),
            rows("waypoint", TIME_S[marked], x_m=marks.real, y_m=marks.imag, floor=floor),
            rows("motion", TIME_S, odom_frame=frame, **odometry)[~np.isnan(poses)],
        ]
    )


def read(tmp_path, *walks):
    pd.concat(w.assign(run=at) for at, w in enumerate(walks)).to_csv(
        tmp_path / "w.csv", index=False
    )
    return read_survey([tmp_path / "w.csv"])


def placed(tmp_path, *walks):
    return read(tmp_path, *walks).xy_m @ [1, 1j]


def lines(way):
    return np.interp(TIME_S, TIME_S[MARKED], way[MARKED])


def in_degrees(table):
    """At 60 degrees north, where a degree of longitude is half as long."""
    lon, lat = 10 + table.pop("x_m") / 55800, 60 + table.pop("y_m") / 111412
    return table.assign(longitude=lon, latitude=lat)


@pytest.mark.parametrize("seed", range(5))
def test_readings_follow_corners_and_pauses_in_any_frame(tmp_path, seed):
    ways = [true_way(seed), true_way(seed + 10)]
    drift = np.exp(1j * (seed + 0.004 * TIME_S))
    walks = [walk(way, 1.2 * np.cumsum(np.diff(way, prepend=0) * drift) + 50) for way in ways]
    xy = placed(tmp_path, *walks)
    assert np.abs(xy - np.concatenate(ways)).max() < 0.4 < np.abs(lines(ways[0]) - ways[0]).mean()
    assert xy[MARKED] == pytest.approx(ways[0][MARKED])
    assert xy[65:76] == pytest.approx(xy[70])


def test_so_they_do_in_degrees(tmp_path):
    way = true_way(0)
    xy = placed(tmp_path, in_degrees(walk(way, way * 1j)))
    assert np.abs(xy - xy[0] - (way - way[0])).max() < 0.1


@pytest.mark.parametrize(
    "fault",
    [
        lambda way: way + 6 * (TIME_S > 54),
        lambda way: way + 40 * (TIME_S == 54),
        lambda way: np.where(abs(TIME_S - 55) < 3, np.nan, way),
        lambda way: np.cumsum(np.diff(way, prepend=0) * np.where(abs(TIME_S - 55) < 4.5, 0.1, 1)),
    ],
    ids=["jump", "spike", "silence", "missed steps"],
)
def test_a_leg_with_bad_motion_is_a_straight_line_and_spoils_no_other(tmp_path, fault):
    way, bad = true_way(1), abs(TIME_S - 55) < 5
    xy = placed(tmp_path, walk(way, fault(way)))
    assert xy == pytest.approx(np.where(bad, lines(way), way), abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_motion_that_does_not_predict_the_waypoints_is_not_used(tmp_path, seed):
    way = true_way(seed)
    for poses in true_way(seed + 10), way.conj(), way * 0:
        assert placed(tmp_path, walk(way, poses)) == pytest.approx(lines(way))


def test_nor_is_motion_that_two_waypoints_cannot_check(tmp_path):
    way = true_way(0)
    xy = placed(tmp_path, walk(way, way, marked=[0, 100]))
    assert xy[:101] == pytest.approx(np.linspace(way[0], way[100], 101))


def compass_walk(seed, floor, east, **options):
    way = true_way(seed)
    return walk(way, way * np.exp(-1j * east), floor, "enu", **options)


def test_floors_are_pooled_only_where_they_agree_on_east(tmp_path):
    survey = read(
        tmp_path,
        compass_walk(0, "1", 0.5),
        compass_walk(1, "2", 0.7, marked=MARKED[:3]),
        compass_walk(2, "3", -3.0),
        compass_walk(3, "4", 2.0, marked=MARKED[:3]),
        walk(true_way(4), true_way(4), "5"),
    )
    pooled = pytest.approx(0.54, abs=0.02)
    assert east_rad(survey) == [pooled, pooled, pytest.approx(-3), None, None]


def test_a_compass_that_points_anywhere_gives_no_east(tmp_path):
    walks = [compass_walk(seed, "1", 2.0 * seed) for seed in range(3)]
    assert east_rad(read(tmp_path, *walks)) == [None]
