"""Both reports in headless Chromium, as a person reads them. The readings are simulated."""

import itertools
import shutil

import pytest
from playwright.sync_api import sync_playwright

from calibration.report.page import write_report
from tests.calibration.report.scenes import near, scored
from tests.support import need
from wifiloc.cli import main

pytestmark = pytest.mark.slow

LONG_NAME = "<b>" + "a_name_without_a_break" * 3
# Text that is cut off, by the screen or by a box that scrolls, and text that is too small.
UNREADABLE = """[...document.querySelectorAll("body *")].filter(one => {
    const box = one.getBoundingClientRect(), style = getComputedStyle(one);
    const scrolls = style.overflowX != "visible" && one.scrollWidth > one.clientWidth;
    const small = parseFloat(style.fontSize) < 12;
    return box.width && (box.left < 0 || box.right > innerWidth || scrolls || small);
}).map(one => one.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def pages(trained, office, survey, tmp_path_factory):
    """Floor 2 is scored at four points. The log is of floor 1, with three APs under new names."""
    folder, upstairs = tmp_path_factory.mktemp("reports"), survey.scans["floor"].to_numpy() == 1
    test = survey.select(~upstairs | near(survey, 12, 6, 1.5))
    errors_m = 0.5 + 5 * (near(test, 23, 11, 2.1) | near(test, 1, 1, 2.1) | near(test, 11, 1, 0.1))
    write_report(str(folder / "accuracy.html"), LONG_NAME, office, test, scored(test, errors_m), 2)
    lines = (trained / "office_walk.csv").read_text().splitlines()
    text = "\n".join(lines[: len(lines) // 2 - 20])
    for at, ap in enumerate(office.aps[:3]):
        text = text.replace(ap.name, f"{LONG_NAME}{at}")
    (folder / "log.csv").write_text(text + "\n")
    site, log = str(trained / "office.wifiloc"), str(folder / "log.csv")
    assert main(["check", site, log, "--report", str(folder / "health.html")]) == 1
    return folder


@pytest.fixture(scope="module")
def show(pages):
    need(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def show(name, width_px):
            page.set_viewport_size({"width": width_px, "height": 740})
            page.goto((pages / f"{name}.html").as_uri())
            return page

        yield show


@pytest.mark.parametrize("width_px", [320, 390, 760, 1280])
@pytest.mark.parametrize("name", ["accuracy", "health"])
def test_nothing_is_cut_off_or_tiny(show, name, width_px):
    page = show(name, width_px)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate(UNREADABLE) == []
    assert page.locator("td b").count() == 0


def test_each_ring_has_a_number_that_nothing_covers_on_a_phone(show):
    floor = show("accuracy", 320).locator("section").first
    numbers = floor.locator(".map .ring").all_inner_texts()
    assert numbers == floor.locator("li .ring").all_inner_texts() == ["1", "2", "3"]
    boxes = [pin.bounding_box() for pin in floor.locator(".map .ring, .map .ap").all()]
    for one, other in itertools.combinations(boxes, 2):
        assert abs(complex(one["x"] - other["x"], one["y"] - other["y"])) >= one["width"] >= 20


def test_a_floor_with_four_points_has_no_figure(show):
    page = show("accuracy", 1280)
    notes = page.locator("section > .note").all_inner_texts()
    assert "median error 0.50 m" in notes[0] and notes[1].startswith("Only 4 points")
    many, few = (page.locator("tr", has_text=f"Floor {floor}").inner_text() for floor in "12")
    assert "-" not in many and few.split() == ["Floor", "2", "4", *"------"]


def test_a_phone_s_first_screen_has_the_verdict_the_changes_and_the_remedy(show):
    page = show("health", 390)
    verdict = page.locator(".verdict")
    for part in "needs an update", "3 vanished", "wifiloc update":
        assert part in verdict.inner_text()
    box = verdict.bounding_box()
    assert box["y"] + box["height"] < 740
    assert page.locator("table").bounding_box()["y"] < page.locator("img").bounding_box()["y"]
    assert page.locator("h3").all_inner_texts() == ["Floor 1"]
