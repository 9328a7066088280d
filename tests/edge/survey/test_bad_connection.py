"""Requests are lost, late and doubled, the page is reloaded, and the device is killed."""

import contextlib
import itertools
import os
import pathlib
import shutil
import tempfile

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edge.logs.writer import LogWriter
from edge.plans.file import read_plans
from edge.survey.journal import Journal
from tests.edge.survey.site import Site


class Killed(BaseException):
    """Nothing of the product's catches it, and the site is then opened again from the disk."""


@contextlib.contextmanager
def killed_at(number, folder):
    """Stops at this one of the moments between two writes, and leaves the files as they were."""
    moments, frozen = itertools.count(), folder.with_name("frozen")

    def moment():
        if next(moments) == number:
            shutil.copytree(str(folder), str(frozen))
            raise Killed

    def append(log, content, sync=False):
        moment()
        real["_append"](log, content[: len(content) // 2 + number], sync)
        moment()
        real["_append"](log, content[len(content) // 2 + number :], sync)
        moment()

    def around(name):
        def call(*arguments):
            moment()
            result = real[name](*arguments)
            moment()
            return result

        return call

    owners = {"_append": LogWriter, "_finish_edit": Journal, "replace": os, "unlink": os}
    real = {name: getattr(owner, name) for name, owner in owners.items()}
    for name, owner in owners.items():
        setattr(owner, name, append if name == "_append" else around(name))
    killed = []
    try:
        yield killed
    except Killed:
        killed.append(True)
    finally:
        for name, owner in owners.items():
            setattr(owner, name, real[name])
    if killed:  # whatever tidied up on the way out would not have run
        shutil.rmtree(str(folder))
        frozen.rename(folder)


@contextlib.contextmanager
def new_site():
    with tempfile.TemporaryDirectory() as parent:
        folder = pathlib.Path(parent) / "site"
        folder.mkdir()
        with contextlib.closing(Site(folder, scans=3)) as site:
            yield site, folder


class Screen:
    """Keeps its actions until they are answered, as the page does in the browser's storage."""

    def __init__(self, site):
        self.site, self.pending, self.sent, self.answers = site, [], [], {}
        self.steps, self.undone = [], []  # what the surveyor means to have: the model

    def press(self, kind, number):
        site, fields = self.site, {}
        if kind in ("tap", "stand"):
            fields = {"x_m": number, "y_m": number % 7, "floor": "1" if number % 11 < 3 else "G"}
        elif kind == "undo" and self.steps:
            fields = {"target": self.steps[-1][1]["id"]}
        elif kind == "undo" or (kind == "redo" and self.pending):
            return  # the button is disabled
        action = site.stamped(kind, **fields)
        if kind in ("tap", "stand"):
            self.steps.append(action)
            if kind == "tap":  # the device may refuse a point, and Redo then stays
                self.undone.clear()
        elif kind == "undo":
            self.undone.append(self.steps.pop())
        elif kind == "redo":
            if not action[1]["target"]:
                return
            while self.answers[self.undone[-1][1]["id"]].step != action[1]["target"]:
                assert self.undone.pop()[0] == "stand"  # one with no scan has nothing to restore
            self.steps.append(self.undone.pop())
        self.pending.append(action)

    def send(self, answer_is_lost=False):
        action = self.pending[0]
        self.sent.append(action)
        answer = self.site.send(action)
        assert self.answers.setdefault(action[1]["id"], answer) == answer
        if not answer_is_lost:
            self.pending.pop(0)

    def flush(self):
        while self.pending:
            self.send()


PRESSES = st.sampled_from(["tap"] * 6 + ["stand", "stand", "end", "undo", "undo", "redo", None])
LINK = ["good", "good", "stalled", "stalled", "stalled", "one", "answer lost", "doubled", "reload"]
REDO_AFTER_REFUSED_POINTS = [
    *[("tap", "good", 0), ("tap", "good", 0), ("undo", "good", 0)],
    *[("stand", "stalled", 0), ("stand", "kill", 0), ("end", "good", 0), ("redo", "good", 0)],
]


def scripts(links):
    return st.lists(st.tuples(PRESSES, st.sampled_from(links), st.integers(0, 9)), min_size=15)


def play(site, folder, script):
    screen = Screen(site)
    for number, (press, link, choice) in enumerate(script):
        site.hear(4 * number + 0.5, 4 * number + 2.5)
        site.wait_until(4 * number + 4)
        if press:
            screen.press(press, number)
        if link == "good":
            screen.flush()
        elif link == "doubled" and screen.sent:
            old = screen.sent[choice % len(screen.sent)]
            answer = site.send(old)
            assert screen.answers.setdefault(old[1]["id"], answer) == answer
        elif link == "reload":
            site.survey.state(), site.covered()
        elif link in ("one", "answer lost") and screen.pending:
            screen.send(link == "answer lost")
        elif link == "kill":
            with killed_at(choice, folder):
                screen.flush()
            site.restart()
    screen.flush()
    return screen


def meant_taps(screen):
    taps = (fields for kind, fields in screen.steps if kind == "tap")
    return [(tap["time_s"], tap["x_m"], tap["y_m"], tap["floor"]) for tap in taps]


@pytest.mark.slow
@settings(max_examples=25)
@given(scripts(LINK))
def test_the_log_ends_up_as_it_would_on_a_perfect_connection(script):
    script = [(None if press == "redo" else press, *rest) for press, *rest in script]
    with new_site() as (site, folder), new_site() as (perfect, other):
        screen = play(site, folder, script)
        play(perfect, other, [(press, "good", 0) for press, _, _ in script])
        assert site.taps() == perfect.taps() == meant_taps(screen)
        assert site.placed() == perfect.placed()
        assert site.covered() == perfect.covered()


@pytest.mark.slow
@given(scripts([*LINK, "kill", "kill"]))
@example(REDO_AFTER_REFUSED_POINTS)
def test_the_log_holds_each_answered_action_once_on_its_floor_and_at_its_time(script):
    with new_site() as (site, folder):
        screen = play(site, folder, script)
        assert site.taps() == meant_taps(screen)
        # A point has only scans from between its own tap and whatever came next.
        ends_s = [f["time_s"] for kind, f in screen.sent if kind in ("tap", "stand", "end")]
        points = {(f["x_m"], f["floor"]): f for kind, f in screen.steps if kind == "stand"}
        for row in site.log.rows():
            if row.bssid and row.x_m:
                start_s = points[float(row.x_m), row.floor]["time_s"]
                end_s = min((time_s for time_s in ends_s if time_s > start_s), default=1e9)
                assert start_s < float(row.time_s) <= end_s
        covered = [site.covered(floor) for floor in "G1"]
        site.restart()
        assert [site.covered(floor) for floor in "G1"] == covered
        while site.survey.state()["undo"]:
            assert not site.do("undo").refused
        assert not list(site.log.rows())


@pytest.mark.parametrize(
    "kind, fields, expected",
    [
        ("edit_floor", {"new_floor": "H", "length_px": 50, "length_m": 100}, ("H", 2.0)),
        ("remove_floor", {}, None),
    ],
)
def test_a_kill_at_any_moment_leaves_the_log_and_the_plans_in_step(kind, fields, expected):
    def on_disk():
        """As `train` would find them, with no restart."""
        scales = {plan.floor: plan.m_per_px for plan in read_plans(site.plans_path)}
        with open(site.log_path) as stream:
            taps = [line.split(",") for line in stream if "waypoint" in line]
        assert all(float(tap[8]) / scales[tap[11]] == 10 for tap in taps)
        assert len(taps) == len(scales)
        return next((item for item in scales.items() if item[0] != "1"), None)

    found = set()
    for number in itertools.count():
        with new_site() as (site, folder):
            site.tap(0, 10), site.hear(1), site.tap(2, 10, floor="1")
            action = site.stamped(kind, floor="G", **fields)
            with killed_at(number, folder) as killed:
                site.send(action)
            found.add(on_disk())
            site.restart()
            assert not site.send(action).refused and on_disk() == expected
            assert not [*folder.glob("*staged"), *folder.glob("survey*tmp")]
        if not killed:
            break
    assert found == {("G", 1.0), expected}
