"""Holds a survey's state and carries out its actions. The screens only display that state.

A screen sends its actions in order, and retries each until it is answered. An action whose id has
been answered before gets the same answer, and has no further effect. `actions` lists them all.
"""

import os
import threading
from typing import Callable, Dict, List, Optional, Tuple

from edge.clock import Clock
from edge.display.words import sentence
from edge.errors import DiskError, InputError
from edge.files import replacing
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.logs.writer import LogWriter, RecordedRow
from edge.plans.file import MAX_COORDINATE_M, plans_of, stage_plans, write_entries
from edge.plans.plan import Plan
from edge.site import Floor, Place
from edge.sources.feeds import Feed
from edge.survey import actions
from edge.survey.actions import Action, Answer, Json, Moment, Unavailable, number_in, text_in
from edge.survey.coverage import coverage
from edge.survey.floors import Floors, PlanEdit
from edge.survey.history import History, UndoStep, floor_of_row, position_m
from edge.survey.journal import Journal
from edge.survey.labelling import DEFAULT_SCANS_PER_POINT
from edge.survey.recorder import SurveyRecorder

POLL_S = 0.05
_OVERDUE_S = 0.75 * MAX_WAYPOINT_GAP_S  # the headline asks for a tap after this long without one
_HINTS = {
    actions.TAP: "Tap where you are to start a walk.",
    actions.STAND: "Stand still, and tap where you are.",
}


class Controller:
    """One survey, as a context manager. It is thread-safe. Call `listen` about every POLL_S."""

    def __init__(
        self,
        log: LogWriter,
        feed: Feed,
        clock: Clock,
        floors: Optional[Floors] = None,
        scans_per_point: int = DEFAULT_SCANS_PER_POINT,
    ) -> None:
        """Without `floors` it takes only typed points, and ignores the log's earlier runs."""
        self.floors, self.name = floors, os.path.basename(log.path)
        self._log, self.feed, self.clock = log, feed, clock
        self._scans_per_point = scans_per_point
        self._journal = Journal(log, on_disk=bool(floors))
        if floors:
            floors.settle()
        self._history = History(log, 0 if floors else log.size_bytes)
        self._recorder = SurveyRecorder(log, self._journal, self._history)
        last = self._history.last
        was_standing = last and len(last.scans) > 1 and not last.taps
        self._way = actions.STAND if was_standing else actions.TAP
        self._last_answer = Answer(("Resumed. " if last else "") + _HINTS[self._way])
        self._lock = threading.RLock()
        self._failure: Optional[Exception] = None
        self._started_s, self._ahead_s = clock.now_s(), 0.0
        self._handlers: Dict[str, Callable[[Action], Answer]] = {
            actions.TAP: self._tap,
            actions.STAND: self._stand,
            actions.END: lambda action: Answer(self._recorder.close(action.when)),
            actions.WAY: self._choose_way,
            actions.UNDO: self._undo,
            actions.REDO: self._redo,
            actions.DROP: self._drop,
            **dict.fromkeys(actions.PLAN_EDITS, self._edit_plans),
        }
        self.listen()

    def __enter__(self) -> "Controller":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._failure = self._failure or InputError("the survey has stopped")
            self._journal.close()

    def listen(self) -> None:
        """Records the feed's new events. If an error has stopped the survey, raises that error."""
        with self._lock:
            if self._failure:
                raise self._failure
            clock_s, point = self.clock.now_s(), self._recorder.point
            now_s, events = self.feed.take(clock_s - self._started_s, clock_s)
            self._ahead_s = now_s - clock_s  # a replay's readings are on the log's own clock
            self._recorder.recent.add(events, now_s)
            was_done = point and point.done
            self._recorder.record()
            if point and point.done and not was_done:
                self._last_answer = Answer("The point is recorded. Move on to the next.")

    def now_s(self) -> float:
        """The present time on the readings' clock."""
        return round(self.clock.now_s() + self._ahead_s, 6)

    def act(self, kind: str, fields: Json) -> Answer:
        """Answers an action. A malformed one, or one for another survey, raises InputError."""
        action = Action(kind, text_in(fields, "id"), self._moment(fields), fields)
        if kind not in self._handlers or not action.id:
            raise InputError("expected one of the survey's actions, with an id")
        with self._lock:
            self._check_running()
            try:
                answer = self._journal.answer(action.id)
                if not answer:
                    self.listen()
                    self._last_answer = answer = self._carry_out(action)
                    self.listen()
            except Exception as error:
                # Memory may no longer match the disk, so the survey stops until it is restarted.
                self._failure = error
                raise Unavailable(str(error)) from error
            return answer

    def _check_running(self) -> None:
        if self._failure:
            raise Unavailable(str(self._failure))

    def _moment(self, fields: Json) -> Moment:
        survey, _, launch = text_in(fields, "clock").partition("-")
        if survey != self._journal.survey or not launch.isdecimal():
            raise InputError("that was meant for another survey")
        when = Moment(int(launch), round(number_in(fields, "time_s"), 6))
        # A screen only estimates the device's clock, so its time may lie in the future.
        return min(when, Moment(self._journal.launch, self.now_s()))

    def _carry_out(self, action: Action) -> Answer:
        try:
            answer = self._handlers[action.kind](action)
        except DiskError:
            raise
        except InputError as error:
            answer = Answer(sentence(str(error)), refused=True)
            # A refused tap ends the walk. Otherwise the next leg would skip the missing turn.
            if action.kind in (actions.TAP, actions.STAND):
                was_walking = self._recorder.walk
                self._recorder.close(action.when)
                if was_walking and not self._recorder.walk:
                    answer = answer._replace(message=f"{answer.message} The walk has ended.")
        if not self._journal.answer(action.id):
            with self._journal.writing():
                self._journal.keep_answer(action.id, answer)
        return answer

    def _place(self, action: Action) -> Place:
        """Only a tap must have a position. Other actions may name a floor alone."""
        fields = action.fields
        floor = actions.checked_floor(actions.floor_in(fields))
        if fields.get("x_m") is None and floor.floor and action.kind != actions.TAP:
            return Place(None, None, floor.floor, floor.building)
        x_m, y_m = number_in(fields, "x_m"), number_in(fields, "y_m")
        if max(abs(x_m), abs(y_m)) > 10 * MAX_COORDINATE_M:
            raise InputError("that position is not in metres")
        if "plan" in fields:
            x_m, y_m = round(x_m, 4), round(y_m, 4)
            self._require_floors().check_tap(floor, (x_m, y_m), text_in(fields, "plan"))
        return Place(x_m, y_m, floor.floor, floor.building)

    def _tap(self, action: Action) -> Answer:
        self._way = actions.TAP
        return self._recorder.tap(action, self._place(action))

    def _stand(self, action: Action) -> Answer:
        self._way, scans = actions.STAND, self._scans_per_point
        if "scans" in action.fields:
            scans = max(1, int(number_in(action.fields, "scans")))
        return self._recorder.stand(action, self._place(action), scans)

    def _choose_way(self, action: Action) -> Answer:
        way = text_in(action.fields, "way")
        if way not in _HINTS:
            raise InputError(f"way must be one of {', '.join(_HINTS)}")
        self._recorder.close(action.when)
        self._way = way
        return Answer(_HINTS[way])

    def _undo(self, action: Action) -> Answer:
        target = text_in(action.fields, "target")
        earlier = self._journal.answer(target)  # the target may be the id of an earlier action
        return self._recorder.undo(action, (earlier.step or "") if earlier else target)

    def _redo(self, action: Action) -> Answer:
        return self._recorder.redo(action, text_in(action.fields, "target"))

    def _drop(self, action: Action) -> Answer:
        place = self._place(action)
        floor = Floor(place.building, place.floor)
        xy_m = None if place.x_m is None else (place.x_m, place.y_m)

        def unwanted(row: RecordedRow) -> bool:
            return floor_of_row(row) == floor and position_m(row) == xy_m

        scans = {(row.run, row.scan) for row in self._log.rows() if unwanted(row)}
        answer = Answer(f"Removed {actions.counted(len(scans), 'scan')}.")
        if scans:
            self._recorder.close(action.when)
            with self._journal.replacing(self._log.path, action.id, answer):
                self._recorder.rewrite(row.raw for row in self._log.rows() if not unwanted(row))
        return answer

    def _require_floors(self) -> Floors:
        if not self.floors:
            raise InputError("this survey has no plans")
        return self.floors

    def _edit_plans(self, action: Action) -> Answer:
        if action.kind == actions.REMOVE_FLOOR and self._recorder.has_newer(action.when):
            raise InputError("no floor was removed, because more has been surveyed since you asked")
        floors = self._require_floors()
        try:
            return self._save(action, floors.prepare(action, self._history, self._log), floors.path)
        except DiskError as error:  # the survey can go on without room for a copy of the log
            raise InputError(str(error)) from None
        finally:
            floors.settle()

    def _save(self, action: Action, edit: PlanEdit, plans_path: str) -> Answer:
        """Each kind of edit takes effect by the atomic replacement of a single file."""
        plans_of(plans_path, edit.entries)  # raises for entries that could not be read back
        answer = Answer(edit.message)
        if edit.areas:
            path = edit.areas.path
            with self._journal.replacing(path, action.id, answer), replacing(path) as stream:
                stream.write(edit.areas.content)
        elif edit.rows is None:
            with self._journal.replacing(plans_path, action.id, answer):
                write_entries(plans_path, edit.entries)
        else:
            self._recorder.close(action.when)
            with self._journal.replacing(self._log.path, action.id, answer):
                stage_plans(plans_path, edit.entries, self._log.path)
                self._recorder.rewrite(edit.rows)
        return answer

    def upload(self, image: bytes) -> str:
        """Keeps a picture as a draft, and returns its name for ADD_FLOOR."""
        with self._lock:
            return self._require_floors().upload(image)

    def plans_and_stamps(self) -> Tuple[List[Plan], List[str]]:
        """Reads both under the lock, so that no edit comes between them."""
        with self._lock:
            floors = self._require_floors()
            return floors.plans, floors.stamps

    def coverage(self, floor: Floor) -> Json:
        with self._lock:
            floor = actions.as_logged(floor)
            segments = (
                segment for segment in self._history.segments if floor.matches(segment.floor)
            )
            return coverage(segments, self._scans_per_point)

    def state(self) -> Json:
        """All that a screen shows. The `floor` of a step is the index of its plan, or None."""
        with self._lock:
            self._check_running()
            recorder, point = self._recorder, self._recorder.point
            doing = actions.TAP if recorder.walk else None
            if point and not point.done:
                doing = actions.STAND
            headline, alarm = self._headline()
            return {
                "survey": self._journal.survey,
                "clock": f"{self._journal.survey}-{self._journal.launch}",
                "way": self._way,
                "doing": doing,
                "point": point and {"count": point.count, "wanted": point.wanted},
                "headline": headline,
                "alarm": alarm,
                "message": self._last_answer.message,
                "refused": self._last_answer.refused,
                "radio": self._radio_words(),
                "silent": bool(self.feed.outage) or recorder.recent.silent,
                "undo": self._step_json(recorder.last_step()),
                "redo": self._step_json(recorder.last_undone()),
                "floors_revision": self.floors.revision if self.floors else 0,
                "area_revision": self._history.revision,
                "now_s": self.now_s(),
            }

    def _radio_words(self) -> str:
        recent = self._recorder.recent
        if self.feed.outage:
            return sentence(self.feed.outage)
        if recent.silent:
            return "Nothing is being recorded. Wait here, and check the device's Wi-Fi."
        if recent.heard_s is None:
            return "No Wi-Fi scan yet."
        return f"Last Wi-Fi scan {recent.quiet_s:.0f} s ago."

    def _headline(self) -> Tuple[str, bool]:
        """Returns the headline, and whether it is an alarm."""
        walk, point, recent = self._recorder.walk, self._recorder.point, self._recorder.recent
        if recent.silent:
            return f"No Wi-Fi scan for {recent.quiet_s:.0f} s", True
        if self.feed.outage:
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
