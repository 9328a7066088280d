"""A survey in which a robot's own poses label the scans."""

import bisect
import collections
import json
import math
import threading
from typing import Deque, Dict, Iterable, List, Optional, Sequence, Tuple

from edge.clock import Clock
from edge.errors import InputError, Say
from edge.logs.encoding import Labels
from edge.logs.writer import LogWriter
from edge.scan import Scan
from edge.site import Place
from edge.sources.feeds import Feed
from edge.survey.console import finite_m, typed_label
from edge.survey.controller import POLL_S
from edge.survey.labelling import FreshScans

_MAX_POSE_GAP_S = 1.0
_POSE_MEMORY_S = 60.0
_MAX_WAITING_SCANS = 500


class PoseRecorder:
    """Gives each reading the pose at its own time. A scan waits for the pose that follows it."""

    def __init__(self, log: LogWriter) -> None:
        self.unplaced = 0  # scans left out for want of poses around them
        self._log, self._fresh = log, FreshScans(-math.inf)
        self._times_s: List[float] = []
        self._places: List[Place] = []
        self._waiting: Deque[Scan] = collections.deque()

    def add_pose(self, time_s: float, place: Place) -> None:
        if not self._times_s or time_s > self._times_s[-1]:
            old = bisect.bisect(self._times_s, time_s - _POSE_MEMORY_S)
            self._times_s[:old], self._places[:old] = [], []
            self._times_s.append(time_s)
            self._places.append(place)
        self.add([])

    def add(self, scans: Sequence[Scan]) -> None:
        waiting = self._waiting
        waiting.extend(filter(None, map(self._fresh.filter, scans)))
        newest_s = self._times_s[-1] if self._times_s else -math.inf
        while waiting and (waiting[0].time_s <= newest_s or len(waiting) > _MAX_WAITING_SCANS):
            scan = waiting.popleft()
            places = {reading.time_s: self._place_at(reading.time_s) for reading in scan.readings}
            labels: Dict[float, Labels] = {t: p._asdict() for t, p in places.items() if p}
            if len(labels) == len(places) and len({p[2:] for p in places.values() if p}) == 1:
                self._log.write(scan, {}, labels)
            else:
                self.unplaced += 1

    def finish(self) -> None:
        """No more poses will come, so the scans that wait for one are left out."""
        self.unplaced += len(self._waiting)
        self._waiting.clear()

    def _place_at(self, time_s: float) -> Optional[Place]:
        times_s, after = self._times_s, bisect.bisect_left(self._times_s, time_s)
        if after < len(times_s) and times_s[after] == time_s:
            return self._places[after]
        if not 0 < after < len(times_s) or times_s[after] - times_s[after - 1] > _MAX_POSE_GAP_S:
            return None
        old, new = self._places[after - 1 : after + 1]
        if old[2:] != new[2:]:
            return None
        share = (time_s - times_s[after - 1]) / (times_s[after] - times_s[after - 1])
        x_m, y_m = (round(a + share * (b - a), 4) for a, b in zip(old[:2], new[:2]))  # type: ignore[operator]
        return new._replace(x_m=x_m, y_m=y_m)


def follow_poses(
    feed: Feed, clock: Clock, lines: Iterable[str], log: LogWriter, place: Place, progress: Say
) -> str:
    """Records until `lines`, which are poses in JSON, come to their end. Returns a summary."""
    waiting: Deque[str] = collections.deque()
    reader = threading.Thread(target=waiting.extend, args=(lines,), daemon=True)
    reader.start()
    recorder, number, alive, start_s = PoseRecorder(log), 0, True, clock.now_s()
    while alive and not feed.finished:
        before, alive = (log.scans, recorder.unplaced), reader.is_alive()
        clock.sleep_until(clock.now_s() + POLL_S)
        clock_s = clock.now_s()
        recorder.add([e for e in feed.take(clock_s - start_s, clock_s)[1] if isinstance(e, Scan)])
        while waiting:
            number, line = number + 1, waiting.popleft()
            if line.strip():
                recorder.add_pose(*_pose(line, number, place))
        if (log.scans, recorder.unplaced) != before:
            progress(_tally(log, recorder))
    return _finish(log, recorder)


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
        time_s, x_m, y_m = (finite_m(fields[name]) for name in ("time_s", "x_m", "y_m"))
        floor = typed_label(fields.get("floor")) or default.floor
        building = typed_label(fields.get("building")) or default.building
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"expected JSON with the numbers time_s, x_m and y_m ({error})"
        raise InputError(f"standard input, line {number}: {cause}") from None
    return time_s, Place(x_m, y_m, floor, building)
