"""A recording in numbered pieces, of which the oldest are deleted to stay within a size.

A piece of `field.csv` is named like `field.000012.5f0c2a9e.csv`, and its first run's name ends in
the same random token. That is how a piece is told from a file that someone else put there.
"""

import contextlib
import csv
import os
import re
import uuid
from typing import List, NamedTuple

from edge.errors import InputError
from edge.logs.encoding import COLUMNS, HEADER, MOTION_HEADER, Labels
from edge.logs.writer import LogWriter
from edge.scan import Motion, Scan

_PIECES = 10
_HEAD_BYTES = 4096


class _Piece(NamedTuple):
    number: int
    token: str
    path: str


class RotatingLog:
    """Takes what a `Recorder` gives a `LogWriter`. A context manager."""

    def __init__(self, path: str, limit_bytes: float) -> None:
        """Goes on with the newest piece, which mends its end and refuses a second recorder."""
        self._stem, self._suffix = os.path.splitext(os.path.abspath(path))
        self._limit_bytes, self._with_motion = limit_bytes, False
        pieces = self._named_like_pieces()
        self._open(pieces[-1] if pieces and _is_ours(pieces[-1]) else self._next_piece())

    def __enter__(self) -> "RotatingLog":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._log, contextlib.suppress(OSError):
            if self._is_empty():  # a reader would refuse it
                os.unlink(self._log.path)

    def check_labels(self, labels: Labels) -> None:
        self._log.check_labels(labels)

    def add_motion_columns(self) -> None:
        self._with_motion = True
        self._log.add_motion_columns()

    def write(self, scan: Scan, labels: Labels) -> None:
        try:
            if self._is_full():
                with self._log:
                    self._open(self._next_piece())
        except OSError as error:
            raise InputError(f"{error.filename or self._log.path}: {error.strerror}") from None
        self._log.write(scan, labels)

    def write_motion(self, motion: Motion) -> None:
        """Only a scan starts a piece, so motion is dropped if the radio stays silent for long."""
        if self._log.size_bytes < 1.5 * self._limit_bytes / _PIECES:
            self._log.write_motion(motion)

    def _is_full(self) -> bool:
        return self._log.size_bytes >= self._limit_bytes / _PIECES

    def _is_empty(self) -> bool:
        return self._log.size_bytes <= len(MOTION_HEADER)

    def _open(self, piece: _Piece) -> None:
        self._log = LogWriter(piece.path, sync=False)
        if self._is_empty():
            self._log.run = self._log.run[: -len(piece.token)] + piece.token
        if self._with_motion:
            self._log.add_motion_columns()
        room_bytes = self._limit_bytes * (1 - 2 / _PIECES)  # the rest is for this piece
        for old in reversed(self._named_like_pieces()):
            if old != piece and _is_ours(old):
                with contextlib.suppress(FileNotFoundError):  # someone is collecting them
                    room_bytes -= os.path.getsize(old.path)
                    if room_bytes < 0:
                        os.unlink(old.path)

    def _next_piece(self) -> _Piece:
        number = max([piece.number for piece in self._named_like_pieces()], default=0) + 1
        token = uuid.uuid4().hex[:8]
        return _Piece(number, token, f"{self._stem}.{number:06}.{token}{self._suffix}")

    def _named_like_pieces(self) -> List[_Piece]:
        folder, stem = os.path.split(self._stem)
        pattern = re.escape(stem) + r"\.([0-9]{6,})\.([0-9a-f]{8})" + re.escape(self._suffix)
        matches = filter(None, (re.fullmatch(pattern, name) for name in os.listdir(folder)))
        return sorted(_Piece(int(m[1]), m[2], os.path.join(folder, m[0])) for m in matches)


def _is_ours(piece: _Piece) -> bool:
    """One that a kill left with a header alone holds nothing of anyone's."""
    if os.path.islink(piece.path) or not os.path.isfile(piece.path):
        return False
    try:
        with open(piece.path, "rb") as stream:
            header, row = (stream.readline(_HEAD_BYTES) for _ in range(2))
        cells = dict(zip(COLUMNS, next(csv.reader([row.decode(errors="replace")]))))
    except (OSError, csv.Error):
        return False
    recorded = not row or cells.get("run", "").endswith(f"-{piece.token}")
    return header in (HEADER, MOTION_HEADER) and recorded
