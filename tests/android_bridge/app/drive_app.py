"""Uses the app as a person would, on a display, and fails if it misbehaves.

python -m tests.android_bridge.app.drive_app SITE LOG FOLDER

FOLDER has plan.jpg, and receives what is shared, and a picture of each screen at each size.
"""

import functools
import io
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from android_bridge.app import colours
from android_bridge.app.launch import desktop_app
from android_bridge.app.system import THROTTLED
from android_bridge.jobs import JobRunner
from android_bridge.state import LOCATE, State
from edge.errors import InputError
from edge.fix import DEGRADED, FEW_APS, OK, Fix
from edge.loop.budget import Budget
from edge.plans.areas import Area
from edge.site import Floor

# The plan that the test draws has a spot of this colour here, and is 0.02 m to a pixel.
SPOT, SPOT_M = (255, 0, 255), (10.0, 5.0)
BLUE, AMBER, RED = (255 * np.array(c) for c in (colours.BLUE, colours.AMBER, colours.RED))
SIZES_PX = (390, 760), (320, 568)


def pixels_of(widget):
    """[y, x, RGB] of the window where the widget is, with y up."""
    from kivy.core.window import Window
    from kivy.graphics.opengl import GL_RGBA, GL_UNSIGNED_BYTE, glReadPixels

    Window.dispatch("on_draw")
    x, y, width, height = map(round, (*widget.pos, *widget.size))
    pixels = glReadPixels(x, y, width, height, GL_RGBA, GL_UNSIGNED_BYTE)
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 4)[..., :3].astype(int)


def spot_px(widget, colour):
    """The middle of the pixels that have this colour, in the window."""
    at = np.argwhere(np.abs(pixels_of(widget) - colour).max(axis=2) < 12)
    return np.add(widget.pos, at.mean(axis=0)[::-1] + 0.5) if len(at) else None


def misread_images():
    """The kinds of image whose pixels differ from those that Pillow reads."""
    from android_bridge.app.pictures import upright_pixels

    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8))
    kinds = [("PNG", "RGB", turn) for turn in range(1, 9)] + [("JPEG", "L", 8)]
    for kind in kinds + [("PNG", mode, 1) for mode in ("1", "L", "LA", "P", "RGBA")]:
        stream, exif = io.BytesIO(), Image.Exif()
        exif[0x112] = kind[2]
        noise.convert(kind[1]).save(stream, kind[0], exif=exif)
        ours = upright_pixels(stream.getvalue()).astype(int)
        theirs = np.array(ImageOps.exif_transpose(Image.open(stream)).convert("RGBA"))
        if np.abs(ours - theirs[..., : ours.shape[2]]).max() > 3:
            yield kind


def swipe(*fingers_px, meanwhile=lambda: None):
    """Each finger lands at its first place, and moves to any others."""
    from kivy.tests.common import UnitTestTouch

    touches = [UnitTestTouch(*map(float, path[0])) for path in fingers_px]
    for touch in touches:
        touch.touch_down()
    meanwhile()
    for touch, path in zip(touches, fingers_px):
        for xy_px in path[1:]:
            touch.touch_move(*map(float, xy_px))
    for touch in touches:
        touch.touch_up()


def on_top():
    """The widgets of the dialog, or else of the screen."""
    from kivy.core.window import Window

    return list(Window.children[0].walk(restrict=True))


def said():
    return " ".join(getattr(w, "text", "") for w in on_top()).replace("\xa0", " ")


def check_layout(name):
    from kivy.core.window import Window
    from kivy.uix.behaviors import ButtonBehavior
    from kivy.uix.label import Label
    from kivy.uix.scrollview import ScrollView
    from kivy.uix.textinput import TextInput

    widgets = on_top()
    scrolled = {w for s in widgets if isinstance(s, ScrollView) for w in s.walk(restrict=True)}
    for one in (w for w in widgets if isinstance(w, (Label, TextInput)) and w.text):
        (x, y), where = one.to_window(*one.pos), (name, Window.size, one.text)
        assert -1 <= x <= Window.width + 1 - one.width, where
        assert one in scrolled or -1 <= y <= Window.height + 1 - one.height, where
        if isinstance(one, Label):
            assert (np.subtract(one.texture_size, one.size) <= 1).all() and not one.markup, where
        if isinstance(one, (ButtonBehavior, TextInput)):
            assert min(one.size) >= 44, where


class User:
    """Its methods yield what they wait for."""

    def __init__(self, app, folder):
        self.app, self.folder = app, folder

    def frames(self, count=3):
        self.app.refresh()
        yield from [lambda: True] * count

    def key(self, text):
        from kivy.uix.behaviors import ButtonBehavior

        keys = (w for w in on_top() if isinstance(w, ButtonBehavior) and not w.disabled)
        return next((key for key in keys if key.text == text), None)

    def press(self, *texts):
        for text in texts:
            yield functools.partial(self.key, text)
            yield from self.frames()
            key = self.key(text)
            swipe([key.to_window(*key.center)])
            yield from self.frames()

    def answer(self, text):
        yield lambda: self.key("OK")
        next(w for w in on_top() if hasattr(w, "caption")).text = str(text)
        yield from self.press("OK")

    def read(self, words):
        yield lambda: words in said()

    def tap(self, view, *xy_m):
        yield from self.frames()
        swipe([view.view.to_px(np.array(xy_m))])
        yield from self.frames()

    def look(self, name):
        from kivy.core.window import Window

        for Window.size in SIZES_PX:
            yield from self.frames(5)
            check_layout(name)
            picture = Image.fromarray(pixels_of(self.app.root)[::-1].astype(np.uint8))
            picture.save(self.folder / f"{name}-{Window.width}.png", compress_level=1)


def fixes_on_the_map(app, user):
    """Made-up ones, in place of the service's."""
    page, view = app.pages["Map"], app.pages["Map"].ids.area.map
    fix = Fix(0.0, OK, None, *SPOT_M, (0.1, 0.0, 0.1), floor="2", heading_var_rad2=0.04)

    def show(budget=None, **changes):
        app._remote.state = lambda: State(LOCATE, fix._replace(**changes), budget=budget)
        yield from user.frames()

    yield from show()
    assert page.floor.floor == "2" and spot_px(view, BLUE) is not None
    yield from show(floor="1", cov_m2=None)
    spot_under_area = np.add(0.74 * np.array(SPOT), 0.26 * 255 * np.array(colours.COVERED[:3]))
    spot = spot_px(view, spot_under_area)
    yield from show(floor="1")
    dot, before = spot_px(view, BLUE), pixels_of(view)
    assert np.hypot(*(dot - spot)) < 1.5
    yield from show(floor="1", heading_rad=np.pi / 2)
    fan = np.argwhere((before != pixels_of(view)).any(axis=2)).mean(axis=0)[::-1] + view.pos - dot
    assert abs(fan[0]) < 2 and fan[1] > 10 and "facing the top of the map" in said()

    x_px, y_px = view.center
    swipe([(x_px - 20, y_px), (x_px - 80, y_px)], [(x_px + 20, y_px), (x_px + 80, y_px)])
    yield from show(floor="1", x_m=35.0)
    assert view.collide_point(*view.view.to_px(np.array([35, 5]))), "a pinch keeps following"
    swipe([(x_px - 100, y_px), (x_px + 140, y_px)])
    yield from show(floor="1", x_m=34.0)
    assert not view.collide_point(*view.view.to_px(np.array([34, 5]))), "a drag ends it"
    yield from user.press("Floor 1")
    yield from user.look("floors")
    yield from user.press("Floor 2")
    yield from show(floor="1")
    assert page.floor.floor == "2" and user.key("Follow")
    missed = Budget(False, "Missed: p99 is 31.0 of 20 ms")
    yield from show(missed, floor="1", status=DEGRADED, code=FEW_APS)
    yield from user.look("not-sure")
    assert "Move towards the surveyed area" in said() and "budget missed: p99 is 31.0" in said()
    assert spot_px(view, AMBER) is None
    yield from user.press("Follow", "Legend")
    yield from user.look("map-legend")
    yield from user.press("Close")
    assert page.floor.floor == "1" and spot_px(view, AMBER) is not None
    del app._remote.state


def zones_on_the_map(app, user):
    view, long_name = app.pages["Map"].ids.area.map, "[b]Bay[/b] &bl;\n" + "W" * 484
    square = np.array([(0, 0), (8, 0), (8, 8), (0, 8)], float)
    areas = [Area([square], None, "Hall"), Area([np.add(square, (10, 0))], None, long_name)]
    view.set_floor(None, areas)
    fix, sizes = Fix(0.0, OK, None, 9.0, 4.0, (0.1, 0.0, 0.1), floor="1"), set()
    fix, held = fix._replace(heading_rad=1.0), Budget(True, "Held")
    for zone, marked in (None, [0, 0]), ("Hall", [1, 0]), (long_name, [0, 1]), (None, [0, 0]):
        app._remote.state = functools.partial(State, LOCATE, fix._replace(zone=zone), budget=held)
        yield from user.frames()
        at_px = (view.view.to_px(np.array([(2, 6), (16, 6)])) - view.pos).astype(int)
        red, green, _ = pixels_of(view)[at_px[:, 1], at_px[:, 0]].T
        assert list(red > green) == marked and ("In Hall" in said()) == (zone == "Hall")
        sizes.add(tuple(view.size))
        if zone == long_name:
            yield from user.look("zone")
            assert "In [b]Bay[/b] &bl; WWW" in said()
    assert len(sizes) == 1, "the map keeps still"
    del app._remote.state


def a_malls_areas(view):
    """Each has a hole. They cost a frame no instruction of their own."""
    square = np.array([(0, 0), (8, 0), (8, 8), (0, 8)], float) + 4864900
    corners = [(10 * (n % 20), 10 * (n // 20)) for n in range(400)]
    hole = (square - square[0]) / 2 + square[0] + 2
    view.set_floor(None, [Area([square + at, hole + at], False, "Shop") for at in corners])
    assert len(view.canvas.children) + view._areas.placed(view.view).length() < 60
    view.scroll_to(square[0])
    view._drag(view.view.to_px(square[0]), view.center, 8)
    pixels = pixels_of(view)
    shop, in_hole, aisle = (
        pixels[tuple((view.view.to_px(square[0] + at) - view.pos).astype(int)[::-1])].sum()
        for at in ((1, 1), (2.5, 2.5), (9, 1))
    )
    assert shop < in_hole == aisle


def a_large_sheet(folder):
    from android_bridge.app.pictures import draft_plan, upright_pixels

    sheet = Image.new("1", (9933, 7016), 1)  # A1, at 300 dpi
    sheet.paste(0, (8000, 1000, 8001, 2000))
    plan = draft_plan(lambda path: sheet.save(path, "PNG"), str(folder))
    wall_px = np.argwhere(upright_pixels(plan.image)[..., 0] < 200)
    assert plan.size_px == (4964, 3508) and wall_px[[0, -1]].tolist() == [[500, 4000], [999, 4000]]
    with pytest.raises(InputError, match="lower resolution"):
        draft_plan(lambda path: Image.new("1", (9933, 14043)).save(path, "PNG"), str(folder))


def locating(app, user, site):
    yield from user.read("Located")
    yield from user.read("Time budget")
    yield from user.look("map")
    assert "nnapi" not in said().lower()
    yield from fixes_on_the_map(app, user)
    yield from zones_on_the_map(app, user)
    yield from user.press("First site")
    yield from user.look("sites")
    yield from user.press("Import a bundle…")
    yield from user.look("replace-bundle")
    yield from user.press("Choose a file")
    yield from user.answer(__file__)
    yield from user.read("The chosen file: not a wifiloc bundle")
    yield from user.press("First site", "Import a bundle…", "Choose a file")
    yield from user.answer(site)
    yield from user.read("Not locating")
    yield from user.look("stopped")
    assert "Imported 2 floors" in said()
    a_malls_areas(app.pages["Map"].ids.area.map)


def adding_a_floor(user, floor, building=""):
    from kivy.core.window import Window

    yield from user.press("Edit", "Add a floor")
    yield from user.answer(user.folder / "plan.jpg")
    form = Window.children[0].ids
    yield from user.tap(form.area.map, 100, 500)
    yield from user.tap(form.area.map, 1600, 500)
    form.length.text, form.floor.text, form.building.text = "30", floor, building
    return form


def starting_a_survey(user):
    yield from user.press("Survey")
    yield from user.look("offer")
    yield from user.press("Use the bundle's plans")
    yield from user.read("Tap where you are")
    yield from user.press("Stop", "Edit")
    yield from user.look("edit-floors")
    yield from user.press("Add a floor")
    yield from user.answer(__file__)
    yield from user.read("neither a PNG nor a JPEG")
    form = yield from adding_a_floor(user, "G")
    form.length.text = "0.01"
    yield from user.press("Save")
    yield from user.read("give the real length")
    yield from user.look("add-floor")
    form.length.text = "60"  # twice too long, until it is scaled again
    yield from user.press("Save")
    yield from user.read("The plan of floor G is 80.0 by 44.0 m")
    yield lambda: user.key("Floor G")


def tapping_a_walk(app, user):
    page, view = app.pages["Survey"], app.pages["Survey"].ids.area.map
    x_px, y_px = view.center
    wide = view.view.px_per_m
    swipe([(x_px - 20, y_px), (x_px - 80, y_px)], [(x_px + 20, y_px), (x_px + 80, y_px)])
    assert abs(view.view.px_per_m / wide - 4) < 0.04
    view.scroll_to(2 * np.array(SPOT_M))
    # The tap is on what was drawn when the finger landed.
    swipe([spot_px(view, SPOT)], meanwhile=lambda: (page.look_at(Floor(None, "1")), app.refresh()))
    yield from user.press("Floor 1", "Floor G")
    view.scroll_to(np.array([500, 0]))
    yield from user.press("Fit")
    yield from user.tap(view, 20, 30)
    yield lambda: not app.link.pending
    ask, JobRunner.ask = JobRunner.ask, lambda *_: None
    yield from user.tap(view, 60, 30)
    yield from user.tap(view, 40, 4)
    yield from user.look("pending")
    assert "2 actions not saved yet" in said() and spot_px(view, AMBER) is not None
    yield from user.press("Undo", "Stop")
    yield from user.look("unsaved")
    yield from user.press("Cancel")
    JobRunner.ask = ask
    yield from user.read("Undo takes tap 3 of the walk on floor G, at x 60.0 m, y 30.0 m")
    yield from user.tap(view, -1, 20)
    yield from user.look("off-the-plan")
    assert "off the plan" in said() and not app.link.pending


def undoing_and_standing(app, user):
    view = app.pages["Survey"].ids.area.map
    yield from user.press("Floor G", "Floor 1")
    yield lambda: user.key("Floor 1")
    assert "Walking" in said()
    yield from user.press("Undo")
    yield from user.read("Removed tap 3 of the walk on floor G")
    assert user.key("Floor G") and view.marks.undone_m
    yield from user.look("undone")
    yield from user.press("Redo")
    yield from user.read("Restored tap 3")
    yield from user.tap(view, 60, 10)
    yield from user.press("Stand")
    yield from user.tap(view, 40, 18)
    yield lambda: (app.link.state["point"] or {}).get("count")
    yield from user.press("End")
    yield from user.read("The point has")
    yield lambda: spot_px(view, AMBER) is not None  # it is short of scans
    app.scan_warning = THROTTLED
    yield from user.look("walked")
    app.scan_warning = ""
    yield from user.press("Legend")
    yield from user.look("survey-legend")
    yield from user.press("Close")


def editing_floors(user):
    from kivy.core.window import Window

    yield from user.press("Edit", "Rename or scale this floor")
    form = Window.children[0].ids
    yield from user.tap(form.area.map, 10, 20)
    yield from user.tap(form.area.map, 70, 20)
    form.length.text, form.floor.text = "30", "Ground"
    yield from user.look("edit-floor")
    yield from user.press("Save")
    yield lambda: user.key("Floor Ground")
    form = yield from adding_a_floor(user, "1")
    yield from user.press("Save")
    yield from user.look("replace-plan")
    yield from user.press("Cancel")
    form.building.text = "The annex by the north gate"
    yield from user.press("Save")
    yield from user.look("name-building")
    yield from user.answer("Main")
    yield lambda: user.key("Building The annex by the north gate, floor 1")
    yield from user.look("long-name")
    yield from user.press("Edit", "Remove this floor")
    yield from user.look("remove")
    yield from user.press("Remove this floor")
    yield from user.read("Removed building The annex")
    yield lambda: user.key("Building Main, floor 1")
    yield from user.press("Edit", "Rename or scale this floor")
    Window.children[0].ids.building.text = "HQ"
    yield from user.press("Save")
    yield from user.look("rename-building")
    yield from user.press("Rename the building")
    yield lambda: user.key("Building HQ, floor 1")


def typing_coordinates(app, user):
    yield from user.press("Coordinates")
    ids = app.pages["Coordinates"].ids
    ids.x.text, ids.y.text, ids.floor.text, ids.scans.text = "four", "2", "[b]1", "3"
    yield from user.press("Record point")
    yield from user.read("not a number")
    ids.x.text, ids.building.text = "4,5", "HQ"
    yield from user.press("Record point")
    yield from user.read("The point is recorded")
    yield from user.look("coordinates")


def checking_and_sharing(app, user):
    yield from user.press("Latency")
    yield from user.look("no-check")
    yield from user.press("Run the check")
    yield from user.read("parameters")
    yield lambda: user.key("Run the check")
    yield from user.look("latency")
    yield from user.press("Stop")  # the service has no job now, but still runs
    yield lambda: not user.key("Stop")
    scroller = app.pages["Latency"].children[-1]
    scroller.scroll_y = 0.6
    yield from user.look("timings")
    yield from user.press("Share")
    yield from user.look("share")
    yield from user.press("Cancel")
    for text, name in [
        ("The survey with its plans", "survey.zip"),
        ("The survey's log alone", "survey.csv"),
        ("The latency report, as text", "latency.txt"),
        ("The latency record, as JSON", "latency.json"),
    ]:
        yield from user.press("Share", text)
        yield from user.answer(user.folder / name)
        yield from user.read(f"Saved a copy of {name}")


def another_site(app, user):
    yield from user.press("Survey", "Start surveying")
    yield from user.read("Undo takes the point with 3 scans")
    yield from user.press("First site", "New site…")
    yield from user.answer("first SITE")
    yield from user.read("Another site has that name")
    yield from user.look("new-site")
    yield from user.answer("[i]Depot")
    yield from user.read("Add a picture of a floor")
    yield from user.look("no-plan")
    assert "Building HQ" not in said()
    yield from user.press("Map", "Share")
    yield from user.read("nothing to share")
    yield from user.look("no-bundle")
    yield from user.press("[i]Depot", "First site", "Survey", "Start surveying")
    yield from user.read("Undo takes the point with 3 scans")


def removing_a_building(app, user):
    yield from user.press("Edit")
    key = user.key("Remove this floor")
    xy_px = key.to_window(*key.center)
    swipe([xy_px])
    yield from user.frames()
    swipe([xy_px])
    assert "Remove building HQ" in said() and not app.link.pending, "a double tap confirms nothing"
    yield from user.press("Remove all of building HQ")
    yield from user.read("Removed building HQ. Its readings are kept in a file, which Share")
    assert not app.link.plans


def script(app, site, folder):
    user = User(app, folder)
    assert not list(misread_images())
    a_large_sheet(folder)
    yield from locating(app, user, site)
    yield from starting_a_survey(user)
    yield from tapping_a_walk(app, user)
    yield from undoing_and_standing(app, user)
    yield from editing_floors(user)
    yield from typing_coordinates(app, user)
    yield from checking_and_sharing(app, user)
    yield from another_site(app, user)
    yield from removing_a_building(app, user)


def main(site, log, folder):
    import edge.tools.bench

    edge.tools.bench._RUNS = 50
    with desktop_app(site, log) as app:
        from kivy.clock import Clock

        app.check_duration_s = 1
        steps, ready, since_s = script(app, site, Path(folder)), lambda: True, time.monotonic()

        def step(_):
            nonlocal ready, since_s
            if ready():
                ready, since_s = next(steps, None), time.monotonic()
            if time.monotonic() > since_s + 120:
                steps.throw(TimeoutError(said()))
            if ready is None:
                app.stop()
                return False

        Clock.schedule_interval(step, 0)
        app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
