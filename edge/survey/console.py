"""Records a survey point by point, from typed commands."""

import math
import shlex
import uuid
from typing import List, Optional, Set

from edge.errors import InputError, Say
from edge.logs.cells import whole_label
from edge.logs.writer import checked_label
from edge.site import Place
from edge.survey.actions import DROP, REDO, STAND, UNDO, Answer, Unavailable
from edge.survey.controller import POLL_S, Controller

HELP = """X Y [FLOOR]        record a point here; the floor stays until you change it
here [FLOOR]       record a point with no position, for a survey of floors alone
building NAME      set the building for the points that follow
undo               remove the last point
redo               bring it back
drop X Y [FLOOR]   remove every scan with that label, from any run
quit               stop; run the same command again to resume"""
_WARNING_INTERVAL_S = 10.0


class Console:
    """Turns typed lines into the survey's actions."""

    def __init__(self, survey: Controller, place: Place, say: Say, progress: Say) -> None:
        """`place` gives the floor and the building that apply until the user changes them."""
        self._survey, self._place = survey, place
        self._say, self._progress = say, progress
        self._own_points: Set[Optional[str]] = set()  # the names of those recorded in this run

    def _act(self, kind: str, **fields: object) -> Answer:
        try:
            self._survey.listen()  # so that scans from before this command do not count as new
            state = self._survey.state()
            fields.update(id=uuid.uuid4().hex, clock=state["clock"], time_s=state["now_s"])
            answer = self._survey.act(kind, fields)
        except Unavailable as error:
            raise error.__cause__ or error from None
        if answer.refused:
            raise InputError(answer.message.rstrip("."))
        return answer

    def record(self, place: Place) -> None:
        """Records one point, and waits until it has all of its scans."""
        feed, clock = self._survey.feed, self._survey.clock
        self._place, count, reported_s = place, 0, clock.now_s()
        self._own_points.add(self._act(STAND, **place._asdict()).step)
        state = self._survey.state()
        while state["doing"]:
            point = state["point"]
            progress = f"{point['count']} of {point['wanted']} scans"
            if feed.finished:
                raise InputError(f"the radio ended after {progress}")
            if point["count"] > count:
                count, reported_s = point["count"], clock.now_s()
                self._progress(progress)
            elif clock.now_s() - reported_s > _WARNING_INTERVAL_S:
                reported_s = clock.now_s()
                self._say(f"{feed.outage or 'nothing new was heard'}; still waiting at this point")
            clock.sleep_until(clock.now_s() + POLL_S)
            self._survey.listen()
            state = self._survey.state()
        where = ", ".join(f"{name} {v}" for name, v in place._asdict().items() if v is not None)
        self._say(f"recorded {state['point']['count']} scans at {where}")

    def run_command(self, line: str) -> None:
        """Runs one of the commands in HELP. Raises ValueError for any other line."""
        words = [word.rstrip(",") for word in shlex.split(line)]
        verb, rest = (words[0].lower(), words[1:]) if words else ("", [])
        if verb in (UNDO, REDO) and not rest:
            step = self._survey.state()[verb]
            # The user cannot see the points of earlier runs here, so `undo` leaves them alone.
            if step and step["name"] in self._own_points:
                self._say(self._act(verb, target=step["name"]).message)
            else:
                self._say(f"There is nothing to {verb}.")
        elif verb == DROP:
            self._say(self._act(DROP, **self._parse_place(rest)._asdict()).message)
        elif verb == "building" and len(rest) == 1:
            self._place = self._place._replace(building=typed_label(rest[0]))
        elif words:
            self.record(self._parse_place(words))

    def _parse_place(self, words: List[str]) -> Place:
        if words and words[0].lower() == "here" and len(words) <= 2:
            place, floor = self._place._replace(x_m=None, y_m=None), words[1:]
        elif len(words) == 2 and "," in words[0] and "," not in words[1]:
            raise ValueError("that could be X,Y FLOOR or a decimal comma; use spaces and points")
        elif len(words) in (2, 3):
            x_m, y_m = (finite_m(float(word.replace(",", "."))) for word in words[:2])
            place, floor = self._place._replace(x_m=x_m, y_m=y_m), words[2:]
        else:
            raise ValueError("expected X Y [FLOOR], with spaces between them")
        place = place._replace(floor=typed_label(floor[0])) if floor else place
        if place.x_m is None and not place.floor:
            raise ValueError("a point with no position needs a floor")
        return place


def finite_m(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{value} is not a position")
    return float(value)


def typed_label(value: object) -> Optional[str]:
    """Normalises the name of a floor or a building. Raises ValueError if a log cannot hold it."""
    try:
        return None if value is None else checked_label(whole_label(str(value)))
    except InputError as error:
        raise ValueError(str(error)) from None
