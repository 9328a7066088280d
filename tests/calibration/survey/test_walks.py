"""Walks: where their readings are put, and where they are scored. All inputs are invented."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibration.evaluation.scores import fixes_and_truths
from calibration.radio_map.steps import to_steps
from calibration.survey.read import read_survey
from calibration.survey.tables import TableReader
from calibration.survey.write import write_scan_log
from edge.errors import InputError
from edge.fix import Fix
from tests.edge.logs.test_loggers import SENSOR_LOG, TRACE, T, saved

HEADER = "time_s,scan,kind,bssid,rss_dbm,x_m,y_m,floor,run\n"


def walk_log(waypoints, times_s, run=""):
    """Waypoints are (time, x, floor). Each scan hears `a` at its time, and `b` 2 s before."""
    rows = [f"{t},,waypoint,,,{x_m},0,{floor},{run}\n" for t, x_m, floor in waypoints]
    rows += [
        f"{t - early},{t},,{ap},-50,,,,{run}\n"
        for t in times_s
        for ap, early in (("a", 0), ("b", 2))
    ]
    return "".join(rows)


def read(tmp_path, *texts, said=None, **options):
    paths = [saved(tmp_path, text, f"{at}.csv") for at, text in enumerate(texts)]
    reader = TableReader(say=([] if said is None else said).append)
    return read_survey(paths, reader=reader, **options)


class Listener:
    """Answers with the time of the newest scan that it was given since its reset, as x."""

    def reset(self):
        self.newest_s = None

    def update(self, scans, now_s):
        self.newest_s = scans[-1].time_s if scans else self.newest_s
        return Fix(now_s, "ok", x_m=self.newest_s)


def test_each_reading_of_a_trace_lies_where_it_was_seen(tmp_path):
    survey = read(tmp_path, TRACE)
    assert survey.readings["x_m"].tolist() == pytest.approx([12, 13, 15.5])  # none is cached
    assert survey.xy_m == pytest.approx(np.array([[14, 5], [16, 5]]))
    assert survey.floors == ((None, "B1"),) and set(survey.scans["device"]) == {"Acme One"}
    assert survey.waypoints["time_s"].tolist() == [T, T + 10]
    steps = to_steps(survey, np.arange(2), ["rss_dbm"])
    assert steps.xy_m[:, 0] == pytest.approx([12.5, 15.5])


def test_rows_with_positions_of_their_own_keep_them(tmp_path):
    survey = read(
        tmp_path, HEADER + "1,1,,a,-50,1,0,1,\n2,1,,c,-50,,,1,\n3,1,,b,-50,3,0,1,\n", scale_m=2
    )
    assert survey.readings["x_m"].tolist() == [2, 6, 6] and survey.xy_m.tolist() == [[6, 0]]


def test_nothing_is_placed_across_floors_gaps_or_runs(tmp_path):
    waypoints = [(0, 0, 1), (10, 10, 1), (20, 20, 2), (30, 30, 2), (130, 0, 2), (140, 10, 2)]
    text = HEADER + walk_log(waypoints, [-5, 5, 15, 20, 25, 80, 135, 150])
    text += walk_log([(200, 0, 3)], [160], "other")
    said = []
    survey = read(tmp_path, text, said=said)
    assert survey.scans[["time_s", "x_m", "floor"]].to_numpy().tolist() == [
        [5, 5, 0],
        [20, 20, 1],
        [25, 25, 1],
        [135, 5, 1],
    ]
    assert survey.readings["x_m"].tolist() == [3, 5, 20, 23, 25, 3, 5]
    assert len(survey.floors) == 2 and len(survey.waypoints) == 6
    assert len(said) == 1 and said[0].startswith("Left out 5 of 9 scans")


def test_a_walk_with_no_scans_does_not_stop_the_others(tmp_path):
    said, silent = [], TRACE.replace("TYPE_WIFI", "TYPE_BLUE")
    assert len(read(tmp_path, silent, TRACE, said=said).scans) == 2
    assert "1 file(s) with no Wi-Fi scan" in said[0]


@pytest.mark.parametrize(
    "text, cause",
    [
        (HEADER + walk_log([(0, 0, 1), (9, "", 1)], [5]), "line 3: a waypoint needs x_m and y_m"),
        (HEADER + walk_log([(0, 0, 1), (9, 9, "")], [3]), "line 3: floor is missing"),
        (HEADER + walk_log([(0, 0, 1), (99, 9, 1)], [50]), "no scan is between two waypoints"),
        (HEADER + walk_log([(0, 0, 1), (9, 9, 1)], []), "has no Wi-Fi scans"),
        (HEADER + "0,,waypoint,a,-50,1,1,1,\n1,,,a,-50,,,,\n", "line 2: a waypoint cannot"),
        (SENSOR_LOG.replace("41.00000000;12.50000000", "0.0;0.0"), "line 10: every POSI is at 0"),
    ],
)
def test_a_walk_that_cannot_be_placed_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_walk_is_asked_at_its_waypoints_with_only_the_past(tmp_path):
    walk = HEADER + walk_log([(0, 0, 1), (10, 1, 1), (20, 2, 2), (30, 3, 2)], [5, 10, 15, 21, 35])
    still = HEADER + "1,,,a,-50,7,0,1,\n"
    survey = read(tmp_path, walk, still, walk, keep_unplaced=True)
    fixes, truths = fixes_and_truths(Listener(), survey)
    asked = [(10, 10), (20, 15), (30, 21)]  # the scan at 15 s has no position, yet it was heard
    assert [(fix.time_s, fix.x_m) for fix in fixes] == [*asked, (1, 1), *asked]
    assert truths["x_m"].tolist() == [1, 2, 3, 7, 1, 2, 3]
    assert truths["floor"].tolist() == [0, 1, 1, 0, 0, 1, 1]
    piece = survey.select(survey.scans.eval("sequence == 2 and 12 < time_s < 25").to_numpy())
    assert fixes_and_truths(Listener(), piece)[1]["time_s"].tolist() == [20, 30]


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 150), st.integers(0, 9), st.sampled_from("112")), min_size=2),
    st.lists(st.integers(0, 150), min_size=1, max_size=12, unique=True),
)
def test_convert_loses_nothing_of_a_walk(tmp_path, waypoints, times_s):
    text = HEADER + walk_log(waypoints, sorted({*times_s, waypoints[0][0]}))
    write_scan_log(read(tmp_path, text, keep_unplaced=True), str(tmp_path / "out.csv"))
    for keep in (True, False):
        before = read(tmp_path, text, keep_unplaced=keep)
        after = read_survey([tmp_path / "out.csv"], keep_unplaced=keep)
        assert (after.aps, after.floors) == (before.aps, before.floors)
        for table in ("scans", "readings", "waypoints"):
            ours, theirs = (getattr(one, table).select_dtypes("number") for one in (after, before))
            pd.testing.assert_frame_equal(ours, theirs, atol=1e-6)
