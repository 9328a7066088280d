from dataclasses import replace

import numpy as np
import pytest

from benchmarks.office import simulated_survey
from benchmarks.scenarios import shifted
from calibration.cleaning.devices import align_devices
from calibration.cleaning.moved_aps import drop_readings_before_moves
from calibration.cleaning.scale import check_scale, check_test_scale
from calibration.simulated_office import DemoSite
from calibration.survey import limits
from calibration.survey.model import combine
from calibration.survey.read import read_survey
from edge.errors import InputError
from edge.logs import limits as file_limits
from tests.calibration.cleaning.sites import Site
from tests.calibration.survey.test_read import TABLE, read


@pytest.fixture(scope="module")
def runs():
    """Two surveys of one site, on grids that do not coincide."""
    site = DemoSite()
    return [simulated_survey(site.survey(spacing_m, 4)) for spacing_m in (2.0, 2.5)]


def newest_only(survey, say):
    return drop_readings_before_moves(survey, np.zeros(len(survey.aps), bool), say)


def labelled(survey, **labels):
    return replace(survey, scans=survey.scans.assign(**labels))


def test_a_second_device_is_aligned_to_the_first(runs):
    said, clean = [], combine(runs)
    aligned = align_devices(
        combine([runs[0], labelled(shifted(runs[1], 4, -9), device="b")]), said.append
    )
    left = (aligned.readings - clean.readings)[["range_m", "rss_dbm"]].abs().max()
    assert left["range_m"] < 0.3 and left["rss_dbm"] < 1.5 and "'b' reads +" in said[0]


@pytest.mark.parametrize("newest", [0, 1])
def test_the_newest_run_of_a_moved_ap_is_preferred(runs, newest):
    names = [f"2026010{1 + (run == newest)}T000000Z-ab" for run in (0, 1)]
    moved, said = shifted(runs[1], 7, -12, ap=2), []
    both = combine([labelled(runs[0], run=names[0]), labelled(moved, run=names[1])])
    kept = newest_only(both, said.append)
    ap = both.aps.index(moved.aps[2])
    own = kept.readings["ap"] == ap
    assert set(kept.scans["run"][kept.readings["scan"][own]]) == {names[newest]}
    assert (~own).sum() == (both.readings["ap"] != ap).sum()
    assert len(said) == 1 and moved.aps[2] in said[0]


def test_runs_that_agree_are_left_alone(runs, data):
    walks = read_survey(sorted((data / "office-walks").glob("survey_*.csv")))
    for survey in combine(runs), walks:
        assert len(newest_only(survey, print).readings) == len(survey.readings)


@pytest.mark.parametrize("room", ["office", "lecture_theatre", "corridor"])
def test_a_forgotten_scale_is_caught(data, room):
    path = data / f"rtt-rooms/{room}_train.csv"
    check_scale(read_survey([path], 0.6))
    for scale_m in 1.0, 0.06:
        with pytest.raises(InputError, match="--scale"):
            check_scale(read_survey([path], scale_m))


def test_a_test_file_in_other_units_is_caught_but_bad_fixes_are_not():
    rng = np.random.default_rng(0)
    truth_m = rng.uniform(0, 20, (50, 2))
    check_test_scale(truth_m, rng.uniform(0, 10, (50, 2)))
    with pytest.raises(InputError, match=r"multiplied by 0\.6"):
        check_test_scale(truth_m / 0.6, truth_m + rng.normal(0, 0.3, (50, 2)))


@pytest.mark.parametrize(
    "limit, cause",
    [
        ("MAX_ROWS", "rows"),
        ("MAX_FILE_BYTES", "GiB"),
        ("MAX_APS", "APs"),
        ("MAX_EXTENT_M", "spans"),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(limits if hasattr(limits, limit) else file_limits, limit, 1)
    with pytest.raises(InputError, match=cause):
        read(tmp_path, TABLE)


def test_a_floor_column_that_holds_something_else_is_refused(tmp_path):
    rows = "".join(f"{n},a,-50,{n}\n" for n in range(201))
    with pytest.raises(InputError, match="201 floors"):
        read(tmp_path, "time_s,bssid,rss_dbm,floor\n" + rows)


def test_runs_of_one_point_each_are_compared_together(runs):
    def by_point(survey, day):
        names = [f"log {day}T{point:06}Z-ab" for point in survey.scans.index // 4]
        return labelled(survey, run=names)

    said, moved = [], shifted(runs[1], 7, -12, ap=2)
    newest_only(combine([by_point(runs[0], 20260101), by_point(moved, 20260301)]), said.append)
    assert len(said) == 1 and moved.aps[2] in said[0]


def test_a_chain_of_devices_is_aligned_and_one_that_barely_overlaps_is_left_alone():
    site, said = Site("floor", seed=0), []
    spans_m = {"a": (0, 40), "b": (28, 60), "c": (48, 80)}
    parts = [
        site.survey(site.grid_m[(low <= site.grid_m[:, 0]) & (site.grid_m[:, 0] <= high)])
        for low, high in spans_m.values()
    ]
    parts.append(site.survey(site.grid_m[:1]))
    offsets_db = {"a": 0, "b": -6, "c": 5, "d": -9}
    read = [
        labelled(shifted(part, 0, offset_db), device=name)
        for part, (name, offset_db) in zip(parts, offsets_db.items())
    ]
    survey = combine(read)
    left_db = (align_devices(survey, said.append).readings - combine(parts).readings)["rss_dbm"]
    left_db = left_db.groupby(survey.scans["device"].to_numpy()[survey.readings["scan"]]).mean()
    assert left_db[["a", "b", "c"]].abs().max() < 1.5 and left_db["d"] == -9
    assert "'d' shares too few places" in said[-1]
