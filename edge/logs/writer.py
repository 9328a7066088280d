"""Appends to a scan log so that a kill, a power cut or a full disk loses at most the last scan."""

import contextlib
import csv
import io
import itertools
import os
import platform
import re
import stat
import uuid
from datetime import datetime, timezone
from typing import IO, Iterable, Iterator, List, Mapping, NamedTuple, Optional, Sequence

from edge.errors import DiskError, InputError
from edge.files import SURVEY_FILE, check_output, lock, replacing, sync_name
from edge.logs.encoding import (
    COLUMNS,
    HEADER,
    MOTION_HEADER,
    ODOMETRY,
    PLACE_COLUMNS,
    Labels,
    escaped,
    log_rows,
    motion_row,
    waypoint_cells,
)
from edge.scan import ENU, MOTION, Event, Motion, Scan

_BLOCK_BYTES = 2**20  # also the longest row, whole or cut off, that a recorded log can have


def _csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")


def _label_names(labels: Labels) -> str:
    """Lists the labels that have a value. `train` needs the same ones on every row of a file."""
    names = [name for name in PLACE_COLUMNS if labels.get(name) not in (None, "")]
    return ", ".join(names) or "no labels"


def checked_label(text: str) -> str:
    """Refuses a name that a spreadsheet would run as a formula, or that would break a row."""
    if not text.isprintable() or re.match(r"\s*([=@]|[+-](?!\d+$))", text):
        raise InputError(
            f"{text!r} cannot be a label: use printable text, not starting with = @ + -"
        )
    return text


class RecordedRow(NamedTuple):
    """A row of a recorded log. The cells are those of COLUMNS, and all empty in a short row."""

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
    offset: int  # in the file, in bytes
    raw: bytes  # as the file has it

    def edited(self, labels: Labels) -> bytes:
        """The row's bytes, with these labels replaced."""
        cells: List[object] = [*next(csv.reader([self.raw.decode(errors="surrogateescape")]))]
        for name, label in labels.items():
            cells[COLUMNS.index(name)] = escaped(label) if isinstance(label, str) else label
        return _csv_bytes([cells])


class LogWriter:
    """Appends a new run to a log, which is created if it is missing. Use it as a context manager.

    A second writer to the same log is refused. A log gains the motion columns only when it needs
    them, so that a log of Wi-Fi alone keeps the header that other programs may rely on.
    """

    def __init__(self, path: str, device: Optional[str] = None, sync: bool = True) -> None:
        """Without `sync`, writes do not wait for the disk, so a power cut may lose more scans."""
        check_output(path, may_be=SURVEY_FILE)
        if path.lower().endswith((".gz", ".xlsx")):
            raise InputError(f"{path}: a log is recorded as plain CSV; name it .csv")
        self.path, self._sync = path, sync
        self.start_run()
        self.device = checked_label(device or platform.node())
        self.scans = 0
        with contextlib.ExitStack() as files:
            self._file = self._open_locked(path, files)
            self._check_not_moved()
            try:
                self._repair_end()
            except DiskError:
                if not self.size_bytes:  # there was no room for even the header
                    os.unlink(path)
                raise
            self._label_names = self._read_label_names()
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

    def _open_locked(self, path: str, files: contextlib.ExitStack) -> IO[bytes]:
        file = files.enter_context(open(path, "a+b", buffering=0))  # noqa: SIM115
        lock(file, self.path)
        return file

    def _check_not_moved(self) -> None:
        """Scans would be lost if they were written to a file that was deleted or replaced."""
        ours = os.fstat(self._file.fileno())
        if not (os.path.exists(self.path) and os.path.samestat(os.stat(self.path), ours)):
            raise InputError(f"{self.path}: another program moved or replaced it; start again")

    def _read(self, start: int, count: int = _BLOCK_BYTES) -> bytes:
        return os.pread(self._file.fileno(), count, start)

    def _repair_end(self) -> None:
        """Adds a missing line break, removes a cut-off last row, or gives an empty log a header."""
        start = max(0, self._file.seek(0, os.SEEK_END) - _BLOCK_BYTES)
        before, newline, last = self._read(start).rpartition(b"\n")
        head = self._read(0, len(MOTION_HEADER))
        self.header = MOTION_HEADER if head == MOTION_HEADER else HEADER
        has_our_header = head.startswith(HEADER) or MOTION_HEADER.startswith(head)
        if not has_our_header or (start and not newline):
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

    def _read_label_names(self) -> Optional[str]:
        """The labels that the log's first row has, or None if it has no rows but motion."""
        rows = (row for row in self.rows() if row.time_s and row.kind != MOTION)
        return next((_label_names(row._asdict()) for row in rows), None)

    def rows(self, start: int = 0) -> Iterator[RecordedRow]:
        """Yields the rows from this byte offset on. Do not write to the log while iterating."""
        offset = max(start, len(self.header))
        row_lines: List[bytes] = []  # a row with a quoted line break has several
        blank = [""] * len(COLUMNS)

        def decoded(line: bytes) -> str:
            row_lines.append(line)
            return line.decode(errors="replace")

        try:
            for cells in csv.reader(map(decoded, self._lines(offset))):
                raw = b"".join(row_lines)
                row_lines.clear()
                whole = cells[: len(COLUMNS)] if len(cells) >= len(COLUMNS) else blank
                yield RecordedRow._make([*whole, offset, raw])
                offset += len(raw)
        except csv.Error as error:
            raise InputError(f"{self.path}: a row is damaged ({error})") from None

    def _lines(self, offset: int) -> Iterator[bytes]:
        with open(self._file.fileno(), "rb", closefd=False) as stream:
            stream.seek(offset)
            yield from iter(lambda: stream.readline(_BLOCK_BYTES), b"")

    def __enter__(self) -> "LogWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._files.close()

    def write(
        self, scan: Scan, labels: Labels, by_time: Optional[Mapping[float, Labels]] = None
    ) -> None:
        """Appends a scan with any of PLACE_COLUMNS. `by_time` labels each reading by its time."""
        labels = {**labels, "run": self.run, "device": self.device}
        rows = list(log_rows(scan, self.scans, labels, by_time))
        first_row = dict(zip(COLUMNS, rows[0]))
        self.check_labels(first_row)
        self._append(self._encoded(rows))
        self._label_names = _label_names(first_row)
        self.scans += 1

    def write_walked(self, *events: Event) -> None:
        """Appends scans and motion without labels. In a walk, the waypoints supply those."""
        labels = {"run": self.run, "device": self.device}
        if any(isinstance(event, Motion) for event in events):
            self.add_motion_columns()
        rows = []
        for event in events:
            if isinstance(event, Motion):
                rows.append(motion_row(event, labels))
            else:
                rows += log_rows(event, self.scans, labels)
                self.scans += 1
        if rows:
            self._append(self._encoded(rows))

    def write_motion(self, motion: Motion) -> None:
        """The part of `write_walked` that `RotatingLog` also offers to a `Recorder`."""
        self.write_walked(motion)

    def waypoint_row(self, time_s: float, labels: Labels) -> bytes:
        """Encodes a waypoint for `replace_from`. The labels may name an earlier run."""
        labels = {"run": self.run, "device": self.device, **labels}
        return self._encoded([waypoint_cells(time_s, labels)])

    def _encoded(self, rows: Iterable[List[object]]) -> bytes:
        width = len(COLUMNS + ODOMETRY if self.has_motion else COLUMNS)
        return _csv_bytes(row + [None] * (width - len(row)) for row in rows)

    def check_labels(self, labels: Labels) -> None:
        """Refuses labels that fill other columns than the log's earlier scans do."""
        if self._label_names not in (None, _label_names(labels)):
            raise InputError(
                f"{self.path}: its scans have {self._label_names}, but this one has "
                f"{_label_names(labels)}; label it alike, or record to another file"
            )

    def add_motion_columns(self) -> None:
        """Rewrites a log that lacks these columns, atomically. That is slow if the log is long."""
        if not self.has_motion:
            self._replace_file(self._with_motion_columns())
            self.header = MOTION_HEADER

    def _with_motion_columns(self) -> Iterator[bytes]:
        yield MOTION_HEADER
        quotes = 0  # while the count is odd, a line break is inside a cell
        for line in self._lines(len(HEADER)):
            cells, quotes = line.rstrip(b"\r\n"), quotes + line.count(b'"')
            ends_row = cells and line.endswith(b"\n") and quotes % 2 == 0
            yield cells + b"," * len(ODOMETRY) + line[len(cells) :] if ends_row else line

    def _append(self, content: bytes, sync: bool = False) -> None:
        self._check_not_moved()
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
        """Replaces the log's end from this byte offset on, and waits until it is on the disk."""
        self._check_not_moved()
        self._file.truncate(offset)
        self._append(rows, sync=True)
        self._label_names = self._read_label_names()

    def rewrite(self, rows: Iterable[bytes]) -> None:
        """Replaces all of the log's rows, atomically."""
        self._replace_file(itertools.chain([self.header], rows))
        self._label_names = self._read_label_names()

    def create_beside(self, path: str, anew: bool = False) -> None:
        """Creates a file with the log's permissions, to hold its rows. `anew` empties it."""
        mode = stat.S_IMODE(os.fstat(self._file.fileno()).st_mode)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | (os.O_TRUNC if anew else 0), mode))

    def _replace_file(self, pieces: Iterable[bytes]) -> None:
        self._check_not_moved()
        with replacing(self.path, locked=True) as new:
            new.writelines(pieces)
            # Lock the new file before it takes the log's name, so no other writer can get in.
            file = self._open_locked(new.name, self._files)
        old, self._file = self._file, file
        if not os.fstat(old.fileno()).st_nlink:  # if it has a hard link, keep that locked
            old.close()
