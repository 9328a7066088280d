"""A survey on a virtual clock, with a simulated radio and a screen that sends it actions."""

import contextlib
import itertools

import numpy as np

from edge.clock import VirtualClock
from edge.logs.reader import read_labelled
from edge.logs.writer import LogWriter
from edge.plans.image import PNG, grey_png
from edge.plans.plan import Plan
from edge.scan import FULL, Reading, Scan
from edge.site import Floor
from edge.sources.feeds import Feed
from edge.survey.controller import Controller
from edge.survey.floors import Floors
from tests.support import save_plans

IMAGE = grey_png(np.full((100, 200), 255, np.uint8))
_IDS = map(str, itertools.count())


def plan(floor, building=None):
    """200 by 100 m."""
    return Plan(building, floor, IMAGE, PNG, (200, 100), 1.0)


def scan(time_s):
    level_dbm = -40.0 - round(time_s * 10) % 37
    return Scan(time_s, FULL, [Reading(time_s, "ap1", level_dbm), Reading(time_s, "ap2", -70.0)])


class Heard(Feed):
    def __init__(self):
        self.events = []

    def take(self, elapsed_s, clock_s):
        events, self.events = self.events, []
        return clock_s, events


class Site:
    def __init__(self, folder, floors=("G", "1"), scans=2):
        self.log_path, self.plans_path = str(folder / "survey.csv"), str(folder / "plans.json")
        self.clock, self._scans, self._open = VirtualClock(), scans, contextlib.ExitStack()
        if floors is not None:
            save_plans(self.plans_path, [plan(f) if isinstance(f, str) else f for f in floors])
        self.restart()

    def close(self):
        self._open.close()

    def restart(self):
        self.close()
        self.feed, self.floors = Heard(), Floors(self.plans_path, print)
        self.log = self._open.enter_context(LogWriter(self.log_path, "phone", sync=False))
        survey = Controller(self.log, self.feed, self.clock, self.floors, self._scans)
        self.survey = self._open.enter_context(survey)

    def wait_until(self, time_s, *events):
        self.clock.sleep_until(time_s)
        self.feed.events += events
        self.survey.listen()

    def hear(self, *times_s):
        for time_s in times_s:
            self.wait_until(time_s, scan(time_s))

    def stamped(self, kind, at_s=None, **fields):
        """An action whose finger lands then, or now. It is not sent yet."""
        if at_s is not None:
            self.wait_until(at_s)
        state = self.survey.state()
        if kind in ("undo", "redo"):
            fields.setdefault("target", state[kind] and state[kind]["name"])
        if kind in ("tap", "stand"):
            at = self.floors.number(Floor(fields.get("building"), fields.setdefault("floor", "G")))
            fields.setdefault("plan", self.floors.stamps[at or 0])
        return kind, dict(fields, id=next(_IDS), clock=state["clock"], time_s=state["now_s"])

    def send(self, action):
        return self.survey.act(*action)

    def do(self, kind, at_s=None, **fields):
        return self.send(self.stamped(kind, at_s, **fields))

    def tap(self, at_s, x_m, y_m=0, kind="tap", **fields):
        return self.do(kind, at_s, x_m=x_m, y_m=y_m, **fields)

    def placed(self):
        """Where training puts each scan, by its time."""
        if not any(row.bssid for row in self.log.rows()):
            return {}
        return {r.time_s: tuple(place[:3]) for place, r in read_labelled(self.log_path)}

    def taps(self):
        rows = (row for row in self.log.rows() if row.kind == "waypoint")
        return sorted((float(r.time_s), float(r.x_m), float(r.y_m), r.floor) for r in rows)

    def covered(self, floor="G", building=None):
        return self.survey.coverage(Floor(building, floor))
