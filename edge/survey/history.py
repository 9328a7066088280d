"""An index of the walks and points in a survey log, with their byte offsets in the file."""

import math
from typing import Any, Dict, Iterable, List, NamedTuple, Optional, Tuple

from edge.errors import InputError
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.logs.writer import LogWriter, RecordedRow
from edge.scan import MOTION, WAYPOINT
from edge.site import Floor
from edge.survey.actions import as_logged, counted

XY = Tuple[float, float]


class Tap(NamedTuple):
    """A waypoint of a walk."""

    time_s: float
    xy_m: XY
    offset: int  # of its row


class LoggedScan(NamedTuple):
    """A scan in the log, without its readings."""

    time_s: float  # of its newest reading
    number: str
    offset: int  # of its first row


class UndoStep(NamedTuple):
    """A tap or a point, which one Undo removes."""

    name: str  # identifies it in an action
    words: str  # describes it to the user
    floor: Floor
    xy_m: Optional[XY]


class Segment:
    """A walk, which has taps, or a point, which has none. Both lists are in the log's order."""

    def __init__(self, run: str, floor: Floor, xy_m: Optional[XY], offset: int) -> None:
        self.run, self.floor, self.xy_m, self.offset = run, floor, xy_m, offset
        self.taps: List[Tap] = []
        self.scans: List[LoggedScan] = []
        self.revision = 0  # changes whenever the ground that the segment covers may have changed

    def last_step(self) -> UndoStep:
        if not self.taps:
            return point_step(self.run, self.scans[0].number, self.floor, self.xy_m, self.scans)
        tap, number = self.taps[-1], len(self.taps)
        which = f"tap {number}" if number > 1 else "the start"
        words = f"{which} of the walk on {self.floor}"
        return UndoStep(tap_name(self.run, tap.time_s), words, self.floor, tap.xy_m)

    def leg_words(self, time_s: float, xy_m: XY) -> str:
        """Describes the leg of this walk that a new tap would end."""
        start = max(tap for tap in self.taps if tap.time_s < time_s)
        if time_s - start.time_s > MAX_WAYPOINT_GAP_S:
            return f"Over {MAX_WAYPOINT_GAP_S:g} s since the last tap, so that leg does not count."
        length_m = math.hypot(*(new_m - old_m for new_m, old_m in zip(xy_m, start.xy_m)))
        scans = sum(start.time_s < scan.time_s <= time_s for scan in self.scans)
        return f"{length_m:.1f} m, with {counted(scans, 'scan')}."


def tap_name(run: str, time_s: float) -> str:
    return f"{run} at {time_s}"


def point_step(
    run: str, first_scan: str, floor: Floor, xy_m: Optional[XY], scans: List[LoggedScan]
) -> UndoStep:
    words = f"the point with {counted(len(scans), 'scan')} on {floor}"
    return UndoStep(f"{run} from {first_scan}", words, floor, xy_m)


def floor_of_row(row: RecordedRow) -> Floor:
    return as_logged(Floor(row.building, row.floor))


def position_m(row: RecordedRow) -> Optional[XY]:
    return (float(row.x_m), float(row.y_m)) if row.x_m else None


class _Addition(NamedTuple):
    """Notes that the row at `offset` appended an item to a list, so that this can be reverted."""

    offset: int
    segment: Segment
    items: List[Any]


class History:
    """The log's segments. After a change it reads only the changed end of the log."""

    def __init__(self, log: LogWriter, start: int = 0) -> None:
        """Rows before the byte offset `start` are ignored."""
        self.segments: List[Segment] = []
        self.revision = 0
        self._log, self._end = log, start
        self._walks: Dict[str, List[Segment]] = {}  # by run
        self._additions: List[_Addition] = []
        self.catch_up()

    @property
    def last(self) -> Optional[Segment]:
        return self.segments[-1] if self.segments else None

    def catch_up(self, changed_from: Optional[int] = None) -> None:
        """Reads the appended rows, and rereads those from the offset `changed_from` on."""
        if changed_from is not None:
            self._forget(changed_from)
        if self._end < self._log.size_bytes:
            try:
                self._read(self._log.rows(self._end))
            except ValueError as error:
                raise InputError(f"{self._log.path}: a row is damaged ({error})") from None
            self._end = self._log.size_bytes

    def _forget(self, offset: int) -> None:
        self._end = min(self._end, offset)
        while self._additions and self._additions[-1].offset >= offset:
            _, segment, items = self._additions.pop()
            items.pop()
            segment.revision += 1
            self.revision += 1

    def _add(self, row: RecordedRow, segment: Segment, items: List[Any], item: Any) -> None:
        items.append(item)
        self._additions.append(_Addition(row.offset, segment, items))
        # A scan after a walk's last tap has no position yet, so the coverage stays the same.
        if items is not segment.scans or not segment.taps or item.time_s <= segment.taps[-1].time_s:
            segment.revision += 1
            self.revision += 1

    def _read(self, rows: Iterable[RecordedRow]) -> None:
        scan, segment = None, None
        for row in rows:
            if row.kind == WAYPOINT:
                self._read_tap(row)
            elif row.kind == MOTION or not row.bssid:
                continue
            elif (row.run, row.scan) != scan:
                scan, segment = (row.run, row.scan), self._segment_of(row)
                if segment:
                    heard = LoggedScan(float(row.time_s), row.scan, row.offset)
                    self._add(row, segment, segment.scans, heard)
            elif segment and float(row.time_s) > segment.scans[-1].time_s:
                segment.scans[-1] = segment.scans[-1]._replace(time_s=float(row.time_s))

    def _read_tap(self, row: RecordedRow) -> None:
        walks, floor = self._walks.setdefault(row.run, []), floor_of_row(row)
        if not walks or walks[-1].floor != floor:
            walk = Segment(row.run, floor, None, row.offset)
            self._add(row, walk, walks, walk)
            self._add(row, walk, self.segments, walk)
        tap = Tap(float(row.time_s), (float(row.x_m), float(row.y_m)), row.offset)
        self._add(row, walks[-1], walks[-1].taps, tap)

    def _segment_of(self, row: RecordedRow) -> Optional[Segment]:
        """Finds or starts a scan's segment. A point's scans have one place and serial numbers."""
        if self._walks.get(row.run):
            return self._walks[row.run][-1]
        if not (row.x_m or row.floor):
            return None
        last, place = self.last, (row.run, floor_of_row(row), position_m(row))
        if last and (last.run, last.floor, last.xy_m) == place and _follows(row.scan, last):
            return last
        point = Segment(*place, row.offset)
        self._add(row, point, self.segments, point)
        return point


def _follows(number: str, point: Segment) -> bool:
    before = point.scans[-1].number
    return not (number.isdecimal() and before.isdecimal()) or int(number) == int(before) + 1
