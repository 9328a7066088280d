"""The page in headless Chromium, used as a person would. The readings are simulated."""

import io
import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from edge.plans.file import read_plans
from tests.test_released import SITE, WALK
from tests.wifiloc.page.browser.screen import (
    CORNERS_M,
    CORNERS_S,
    M_PER_PX,
    MARK_M,
    MARKUP,
    survey_command,
    tapped_m,
)
from wifiloc.cli import main

pytestmark = pytest.mark.slow


def test_from_an_empty_folder_to_a_dot_that_follows_a_walk(screen, serve, inputs, tmp_path):
    served = serve(*survey_command(tmp_path, inputs))
    screen.page.goto(served.link)
    screen.fill_in_floor(inputs / "plan.png", "1")
    screen.save_floor("Floor 1")
    assert read_plans(str(tmp_path / "plans.json"))[0].m_per_px == pytest.approx(M_PER_PX, 1e-3)
    for time_s, xy_m in zip(CORNERS_S, CORNERS_M):
        served.set_clock(time_s)
        screen.polled()
        screen.tap_and_wait(xy_m)
    expect(screen["#message"]).to_have_text("20.0 m, with 100 scans.")
    expect(screen[".turn"]).to_have_count(6)
    screen["#edit-areas"].click(), screen["#new-area"].click()
    for corner_m in (0.1, 0.1), (23.9, 0.1), (23.9, 11.9), (0.1, 11.9):
        screen.tap(corner_m)
    screen["#area-name"].fill("Hall")
    screen["#save-area"].click()
    expect(screen["#area-count"]).to_have_text("1 area")
    served.kill()
    expect(screen["#offline"]).to_be_visible()
    assert np.abs(tapped_m(tmp_path) - CORNERS_M).max() < M_PER_PX

    site = tmp_path / "site.wifiloc"
    train = ["train", tmp_path / "survey.csv", "--plans", tmp_path / "plans.json", "-o", site]
    assert main([*map(str, train), "--steps", "60"]) == 0
    # On the same port, so the page that is still open has to find its way back.
    served = serve("view", site, "--replay", inputs / "second.csv", "--port", served.port)
    expect(screen["#where"]).to_have_text("Floor 1")
    errors_m = []
    for time_s in 4, 8, 12, 16:
        state = served.tick_to(time_s)
        fix_m, truth_m = (state["fix"]["x_m"], state["fix"]["y_m"]), state["truth"]["xy_m"]
        expect(screen["#position"]).to_have_text("x {:.1f} m, y {:.1f} m".format(*fix_m))
        for selector, xy_m in (".dot", fix_m), (".truth", truth_m):
            assert np.abs(screen.at(xy_m) - screen.centre(selector)).max() < 0.5
        errors_m.append(np.hypot(*np.subtract(fix_m, truth_m)))
    assert np.mean(errors_m) < 2.5
    expect(screen["#zone"]).to_have_text("Hall")


def test_taps_land_on_what_is_painted_at_any_zoom(screen, serve, inputs, tmp_path):
    served = serve(*survey_command(tmp_path, inputs))
    screen.page.goto(served.link)
    screen.fill_in_floor(inputs / "photo.jpg", MARKUP)
    screen.save_floor(MARKUP)
    widths_px = []
    for time_s, factor in enumerate((0.5, 4, 3, 4)):
        screen.drag_and_zoom(MARK_M, (-13, 11), factor)
        widths_px.append(screen["#plan"].bounding_box()["width"])
        served.set_clock(time_s / 10)
        screen.tap_and_wait(MARK_M)
        if time_s == 1:
            screen["#undo"].click()
            screen["#undo"].click()
            expect(screen["#undo"]).to_be_disabled()
            expect(screen["#marks circle"]).to_have_count(0)
            assert np.abs(screen.painted_mark() - screen.at(MARK_M)).max() < 1
        assert time_s == 1 or np.abs(tapped_m(tmp_path) - MARK_M).max() < M_PER_PX
    assert len(tapped_m(tmp_path)) == 2  # no drag was taken for a tap
    assert widths_px[-1] > 20 * widths_px[0]
    screen["#way-stand"].check()
    screen.tap(MARK_M)
    expect(screen["#doing"]).to_have_text("Scan 0 of 20")
    served.set_clock(10)
    expect(screen["#message"]).to_contain_text("The point is recorded")
    expect(screen[".point"]).to_have_count(1)
    assert screen["img"].count() == 1
    assert json.loads((tmp_path / "plans.json").read_text())[0]["floor"] == MARKUP


@pytest.mark.parametrize("screen", ["desktop"], indirect=True)
@pytest.mark.parametrize("reads_exif", [True, False])
def test_a_png_is_upright_whether_or_not_the_browser_reads_its_exif(
    screen, serve, inputs, tmp_path, reads_exif
):
    def without_exif(route):
        stream = io.BytesIO()
        Image.open(io.BytesIO(route.fetch().body())).save(stream, "PNG", exif=b"")
        route.fulfill(body=stream.getvalue(), content_type="image/png")

    if not reads_exif:
        screen.page.route(re.compile("/plan/"), without_exif)
    undone = ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90"]
    entries = []
    for turn, name in enumerate([*undone, "TRANSVERSE", "ROTATE_270"], 2):
        exif, path = Image.Exif(), tmp_path / f"{turn}.png"
        exif[0x112] = turn
        Image.open(inputs / "plan.png").transpose(Image.Transpose[name]).save(path, exif=exif)
        entries.append(
            {"floor": turn, "image": path.name, "m_per_px": M_PER_PX, "origin_m": [0, 0]}
        )
    (tmp_path / "plans.json").write_text(json.dumps(entries))
    screen.page.goto(serve(*survey_command(tmp_path, inputs)).link)
    for turn in range(2, 9):
        screen["#floor"].select_option(f"Floor {turn}")
        screen.at(MARK_M)
        assert np.abs(screen.painted_mark() - screen.at(MARK_M)).max() < 1, turn


def test_without_a_plan_it_follows_floors_pauses_and_reconnects(screen, serve):
    served = serve("view", SITE, "--replay", WALK)
    screen.page.goto(served.link)
    served.tick_to(2)
    expect(screen["#status"]).to_have_text("Located")
    expect(screen["#floor"]).to_have_value("Floor 1")
    expect(screen[".dot"]).to_be_in_viewport()
    expect(screen["#plan"]).to_be_hidden()
    for time_s in range(14, 22):
        served.tick_to(time_s)
    expect(screen["#floor"]).to_have_value("Floor 2")
    screen["#floor"].select_option("Floor 1")
    expect(screen[".dot"]).to_have_count(0)
    screen["#follow"].click()
    expect(screen[".dot"]).to_have_count(1)
    screen["#play"].click()
    expect(screen["#phase"]).to_have_text("The replay is paused.")

    served.kill()
    expect(screen["#status"]).to_have_text("Not connected")
    expect(screen[".dot"]).to_have_count(0)
    serve("view", SITE, "--replay", WALK, "--port", served.port).tick_to(2)
    expect(screen["#floor"]).to_have_value("Floor 1")
    expect(screen[".dot"]).to_have_count(1)
