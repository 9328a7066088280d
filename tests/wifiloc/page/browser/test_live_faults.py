"""The live map on small screens and bad connections. The readings are simulated."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from edge.bundle.archive import Bundle, load_bundle, save_bundle
from edge.bundle.areas import pack_areas
from edge.bundle.plans import pack_plans
from edge.plans.areas import Area
from edge.plans.image import PNG
from edge.plans.plan import Plan
from tests.test_released import SITE, WALK
from tests.wifiloc.page.browser.screen import M_PER_PX, MARK_M, MARKUP, SIZE_PX

pytestmark = pytest.mark.slow
on_a_phone = pytest.mark.parametrize("screen", ["phone"], indirect=True)
BUILDING = "The main building, north wing"


@pytest.fixture(scope="module")
def site(inputs):
    """The released one, with a long name for its building, plans, and two areas."""
    old, image = load_bundle(str(SITE)), (inputs / "plan.png").read_bytes()
    entries, images = pack_plans([Plan(BUILDING, f, image, PNG, SIZE_PX, M_PER_PX) for f in "12"])
    boxes = ((1, 1, 23, 5), None, MARKUP), ((8, 7, 14, 11), False, "Store")
    areas = [
        Area([np.array([[a, b], [c, b], [c, d], [a, d]], float)], walkable, name)
        for (a, b, c, d), walkable, name in boxes
    ]
    floors = [dict(floor, building=BUILDING) for floor in old.manifest["floors"]]
    files = {**old.files, **images, **pack_areas([areas])}
    path = inputs / "site.wifiloc"
    save_bundle(Bundle(dict(old.manifest, plans=entries, floors=floors), files), str(path))
    return path


@pytest.mark.parametrize("screen", ["small", "phone", "desktop"], indirect=True)
def test_the_budget_the_floor_the_name_and_the_legend_show_at_every_size(screen, serve, site):
    served = serve("view", site, "--replay", WALK)
    screen.page.goto(served.link)
    served.tick_to(0.2)
    expect(screen["#latency"]).to_contain_text("Held")
    served.tick_to(3)  # the ticks that it jumps over are late, though the newest is not
    expect(screen["#latency"]).to_contain_text("Missed")
    expect(screen["#latency"]).to_have_class("problem")
    expect(screen["#name"]).to_have_text("site.wifiloc")
    for selector in "#latency", "#late", "#name", "#floor", "summary":
        expect(screen[selector]).to_be_in_viewport(ratio=1)
    expect(screen["#floor"]).to_have_value(f"Floor 1, {BUILDING}")
    assert screen["#floor"].bounding_box()["width"] > 200
    if screen.touch:
        screen["summary"].click()
    expect(screen[".legend >> nth=0"]).to_be_visible()


@on_a_phone
def test_it_draws_the_plan_s_areas_with_their_names_as_text(screen, serve, site):
    screen.page.goto(serve("view", site, "--replay", WALK).link)
    expect(screen[".area-name"]).to_have_text(["Store", MARKUP])
    for selector, middle_m in ("#open-areas", (12, 3)), ("#shut-areas", (11, 9)):
        assert np.abs(screen.at(middle_m) - screen.centre(selector)).max() < 1
    assert screen["img"].count() == 1


@on_a_phone
def test_it_names_and_marks_the_zone_until_the_connection_goes(screen, serve, site):
    def in_zone(route):
        state = route.fetch().json()
        route.fulfill(json=dict(state, fix=dict(state["fix"], zone=MARKUP, run="Monday")))

    served = serve("view", site, "--replay", WALK)
    screen.page.goto(served.link)
    served.tick_to(2)
    expect(screen["#zone"]).to_be_visible()
    expect(screen["#zone"]).to_have_text("\N{EN DASH}")
    screen.spoil("**/state", in_zone)
    for selector, text in ("#zone", MARKUP), (".marked", MARKUP), ("#run", "Monday"):
        expect(screen[selector]).to_have_text(text)
    assert np.abs(screen.at((12, 3)) - screen.centre("#marked-areas")).max() < 1
    screen.spoil("**/state", lambda route: route.abort())
    expect(screen["#zone"]).to_have_text("\N{EN DASH}")
    expect(screen[".marked"]).to_have_count(0)


@on_a_phone
def test_a_hanging_request_ages_the_dot_before_the_page_gives_up(screen, serve, site):
    served = serve("view", site, "--replay", WALK)
    screen.page.clock.install()
    screen.page.goto(served.link)
    served.tick_to(2)
    expect(screen["#status"]).to_have_text("Located")
    screen.spoil("**/state")
    screen.page.wait_for_event("request", lambda request: request.url.endswith("state"))
    screen.page.clock.pause_at(screen.page.evaluate("Date.now()") / 1000 + 1.3)
    expect(screen["#status"]).to_have_text("Out of date")
    expect(screen["#detail"]).to_contain_text(re.compile(r"from \d s ago"))
    expect(screen["body"]).to_have_attribute("data-status", "stale")


@on_a_phone
def test_a_plan_whose_download_was_cut_is_fetched_again(screen, serve, site):
    mend = screen.spoil("**/plan/*")
    screen.page.goto(serve("view", site, "--replay", WALK).link)
    expect(screen["#loading"]).to_be_visible()
    mend()
    screen.at(MARK_M)
    assert screen["#plan"].evaluate("image => image.naturalWidth") == SIZE_PX[0]


@on_a_phone
def test_a_pinch_keeps_following_and_a_drag_does_not(screen, serve, site):
    served = serve("view", site, "--replay", WALK)
    screen.page.goto(served.link)
    served.tick_to(2)
    screen.drag_and_zoom(MARK_M, (-13, 11), 3)
    expect(screen["#follow"]).to_have_attribute("aria-pressed", "true")
    expect(screen[".dot"]).to_be_in_viewport()
    screen.page.mouse.move(200, 200), screen.page.mouse.down(), screen.page.mouse.move(250, 200)
    expect(screen["#follow"]).to_have_attribute("aria-pressed", "false")


@on_a_phone
def test_another_site_gets_a_next_step_and_a_fast_replay_no_claim(screen, serve, site, tmp_path):
    rows = "".join(f"{at},elsewhere,-{50 + at}\n" for at in range(5))
    (tmp_path / "other.csv").write_text("time_s,bssid,rss_dbm\n" + rows)
    served = serve("view", site, "--replay", tmp_path / "other.csv", "--fast", "--host", "0.0.0.0")
    screen.page.goto(f"http://127.0.0.1:{served.port}{served.path.rstrip('/')}")
    expect(screen["#next-step"]).to_contain_text("Check that this bundle is this site's")
    expect(screen["#next-step"]).to_be_in_viewport(ratio=1)
    expect(screen["#latency-row"]).to_be_hidden()
    expect(screen["#late"]).to_have_text("")
