"""Headless Chromium, a connection that can be spoiled, and simulated readings."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from edge.logs.reader import read_rows
from edge.logs.rows import join_rows

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 390, "height": 700}, "is_mobile": True, "has_touch": True},
    "small": {"viewport": {"width": 320, "height": 568}, "is_mobile": True, "has_touch": True},
}
SIZE_PX, M_PER_PX = (1200, 600), 0.02
MARK_M = (13.0, 5.0)
CORNERS_M = np.array([[2, 2], [22, 2], [22, 6], [2, 6], [2, 10], [22, 10]], float)
CORNERS_S = np.r_[0, np.hypot(*np.diff(CORNERS_M, axis=0).T).cumsum()]  # at 1 m/s
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


class Screen:
    def __init__(self, browser, kind):
        self.touch = kind != "desktop"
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
        expect(self["#loading"]).to_be_hidden()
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

    def spoil(self, pattern="**/*", fate=None):
        """Requests hang, or meet this fate, until the function that is returned is called."""
        held = []

        def handle(route):
            return fate(route) if fate else held.append(route)

        def mend():
            for route in held:
                route.abort()
            self.page.unroute(pattern, handle)

        self.page.route(pattern, handle)
        return mend

    def fill_in_floor(self, image, name, building=""):
        self["#image"].set_input_files(image)
        expect(self["#step"]).to_contain_text("Tap one end")
        self.tap((2, 6))
        self.tap((22, 6))
        self["#length"].fill("20,0")
        self["#floor-name"].fill(name)
        self["#building-name"].fill(building)

    def save_floor(self, name):
        self["#save-plan"].click()
        expect(self["#floor"]).to_be_visible()
        expect(self["#floor"]).to_have_value(name)


def survey_command(folder, inputs):
    plans = folder / "plans.json"
    return "survey", "-o", folder / "survey.csv", "--plans", plans, "--replay", inputs / "first.csv"


def tapped_m(folder):
    rows = join_rows(list(read_rows(str(folder / "survey.csv"), labels=True)))
    return np.column_stack([rows["x_m"], rows["y_m"]])[rows["kind"] == "waypoint"]
