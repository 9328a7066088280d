"""Drawing areas on the survey page, in headless Chromium. The readings are simulated."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from edge.plans.areas import read_areas
from edge.plans.file import list_areas
from tests.edge.plans.test_areas import collection, feature
from tests.wifiloc.page.browser.screen import M_PER_PX, MARKUP, survey_command

pytestmark = pytest.mark.slow
on_a_phone = pytest.mark.parametrize("screen", ["phone"], indirect=True)
BAY_M = [(2, 2), (20, 2), (20, 8), (2, 8)]


@pytest.fixture
def begin(screen, serve, inputs, tmp_path):
    def begin(own=None):
        entry = {"floor": "1", "image": str(inputs / "plan.png"), "m_per_px": M_PER_PX}
        if own is not None:
            (tmp_path / "own.json").write_text(json.dumps(own))
            entry.update(areas="own.json", areas_unit="m")
        (tmp_path / "plans.json").write_text(json.dumps([dict(entry, origin_m=[0, 0])]))
        served = serve(*survey_command(tmp_path, inputs))
        screen.page.goto(served.link)
        screen.at((0, 0))
        screen["#edit-areas"].click()
        return served

    yield begin
    assert not [url for url in screen.requests if url.endswith(("/tap", "/stand"))]


def saved(folder):
    return read_areas(*list_areas(str(folder / "plans.json"))[0][1:])


def draw(screen, corners_m):
    screen["#new-area"].click()
    for corner_m in corners_m:
        screen.tap(corner_m)


def test_an_area_is_drawn_mended_named_marked_and_deleted(screen, begin, tmp_path):
    begin()
    draw(screen, [*BAY_M[:2], BAY_M[3], BAY_M[2]])
    screen["#area-name"].fill(MARKUP)
    screen["#save-area"].click()
    expect(screen["#area-step"]).to_contain_text("crosses itself")
    screen["#undo-corner"].click(), screen["#undo-corner"].click()
    for corner_m in [*BAY_M[2:], (2.1, 2.1)]:  # the last only closes it
        screen.tap(corner_m)
    screen["#area-name"].press("Enter")
    expect(screen[".area-name"]).to_have_text([MARKUP])
    assert np.abs(saved(tmp_path)[0].rings[0] - [*BAY_M, BAY_M[0]]).max() < M_PER_PX
    assert screen["img"].count() == 1

    screen.tap((5, 5))
    screen["#area-name"].fill("装卸区 👩\u200d🔧")
    screen["#not-walkable"].check()
    screen["#save-area"].click()
    expect(screen[".area-name"]).to_have_text(["装卸区 👩\u200d🔧"])
    assert saved(tmp_path)[0][1:] == (False, "装卸区 👩\u200d🔧")
    screen.tap((15, 5))
    for button, count in ("Keep it", 1), ("Delete", 0):
        screen["#remove-area"].click()
        screen[f"dialog >> text='{button}'"].click()
        screen.polled()
        expect(screen[".area-name"]).to_have_count(count)
        assert len(saved(tmp_path)) == count


@on_a_phone
def test_a_double_tap_on_done_leaves_a_walk_as_it_is(screen, begin):
    served = begin()
    served.act("tap", floor="1", x_m=1, y_m=1)
    expect(screen["#still-walking"]).to_be_visible()
    screen["#close-areas"].dblclick()
    screen.polled()
    expect(screen["#end"]).to_be_visible()
    assert served.get("state")["doing"] == "tap"


@on_a_phone
def test_reloads_and_a_lost_answer_neither_lose_nor_double_an_area(screen, begin, tmp_path):
    begin()
    draw(screen, BAY_M[:2])
    screen["#area-name"].fill("Bay")
    screen.page.reload()
    expect(screen[".corner"]).to_have_count(2)
    screen.tap((23, -0.5))
    screen["#close-areas"].click()
    screen["dialog >> text='Keep it'"].click()
    mend = screen.spoil("**/add_area", lambda route: (route.fetch(), route.abort()))
    screen["#save-area"].click()
    expect(screen["#area-count"]).to_have_text("1 area")
    expect(screen["#area-step"]).to_have_text("Saving…")
    screen.page.reload()
    with screen.page.expect_response("**/add_area"):
        mend()
    expect(screen["#new-area"]).to_be_visible()
    (area,) = saved(tmp_path)
    assert area.name == "Bay" and area.rings[0][:, 1].min() == 0  # moved on to the plan's edge


@on_a_phone
def test_the_smallest_area_is_chosen_first_and_a_changed_floor_is_noticed(screen, begin, tmp_path):
    whole = feature([[[0, 0], [24, 0], [24, 12], [0, 12]]], walkable=True)
    served = begin(collection(whole, feature([BAY_M], name="Bay")))
    expect(screen["#area-count"]).to_have_text("2 areas")
    for xy_m, name in ((4, 5), "Bay"), ((15, 5), ""):
        screen.tap(xy_m)
        expect(screen["#area-name"]).to_have_value(name)
    screen["#area-name"].fill("Hall")
    screen["#save-area"].click()
    expect(screen[".area-name"]).to_have_text(["Bay", "Hall"])
    assert [area[1:] for area in saved(tmp_path)] == [(True, "Hall"), (None, "Bay")]
    draw(screen, BAY_M[:2])
    served.act("edit_floor", floor="1", new_floor="1", length_px=100, length_m=4)
    expect(screen["#area-step"]).to_contain_text("changed on another screen")
    expect(screen[".corner"]).to_have_count(0)


@on_a_phone
def test_a_new_name_outlasts_a_tap_on_the_map_and_done_asks_first(screen, begin, tmp_path):
    begin(collection(feature([BAY_M], name="Bay")))
    expect(screen["#area-count"]).to_have_text("1 area")
    screen.tap((4, 5))
    screen["#area-name"].fill("Dock")
    screen.tap((15, 11))  # as people do to put the keyboard away
    expect(screen["#area-name"]).to_have_value("Dock")
    screen["#close-areas"].click()
    screen["dialog >> text='Keep it'"].click()
    screen["#save-area"].click()
    expect(screen[".area-name"]).to_have_text(["Dock"])
    assert saved(tmp_path)[0].name == "Dock"


@on_a_phone
def test_a_bad_areas_file_is_named(screen, begin):
    begin([])
    expect(screen["#area-step"]).to_contain_text("own.json: is not GeoJSON")
    expect(screen["#new-area"]).to_be_disabled()
