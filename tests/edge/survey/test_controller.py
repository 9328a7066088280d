import os
import stat

import pytest

from edge.errors import DiskError, InputError
from edge.logs.reader import read_scan_log
from edge.logs.writer import LogWriter
from edge.scan import Motion, Reading
from edge.survey.actions import Unavailable
from tests.edge.survey.site import scan


def test_readings_are_placed_along_legs_and_never_between_walks(site):
    def hear(*times_s):
        for time_s in times_s:
            site.wait_until(time_s, Motion(time_s, time_s, 0.0, 0.0), scan(time_s))

    hear(5)
    site.tap(10, 0)
    hear(12, 15)
    assert site.tap(20, 10).message == "10.0 m, with 2 scans."
    hear(23)
    site.do("end")
    site.wait_until(24, scan(19)._replace(readings=[Reading(19, "late", -60.0)]))
    hear(26)
    site.tap(30, 50, 50)
    hear(35)
    site.tap(40, 50, 60)
    site.tap(50, 7, 8, "stand")
    hear(51, 52, 53)
    expected = {12: (2, 0), 15: (5, 0), 19: (9, 0), 35: (50, 55), 51: (7, 8), 52: (7, 8)}
    assert site.placed() == {time_s: (*xy_m, "G") for time_s, xy_m in expected.items()}
    assert set(map(tuple, site.covered()["places_m"])) == set(expected.values())
    assert sum(isinstance(event, Motion) for _, event in read_scan_log(site.log_path)) == 6


def test_a_resumed_survey_starts_a_new_walk_even_on_the_same_clock(site):
    for start_s in 0, 20:
        site.restart()
        site.tap(start_s, start_s), site.hear(start_s + 5)
        site.tap(start_s + 10, start_s + 10), site.hear(start_s + 15)
    assert site.placed() == {5: (5, 0, "G"), 25: (25, 0, "G")}


def test_a_tap_that_a_restart_held_up_still_ends_its_own_leg(site):
    site.tap(0, 0), site.hear(5)
    held = site.stamped("tap", 10, x_m=10, y_m=0)
    site.restart()
    site.hear(15)
    assert site.send(held).message == "10.0 m, with 1 scan."
    assert site.survey.state()["doing"] is None and site.placed() == {5: (5, 0, "G")}


def test_a_walk_that_a_restart_held_up_gets_the_scans_that_are_on_the_disk(site):
    site.tap(0, 0), site.hear(1), site.tap(2, 2)
    held = [site.stamped("end", 3)]
    for time_s in 4, 6:
        site.hear(time_s - 0.5)
        held.append(site.stamped("tap", time_s, x_m=10 * time_s, y_m=0))
    site.restart()
    assert not any(site.send(action).refused for action in held)
    assert site.placed() == {1: (1, 0, "G"), 5.5: (55, 0, "G")}


def test_a_robot_s_scans_cover_the_floor_but_are_no_points(site):
    for x_m in range(40):
        site.log.write(scan(x_m), {"x_m": x_m, "y_m": 0, "floor": "G"})
    site.restart()
    assert (len(site.covered()["places_m"]), site.covered()["points_m"]) == (40, [])
    assert site.survey.state()["way"] == "tap"


def test_a_corner_from_another_screen_goes_between_the_taps_around_it(site):
    site.tap(0, 0), site.hear(5)
    corner = site.stamped("tap", 10, x_m=10, y_m=0)
    site.hear(15), site.tap(20, 10, 10), site.do("end")
    site.send(corner)
    assert site.placed() == {5: (5, 0, "G"), 15: (10, 5, "G")}


def test_an_action_older_than_another_screen_s_walk_leaves_that_walk_alone(site):
    late = [site.stamped("tap", 1, x_m=1, y_m=1), site.stamped("end", 2)]
    site.tap(3, 0)
    assert [site.send(action).refused for action in late] == [True, False]
    assert site.survey.state()["doing"] == "tap" and len(site.taps()) == 1


def test_a_tap_is_synced_before_it_is_answered(site, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_size))
    site.tap(3, 1)
    assert synced == [os.path.getsize(site.log_path)]


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"x_m": float("nan")}, "must be a number"),
        ({"x_m": 202}, "off the plan"),
        ({"floor": "=1+1"}, "cannot be a label"),
        ({"plan": "older"}, "has changed"),
        ({"building": "B"}, "has changed"),
    ],
)
def test_a_refused_turn_breaks_the_walk_so_that_no_false_leg_follows(site, fields, cause):
    site.tap(0, 0), site.hear(5)
    answer = site.do("tap", 10, **dict({"x_m": 10, "y_m": 0}, **fields))
    assert answer.refused and cause in answer.message and "walk has ended" in answer.message
    site.hear(15), site.tap(20, 10, 10)
    assert site.placed() == {}


def test_only_stretches_with_scans_are_covered(site):
    site.tap(0, 0), site.hear(1, 2), site.tap(40, 40)
    assert site.covered()["legs_m"] == [[[0, 0], [5, 0]]]
    assert site.covered()["missed_m"] == [[[5, 0], [40, 0]]]
    site.do("end"), site.tap(50, 1, 1), site.tap(51, 2, 0)  # across the covered ground
    assert site.covered()["missed_m"][1:] == [[[1, 1], [2, 0]]]


def test_a_short_leg_between_two_scans_is_covered_and_a_long_one_is_not(site):
    site.tap(0, 0), site.hear(1), site.tap(2, 2), site.tap(3, 3), site.hear(4), site.tap(5, 5)
    site.tap(25, 25)
    assert site.covered()["missed_m"] == [[[5, 0], [25, 0]]]


def test_a_leg_of_over_a_minute_is_not_covered(site):
    site.tap(0, 0), site.hear(30)
    assert "does not count" in site.tap(61, 2).message
    assert site.covered()["legs_m"] == site.covered()["places_m"] == [] and site.placed() == {}


@pytest.mark.parametrize("interval_s, quiet_s", [(0.2, 3), (4, 12), (30, 90)])
def test_silence_is_the_headline_after_three_of_the_radio_s_intervals(site, interval_s, quiet_s):
    site.wait_until(7)
    assert site.survey.state()["headline"] == "No Wi-Fi scan for 7 s"
    site.hear(*(10 + interval_s * at for at in range(6)))
    alarms, last_s = [], site.clock.now_s()
    for after_s in quiet_s - 0.1, quiet_s + 0.1:
        site.wait_until(last_s + after_s, scan(last_s))  # a cached scan is silence too
        alarms.append(site.survey.state()["alarm"])
    assert alarms == [False, True]


def test_undo_takes_one_point_alone(site):
    site.tap(0, 0), site.tap(1, 1)
    site.tap(2, 5, kind="stand"), site.do("end")
    assert site.do("undo").message == "Removed the point with no scans on floor G."
    assert len(site.taps()) == 2
    for start_s in 10, 20:
        site.tap(start_s, 5, kind="stand"), site.hear(start_s + 1, start_s + 2)
    site.restart()
    site.do("undo")
    assert list(site.placed()) == [11, 12]


def test_what_was_undone_can_be_redone_after_a_restart_and_only_its_target_is_taken(site):
    site.tap(0, 0), site.hear(1), site.tap(2, 2), site.hear(3), site.tap(4, 4)
    before, stale = site.placed(), site.stamped("undo")
    assert site.do("undo").message == "Removed tap 3 of the walk on floor G."
    assert site.send(stale).refused and len(site.taps()) == 2
    site.do("undo"), site.do("undo"), site.restart()
    assert site.do("undo").refused and not site.taps()
    assert not any(site.do("redo").refused for _ in range(3)) and site.do("redo").refused
    assert site.placed() == before


@pytest.mark.parametrize("kind", ["tap", "stand"])
def test_a_new_tap_or_point_ends_redo(site, kind):
    site.tap(0, 0), site.tap(2, 2), site.do("undo")
    assert site.survey.state()["redo"]
    assert not site.do(kind, x_m=5, y_m=0, floor="G").refused
    assert not site.survey.state()["redo"]


def test_a_walk_goes_on_after_its_start_is_undone_and_redone(site):
    site.tap(0, 0), site.hear(1), site.do("undo"), site.hear(2), site.do("redo"), site.tap(4, 4)
    assert site.placed() == {1: (1, 0, "G"), 2: (2, 0, "G")}


def test_undo_reads_and_writes_only_the_end_of_a_long_log(site, monkeypatch):
    site.tap(0, 0), site.hear(*range(1, 500)), site.tap(500, 9), site.hear(501), site.tap(502, 5)
    read, rows, inode = [], LogWriter.rows, os.stat(site.log_path).st_ino
    monkeypatch.setattr(LogWriter, "rows", lambda *a: (read.append(r) or r for r in rows(*a)))
    site.do("undo"), site.do("undo"), site.do("redo")
    assert len(read) < 20 and os.stat(site.log_path).st_ino == inode


def test_a_new_log_has_no_past_and_takes_no_action_of_the_old_one_s(site):
    site.tap(0, 0), site.do("undo")
    held = site.stamped("tap", x_m=1, y_m=1)
    os.unlink(site.log_path)
    site.restart()
    assert site.survey.state()["redo"] is None
    with pytest.raises(InputError, match="another survey"):
        site.send(held)


def test_the_journal_is_as_private_as_the_log_and_can_be_done_without(site, tmp_path):
    site.tap(0, 0), site.close()
    journal = tmp_path / ".survey.csv.journal"
    journal.write_bytes(b"damaged" * 100)
    with pytest.raises(InputError, match="delete it"):
        site.restart()
    journal.unlink(), os.chmod(site.log_path, 0o600), site.restart()
    assert stat.S_IMODE(journal.stat().st_mode) == 0o600 and not site.do("undo").refused


def test_a_full_disk_answers_nothing_and_the_tap_is_saved_once_there_is_room(site, monkeypatch):
    def full(*arguments, **options):
        raise DiskError("no space left")

    site.tap(0, 0), site.hear(1)
    action = site.stamped("tap", 2, x_m=2, y_m=0)
    monkeypatch.setattr(LogWriter, "_append", full)
    for _ in range(2):
        with pytest.raises(Unavailable, match="no space"):
            site.send(action)
    with pytest.raises(DiskError):
        site.survey.listen()
    monkeypatch.undo(), site.restart()
    assert not site.send(action).refused and len(site.taps()) == 2
