"""Records walks and points in the log, and undoes and redoes them.

An action may arrive long after the user made it. A late start takes its scans from the recent
events, and a late end removes the scans that were logged after it. The log therefore ends up as it
would have on a perfect connection.

Each walk is a run of its own. A reading gets its position only from the waypoints of its own run,
so no reading is placed between two walks, or across a restart.
"""

import contextlib
import math
from typing import Callable, Iterable, Iterator, List, NamedTuple, Optional, Tuple

from edge.errors import InputError
from edge.logs.writer import LogWriter, RecordedRow
from edge.scan import Event, Motion
from edge.site import Floor, Place
from edge.survey.actions import Action, Answer, Json, Moment, counted
from edge.survey.history import History, Segment, UndoStep, point_step, tap_name
from edge.survey.journal import Journal, NewEnd
from edge.survey.labelling import PointRecorder
from edge.survey.recent_events import RecentEvents

_TAP_SPACING_S = 1e-3  # separates two taps that have the same time


class _LatestSpan(NamedTuple):
    """The time span of the newest walk or point. Late actions may still belong to it."""

    run: str
    launch: int  # the launch whose clock the times are on
    start_s: float
    end_s: Optional[float] = None  # None while it is being recorded
    first_scan: Optional[int] = None  # the number reserved for a point's first scan; None in a walk

    def lasts_until(self, when: Moment) -> bool:
        return when.launch == self.launch and (self.end_s is None or when.time_s <= self.end_s)


class SurveyRecorder:
    """Edits the log through the journal. An action's answer is committed with its edit."""

    def __init__(self, log: LogWriter, journal: Journal, history: History) -> None:
        self.recent = RecentEvents()
        self.point: Optional[PointRecorder] = None  # set from the start of a point until `close`
        self._log, self._journal, self._history = log, journal, history
        self._visit = self._stored_visit()
        self._empty_point: Optional[UndoStep] = None  # stands for a point until it has a scan
        self._events_seen = 0  # how many of the recent events the visit has been offered
        self._last_first_scan = -1  # the scan number that was reserved for the last point
        # Scans that a late end removed after a restart, which has emptied the recent events.
        # A walk whose start is just as late takes its scans from these.
        self._removed_rows: List[RecordedRow] = []

    def _stored_visit(self) -> Optional[_LatestSpan]:
        fields = self._journal.get("visit")
        return _LatestSpan(*fields) if fields else None

    def _segment(self) -> Optional[Segment]:
        """The visit's segment in the log. A point has none until its first scan."""
        visit, last = self._visit, self._history.last
        if not (visit and last and last.run == visit.run):
            return None
        is_same = visit.first_scan is None or last.scans[0].number == str(visit.first_scan)
        return last if is_same else None

    @property
    def walk(self) -> Optional[Segment]:
        """The walk that is being recorded, if there is one."""
        visit, segment = self._visit, self._segment()
        is_open = visit and visit.end_s is None and visit.launch == self._journal.launch
        return segment if is_open and segment and segment.taps else None

    def last_step(self) -> Optional[UndoStep]:
        """The step that Undo would remove."""
        if self._visit and self._empty_point and not self._segment():
            return self._empty_point
        return self._history.last.last_step() if self._history.last else None

    def last_undone(self) -> Optional[UndoStep]:
        """The step that Redo would restore. There is none if the log has had a new step since."""
        undone, last = self._journal.last_undone(), self._history.last
        if not undone or undone["after"] != (last.last_step().name if last else ""):
            return None
        name, words, floor, xy_m = undone["step"]
        return UndoStep(name, words, Floor(*floor), xy_m)

    def record(self) -> None:
        """Logs the new events that belong to the visit."""
        recent, visit = self.recent, self._visit
        if not visit or visit.launch != self._journal.launch:
            return
        events, self._events_seen = recent.after(self._events_seen), recent.count
        if self.point:
            self.point.add(events, recent.now_s, recent.has_swept)
        elif visit.first_scan is None:
            self._record_walk(visit, events)
        self._history.catch_up()

    def _record_walk(self, visit: _LatestSpan, events: List[Event]) -> None:
        end_s = math.inf if visit.end_s is None else visit.end_s
        # The last motion before the start says where the walk began in the odometry's frame.
        before = [e for e in events if isinstance(e, Motion) and e.time_s <= visit.start_s]
        events = [*before[-1:], *(e for e in events if visit.start_s < e.time_s <= end_s)]
        if not self._log.has_motion and any(isinstance(e, Motion) for e in events):
            with self._journal.writing():
                self._journal.clear_undone()  # the undone rows would lack the new columns
            self._log.add_motion_columns()
            self._history.catch_up(0)
        self._log.write_walked(*events)

    @contextlib.contextmanager
    def _transaction(self, new_end: Optional[NewEnd] = None) -> Iterator[Journal]:
        """Commits the block's writes with the log's new end, then brings memory up to date."""
        with self._journal.writing(new_end):
            yield self._journal
        self._visit = self._stored_visit()
        self._history.catch_up(new_end.offset if new_end else None)

    def _without(
        self, offset: int, unwanted: Callable[[RecordedRow], bool]
    ) -> Tuple[NewEnd, List[RecordedRow]]:
        """Returns an edit that removes the unwanted rows from `offset` on, and those rows."""
        kept: List[RecordedRow] = []
        removed: List[RecordedRow] = []
        for row in self._log.rows(offset):
            (removed if unwanted(row) else kept).append(row)
        return NewEnd(offset, _joined(kept)), removed

    def _tap_times_s(self) -> List[float]:
        segment = self._segment()
        return [tap.time_s for tap in segment.taps] if segment else []

    def has_newer(self, when: Moment) -> bool:
        """Whether a tap or a point was made after `when`."""
        visit = self._visit
        return bool(visit and when < (visit.launch, max([visit.start_s, *self._tap_times_s()])))

    def _is_outdated(self, when: Moment) -> bool:
        """Whether a walk or a point was started after `when`, which takes a second screen."""
        return bool(self._visit and when < (self._visit.launch, self._visit.start_s))

    def _check(self, place: Place, when: Moment) -> None:
        self._log.check_labels(place._asdict())
        if self._is_outdated(when):
            raise InputError("that tap came after later ones from another screen, and is not saved")

    def tap(self, action: Action, place: Place) -> Answer:
        """Adds a waypoint to the walk that was under way at the tap's time, or starts a walk."""
        assert place.x_m is not None and place.y_m is not None
        self._check(place, action.when)
        visit, walk, time_s = self._visit, self._segment(), action.when.time_s
        floor, scan_rows = Floor(place.building, place.floor), b""
        if visit and walk and walk.taps and walk.floor == floor and visit.lasts_until(action.when):
            while time_s in self._tap_times_s():
                time_s = round(time_s + _TAP_SPACING_S, 6)
            message = walk.leg_words(time_s, (place.x_m, place.y_m))
        else:
            self.close(action.when)
            self._log.start_run()
            visit = _LatestSpan(self._log.run, action.when.launch, time_s)
            self._events_seen, self._empty_point = 0, None
            if visit.launch != self._journal.launch:
                scan_rows = self._reclaim_removed_rows(visit)
            message = "Walk straight at a steady pace, and tap where you turn or stop."
        tap_row = self._log.waypoint_row(time_s, {**place._asdict(), "run": visit.run})
        answer = Answer(message, step=tap_name(visit.run, time_s))
        with self._transaction(NewEnd(self._log.size_bytes, tap_row + scan_rows)) as journal:
            journal.keep_answer(action.id, answer)
            journal.set(visit=visit)
            journal.clear_undone()
        return answer

    def _reclaim_removed_rows(self, walk: _LatestSpan) -> bytes:
        """Relabels the removed rows from after the walk's start as rows of that walk."""
        rows, self._removed_rows = self._removed_rows, []
        labels = {**Place()._asdict(), "run": walk.run}
        return b"".join(row.edited(labels) for row in rows if float(row.time_s) > walk.start_s)

    def stand(self, action: Action, place: Place, scans: int) -> Answer:
        """Starts a point, which is recorded until it has that many scans or is closed."""
        when = action.when
        self._check(place, when)
        if when.launch != self._journal.launch:
            raise InputError("the device restarted before it got that point; stand there again")
        self.close(when)
        log, last, floor = self._log, self._history.last, Floor(place.building, place.floor)
        xy_m = None if place.x_m is None or place.y_m is None else (place.x_m, place.y_m)
        if not last or last.run != log.run or last.taps:
            log.start_run()
        # Skipping a scan number tells this point from one at the same place, or from an empty one.
        is_same_place = last and (last.run, last.floor, last.xy_m) == (log.run, floor, xy_m)
        if is_same_place or log.scans == self._last_first_scan:
            log.scans += 1
        step = point_step(log.run, str(log.scans), floor, xy_m, [])
        answer = Answer("Stand still until the point is recorded.", step=step.name)
        with self._transaction() as journal:
            journal.keep_answer(action.id, answer)
            journal.set(visit=_LatestSpan(log.run, when.launch, when.time_s, first_scan=log.scans))
            journal.clear_undone()
        self.point, self._empty_point = PointRecorder(log, place, scans, when.time_s), step
        self._events_seen, self._last_first_scan = 0, log.scans
        return answer

    def close(self, when: Moment) -> str:
        """Ends the walk or the point at `when`, removes any later scans, and returns a message."""
        visit, segment, new_end = self._visit, self._segment(), None
        if not visit or self._is_outdated(when) or not visit.lasts_until(when):
            return "Nothing is being recorded."
        end_s = max([when.time_s, *self._tap_times_s()])
        late = [scan for scan in segment.scans if scan.time_s > end_s] if segment else []
        if late:
            unwanted = {(visit.run, scan.number) for scan in late}
            new_end, rows = self._without(late[0].offset, lambda r: (r.run, r.scan) in unwanted)
            self._removed_rows = rows if visit.launch != self._journal.launch else []
        with self._transaction(new_end) as journal:
            journal.set(visit=visit._replace(end_s=end_s))
        self.point, segment = None, self._segment()
        if visit.first_scan is None:
            return "The walk ends at your last tap."
        return f"The point has {counted(len(segment.scans) if segment else 0, 'scan')}."

    def undo(self, action: Action, target: str) -> Answer:
        """Removes the last tap or point, even one from before a restart."""
        step, segment = self.last_step(), self._history.last
        if not step or step.name != target:
            raise InputError("nothing was undone, because that is not the last tap or point")
        answer = Answer(f"Removed {step.words}.")
        # For Redo: the step, the name of the step that it came `after`, and any walk to resume.
        undone: Json = {"step": step, "after": "", "visit": None}
        visit, new_end = None, None
        if not segment or step is self._empty_point:
            self.point = None
        elif len(segment.taps) > 1:
            offset, visit = segment.taps[-1].offset, self._visit
            new_end, rows = self._without(offset, lambda row: row.offset == offset)
            undone["after"] = tap_name(segment.run, segment.taps[-2].time_s)
        else:
            self.point = None
            new_end, rows = self._without(segment.offset, lambda row: row.run == segment.run)
            if len(self._history.segments) > 1:
                undone["after"] = self._history.segments[-2].last_step().name
            if segment is self.walk:
                undone.update(visit=self._visit, taken=self._events_seen)
        with self._transaction(new_end) as journal:
            journal.keep_answer(action.id, answer)
            journal.set(visit=visit)
            if new_end:
                journal.push_undone(undone, _joined(rows))
        return answer

    def redo(self, action: Action, target: str) -> Answer:
        """Restores the step that was last undone. If that ended a walk, the walk resumes."""
        step, undone = self.last_undone(), self._journal.last_undone()
        if not (step and undone) or step.name != target:
            raise InputError("nothing was redone, because that is not what was last undone")
        self._events_seen = undone.get("taken", self._events_seen)
        answer = Answer(f"Restored {step.words}.")
        new_end = NewEnd(self._log.size_bytes, self._journal.last_undone_rows())
        with self._transaction(new_end) as journal:
            journal.keep_answer(action.id, answer)
            journal.set(visit=undone["visit"] or self._visit)
            journal.pop_undone()
        return answer

    def rewrite(self, rows: Iterable[bytes]) -> None:
        """Replaces all of the log's rows atomically. Undone steps can then no longer be redone."""
        with self._transaction() as journal:
            journal.set(visit=None)
            journal.clear_undone()
        self.point = None
        self._log.rewrite(rows)
        self._history.catch_up(0)


def _joined(rows: Iterable[RecordedRow]) -> bytes:
    return b"".join(row.raw for row in rows)
