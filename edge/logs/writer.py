"""Appends to a scan log so that a kill, a power cut or a full disk loses at most the last scan."""

import csv
import io
import os
import platform
import re
import uuid
from datetime import datetime, timezone
from typing import Callable, Dict, Iterable, Mapping, Optional, Sequence

from edge.errors import InputError
from edge.files import SURVEY, check_output, replacing
from edge.logs.reader import COLUMNS, HEADER, Labels, log_rows, open_log
from edge.scan import Scan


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
    """One new run at the end of a log, which is created if it is missing. A context manager."""

    def __init__(self, path: str, device: Optional[str] = None, sync: bool = True) -> None:
        """Without `sync` a scan survives a kill but perhaps not a power cut, and costs no wait."""
        check_output(path, may_be=SURVEY)
        if path.lower().endswith((".gz", ".xlsx")):
            raise InputError(f"{path}: a log is recorded as plain CSV; name it .csv")
        self.path, self._sync = path, sync
        # Runs sort by date, which is how `train` tells the newest.
        self.run = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:4]}"
        self.device = checked_label(device or platform.node())
        self.scans = 0
        self._open()

    def _open(self) -> None:
        self._file = open(self.path, "a+b", buffering=0)  # noqa: SIM115
        try:
            self._file.seek(0)
            content = self._file.read()
            if not (content.startswith(HEADER) or HEADER.startswith(content)):
                raise InputError(f"{self.path}: exists, and is not a log that wifiloc recorded")
            whole = content.rfind(b"\n") + 1
            first = content[len(HEADER) : whole].partition(b"\n")[0].decode(errors="replace")
            self._filled = _filled(next(csv.reader([first]))) if first else None
            if content[whole:].count(b",") >= len(COLUMNS) - 1 and whole and content[-1]:
                self._append(b"\n")
            else:
                self._file.truncate(whole)
            if not whole:
                self._append(HEADER)
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> "LogWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def write(
        self, scan: Scan, labels: Labels, by_time: Optional[Mapping[float, Labels]] = None
    ) -> None:
        """Labels are any of x_m, y_m, building and floor: for all readings, or by their time."""
        labels = {**labels, "run": self.run, "device": self.device}
        rows = list(log_rows(scan, self.scans, labels, by_time))
        filled = _filled(rows[0])
        if self._filled not in (None, filled):
            raise InputError(
                f"{self.path}: its scans have {self._filled}, but this one has {filled}; "
                "label it alike, or record to another file"
            )
        self._append(_csv_bytes(rows))
        self._filled = filled
        self.scans += 1

    def _append(self, content: bytes) -> None:
        size = self._file.seek(0, os.SEEK_END)
        try:
            while content:
                content = content[self._file.write(content) :]
            if self._sync:
                os.fsync(self._file.fileno())
        except OSError as error:
            self._file.truncate(size)
            raise InputError(f"{self.path}: {error.strerror}; earlier scans are safe") from None

    def remove(self, unwanted: Callable[[Dict[str, str]], bool]) -> int:
        """Rewrites the log without these rows, atomically. Returns how many scans they were of."""
        removed = set()
        with open_log(self.path) as old, replacing(self.path) as new:
            new.write(HEADER)
            for row in csv.DictReader(old):
                if unwanted(row):
                    removed.add((row["run"], row["scan"]))
                else:
                    new.write(_csv_bytes([[row[name] for name in COLUMNS]]))
        self.close()
        self._open()
        return len(removed)
