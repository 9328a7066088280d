"""A tap survey in the service: the job's thread feeds it, and the socket's thread acts on it."""

import threading
import uuid
from typing import Any, Dict, Optional, Sequence, Tuple

import numpy as np

from android_bridge.state import COVERAGE, END, STAND, TAKE_BACK, TAP
from edge.clock import Clock
from edge.display.shapes import thinned_m
from edge.errors import InputError
from edge.logs.writer import LogWriter
from edge.site import Floor, Place
from edge.sources.feeds import Feed
from edge.tools.tap_survey import TapSurvey

NOT_SURVEYING = "start the survey first"


class Surveying:
    """Takes actions between `__enter__` and `__exit__`."""

    def __init__(self, log: LogWriter, feed: Feed, clock: Clock) -> None:
        log.add_motion_columns()  # now, because it is slow on a long log
        self._survey, self._feed, self._clock = TapSurvey(log), feed, clock
        self._lock, self._open, self._name = threading.Lock(), False, uuid.uuid4().hex
        self._start_s = clock.now_s()
        self._ahead_s = 0.0  # the readings' clock less the host's: not 0 in a replay
        self._said = "Tap where you are on the plan."

    def __enter__(self) -> "Surveying":
        self.listen()
        self._open = True
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._open = False

    def listen(self) -> None:
        """Records what the radio and the sensors have given since the last call."""
        with self._lock:
            clock_s, point = self._clock.now_s(), self._survey.point
            now_s, events = self._feed.take(clock_s - self._start_s, clock_s)
            self._ahead_s = now_s - clock_s
            self._survey.add(events, now_s)
            if point and point.done:
                self._said = "The point is recorded."

    def progress(self) -> Tuple[str, str]:
        """A message, and a revision that changes with the coverage."""
        point, message = self._survey.point, self._said
        if point:
            message = f"Stand still: {point.count} of {point.wanted} scans."
        lines = filter(None, (message, self._feed.outage))
        return "\n".join(lines), f"{self._name}-{self._survey.revision}"

    def act(self, action: str, arguments: Dict[str, Any]) -> Optional[Dict[str, Any]]:
        """A tap is on the disk when this returns. Only COVERAGE has an answer."""
        with self._lock:
            if not self._open:
                raise InputError(NOT_SURVEYING)
            if action == COVERAGE:
                return self._coverage(Floor(*arguments["floor"]))
            if action in (TAP, STAND):
                self._said = self._place(action, **arguments)
            else:
                self._said = {END: self._survey.end, TAKE_BACK: self._survey.undo}[action]()
            return None

    def _place(self, action: str, place: Sequence[Any], clock_s: float) -> str:
        """`clock_s` is when the finger landed, on the host's clock, which all processes share."""
        record = self._survey.tap if action == TAP else self._survey.stand
        return record(Place(*place), clock_s + self._ahead_s)

    def _coverage(self, floor: Floor) -> Dict[str, Any]:
        survey = self._survey
        covered, here_m = survey.coverage(floor), []
        if survey.walk and survey.walk.floor == floor:
            here_m = [survey.walk.taps[-1][1:]]
        elif survey.point and survey.pieces[-1].floor == floor:
            here_m = [survey.point.place[:2]]  # type: ignore[list-item]
        heard_m = thinned_m(np.reshape(covered.heard_m, (-1, 2))).round(2).tolist()
        return dict(covered._asdict(), heard_m=heard_m, here_m=here_m)
