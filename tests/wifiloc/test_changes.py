import json

from edge.fix import Fix
from tests.support import run
from tests.test_released import SITE, WALK
from wifiloc.changes import changes


def shown(*spells):
    """The ticks that are printed, of spells at 5 Hz given as (ticks, status, reason)."""
    states = [(status, reason) for ticks, status, reason in spells for _ in range(ticks)]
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
