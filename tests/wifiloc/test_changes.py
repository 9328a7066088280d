import io
import json
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.bundle.archive import Bundle, load_bundle, save_bundle
from edge.bundle.zones import FloorZones, pack_zones
from edge.estimator.hint import Hint, unconfirmed_fix
from edge.fix import Fix
from tests.support import run
from tests.test_released import SITE, WALK
from wifiloc.changes import changes
from wifiloc.printing import StatusLine, fix_text, show_fix


def shown(*stretches):
    """The ticks that are printed, of stretches at 5 Hz given as (ticks, status, reason)."""
    states = [(status, reason) for ticks, status, reason in stretches for _ in range(ticks)]
    return [fix.time_s for fix in changes((Fix(at, *state) for at, state in enumerate(states)), 5)]


def test_a_pause_for_each_scan_is_not_a_change():
    assert shown(*[(15, "ok", None), (2, "stale", "old")] * 100) == [0]


def test_trouble_is_shown_even_if_its_status_wavers():
    wavering = [(1, "degraded", "few APs"), (1, "stale", "old")] * 5
    assert shown((10, "ok", None), *wavering, (20, "ok", None)) == [0, 19, 29]


def test_a_new_cause_of_no_fix_is_a_change_and_a_new_figure_is_not():
    ageing = [(1, "no_fix", f"nothing for {age} s") for age in range(30)]
    assert shown(*ageing, (30, "no_fix", "wlan0 is gone")) == [0, 39]


def test_a_walk_over_two_floors_takes_a_few_lines():
    printed = run("locate", SITE, "--replay", WALK, "--fast", "--changes")
    floors = [json.loads(line)["floor"] for line in printed.splitlines()]
    assert len(floors) <= 6 and (floors[0], floors[-1]) == ("1", "2")


def test_a_replay_prints_each_crossing(tmp_path):
    bundle, site = load_bundle(str(SITE)), str(tmp_path / "site.wifiloc")
    # The first floor's two zones meet at x = 10 m.
    zones = FloorZones([None, "West", "East"], 5 + 0j, 10.0, np.array([[1], [2]], np.uint8))
    save_bundle(Bundle(bundle.manifest, {**bundle.files, **pack_zones({0: zones})}), site)
    printed = run("locate", site, "--replay", WALK, "--fast", "--changes")
    crossings = [(line["left"], line["entered"]) for line in map(json.loads, printed.splitlines())]
    assert list(filter(any, crossings)) == [(None, "West"), ("West", "East"), ("East", None)]


def walk(*stretches):
    """Fixes at 5 Hz, from (ticks, status, zone). Each one's time is its tick."""
    states = [(status, zone) for ticks, status, zone in stretches for _ in range(ticks)]
    return [Fix(at, status, "why", zone=zone) for at, (status, zone) in enumerate(states)]


def lines(*stretches):
    printed = [json.loads(change.to_json()) for change in changes(walk(*stretches), 5)]
    return [tuple(line[key] for key in ("time_s", "status", "left", "entered")) for line in printed]


def test_each_crossing_shows_at_its_own_tick_however_short_the_stay():
    assert lines((3, "ok", "A"), (1, "ok", "B"), (1, "ok", None), (30, "ok", "A")) == [
        (0, "ok", None, "A"),
        (3, "ok", "A", "B"),
        (4, "ok", "B", None),
        (5, "ok", None, "A"),
    ]


def test_a_crossing_in_a_stale_tick_is_shown_and_so_is_the_recovery():
    assert lines((5, "ok", "A"), (2, "stale", "A"), (5, "ok", "A")) == [(0, "ok", None, "A")]
    crossing = lines((5, "ok", "A"), (2, "stale", "B"), (20, "ok", "B"))
    assert crossing[1:] == [(5, "stale", "A", "B"), (16, "ok", None, None)]


def test_losing_the_fix_is_not_leaving():
    lost = (5, "ok", "A"), (20, "no_fix", None)
    assert lines(*lost, (20, "ok", "A"))[1:] == [(14, "no_fix", None, None), (34, "ok", None, None)]
    assert lines(*lost, (20, "ok", "B"))[2:] == [(25, "ok", "A", "B")]


def test_a_known_pose_is_not_leaving_until_readings_say_so(room):
    given = unconfirmed_fix(Hint([0], 4 + 2j, None, 1.0), room)
    fixes = [*walk((5, "ok", "Dock")), given, given, *walk((5, "ok", "Dock"), (1, "ok", "Hall"))]
    crossings = [(change.left, change.entered) for change in changes(fixes, 5)]
    assert crossings == [(None, "Dock"), ("Dock", "Hall")]


PLACED = st.tuples(st.sampled_from(["ok", "degraded", "stale"]), st.sampled_from([None, "A", "B"]))


@given(st.lists(st.tuples(st.integers(1, 12), PLACED | st.just(("no_fix", None)))))
def test_whoever_follows_the_lines_knows_the_zone_of_every_fix(stretches):
    fixes = walk(*[(ticks, *state) for ticks, state in stretches])
    printed, inside = {change.time_s: change for change in changes(fixes, 5)}, None
    for fix in fixes:
        change = printed.get(fix.time_s)
        assert change in (None, fix)
        if change and (change.left or change.entered):
            assert change.left == inside != change.entered and fix.status != "no_fix"
            inside = change.entered
        assert fix.status == "no_fix" or inside == fix.zone


def test_a_name_cannot_drive_the_terminal(capsys):
    for change in changes(walk((1, "ok", "A\x1b[2J\n\u202e"), (1, "degraded", "B")), 5):
        show_fix(change, StatusLine(io.StringIO()))
    assert capsys.readouterr().out.splitlines() == [
        r"0.0 s | entered A\x1b[2J \u202e | OK | why",
        r"1.0 s | left A\x1b[2J \u202e | entered B | DEGRADED | why",
    ]


def test_a_long_or_wide_name_stays_on_the_status_line(monkeypatch, capsys):
    assert fix_text(Fix(0.0, "stale", "why", zone="x" * 500)) == f"STALE | in {'x' * 30}... | why"
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show_fix(Fix(0.0, "ok", "why", zone="\u4ed3" * 9), StatusLine(sys.stdout))
    assert capsys.readouterr().out == "\r\x1b[KOK | in " + "\u4ed3" * 5
