"""Appends to a scan log so that a kill, a power cut or a full disk loses at most the last scan."""

import contextlib
import csv
import functools
import io
import itertools
import os
import platform
import re
import stat
import uuid
from datetime import datetime, timezone
from typing import (
    IO,
    Iterable,
    Iterator,
    List,
    Mapping,
    NamedTuple,
    Optional,
    Sequence,
)

from edge.errors import DiskError, InputError
from edge.files import SURVEY, check_output, lock, replacing, sync_name
from edge.logs.encoding import (
    COLUMNS,
    HEADER,
    MOTION_HEADER,
    ODOMETRY,
    Labels,
    escaped,
    log_rows,
    motion_row,
)
from edge.scan import ENU, MOTION, WAYPOINT, Event, Motion, Reading, Scan

_BLOCK_BYTES = 2**20  # also the longest row, or torn end, that a recorded log can have


def _csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")


def _filled(row: Sequence[object]) -> str:
    """Which labels a row has. `train` needs the same ones on every row of a file."""
    names = [name for name, cell in zip(COLUMNS[8:12], row[8:12]) if cell not in (None, "")]
    return ", ".join(names) or "no labels"


def checked_label(text: str) -> str:
    """Refuses a name that a spreadsheet would run as a formula, or that would break a row."""
    if not text.isprintable() or re.match(r"\s*([=@]|[+-](?!\d+$))", text):
        raise InputError(
            f"{text!r} cannot be a label: use printable text, not starting with = @ + -"
        )
    return text


class Row(NamedTuple):
    """The cells of a recorded row under COLUMNS, all empty if it is too short, and its bytes."""

    time_s: str
    scan: str
    kind: str
    bssid: str
    rss_dbm: str
    range_m: str
    range_std_m: str
    freq_mhz: str
    x_m: str
    y_m: str
    building: str
    floor: str
    run: str
    device: str
    offset: int
    raw: bytes

    def edited(self, labels: Labels) -> bytes:
        cells: List[object] = [*next(csv.reader([self.raw.decode(errors="surrogateescape")]))]
        for name, label in labels.items():
            cells[COLUMNS.index(name)] = escaped(label) if isinstance(label, str) else label
        return _csv_bytes([cells])


class LogWriter:
    """One new run at the end of a log, which is created if it is missing. A context manager.

    A log has one writer at a time; a second is refused. It gains the columns of motion only when
    it needs them, so one of Wi-Fi alone keeps the header that other programs may rely on.
    """

    def __init__(self, path: str, device: Optional[str] = None, sync: bool = True) -> None:
        """Without `sync` a scan survives a kill but perhaps not a power cut, and costs no wait."""
        check_output(path, may_be=SURVEY)
        if path.lower().endswith((".gz", ".xlsx")):
            raise InputError(f"{path}: a log is recorded as plain CSV; name it .csv")
        self.path, self._sync = path, sync
        self.start_run()
        self.device = checked_label(device or platform.node())
        self.scans = 0
        with contextlib.ExitStack() as files:
            self._file = self._claim(path, files)
            self._check_in_place()
            try:
                self._mend_end()
            except DiskError:
                if not self.size_bytes:  # there was no room for even the header
                    os.unlink(path)
                raise
            self._filled = self._first_filled()
            self._files = files.pop_all()

    @property
    def size_bytes(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    @property
    def has_motion(self) -> bool:
        return self.header == MOTION_HEADER

    def start_run(self) -> None:
        # Runs sort by date, which is how `train` tells the newest.
        self.run = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"

    def _claim(self, path: str, files: contextlib.ExitStack) -> IO[bytes]:
        file = files.enter_context(open(path, "a+b", buffering=0))  # noqa: SIM115
        lock(file, self.path)
        return file

    def _check_in_place(self) -> None:
        """Scans written to a file that has lost its name would vanish."""
        ours = os.fstat(self._file.fileno())
        if not (os.path.exists(self.path) and os.path.samestat(os.stat(self.path), ours)):
            raise InputError(f"{self.path}: another program moved or replaced it; start again")

    def _read(self, start: int, count: int = _BLOCK_BYTES) -> bytes:
        return os.pread(self._file.fileno(), count, start)

    def _mend_end(self) -> None:
        """Ends a whole last row, removes a torn one, and gives an empty log its header."""
        start = max(0, self._file.seek(0, os.SEEK_END) - _BLOCK_BYTES)
        before, newline, last = self._read(start).rpartition(b"\n")
        head = self._read(0, len(MOTION_HEADER))
        self.header = MOTION_HEADER if head == MOTION_HEADER else HEADER
        if not (head.startswith(HEADER) or MOTION_HEADER.startswith(head)) or (
            start and not newline
        ):
            raise InputError(f"{self.path}: exists, and is not a log that wifiloc recorded")
        self.is_new = not newline
        if self.is_new:
            self._file.truncate(0)
            self._append(HEADER)
            sync_name(self.path)
        elif self._is_whole(last):
            self._append(b"\n")
        elif last:
            self._file.truncate(start + len(before) + 1)

    def _is_whole(self, row: bytes) -> bool:
        ends_well = self.header == HEADER or row.endswith((b",", ENU.encode()))
        return row.count(b",") >= self.header.count(b",") and b"\0" not in row and ends_well

    def _first_filled(self) -> Optional[str]:
        return next(
            (_filled(row) for row in self.rows() if row.time_s and row.kind != MOTION), None
        )

    def rows(self, start: int = 0) -> Iterator[Row]:
        """From this offset on. Write nothing to the log until they have been read."""
        offset, lines = max(start, len(self.header)), []
        missing = [""] * len(COLUMNS)

        def decoded(line: bytes) -> str:
            lines.append(line)
            return line.decode(errors="replace")

        with open(self._file.fileno(), "rb", closefd=False) as stream:
            stream.seek(offset)
            try:
                for cells in csv.reader(
                    map(decoded, iter(functools.partial(stream.readline, _BLOCK_BYTES), b""))
                ):
                    raw = b"".join(lines)
                    lines.clear()
                    whole = cells[: len(COLUMNS)] if len(cells) >= len(COLUMNS) else missing
                    yield Row._make([*whole, offset, raw])
                    offset += len(raw)
            except csv.Error as error:
                raise InputError(f"{self.path}: a row is damaged ({error})") from None

    def __enter__(self) -> "LogWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._files.close()

    def write(
        self, scan: Scan, labels: Labels, by_time: Optional[Mapping[float, Labels]] = None
    ) -> None:
        """Labels are any of x_m, y_m, building and floor: for all readings, or by their time."""
        labels = {**labels, "run": self.run, "device": self.device}
        rows = list(log_rows(scan, self.scans, labels, by_time))
        filled = _filled(rows[0])
        self._check_filled(filled)
        self._append(self._encoded(rows))
        self._filled = filled
        self.scans += 1

    def waypoint_row(self, time_s: float, labels: Labels) -> bytes:
        """For `replace_from`. The labels may name another run than the present one."""
        labels = {"run": self.run, "device": self.device, **labels}
        (row,) = log_rows(Scan(time_s, WAYPOINT, [Reading(time_s, "")]), 0, labels)
        return self._encoded([[time_s, None, *row[2:]]])

    def write_walked(self, *events: Event) -> None:
        """Scans and motion of a run that began with a waypoint. The waypoints give them labels."""
        labels, content = {"run": self.run, "device": self.device}, []
        if any(isinstance(event, Motion) for event in events):
            self.add_motion_columns()
        for event in events:
            if isinstance(event, Motion):
                content.append(_csv_bytes([motion_row(event, labels)]))
            else:
                content.append(self._encoded(log_rows(event, self.scans, labels)))
                self.scans += 1
        if content:
            self._append(b"".join(content))

    def _encoded(self, rows: Iterable[Sequence[object]]) -> bytes:
        padding = [None] * len(ODOMETRY) * self.has_motion
        return _csv_bytes([*row, *padding] for row in rows)

    def check_labels(self, labels: Labels) -> None:
        """Refuses, as `write` would, other labels than those that the log's scans have."""
        self._check_filled(_filled([labels.get(name) for name in COLUMNS]))

    def _check_filled(self, filled: str) -> None:
        if self._filled not in (None, filled):
            raise InputError(
                f"{self.path}: its scans have {self._filled}, but this one has {filled}; "
                "label it alike, or record to another file"
            )

    def write_motion(self, motion: Motion) -> None:
        self.write_walked(motion)

    def add_motion_columns(self) -> None:
        """Copies a log that lacks them, atomically, which takes a while if it is long."""
        if not self.has_motion:
            self._check_in_place()
            self._rewrite(self._widened())
            self.header = MOTION_HEADER

    def _widened(self) -> Iterator[bytes]:
        yield MOTION_HEADER
        quotes = 0  # while they are odd, a line break is inside a cell
        with open(self._file.fileno(), "rb", closefd=False) as stream:
            stream.seek(len(HEADER))
            for line in iter(lambda: stream.readline(_BLOCK_BYTES), b""):
                cells, quotes = line.rstrip(b"\r\n"), quotes + line.count(b'"')
                ends_row = cells and line.endswith(b"\n") and quotes % 2 == 0
                yield cells + b"," * len(ODOMETRY) + line[len(cells) :] if ends_row else line

    def _append(self, content: bytes, sync: bool = False) -> None:
        self._check_in_place()
        size = self._file.seek(0, os.SEEK_END)
        try:
            while content:
                content = content[self._file.write(content) :]
            if sync or self._sync:
                os.fsync(self._file.fileno())
        except OSError as error:
            self._file.truncate(size)
            raise DiskError(f"{self.path}: {error.strerror}; earlier scans are safe") from None

    def read_from(self, offset: int) -> bytes:
        return self._read(offset, max(0, self.size_bytes - offset))

    def replace_from(self, offset: int, rows: bytes) -> None:
        """Gives the log another end, in place. It is on the disk when this returns."""
        self._check_in_place()
        self._file.truncate(offset)
        self._append(rows, sync=True)
        self._filled = self._first_filled()

    def rewrite(self, rows: Iterable[bytes]) -> None:
        """Replaces all of its rows, atomically."""
        self._check_in_place()
        self._rewrite(itertools.chain([self.header], rows))
        self._filled = self._first_filled()

    def create_beside(self, path: str, anew: bool = False) -> None:
        """A file for rows of this log, which is no easier to read than the log is."""
        mode = stat.S_IMODE(os.fstat(self._file.fileno()).st_mode)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC * anew, mode))

    def _rewrite(self, pieces: Iterable[bytes]) -> None:
        with replacing(self.path, locked=True) as new:
            new.writelines(pieces)
            # Locked before it takes the log's name, so that no other writer can come between.
            file = self._claim(new.name, self._files)
        old, self._file = self._file, file
        if not os.fstat(old.fileno()).st_nlink:  # else a hard link to it stays locked
            old.close()
