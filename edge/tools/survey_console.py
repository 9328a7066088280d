"""Runs a survey on any feed: point by point from typed commands, or along streamed poses."""

import collections
import json
import math
import shlex
import threading
from typing import Deque, Iterable, List, Optional, Sequence, Tuple

from edge.clock import Clock
from edge.errors import InputError, Say
from edge.logs.rows import whole_label
from edge.logs.writer import LogWriter, checked_label
from edge.scan import RANGING, Scan
from edge.site import Place
from edge.sources.feeds import Feed
from edge.tools.survey_recorder import PointRecorder, PoseRecorder, drop_place

HELP = """X Y [FLOOR]        record a point here; the floor stays until you change it
here [FLOOR]       record a point with no position, for a survey of floors alone
building NAME      set the building for the points that follow
undo               remove the last point
drop X Y [FLOOR]   remove every scan with that label, from any run
quit               stop; run the same command again to resume"""
_POLL_S = 0.05
_NAG_S = 10.0


class SurveySession:
    def __init__(self, feed: Feed, clock: Clock, log: LogWriter, place: Place, say: Say) -> None:
        """`place` gives the floor and building to start with."""
        self._feed, self._clock, self._log, self._place, self._say = feed, clock, log, place, say
        self._start_s = clock.now_s()
        self._points: List[PointRecorder] = []
        self._sweeps = False

    def _poll(self) -> Tuple[float, Sequence[Scan]]:
        self._clock.sleep_until(self._clock.now_s() + _POLL_S)
        clock_s = self._clock.now_s()
        now_s, events = self._feed.take(clock_s - self._start_s, clock_s)
        scans = [event for event in events if isinstance(event, Scan)]
        self._sweeps = self._sweeps or any(scan.kind != RANGING for scan in scans)
        return now_s, scans

    def record(self, place: Place, wanted: int, progress: Say) -> None:
        """Waits, however long it takes, for scans that heard something."""
        self._place, (nagged_s, _) = place, self._poll()
        point = PointRecorder(self._log, place, wanted, nagged_s)
        self._points.append(point)
        while not point.done:
            if self._feed.finished:
                raise InputError(f"the radio ended after {point.count} of {wanted} scans")
            count, (now_s, scans) = point.count, self._poll()
            point.add(scans, now_s, self._sweeps)
            if point.count > count:
                nagged_s = now_s
                progress(f"{point.count} of {wanted} scans")
            elif now_s - nagged_s > _NAG_S:
                nagged_s = now_s
                self._say(f"{self._feed.outage or 'nothing new was heard'}; repeating this point")
        where = ", ".join(f"{name} {v}" for name, v in place._asdict().items() if v is not None)
        self._say(f"recorded {point.count} scans at {where}")

    def obey(self, line: str, wanted: int, progress: Say) -> None:
        """One line of HELP's commands. Raises ValueError for a line that is none of them."""
        words = [word.rstrip(",") for word in shlex.split(line)]
        verb, rest = (words[0].lower(), words[1:]) if words else ("", [])
        if verb == "undo" and not rest:
            self._say(f"removed {self._points.pop().undo() if self._points else 0} scans")
        elif verb == "drop":
            self._say(f"removed {drop_place(self._log, self._parse(rest))} scans")
        elif verb == "building" and len(rest) == 1:
            self._place = self._place._replace(building=_label(rest[0]))
        elif words:
            self.record(self._parse(words), wanted, progress)

    def _parse(self, words: List[str]) -> Place:
        if words and words[0].lower() == "here" and len(words) <= 2:
            place, floor = self._place._replace(x_m=None, y_m=None), words[1:]
        elif len(words) == 2 and "," in words[0] and "," not in words[1]:
            raise ValueError("that could be X,Y FLOOR or a decimal comma; use spaces and points")
        elif len(words) in (2, 3):
            x_m, y_m = (_finite(float(word.replace(",", "."))) for word in words[:2])
            place, floor = self._place._replace(x_m=x_m, y_m=y_m), words[2:]
        else:
            raise ValueError("expected X Y [FLOOR], with spaces between them")
        place = place._replace(floor=_label(floor[0])) if floor else place
        if place.x_m is None and not place.floor:
            raise ValueError("a point with no position needs a floor")
        return place

    def follow(self, lines: Iterable[str], progress: Say) -> None:
        """Records until `lines`, which are poses in JSON, come to their end."""
        waiting: Deque[str] = collections.deque()
        reader = threading.Thread(target=waiting.extend, args=(lines,), daemon=True)
        reader.start()
        recorder, number, alive = PoseRecorder(self._log), 0, True
        while alive and not self._feed.finished:
            before = self._log.scans, recorder.unplaced
            alive = reader.is_alive()
            recorder.add(self._poll()[1])
            while waiting:
                number, line = number + 1, waiting.popleft()
                if line.strip():
                    recorder.add_pose(*_pose(line, number, self._place))
            if (self._log.scans, recorder.unplaced) != before:
                progress(_tally(self._log, recorder))
        self._say(_finish(self._log, recorder))


def label_recording(
    scans: Iterable[Scan], lines: Iterable[str], log: LogWriter, place: Place, progress: Say
) -> str:
    """Gives recorded scans the poses in `lines`, and returns a summary.

    Poses are read only as the scans need them, so it does not matter how fast they come.
    """
    poses = (_pose(line, number, place) for number, line in enumerate(lines, 1) if line.strip())
    recorder, newest_s = PoseRecorder(log), -math.inf
    for scan in scans:
        recorder.add([scan])
        if newest_s < scan.time_s:
            for newest_s, pose in poses:
                recorder.add_pose(newest_s, pose)
                if newest_s >= scan.time_s:
                    break
        progress(_tally(log, recorder))
    return _finish(log, recorder)


def _tally(log: LogWriter, recorder: PoseRecorder) -> str:
    return f"recorded {log.scans} scans; {recorder.unplaced} had no pose"


def _finish(log: LogWriter, recorder: PoseRecorder) -> str:
    recorder.finish()
    if not log.scans:
        raise InputError("no scan lay between two poses; is their time_s in seconds since boot?")
    return _tally(log, recorder)


def _pose(line: str, number: int, default: Place) -> Tuple[float, Place]:
    try:
        fields = json.loads(line)
        time_s, x_m, y_m = (_finite(fields[name]) for name in ("time_s", "x_m", "y_m"))
        floor = _label(fields.get("floor")) or default.floor
        building = _label(fields.get("building")) or default.building
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"expected JSON with the numbers time_s, x_m and y_m ({error})"
        raise InputError(f"standard input, line {number}: {cause}") from None
    return time_s, Place(x_m, y_m, floor, building)


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{value} is not a position")
    return float(value)


def _label(value: object) -> Optional[str]:
    try:
        return None if value is None else checked_label(whole_label(str(value)))
    except InputError as error:
        raise ValueError(str(error)) from None
