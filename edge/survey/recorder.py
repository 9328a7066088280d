"""Records walks and points, and takes them back.

An action may arrive long after the finger landed. It takes its scans from the backlog, and gives
back those that came after it, so the log ends up as it would have on a perfect connection.

Each walk is a run of its own. Readings get positions only from the waypoints of their own run, so
none is ever placed between two walks, or across a restart.
"""

import math
from typing import Callable, Iterable, List, NamedTuple, Optional, Tuple

from edge.errors import InputError
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.logs.writer import LogWriter, Row
from edge.scan import Motion
from edge.site import Floor, Place
from edge.survey.actions import Answer, Json, Moment, counted
from edge.survey.backlog import RecentEvents
from edge.survey.history import XY, History, Piece, Tap, UndoStep, point_step, tap_name
from edge.survey.journal import Journal, NewEnd
from edge.survey.labelling import PointRecorder

_TICK_S = 1e-3  # between two taps that came at one moment


class LatestPiece(NamedTuple):
    """The newest walk or point. Actions that are still on their way may belong to it."""

    run: str
    start: int  # of the device, whose clock has these times
    start_s: float
    end_s: Optional[float] = None
    first_scan: Optional[int] = None  # a point's, even if it has none yet

    def reaches(self, when: Moment) -> bool:
        return when.start == self.start and (self.end_s is None or when.time_s <= self.end_s)


class SurveyRecorder:
    """Its actions keep their answers under `identity`, or raise InputError."""

    def __init__(self, log: LogWriter, journal: Journal, history: History) -> None:
        self.backlog = RecentEvents()
        self.point: Optional[PointRecorder] = None  # the visit's, until it is ended
        self._log, self._journal, self._history = log, journal, history
        self._visit = _visit_from(journal.get("visit"))
        self._empty_point: Optional[UndoStep] = None  # the visit, for as long as it has no scan
        self._taken = 0  # how much of the backlog the visit has been offered
        self._given_back: List[Row] = []  # from before a restart, which the backlog did not survive
        self._last_number = -1  # that a point was given for its first scan

    def _piece(self) -> Optional[Piece]:
        """The visit's. A point with no scans has none."""
        visit, last = self._visit, self._history.last
        if not (visit and last and last.run == visit.run):
            return None
        is_it = visit.first_scan is None or last.scans[0].number == str(visit.first_scan)
        return last if is_it else None

    @property
    def walk(self) -> Optional[Piece]:
        """The one under way."""
        visit, piece = self._visit, self._piece()
        going = visit and visit.end_s is None and visit.start == self._journal.start
        return piece if going and piece and piece.taps else None

    def last_step(self) -> Optional[UndoStep]:
        if self._visit and self._empty_point and not self._piece():
            return self._empty_point
        return self._last_logged()

    def _last_logged(self) -> Optional[UndoStep]:
        return self._history.last.last_step() if self._history.last else None

    def last_undone(self) -> Optional[UndoStep]:
        """None also if another program has added to the log since."""
        undone = self._journal.last_undone()
        if not undone or undone["after"] != _name(self._last_logged()):
            return None
        name, words, floor, xy_m = undone["step"]
        return UndoStep(name, words, Floor(*floor), xy_m)

    def record(self) -> None:
        """Logs what the backlog has gained for the visit."""
        backlog, visit = self.backlog, self._visit
        if not visit or visit.start != self._journal.start:
            return
        events, self._taken = backlog.after(self._taken), backlog.count
        if self.point:
            self.point.add(events, backlog.now_s, backlog.sweeps)
        elif visit.first_scan is None:
            end_s = math.inf if visit.end_s is None else visit.end_s
            # Motion from just before the start says where in its own frame the walk began.
            before = [e for e in events if isinstance(e, Motion) and e.time_s <= visit.start_s]
            events = [*before[-1:], *(e for e in events if visit.start_s < e.time_s <= end_s)]
            if not self._log.has_motion and any(isinstance(e, Motion) for e in events):
                self._add_motion_columns()
            self._log.write_walked(*events)
        self._history.catch_up()

    def _add_motion_columns(self) -> None:
        with self._journal.writing():
            self._journal.clear_undone()  # their rows would lack the columns
        self._log.add_motion_columns()
        self._history.catch_up(0)

    def _commit(
        self,
        identity: str,
        answer: Answer,
        visit: Optional[LatestPiece],
        new_end: Optional[NewEnd] = None,
        also: Callable[[], None] = lambda: None,
    ) -> Answer:
        with self._journal.writing(new_end):
            self._journal.keep_answer(identity, answer)
            self._journal.set(visit=visit)
            also()
        self._visit = visit
        self._history.catch_up(new_end and new_end.offset)
        return answer

    def _appended(self, rows: bytes) -> NewEnd:
        return NewEnd(self._log.size_bytes, rows)

    def _without(self, offset: int, unwanted: Callable[[Row], bool]) -> Tuple[NewEnd, List[Row]]:
        """The log's end without these rows, and those rows."""
        kept: List[Row] = []
        taken: List[Row] = []
        for row in self._log.rows(offset):
            (taken if unwanted(row) else kept).append(row)
        return NewEnd(offset, _bytes(kept)), taken

    def has_newer(self, when: Moment) -> bool:
        """Whether a tap or a point was made after that."""
        visit, piece = self._visit, self._piece()
        times_s = [tap.time_s for tap in piece.taps] if piece else []
        return bool(visit and when < (visit.start, max([visit.start_s, *times_s])))

    def _is_outdated(self, when: Moment) -> bool:
        """Another screen has begun a walk or a point since."""
        return bool(self._visit and when < (self._visit.start, self._visit.start_s))

    def _check(self, place: Place, when: Moment) -> None:
        self._log.check_labels(place._asdict())
        if self._is_outdated(when):
            raise InputError("that tap came after later ones from another screen, and is not saved")

    def tap(self, identity: str, place: Place, when: Moment) -> Answer:
        """It starts a walk, or is a turn of the one that was under way at its time."""
        self._check(place, when)
        visit, walk, time_s = self._visit, self._piece(), when.time_s
        floor, xy_m = Floor(place.building, place.floor), _xy_m(place)
        if visit and walk and walk.taps and walk.floor == floor and visit.reaches(when):
            taken_s = {tap.time_s for tap in walk.taps}
            while time_s in taken_s:
                time_s = round(time_s + _TICK_S, 6)
            message = _leg_words(walk, Tap(time_s, xy_m or (0, 0), 0))
        else:
            self.close(when)
            self._log.start_run()
            visit, self._taken = LatestPiece(self._log.run, when.start, time_s), 0
            self._empty_point = None
            message = "Walk straight at a steady pace, and tap where you turn or stop."
        row = self._log.waypoint_row(time_s, {**place._asdict(), "run": visit.run})
        if when.start != self._journal.start and visit is not self._visit:
            walked = {**Place()._asdict(), "run": visit.run}
            row += b"".join(r.edited(walked) for r in self._given_back if float(r.time_s) > time_s)
            self._given_back = []
        answer = Answer(message, step=tap_name(visit.run, time_s))
        return self._commit(
            identity, answer, visit, self._appended(row), self._journal.clear_undone
        )

    def stand(self, identity: str, place: Place, when: Moment, scans: int) -> Answer:
        """Records a point until it has that many scans, or is ended."""
        self._check(place, when)
        if when.start != self._journal.start:
            raise InputError("the device restarted before it got that point; stand there again")
        self.close(when)
        log, last, floor = self._log, self._history.last, Floor(place.building, place.floor)
        if not (last and last.run == log.run and not last.taps):
            log.start_run()
        # A gap in the scans' numbers tells two points at one place apart.
        same_place = last and (last.run, last.floor, last.xy_m) == (log.run, floor, _xy_m(place))
        log.scans += bool(same_place) or log.scans == self._last_number
        step = point_step(log.run, str(log.scans), floor, _xy_m(place), [])
        answer = Answer("Stand still until the point is recorded.", step=step.name)
        visit = LatestPiece(log.run, when.start, when.time_s, first_scan=log.scans)
        self._commit(identity, answer, visit, also=self._journal.clear_undone)
        self.point, self._empty_point = PointRecorder(log, place, scans, when.time_s), step
        self._taken, self._last_number = 0, log.scans
        return answer

    def close(self, when: Moment) -> str:
        """Ends a walk at its last tap, or a point with the scans that it had by then."""
        visit, piece, new_end = self._visit, self._piece(), None
        if not visit or self._is_outdated(when) or not visit.reaches(when):
            return "Nothing is being recorded."
        end_s = max([when.time_s, *(tap.time_s for tap in piece.taps)]) if piece else when.time_s
        late = [scan for scan in piece.scans if scan.time_s > end_s] if piece else []
        if late:
            unwanted = {(visit.run, scan.number) for scan in late}
            new_end, rows = self._without(late[0].offset, lambda r: (r.run, r.scan) in unwanted)
            self._given_back = rows if visit.start != self._journal.start else []
        self._commit("", Answer(""), visit._replace(end_s=end_s), new_end)
        self.point, piece = None, self._piece()
        if visit.first_scan is None:
            return "The walk ends at your last tap."
        return f"The point has {counted(len(piece.scans) if piece else 0, 'scan')}."

    def undo(self, identity: str, target: str) -> Answer:
        """Takes back the last tap or point, also one from before a restart."""
        step, piece, visit = self.last_step(), self._history.last, self._visit
        if not step or step.name != target:
            raise InputError("nothing was undone, because that is not the last tap or point")
        answer = Answer(f"Removed {step.words}.")
        if not piece or step is self._empty_point:
            self.point = None
            return self._commit(identity, answer, None)
        undone: Json = {"step": step, "visit": None}
        if len(piece.taps) > 1:
            offset, before = piece.taps[-1].offset, tap_name(piece.run, piece.taps[-2].time_s)
            new_end, rows = self._without(offset, lambda row: row.offset == offset)
        else:
            new_end, rows = self._without(piece.offset, lambda row: row.run == piece.run)
            before = "".join(other.last_step().name for other in self._history.pieces[-2:-1])
            if piece is self.walk:
                undone.update(visit=visit, taken=self._taken)
            visit = self.point = None
        undone["after"] = before
        return self._commit(
            identity,
            answer,
            visit,
            new_end,
            lambda: self._journal.push_undone(undone, _bytes(rows)),
        )

    def redo(self, identity: str, target: str) -> Answer:
        """A walk that was under way goes on."""
        step, undone = self.last_undone(), self._journal.last_undone()
        if not (step and undone) or step.name != target:
            raise InputError("nothing was redone, because that is not what was last undone")
        visit = _visit_from(undone["visit"]) or self._visit
        self._taken = undone.get("taken", self._taken)
        new_end, answer = (
            self._appended(self._journal.last_undone_rows()),
            f"Restored {step.words}.",
        )
        return self._commit(identity, Answer(answer), visit, new_end, self._journal.pop_undone)

    def rewrite(self, rows: Iterable[bytes]) -> None:
        """Gives the log these rows, atomically. What was undone would no longer fit them."""
        self._commit("", Answer(""), None, also=self._journal.clear_undone)
        self.point = None
        self._log.rewrite(rows)
        self._history.catch_up(0)


def _visit_from(fields: Optional[List[object]]) -> Optional[LatestPiece]:
    return LatestPiece._make(fields) if fields else None


def _bytes(rows: Iterable[Row]) -> bytes:
    return b"".join(row.raw for row in rows)


def _name(step: Optional[UndoStep]) -> str:
    return step.name if step else ""


def _xy_m(place: Place) -> Optional[XY]:
    return None if place.x_m is None or place.y_m is None else (place.x_m, place.y_m)


def _leg_words(walk: Piece, tap: Tap) -> str:
    last = max(other for other in walk.taps if other.time_s < tap.time_s)
    if tap.time_s - last.time_s > MAX_WAYPOINT_GAP_S:
        return f"Over {MAX_WAYPOINT_GAP_S:g} s since the last tap, so that leg does not count."
    scans = sum(last.time_s < scan.time_s <= tap.time_s for scan in walk.scans)
    return f"{abs(complex(*tap.xy_m) - complex(*last.xy_m)):.1f} m, with {counted(scans, 'scan')}."
