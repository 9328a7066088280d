"""Uses the app as a person would, on a display, and prints what the screen said as JSON.

python -m tests.android_bridge.app.drive_app SITE LOG FOLDER
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

from android_bridge.app.launch import desktop_app
from edge.fix import OK, Fix


def dot_to_fan_px(view):
    """From a fix's dot to the middle of what a heading along y adds to the picture: right, up."""
    from kivy.graphics import Ellipse

    pictures = []
    for heading_rad in None, np.pi / 2:
        fix = Fix(0.0, OK, None, 10.0, 5.0, (0.1, 0.0, 0.1), floor="1", heading_var_rad2=0.04)
        view.show(fix._replace(heading_rad=heading_rad))
        texture = view.export_as_image().texture
        pictures.append(np.frombuffer(texture.pixels, np.uint8).reshape(*texture.size[::-1], 4))
    dot = next(shape for shape in view.canvas.children if isinstance(shape, Ellipse))
    down_px, right_px = np.argwhere((pictures[0] != pictures[1]).any(axis=2)).mean(axis=0)
    fan_px = np.add(view.pos, (right_px, view.height - down_px))
    return (fan_px - dot.pos - np.divide(dot.size, 2)).tolist()


def script(app, site, folder, seen):
    """Yields what it waits for."""
    from kivy.core.window import Window
    from kivy.tests.common import UnitTestTouch
    from kivy.uix.button import Button

    ids = app.root.ids

    def tap(text):
        button = next(w for w in app.root.walk() if isinstance(w, Button) and w.text == text)
        touch = UnitTestTouch(*button.to_window(*button.center))
        touch.touch_down()
        touch.touch_up()
        yield from frames()

    def frames():
        end_s = time.monotonic() + 0.25  # two refreshes
        yield lambda: time.monotonic() > end_s
        yield lambda: True

    def answer_prompt(path):
        field = Window.children[0].content
        field.text = str(path)
        field.dispatch("on_text_validate")
        yield from frames()

    def note(name, wanted):
        yield lambda: wanted in ids.message.text
        seen[name] = ids.message.text

    def photograph(name):
        yield from frames()
        app.root.export_to_png(str(folder / f"{name}.png"))

    for _ in range(8):
        yield from frames()
    yield lambda: ids.headline.text.endswith("ok")
    seen.update(headline=ids.headline.text, detail=ids.detail.text, backend=ids.message.text)
    yield from photograph("map")
    seen["dot to fan"] = dot_to_fan_px(ids.map)

    yield from tap("Import bundle")
    yield from answer_prompt(__file__)
    yield from note("bad import", "not a wifiloc bundle")
    yield from tap("Import bundle")
    yield from answer_prompt(site)
    yield from note("import", "imported")
    yield lambda: ids.headline.text == "not locating"
    yield from photograph("stopped")

    yield from tap("Survey")
    ids.x.text, ids.y.text, ids.floor.text, ids.scans.text = "four", "2", "[b]1", "3"
    yield from tap("Record point")
    yield from note("bad point", "not a number")
    ids.x.text = "4,5"
    yield from tap("Record point")
    yield from note("point", "recorded")
    yield from tap("Share log")
    yield from answer_prompt(folder / "shared.csv")
    yield from note("share", "saved")
    yield from photograph("survey")

    yield from tap("Latency")
    yield from tap("Run check")
    yield lambda: ids.report.text
    seen["report"] = ids.report.text
    yield from photograph("latency")
    yield from tap("Stop")
    yield from note("stop", "stopped")


def main(site, log, folder):
    import edge.tools.bench

    edge.tools.bench._RUNS, seen = 50, {}
    with desktop_app(site, log) as app:
        from kivy.clock import Clock

        app.check_duration_s = 1
        steps, ready = script(app, site, Path(folder), seen), [lambda: True]
        end_s = time.monotonic() + 240

        def step(_):
            assert time.monotonic() < end_s, (seen, app.root.ids.message.text)
            if ready[0]():
                ready[0] = next(steps, None)
            if ready[0] is None:
                app.stop()
                return False

        Clock.schedule_interval(step, 0.02)
        app.run()
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
