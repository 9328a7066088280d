"""The walks and points in a survey log, with where each lies in the file."""

from typing import Any, Dict, Iterable, List, NamedTuple, Optional, Tuple

from edge.errors import InputError
from edge.logs.writer import LogWriter, Row
from edge.scan import MOTION, WAYPOINT
from edge.site import Floor
from edge.survey.actions import as_logged, counted

XY = Tuple[float, float]


class Tap(NamedTuple):
    time_s: float
    xy_m: XY
    offset: int  # of its row


class LoggedScan(NamedTuple):
    time_s: float  # of its newest reading
    number: str
    offset: int  # of its first row


class UndoStep(NamedTuple):
    """A tap or a point: what one Undo takes back."""

    name: str
    words: str
    floor: Floor
    xy_m: Optional[XY]


class Piece:
    """A walk, which has taps, or a point, which has none. Its lists are in the log's order."""

    def __init__(self, run: str, floor: Floor, xy_m: Optional[XY], offset: int) -> None:
        self.run, self.floor, self.xy_m, self.offset = run, floor, xy_m, offset
        self.taps: List[Tap] = []
        self.scans: List[LoggedScan] = []
        self.revision = 0

    def last_step(self) -> UndoStep:
        if not self.taps:
            return point_step(self.run, self.scans[0].number, self.floor, self.xy_m, self.scans)
        tap, number = self.taps[-1], len(self.taps)
        words = f"{f'tap {number}' if number > 1 else 'the start'} of the walk on {self.floor}"
        return UndoStep(tap_name(self.run, tap.time_s), words, self.floor, tap.xy_m)


def tap_name(run: str, time_s: float) -> str:
    return f"{run} at {time_s}"


def point_step(
    run: str, first_scan: str, floor: Floor, xy_m: Optional[XY], scans: List[LoggedScan]
) -> UndoStep:
    words = f"the point with {counted(len(scans), 'scan')} on {floor}"
    return UndoStep(f"{run} from {first_scan}", words, floor, xy_m)


def floor_of_row(row: Row) -> Floor:
    return as_logged(Floor(row.building, row.floor))


def position_m(row: Row) -> Optional[XY]:
    return (float(row.x_m), float(row.y_m)) if row.x_m else None


class History:
    """Mirrors the log. It only ever reads the log's changed end, however long the rest is."""

    def __init__(self, log: LogWriter, start: int = 0) -> None:
        """It knows nothing of the rows above the offset `start`."""
        self.pieces: List[Piece] = []
        self.revision = 0
        self._log, self._end = log, start
        self._walks: Dict[str, List[Piece]] = {}  # by run
        self._additions: List[Tuple[int, Piece, List[Any]]] = []  # offset, owner, and the list
        self.catch_up()

    @property
    def last(self) -> Optional[Piece]:
        return self.pieces[-1] if self.pieces else None

    def catch_up(self, changed_from: Optional[int] = None) -> None:
        """Reads what was appended, or all from this offset on."""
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
        while self._additions and self._additions[-1][0] >= offset:
            _, piece, items = self._additions.pop()
            items.pop()
            piece.revision += 1
            self.revision += 1

    def _add(self, row: Row, piece: Piece, items: List[Any], item: Any) -> None:
        items.append(item)
        self._additions.append((row.offset, piece, items))
        # A walk's scans cover nothing until a later tap places them.
        if items is not piece.scans or not piece.taps or item.time_s <= piece.taps[-1].time_s:
            piece.revision += 1
            self.revision += 1

    def _read(self, rows: Iterable[Row]) -> None:
        scan, piece = None, None
        for row in rows:
            if row.kind == WAYPOINT:
                self._read_tap(row)
            elif row.kind == MOTION or not row.bssid:
                continue
            elif (row.run, row.scan) != scan:
                scan, piece = (row.run, row.scan), self._piece_of(row)
                if piece:
                    heard = LoggedScan(float(row.time_s), row.scan, row.offset)
                    self._add(row, piece, piece.scans, heard)
            elif piece and float(row.time_s) > piece.scans[-1].time_s:
                piece.scans[-1] = piece.scans[-1]._replace(time_s=float(row.time_s))

    def _read_tap(self, row: Row) -> None:
        walks, floor = self._walks.setdefault(row.run, []), floor_of_row(row)
        if not walks or walks[-1].floor != floor:
            walk = Piece(row.run, floor, None, row.offset)
            self._add(row, walk, walks, walk)
            self._add(row, walk, self.pieces, walk)
        tap = Tap(float(row.time_s), (float(row.x_m), float(row.y_m)), row.offset)
        self._add(row, walks[-1], walks[-1].taps, tap)

    def _piece_of(self, row: Row) -> Optional[Piece]:
        """A point's scans have one place, and numbers with no gap."""
        if self._walks.get(row.run):
            return self._walks[row.run][-1]
        if not (row.x_m or row.floor):
            return None
        last, place = self.last, (row.run, floor_of_row(row), position_m(row))
        if last and (last.run, last.floor, last.xy_m) == place and _follows(row.scan, last):
            return last
        point = Piece(*place, row.offset)
        self._add(row, point, self.pieces, point)
        return point


def _follows(number: str, point: Piece) -> bool:
    before = point.scans[-1].number
    return not (number.isdecimal() and before.isdecimal()) or int(number) == int(before) + 1
