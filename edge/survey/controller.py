"""The one survey controller. It holds the state, which every screen only shows.

A screen sends its actions in order, and sends each again until it is answered. `actions` lists
them. An action whose id was answered before gets the same answer, and does nothing more.
"""

import functools
import os
import threading
from typing import Callable, Dict, Optional, Tuple

from edge.clock import Clock
from edge.display.words import sentence
from edge.errors import DiskError, InputError
from edge.files import replacing
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.logs.writer import LogWriter, Row
from edge.plans.file import MAX_COORDINATE_M, plans_of, stage_plans, write_entries
from edge.site import Floor, Place
from edge.sources.feeds import Feed
from edge.survey import actions
from edge.survey.actions import Answer, Json, Moment, Unavailable, number_in, text_in
from edge.survey.areas import FloorAreas
from edge.survey.coverage import coverage
from edge.survey.floors import FloorEdit, Floors
from edge.survey.history import History, UndoStep, floor_of_row, position_m
from edge.survey.journal import Journal
from edge.survey.labelling import DEFAULT_SCANS_PER_POINT
from edge.survey.recorder import SurveyRecorder

POLL_S = 0.05
_OVERDUE_S = 0.75 * MAX_WAYPOINT_GAP_S
_HINTS = {
    actions.TAP: "Tap where you are to start a walk.",
    actions.STAND: "Stand still, and tap where you are.",
}


class Controller:
    """A context manager. Call `listen` every POLL_S or so; any thread may call the rest."""

    def __init__(
        self,
        log: LogWriter,
        feed: Feed,
        clock: Clock,
        floors: Optional[Floors] = None,
        scans_per_point: int = DEFAULT_SCANS_PER_POINT,
    ) -> None:
        """Without `floors` it takes typed points alone, and leaves the log's past unread."""
        self.floors, self.name = floors, os.path.basename(log.path)
        self._log, self._feed, self._clock = log, feed, clock
        self._scans_per_point = scans_per_point
        self._journal = Journal(log, on_disk=bool(floors))
        if floors:
            floors.settle()
        self._history = History(log, 0 if floors else log.size_bytes)
        self._recorder = SurveyRecorder(log, self._journal, self._history)
        last = self._history.last
        self._way = actions.STAND if last and len(last.scans) > 1 and not last.taps else actions.TAP
        self._said = Answer("Resumed. " * bool(last) + _HINTS[self._way])
        self._lock = threading.RLock()
        self._failure: Optional[Exception] = None
        self._started_s, self._ahead_s = clock.now_s(), 0.0
        self._handlers: Dict[str, Callable[[str, Json, Moment], Answer]] = {
            actions.TAP: self._tap,
            actions.STAND: self._stand,
            actions.END: lambda identity, _, when: Answer(self._recorder.close(when)),
            actions.WAY: self._choose_way,
            actions.UNDO: self._undo,
            actions.REDO: lambda identity, a, _: self._recorder.redo(
                identity, text_in(a, "target")
            ),
            actions.DROP: self._drop,
            actions.ADD_FLOOR: self._add_floor,
            actions.EDIT_FLOOR: self._edit_floor,
            actions.REMOVE_FLOOR: self._remove_floor,
            actions.ADD_AREA: functools.partial(self._edit_areas, FloorAreas.add),
            actions.EDIT_AREA: functools.partial(self._edit_areas, FloorAreas.edit),
            actions.REMOVE_AREA: functools.partial(self._edit_areas, FloorAreas.remove),
        }
        self.listen()

    def __enter__(self) -> "Controller":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._failure = self._failure or InputError("the survey has stopped")
            self._journal.close()

    def listen(self) -> None:
        """Records what the radio and the sensors have given. Raises what has stopped the survey."""
        with self._lock:
            if self._failure:
                raise self._failure
            clock_s, point = self._clock.now_s(), self._recorder.point
            now_s, events = self._feed.take(clock_s - self._started_s, clock_s)
            self._ahead_s = now_s - clock_s  # not 0 in a replay
            self._recorder.backlog.add(events, now_s)
            was_done = point and point.done
            self._recorder.record()
            if point and point.done and not was_done:
                self._said = Answer("The point is recorded. Move on to the next.")

    def now_s(self) -> float:
        """On the readings' clock."""
        return round(self._clock.now_s() + self._ahead_s, 6)

    def act(self, kind: str, action: Json) -> Answer:
        """Raises InputError only for what is no action of this survey's."""
        identity, when = text_in(action, "id"), self._moment(action)
        if kind not in self._handlers or not identity:
            raise InputError("expected an action of the survey's, with an id")
        with self._lock:
            self._check_running()
            try:
                answer = self._journal.answer(identity)
                if not answer:
                    self.listen()
                    self._said = answer = self._carry_out(kind, identity, action, when)
                    self.listen()
            except Exception as error:
                # What is in memory may no longer be what is on the disk. A restart mends that.
                self._failure = error
                raise Unavailable(str(error)) from error
            return answer

    def _check_running(self) -> None:
        if self._failure:
            raise Unavailable(str(self._failure))

    def _moment(self, action: Json) -> Moment:
        survey, _, start = text_in(action, "clock").partition("-")
        if survey != self._journal.survey or not start.isdecimal():
            raise InputError("that was meant for another survey")
        when = Moment(int(start), round(number_in(action, "time_s"), 6))
        # A screen only estimates the clock.
        return min(when, Moment(self._journal.start, self.now_s()))

    def _carry_out(self, kind: str, identity: str, action: Json, when: Moment) -> Answer:
        try:
            answer = self._handlers[kind](identity, action, when)
        except DiskError:
            raise
        except InputError as error:
            answer = Answer(sentence(str(error)), refused=True)
            # Without this turn, the next tap would draw a leg that nobody walked.
            if kind in (actions.TAP, actions.STAND):
                walk = self._recorder.walk
                self._recorder.close(when)
                if walk and not self._recorder.walk:
                    answer = answer._replace(message=f"{answer.message} The walk has ended.")
        if not self._journal.answer(identity):
            with self._journal.writing():
                self._journal.keep_answer(identity, answer)
        return answer

    def _place(self, action: Json, positioned: bool = False) -> Place:
        floor = actions.checked_floor(actions.floor_in(action))
        if action.get("x_m") is None and floor.floor and not positioned:
            return Place(None, None, floor.floor, floor.building)
        x_m, y_m = (number_in(action, name) for name in ("x_m", "y_m"))
        if max(abs(x_m), abs(y_m)) > 10 * MAX_COORDINATE_M:
            raise InputError("that position is not in metres")
        if "plan" in action:
            x_m, y_m = round(x_m, 4), round(y_m, 4)
            self._planned().check_tap(floor, (x_m, y_m), text_in(action, "plan"))
        return Place(x_m, y_m, floor.floor, floor.building)

    def _tap(self, identity: str, action: Json, when: Moment) -> Answer:
        self._way = actions.TAP
        return self._recorder.tap(identity, self._place(action, positioned=True), when)

    def _stand(self, identity: str, action: Json, when: Moment) -> Answer:
        self._way = actions.STAND
        scans = int(number_in(action, "scans")) if "scans" in action else self._scans_per_point
        return self._recorder.stand(identity, self._place(action), when, max(1, scans))

    def _choose_way(self, identity: str, action: Json, when: Moment) -> Answer:
        way = text_in(action, "way")
        if way not in _HINTS:
            raise InputError(f"way must be one of {', '.join(_HINTS)}")
        self._recorder.close(when)
        self._way = way
        return Answer(_HINTS[way])

    def _undo(self, identity: str, action: Json, when: Moment) -> Answer:
        target = text_in(action, "target")
        made = self._journal.answer(target)
        return self._recorder.undo(identity, (made.step or "") if made else target)

    def _drop(self, identity: str, action: Json, when: Moment) -> Answer:
        place = self._place(action)
        label = Floor(place.building, place.floor), None if place.x_m is None else place[:2]

        def unwanted(row: Row) -> bool:
            return (floor_of_row(row), position_m(row)) == label

        scans = {(row.run, row.scan) for row in self._log.rows() if unwanted(row)}
        answer = Answer(f"Removed {actions.counted(len(scans), 'scan')}.")
        if scans:
            self._recorder.close(when)
            with self._journal.replacing(self._log.path, identity, answer):
                self._recorder.rewrite(row.raw for row in self._log.rows() if not unwanted(row))
        return answer

    def _planned(self) -> Floors:
        if not self.floors:
            raise InputError("this survey has no plans")
        return self.floors

    def _add_floor(self, identity: str, action: Json, when: Moment) -> Answer:
        return self._save(identity, lambda floors: floors.add(action, self._history), when)

    def _edit_floor(self, identity: str, action: Json, when: Moment) -> Answer:
        return self._save(identity, lambda f: f.edit(action, self._history, self._log), when)

    def _remove_floor(self, identity: str, action: Json, when: Moment) -> Answer:
        if self._recorder.has_newer(when):
            raise InputError("no floor was removed, because more has been surveyed since you asked")
        return self._save(identity, lambda f: f.remove(action, self._history, self._log), when)

    def _edit_areas(
        self, change: Callable[[FloorAreas, Json], str], identity: str, action: Json, when: Moment
    ) -> Answer:
        return self._save(identity, lambda floors: floors.edit_areas(action, change), when)

    def _save(self, identity: str, prepare: Callable[[Floors], FloorEdit], when: Moment) -> Answer:
        floors, log = self._planned(), self._log
        try:
            edit = prepare(floors)
            plans_of(floors.path, edit.entries)  # nothing is written that could not be read back
            answer = Answer(edit.message)
            if edit.areas:
                path, content = edit.areas
                with self._journal.replacing(path, identity, answer), replacing(path) as stream:
                    stream.write(content)
            elif edit.rows is None:
                with self._journal.replacing(floors.path, identity, answer):
                    write_entries(floors.path, edit.entries)
            else:
                self._recorder.close(when)
                with self._journal.replacing(log.path, identity, answer):
                    stage_plans(floors.path, edit.entries, log.path)
                    self._recorder.rewrite(edit.rows)
        except DiskError as error:  # no room for a copy is no reason to stop surveying
            raise InputError(str(error)) from None
        finally:
            floors.settle()
        return answer

    def upload(self, image: bytes) -> str:
        """Returns the name of the draft, for ADD_FLOOR."""
        with self._lock:
            return self._planned().upload(image)

    def coverage(self, floor: Floor) -> Json:
        with self._lock:
            floor = actions.as_logged(floor)
            pieces = (piece for piece in self._history.pieces if floor.matches(piece.floor))
            return coverage(pieces, self._scans_per_point)

    def state(self) -> Json:
        """A `floor` is the number of its plan, or None."""
        with self._lock:
            self._check_running()
            recorder, backlog = self._recorder, self._recorder.backlog
            point = recorder.point
            standing = point and not point.done
            headline, alarm = self._headline()
            if backlog.heard_s is None:
                radio = "No Wi-Fi scan yet."
            else:
                radio = f"Last Wi-Fi scan {backlog.quiet_s:.0f} s ago."
            if backlog.silent:
                radio = "Nothing is being recorded. Wait here, and check the device's Wi-Fi."
            return {
                "survey": self._journal.survey,
                "clock": f"{self._journal.survey}-{self._journal.start}",
                "way": self._way,
                "doing": actions.STAND if standing else actions.TAP if recorder.walk else None,
                "point": point and {"count": point.count, "wanted": point.wanted},
                "headline": headline,
                "alarm": alarm,
                "message": self._said.message,
                "refused": self._said.refused,
                "radio": sentence(self._feed.outage) or radio,
                "silent": bool(self._feed.outage) or backlog.silent,
                "undo": self._step_json(recorder.last_step()),
                "redo": self._step_json(recorder.last_undone()),
                "floors_revision": self.floors.revision if self.floors else 0,
                "area_revision": self._history.revision,
                "now_s": self.now_s(),
            }

    def _headline(self) -> Tuple[str, bool]:
        """And whether it is an alarm."""
        walk, point, backlog = self._recorder.walk, self._recorder.point, self._recorder.backlog
        if backlog.silent:
            return f"No Wi-Fi scan for {backlog.quiet_s:.0f} s", True
        if self._feed.outage:
            return "The radio cannot scan", True
        if point and point.count < point.wanted:
            return f"Scan {point.count} of {point.wanted}", False
        if point and not point.done:
            return "Waiting for a full scan", False
        if walk:
            since_s = max(0.0, self.now_s() - max(walk.taps).time_s)
            overdue = since_s > _OVERDUE_S
            return f"{'Tap now' if overdue else 'Walking'}, {int(since_s)} s", overdue
        return "Ready", False

    def _step_json(self, step: Optional[UndoStep]) -> Optional[Json]:
        if not step:
            return None
        return dict(step._asdict(), floor=self.floors.number(step.floor) if self.floors else None)
