"""The survey page on a phone with a bad connection, and in the hands of someone who slips."""

import json
import re
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from calibration.plans import survey_plans
from calibration.survey.read import read_survey
from edge.logs.reader import read_labelled
from edge.plans.file import read_plans
from tests.wifiloc.page.browser.screen import CORNERS_S, M_PER_PX, survey_command, tapped_m

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("screen", ["phone"], indirect=True)]

# The phone's wall clock moves with the device's, and only when a test moves both.
WALL_CLOCK = "Date.now = () => 1.8e12 + 1000 * Number(localStorage.getItem('test_s'))"


class Survey:
    def __init__(self, screen, serve, inputs, folder):
        self.screen, self.folder = screen, folder
        shutil.copy(inputs / "plan.png", folder)
        entry = {"image": "plan.png", "m_per_px": M_PER_PX}
        entries = [dict(entry, floor="A", origin_m=[0, 0]), dict(entry, floor="B", origin_m=[0, 0])]
        (folder / "plans.json").write_text(json.dumps(entries))
        self._serve = lambda *more: serve(*survey_command(folder, inputs), *more)
        self.served = self._serve()
        screen.page.context.add_init_script(WALL_CLOCK)
        screen.page.goto(self.served.link)
        self.saved()

    def restart(self):
        self.served.kill()
        self.served = self._serve("--port", self.served.port)

    def at(self, time_s):
        self.served.set_clock(time_s)
        self.screen.page.evaluate("s => localStorage.setItem('test_s', s)", float(time_s))

    def tap(self, time_s, xy_m):
        self.at(time_s)
        self.screen.tap(xy_m)

    def walk(self, *taps):
        for time_s, xy_m in taps:
            self.at(time_s)
            self.screen.polled()
            self.screen.tap(xy_m)
            self.saved()

    def saved(self):
        expect(self.screen["#message"]).not_to_have_text(re.compile("Saving|not saved yet"))
        self.screen.polled()

    def rows(self):
        return [line.split(",") for line in (self.folder / "survey.csv").read_text().splitlines()]

    def taps(self):
        rows = (row for row in self.rows() if row[2] == "waypoint")
        return [(round(float(r[0])), round(float(r[8])), round(float(r[9])), r[11]) for r in rows]

    def runs(self):
        return len({row[12] for row in self.rows()[1:]})


@pytest.fixture
def survey(screen, serve, inputs, tmp_path):
    return Survey(screen, serve, inputs, tmp_path)


def test_taps_in_a_stall_are_pending_survive_a_reload_and_keep_their_times(survey, screen):
    survey.walk((0, (2, 2)))
    mend = screen.spoil()
    survey.tap(20, (22, 2))
    survey.tap(24, (22, 6))
    expect(screen[".pending"]).to_have_count(2)
    expect(screen["#message"]).to_contain_text("2 actions not saved yet")
    survey.at(26)
    screen.spoil("**/tap", lambda route: route.abort())
    mend()
    screen.page.reload()
    expect(screen[".pending"]).to_have_count(2)
    screen.page.unroute("**/tap")
    survey.saved()
    assert survey.taps() == [(0, 2, 2, "A"), (20, 22, 2, "A"), (24, 22, 6, "A")]
    places = [place for place, _ in read_labelled(str(survey.folder / "survey.csv"))]
    assert places and all(min(abs(p.y_m - 2), abs(p.x_m - 22)) < 0.1 for p in places)


def test_undo_in_a_stall_takes_the_wrong_tap_and_not_the_good_one(survey, screen):
    survey.walk((0, (2, 2)), (10, (12, 2)))
    mend = screen.spoil()
    survey.tap(12, (5, 9))
    expect(screen["#undo-target"]).to_contain_text("the tap that is being sent")
    screen["#undo"].click()
    expect(screen["#undo"]).to_be_disabled()
    mend()
    expect(screen["#undo-target"]).to_have_text("Undo removes tap 2 of the walk on floor A.")
    assert survey.taps() == [(0, 2, 2, "A"), (10, 12, 2, "A")]


def test_a_lost_reply_a_kill_and_a_double_tap_each_leave_one_tap(survey, screen):
    mend = screen.spoil("**/tap", lambda route: (route.fetch(), route.abort()))
    survey.tap(0, (2, 2))
    expect(screen[".turn"]).to_have_count(1)
    expect(screen[".pending"]).to_have_count(1)
    mend()
    mend = screen.spoil("**/tap", lambda route: route.abort())
    survey.restart()
    mend()
    survey.saved()
    session, (x, y) = screen.page.context.new_cdp_session(screen.page), screen.at((9, 9))
    start_s = time.time()
    # The events carry their own times, so a slow machine cannot part them.
    for at, (kind, points) in enumerate([("Start", [{"x": x, "y": y}]), ("End", [])] * 2):
        event = {"type": f"touch{kind}", "touchPoints": points, "timestamp": start_s + at / 20}
        session.send("Input.dispatchTouchEvent", event)
    survey.saved()
    assert [tap[1:3] for tap in survey.taps()] == [(2, 2), (9, 9)]


def test_a_refused_tap_breaks_the_leg_and_is_shown_until_it_is_dismissed(survey, screen):
    survey.walk((0, (2, 2)))
    mend = screen.spoil()
    survey.tap(5, (7, 2))
    survey.served.act("edit_floor", floor="A", new_floor="C")
    mend()
    expect(screen["#refusals"]).to_contain_text("not saved")
    survey.walk((9, (7, 6)))
    screen.page.reload()
    expect(screen["#refusals"]).to_contain_text("not saved")
    screen["#dismiss"].click()
    expect(screen["#refused"]).to_be_hidden()
    assert survey.runs() == 2


def test_a_turn_that_the_page_did_not_take_breaks_the_leg_unless_it_is_tried_again(survey, screen):
    session, start_s = screen.page.context.new_cdp_session(screen.page), time.time()
    for after_s, xy_m in (0, (2, 2)), (1, (12, 13)), (2, (12, 11)), (3, (20, 13)), (9, (20, 2)):
        survey.at(after_s)
        screen.polled()
        x, y = screen.at(xy_m)
        for kind, points in ("Start", [{"x": x, "y": y}]), ("End", []):
            event = {"type": f"touch{kind}", "touchPoints": points, "timestamp": start_s + after_s}
            session.send("Input.dispatchTouchEvent", event)
        survey.saved()
    expect(screen["#refusals"]).to_contain_text("A turn was not taken")
    assert (len(survey.taps()), survey.runs()) == (3, 2)


def test_a_phone_whose_clock_is_set_back_in_a_stall_keeps_its_taps_apart(survey, screen):
    survey.walk((30, (2, 2)))
    mend = screen.spoil()
    survey.served.set_clock(60)
    for wall_s, xy_m in (10, (9, 2)), (15, (9, 9)):
        screen.page.evaluate("s => localStorage.setItem('test_s', s)", wall_s)
        screen.tap(xy_m)
    mend()
    survey.saved()
    assert survey.taps()[2][0] - survey.taps()[1][0] >= 4  # 5 s, each rounded


def test_undo_goes_to_the_floor_of_what_it_takes_and_can_be_redone(survey, screen):
    screen["#floor"].select_option("Floor B")
    survey.walk((0, (2, 2)), (5, (7, 2)), (10, (12, 2)))
    before = sorted(survey.rows())
    screen["#floor"].select_option("Floor A")
    expect(screen["#undo-target"]).to_contain_text("tap 3 of the walk on floor B")
    for left in 2, 1, 0:
        screen["#undo"].click()
        expect(screen["#floor"]).to_have_value("Floor B")
        expect(screen[".turn"]).to_have_count(left)
    for _ in range(3):
        screen["#redo"].click()
    expect(screen[".turn"]).to_have_count(3)
    assert np.abs(screen.centre(".target") - screen.at((12, 2))).max() < 1
    assert sorted(survey.rows()) == before


def test_a_tap_waits_for_the_chosen_floor_s_plan_which_is_fetched_again(survey, screen, inputs):
    draft = survey.served.post("upload", (inputs / "photo.jpg").read_bytes())["name"]
    survey.served.act("add_floor", floor="C", draft=draft, length_px=100, length_m=100 * M_PER_PX)
    place_px, mend = screen.at((9, 5)), screen.spoil(re.compile("/(plan|area)/"))
    screen["#floor"].select_option("Floor C")
    expect(screen["#loading"]).to_be_visible()
    screen.page.touchscreen.tap(*place_px)
    expect(screen["#message"]).to_contain_text("still loading")
    mend()
    survey.walk((0, (3, 3)))
    assert survey.taps() == [(0, 3, 3, "C")]


def test_a_dead_radio_is_the_headline_and_its_stretch_is_not_green(survey, screen):
    dies_s = CORNERS_S[-1] + 0.8
    survey.walk((dies_s - 2, (2, 10)))
    survey.at(dies_s)
    screen.polled()
    survey.at(dies_s + 4)
    expect(screen["#doing"]).to_have_text("No Wi-Fi scan for 4 s")
    expect(screen["#doing"]).to_have_class("problem")
    survey.walk((dies_s + 18, (22, 10)))
    for selector, middle_m in (".leg", (4.5, 10)), (".missed", (14.5, 10)):
        expect(screen[selector]).to_have_attribute("d", re.compile("M"))
        assert np.abs(screen.centre(selector) - screen.at(middle_m)).max() < 3


def test_reloads_and_a_second_tab_show_what_the_device_is_doing(survey, screen):
    survey.walk((0, (2, 2)))
    screen.page.reload()
    other = screen.page.context.new_page()
    other.goto(survey.served.link)
    other.locator("#floor").select_option("Floor B")
    for page in screen.page, other:
        expect(page.locator("#doing")).to_have_text("Walking, 0 s")
        expect(page.locator("#message")).to_contain_text("tap where you turn")
    screen.page.bring_to_front()
    survey.walk((5, (7, 2)))
    assert survey.runs() == 1
    screen["#way-stand"].check()
    survey.saved()
    screen.page.reload()
    for page in screen.page, other:
        expect(page.locator("#way-stand")).to_be_checked()
        expect(page.locator("#doing")).to_have_text("Ready")


def test_a_point_that_is_cut_short_shows_its_scans_and_undo_takes_one_point(survey, screen):
    survey.walk((0, (2, 2)), (1, (4, 2)))
    screen["#way-stand"].check()
    survey.walk((2.1, (9, 5)))
    screen["#end"].click()
    screen["#undo"].click()
    expect(screen["#message"]).to_have_text("Removed the point with no scans on floor A.")
    for start_s in 3.1, 5.1:
        survey.walk((start_s, (9, 5)))
        survey.at(start_s + 1)
        expect(screen["#doing"]).to_have_text("Scan 5 of 20")
        screen["#end"].click()
        survey.saved()
    expect(screen[".count"]).to_have_text(["5 of 20"] * 2)
    survey.restart()
    expect(screen["#message"]).to_contain_text("Resumed")
    screen["#undo"].click()
    expect(screen[".count"]).to_have_text(["5 of 20"])
    assert len(survey.taps()) == 2


def test_a_floor_is_renamed_scaled_again_and_removed(survey, screen):
    survey.walk((0, (2, 2)), (10, (12, 2)))
    screen["#edit-plan"].click()
    screen["#floor-name"].fill("Ground")
    screen.tap((2, 6))
    screen.tap((22, 6))
    screen["#length"].fill("40")
    screen.save_floor("Floor Ground")
    assert np.abs(tapped_m(survey.folder) - [[4, 4], [24, 4]]).max() < 0.1
    expect(screen[".turn"]).to_have_count(2)
    assert np.abs(screen.centre(".turn") - screen.at((2, 2))).max() < 1

    notes, trained_on = [], read_survey([survey.folder / "survey.csv"])
    assert len(survey_plans(str(survey.folder / "plans.json"), trained_on, notes.append).plans) == 1
    assert "floor B" in notes[0]

    screen["#edit-plan"].click()
    for button in "Keep it", "Remove":
        assert len(survey.taps()) == 2
        screen["#remove-floor"].click()
        expect(screen["#question"]).to_contain_text(re.compile(r"Floor Ground, with \d+ scans"))
        screen["#confirm"].get_by_text(button, exact=True).click()
    expect(screen["#floor option"]).to_have_text(["Floor B"])
    assert not survey.taps()


def test_a_second_building_names_the_first_and_a_name_in_use_asks(survey, screen, inputs):
    survey.walk((0, (2, 2)), (5, (7, 2)))
    screen["#add-plan"].click()
    screen.fill_in_floor(inputs / "plan.png", "A", "South")
    screen["#first-building"].fill("North")
    screen.save_floor("Floor A, South")
    assert {row[10] for row in survey.rows() if row[2] == "waypoint"} == {"North"}

    screen["#add-plan"].click()
    screen.fill_in_floor(inputs / "photo.jpg", "B", "North")
    for button, kind in ("Keep it", "image/png"), ("Replace", "image/jpeg"):
        screen["#save-plan"].click()
        screen["#confirm"].get_by_text(button, exact=True).click()
        expect(screen["#plan-form"]).to_be_visible(visible=button == "Keep it")
        assert read_plans(str(survey.folder / "plans.json"))[1].media_type == kind


def test_uploads_lengths_and_taps_that_go_wrong(survey, screen, inputs, tmp_path):
    screen.tap((12, 13))
    expect(screen["#message"]).to_contain_text("off the plan")
    screen["#add-plan"].click()
    mend = screen.spoil("**/upload", lambda route: route.abort())
    screen["#image"].set_input_files(inputs / "plan.png")
    expect(screen["#step"]).to_contain_text("choose a picture again")
    expect(screen["#image"]).to_have_value("")
    mend()
    screen.fill_in_floor(inputs / "plan.png", "C")
    screen["#length"].fill("0.01")
    screen["#save-plan"].click()
    expect(screen["#step"]).to_contain_text("give the real length in the building, in metres")

    Image.new("1", (9933, 7016), 1).save(tmp_path / "A1.png")
    screen.fill_in_floor(tmp_path / "A1.png", "C")
    screen.save_floor("Floor C")
    width_px, height_px = read_plans(str(tmp_path / "plans.json"))[2].size_px
    assert width_px > 4000 and width_px / height_px == pytest.approx(9933 / 7016, 1e-3)
    assert not survey.taps()
