"""Records a survey whose scans are labelled by a robot's own poses."""

import bisect
import collections
import json
import math
import threading
from typing import Deque, Dict, Iterable, List, Sequence, Tuple

from edge.clock import Clock
from edge.errors import InputError, Say
from edge.logs.encoding import Labels
from edge.logs.writer import LogWriter
from edge.scan import Scan
from edge.site import Place
from edge.sources.feeds import Feed
from edge.survey.console import finite_m, typed_label
from edge.survey.controller import POLL_S
from edge.survey.labelling import FreshScans, interpolated_place

_MAX_POSE_GAP_S = 1.0
_POSE_MEMORY_S = 60.0
_MAX_WAITING_SCANS = 500


class PoseRecorder:
    """Logs each reading with the pose at its time. Scans are queued until a later pose arrives."""

    def __init__(self, log: LogWriter) -> None:
        self.unplaced = 0  # the number of scans that were skipped because they had no pose
        self._log, self._fresh = log, FreshScans(-math.inf)
        self._times_s: List[float] = []
        self._places: List[Place] = []
        self._waiting: Deque[Scan] = collections.deque()

    def add_pose(self, time_s: float, place: Place) -> None:
        if not self._times_s or time_s > self._times_s[-1]:
            expired = bisect.bisect(self._times_s, time_s - _POSE_MEMORY_S)
            del self._times_s[:expired], self._places[:expired]
            self._times_s.append(time_s)
            self._places.append(place)
        self.add([])

    def add(self, scans: Sequence[Scan]) -> None:
        waiting = self._waiting
        waiting.extend(filter(None, map(self._fresh.filter, scans)))
        newest_s = self._times_s[-1] if self._times_s else -math.inf
        while waiting and (waiting[0].time_s <= newest_s or len(waiting) > _MAX_WAITING_SCANS):
            self._write(waiting.popleft())

    def _write(self, scan: Scan) -> None:
        """Skips the scan unless all of its readings have a pose, and all are on one floor."""
        labels: Dict[float, Labels] = {}
        for time_s in {reading.time_s for reading in scan.readings}:
            place = interpolated_place(self._times_s, self._places, time_s, _MAX_POSE_GAP_S)
            if not place:
                self.unplaced += 1
                return
            labels[time_s] = place._asdict()
        if len({(label["building"], label["floor"]) for label in labels.values()}) == 1:
            self._log.write(scan, {}, labels)
        else:
            self.unplaced += 1

    def summary(self) -> str:
        return f"recorded {self._log.scans} scans; {self.unplaced} had no pose"

    def finish(self) -> str:
        """Skips the scans that are still queued, and returns the summary."""
        self.unplaced += len(self._waiting)
        self._waiting.clear()
        if not self._log.scans:
            raise InputError(
                "no scan lay between two poses; is their time_s in seconds since boot?"
            )
        return self.summary()


def follow_poses(
    feed: Feed, clock: Clock, lines: Iterable[str], log: LogWriter, place: Place, progress: Say
) -> str:
    """Records a live feed until `lines`, which are poses in JSON, end. Returns a summary."""
    queued: Deque[str] = collections.deque()
    reader = threading.Thread(target=queued.extend, args=(lines,), daemon=True)
    reader.start()
    recorder, line_number, reading, start_s = PoseRecorder(log), 0, True, clock.now_s()
    while reading and not feed.finished:
        # The thread is checked before the queue is emptied, so that its last lines are not lost.
        reading, last_summary = reader.is_alive(), recorder.summary()
        clock.sleep_until(clock.now_s() + POLL_S)
        clock_s = clock.now_s()
        _, events = feed.take(clock_s - start_s, clock_s)
        recorder.add([event for event in events if isinstance(event, Scan)])
        while queued:
            line_number, line = line_number + 1, queued.popleft()
            if line.strip():
                recorder.add_pose(*_pose(line, line_number, place))
        if recorder.summary() != last_summary:
            progress(recorder.summary())
    return recorder.finish()


def label_recording(
    scans: Iterable[Scan], lines: Iterable[str], log: LogWriter, place: Place, progress: Say
) -> str:
    """Labels recorded scans with the poses in `lines`, and returns a summary.

    Poses are read only as the scans need them, so the result does not depend on their pace.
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
        progress(recorder.summary())
    return recorder.finish()


def _pose(line: str, number: int, default: Place) -> Tuple[float, Place]:
    """Parses one line into a time and a place. `default` supplies a missing floor or building."""
    try:
        fields = json.loads(line)
        time_s, x_m, y_m = (finite_m(fields[name]) for name in ("time_s", "x_m", "y_m"))
        floor = typed_label(fields.get("floor")) or default.floor
        building = typed_label(fields.get("building")) or default.building
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"expected JSON with the numbers time_s, x_m and y_m ({error})"
        raise InputError(f"standard input, line {number}: {cause}") from None
    return time_s, Place(x_m, y_m, floor, building)
