"""Appends to a scan log so that a kill, a power cut or a full disk loses at most the last scan."""

import contextlib
import csv
import io
import os
import platform
import re
import uuid
from datetime import datetime, timezone
from typing import IO, Callable, Dict, Iterable, Iterator, List, Mapping, Optional, Sequence, Tuple

from edge.errors import DiskError, InputError
from edge.files import SURVEY, check_output, lock, replacing, sync_name
from edge.logs.encoding import (
    COLUMNS,
    HEADER,
    MOTION_HEADER,
    ODOMETRY,
    Labels,
    log_rows,
    motion_row,
)
from edge.scan import ENU, MOTION, WAYPOINT, Motion, Reading, Scan

_BLOCK_BYTES = 2**20  # also the longest row, or torn end, that a recorded log can have
_SEARCH_BYTES = 2**16


def _csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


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
        self._header = MOTION_HEADER if head == MOTION_HEADER else HEADER
        if not (head.startswith(HEADER) or MOTION_HEADER.startswith(head)) or (
            start and not newline
        ):
            raise InputError(f"{self.path}: exists, and is not a log that wifiloc recorded")
        if not newline:
            self._file.truncate(0)
            self._append(HEADER)
            sync_name(self.path)
        elif self._is_whole(last):
            self._append(b"\n")
        elif last:
            self._file.truncate(start + len(before) + 1)

    def _is_whole(self, row: bytes) -> bool:
        ends_well = self._header == HEADER or row.endswith((b",", ENU.encode()))
        return row.count(b",") >= self._header.count(b",") and b"\0" not in row and ends_well

    def _first_filled(self) -> Optional[str]:
        scanned = (cells for cells, _ in self._rows() if cells and cells[2:3] != [MOTION])
        return next(map(_filled, scanned), None)

    def _offset_before(self, run: str) -> int:
        """Of a row above which this run has none. Searching is far quicker than parsing."""
        name = re.split(r"[^0-9A-Za-z-]", run)[0].encode()  # the rest may be written otherwise
        with open(self._file.fileno(), "rb", closefd=False) as stream:
            start = stream.seek(len(self._header))
            for lines in iter(
                lambda: stream.read(_SEARCH_BYTES) + stream.readline(_BLOCK_BYTES), b""
            ):
                # After an odd number of quotes, a line break is inside a cell.
                if name in lines or lines.count(b'"') % 2:
                    break
                start = stream.tell()
        return start

    def _rows(self, start: Optional[int] = None) -> Iterator[Tuple[List[str], int]]:
        """Each row's cells, and the offset at which it ends."""
        with open(self._file.fileno(), "rb", closefd=False) as stream:
            stream.seek(start or len(self._header))
            lines = iter(lambda: stream.readline(_BLOCK_BYTES).decode(errors="replace"), "")
            try:
                for cells in csv.reader(lines):
                    yield cells, stream.tell()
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
        self._append_rows(rows)
        self._filled = filled
        self.scans += 1

    def write_waypoint(self, time_s: float, labels: Labels) -> None:
        """It is on the disk when this returns, with all that came before it."""
        labels = {**labels, "run": self.run, "device": self.device}
        (row,) = log_rows(Scan(time_s, WAYPOINT, [Reading(time_s, "")]), 0, labels)
        self._check_filled(_filled(row))
        self._append_rows([[time_s, None, *row[2:]]], sync=True)
        self._filled = _filled(row)

    def write_walked(self, scan: Scan) -> None:
        """A scan of a run that began with a waypoint. The waypoints give it its labels."""
        self._append_rows(log_rows(scan, self.scans, {"run": self.run, "device": self.device}))
        self.scans += 1

    def _append_rows(self, rows: Iterable[Sequence[object]], sync: bool = False) -> None:
        padding = [None] * len(ODOMETRY) * (self._header == MOTION_HEADER)
        self._append(_csv_bytes([*row, *padding] for row in rows), sync)

    def rows(self) -> Iterator[Dict[str, str]]:
        """What the log holds now, as cells under COLUMNS."""
        return (dict(zip(COLUMNS, cells)) for cells, _ in self._rows() if cells[len(COLUMNS) - 1 :])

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
        self.add_motion_columns()
        self._append(_csv_bytes([motion_row(motion, {"run": self.run, "device": self.device})]))

    def add_motion_columns(self) -> None:
        """Copies a log that lacks them, atomically, which takes a while if it is long."""
        if self._header != MOTION_HEADER:
            self._check_in_place()
            self._rewrite(self._widened())
            self._header = MOTION_HEADER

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

    def remove(
        self,
        unwanted: Callable[[Dict[str, str]], bool],
        run: Optional[str] = None,
        motion: bool = False,
    ) -> int:
        """Takes these rows out, atomically, and changes no other. Returns their number of scans.

        With `run`, only its rows are among them. Rows of motion are only with `motion`.
        """
        self._check_in_place()
        start = self._offset_before(run or "")
        removed, kept = set(), [[0, start]]
        for cells, end in self._rows(start):
            row = dict(zip(COLUMNS, cells))
            in_run = len(row) == len(COLUMNS) and run in (None, row["run"])
            if in_run and (motion or row["kind"] != MOTION) and unwanted(row):
                removed.add((row["run"], row["scan"]))
            elif kept[-1][1] == start:
                kept[-1][1] = end
            else:
                kept.append([start, end])
            start = end
        if len(kept) > 1:
            self._rewrite(
                self._read(at, min(_BLOCK_BYTES, end - at))
                for start, end in kept
                for at in range(start, end, _BLOCK_BYTES)
            )
        elif removed:
            # The last rows go in place, which works on a full disk and keeps hard links.
            self._file.truncate(kept[0][1])
            os.fsync(self._file.fileno())
        self._filled = self._first_filled()
        return len(removed)

    def _rewrite(self, pieces: Iterable[bytes]) -> None:
        with replacing(self.path, locked=True) as new:
            new.writelines(pieces)
            # Locked before it takes the log's name, so that no other writer can come between.
            file = self._claim(new.name, self._files)
        old, self._file = self._file, file
        if not os.fstat(old.fileno()).st_nlink:  # else a hard link to it stays locked
            old.close()
