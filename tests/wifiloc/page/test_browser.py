"""The page in headless Chromium, used as a person would. The readings are simulated."""

import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect, sync_playwright

from calibration.simulated_office import DemoSite, write_labelled_log
from edge.logs.reader import read_rows
from edge.logs.rows import joined
from edge.plans.file import read_plans
from tests.support import need
from tests.test_released import SITE, WALK
from wifiloc.cli import main

pytestmark = pytest.mark.slow

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True},
}
SIZE_PX, M_PER_PX = (1200, 600), 0.02
MARK_M = (13.0, 5.0)
CORNERS_M = np.array([[2, 2], [22, 2], [22, 6], [2, 6], [2, 10], [22, 10]], float)
CORNERS_S = np.r_[0, np.hypot(*np.diff(CORNERS_M, axis=0).T).cumsum()]  # at 1 m/s
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


class Screen:
    def __init__(self, browser, kind):
        self.touch = kind == "phone"
        self.page = browser.new_context(**SCREENS[kind]).new_page()
        self.errors, self.requests = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("dialog", lambda dialog: self.errors.append(dialog.message))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def drawn(self):
        self.page.evaluate(
            "new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))"
        )

    def polled(self):
        for _ in range(2):
            self.page.wait_for_event("response", lambda response: response.url.endswith("state"))

    def at(self, xy_m):
        """Where the plan shows that place."""
        self.drawn()
        box = self["#plan"].bounding_box()
        right, up = np.divide(xy_m, M_PER_PX) / SIZE_PX
        return np.array([box["x"] + right * box["width"], box["y"] + (1 - up) * box["height"]])

    def centre(self, selector):
        script = """name => { const box = document.querySelector(name).getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2]; }"""
        return np.array(self.page.evaluate(script, selector))

    def painted_mark(self):
        self.drawn()
        shot = np.asarray(Image.open(io.BytesIO(self.page.screenshot())).convert("RGB"))
        rows, columns = np.nonzero((shot[..., 1] < 100) & (shot[..., [0, 2]] > 200).all(axis=2))
        return np.array([columns.mean(), rows.mean()]) + 0.5

    def tap(self, xy_m):
        (self.page.touchscreen.tap if self.touch else self.page.mouse.click)(*self.at(xy_m))

    def tap_and_wait(self, xy_m):
        with self.page.expect_response("**/tap") as answer:
            self.tap(xy_m)
        assert answer.value.ok, answer.value.text()

    def drag_and_zoom(self, xy_m, shift_px, factor):
        x, y = self.at(xy_m)
        if self.touch:
            session = self.page.context.new_cdp_session(self.page)
            for kind, (dx, dy), gap in ("Start", (0, 0), 25), ("Move", shift_px, 25 * factor):
                points = [{"x": x + dx + side * gap, "y": y + dy} for side in (-1, 1)]
                session.send(
                    "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
                )
            session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        else:
            mouse = self.page.mouse
            mouse.move(x, y)
            mouse.down()
            mouse.move(x + shift_px[0], y + shift_px[1], steps=2)
            mouse.up()
            mouse.wheel(0, -400 * np.log(factor))
        self.drawn()

    def add_floor(self, image, name):
        self["#image"].set_input_files(image)
        expect(self["#step"]).to_contain_text("Tap one end")
        self.tap((2, 6))
        self.tap((22, 6))
        self["#length"].fill("20,0")
        self["#floor-name"].fill(name)
        self["#save-plan"].click()
        expect(self["#floor"]).to_be_visible()
        expect(self["#floor"]).to_have_value(f"Floor {name}")


@pytest.fixture(params=SCREENS)
def screen(request, browser):
    screen = Screen(browser, request.param)
    yield screen
    assert screen.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    screen.page.context.close()
    assert not screen.errors
    assert all(url.startswith("http://127.0.0.1:") for url in screen.requests)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, site = tmp_path_factory.mktemp("inputs"), DemoSite()
    image = Image.new("RGB", SIZE_PX, "white")
    column, row = round(MARK_M[0] / M_PER_PX), SIZE_PX[1] - round(MARK_M[1] / M_PER_PX)
    ImageDraw.Draw(image).rectangle([column - 6, row - 6, column + 5, row + 5], "magenta")
    image.save(folder / "plan.png")
    # The same plan as a camera held sideways stores it.
    exif = Image.Exif()
    exif[0x112] = 6
    image.rotate(90, expand=True).save(folder / "photo.jpg", exif=exif, quality=100, subsampling=0)
    times_s = np.arange(0, CORNERS_S[-1] + 1, 0.2).round(1).tolist()
    path_m = np.column_stack([np.interp(times_s, CORNERS_S, axis) for axis in CORNERS_M.T])
    scans = (site.scan(time_s, xy_m, 1) for time_s, xy_m in zip(times_s, path_m))
    write_labelled_log(folder / "first.csv", scans)
    write_labelled_log(folder / "second.csv", site.walk())
    return folder


def survey_command(folder, inputs):
    plans = folder / "plans.json"
    return "survey", "-o", folder / "survey.csv", "--plans", plans, "--replay", inputs / "first.csv"


def tapped_m(folder):
    rows = joined(list(read_rows(str(folder / "survey.csv"), labels=True)))
    return np.column_stack([rows["x_m"], rows["y_m"]])[rows["kind"] == "waypoint"]


def test_from_an_empty_folder_to_a_dot_that_follows_a_walk(screen, serve, inputs, tmp_path):
    served = serve(*survey_command(tmp_path, inputs))
    screen.page.goto(served.link)
    screen.add_floor(inputs / "plan.png", "1")
    assert read_plans(str(tmp_path / "plans.json"))[0].m_per_px == pytest.approx(M_PER_PX, 1e-3)
    for time_s, xy_m in zip(CORNERS_S, CORNERS_M):
        served.set_clock(time_s)
        screen.polled()
        screen.tap_and_wait(xy_m)
    expect(screen["#message"]).to_have_text("20.0 m, with 100 scans.")
    expect(screen[".turn"]).to_have_count(10)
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


def test_taps_land_on_what_is_painted_at_any_zoom(screen, serve, inputs, tmp_path):
    served = serve(*survey_command(tmp_path, inputs))
    screen.page.goto(served.link)
    screen.add_floor(inputs / "photo.jpg", MARKUP)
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
        screen.page.route(re.compile("/(draft|plan)/"), without_exif)
    link = serve(*survey_command(tmp_path, inputs)).link
    undone = ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90"]
    for turn, name in enumerate([*undone, "TRANSVERSE", "ROTATE_270"], 2):
        exif, path = Image.Exif(), tmp_path / f"{turn}.png"
        exif[0x112] = turn
        Image.open(inputs / "plan.png").transpose(Image.Transpose[name]).save(path, exif=exif)
        screen.page.goto("about:blank")
        screen.page.goto(link)
        screen["#image"].set_input_files(path)
        expect(screen["#step"]).to_contain_text("Tap one end")
        screen["#plan"].evaluate("image => image.decode()")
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
