"""Splits a recording into numbered pieces, and deletes the oldest to stay within a size.

A piece of `field.csv` is named like `field.000012.5f0c2a9e.csv`, and the name of its first run ends
in the same random token. A file without that match was put there by someone else, and is kept.
"""

import contextlib
import csv
import os
import re
import uuid
from typing import List, NamedTuple, Optional, Tuple

from edge.logs.encoding import COLUMNS, HEADER, MOTION_HEADER, Labels
from edge.logs.writer import LogWriter
from edge.scan import Motion, Scan

_PIECES = 10
_HEAD_BYTES = 4096


class _PieceName(NamedTuple):
    """A piece's path, with the number and the token in it."""

    number: int
    token: str
    path: str


def is_piece_name(name: str, path: str) -> bool:
    """Whether a recording to `path` might add to the file `name`, or delete it."""
    return _parse(os.path.realpath(name), *_stem_and_suffix(path)) is not None


def _stem_and_suffix(path: str) -> Tuple[str, str]:
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.splitext(os.path.join(os.path.realpath(folder), name))


def _parse(path: str, stem: str, suffix: str) -> Optional[_PieceName]:
    match = re.fullmatch(
        re.escape(stem) + r"\.([0-9]{6,})\.([0-9a-f]{8})" + re.escape(suffix), path
    )
    return _PieceName(int(match[1]), match[2], path) if match else None


class RotatingLog:
    """Stands in for a `LogWriter` in a `Recorder`, and writes pieces. It is a context manager."""

    def __init__(self, path: str, limit_bytes: float) -> None:
        """Reopens the newest piece. That repairs a torn last row, and detects a second recorder."""
        self._stem, self._suffix = _stem_and_suffix(path)
        self._limit_bytes, self._with_motion = limit_bytes, False
        pieces = self._named_like_pieces()
        self._open(pieces[-1] if pieces and _is_ours(pieces[-1]) else self._next_piece())

    def __enter__(self) -> "RotatingLog":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._log, contextlib.suppress(OSError):
            if self._is_empty():
                os.unlink(self._log.path)

    def check_labels(self, labels: Labels) -> None:
        self._log.check_labels(labels)

    def add_motion_columns(self) -> None:
        self._with_motion = True
        self._log.add_motion_columns()

    def write(self, scan: Scan, labels: Labels) -> None:
        before = self._log
        try:
            if self._is_full():
                self._open(self._next_piece())
        finally:
            if self._log is not before:
                before.close()
        self._log.write(scan, labels)

    def write_motion(self, motion: Motion) -> None:
        """Only a scan starts a new piece, so motion is dropped once this piece is overfull."""
        if self._log.size_bytes < 1.5 * self._limit_bytes / _PIECES:
            self._log.write_motion(motion)

    def _is_full(self) -> bool:
        return self._log.size_bytes >= self._limit_bytes / _PIECES

    def _is_empty(self) -> bool:
        return self._log.size_bytes <= len(MOTION_HEADER)

    def _open(self, piece: _PieceName) -> None:
        self._log = LogWriter(piece.path, sync=False)
        if self._is_empty():
            self._log.run = self._log.run[: -len(piece.token)] + piece.token
        if self._with_motion:
            self._log.add_motion_columns()
        # Room for two pieces is left for the open one, since it may grow past its share.
        room_bytes = self._limit_bytes * (1 - 2 / _PIECES)
        for old in reversed(self._named_like_pieces()):
            if old != piece and _is_ours(old):
                with contextlib.suppress(FileNotFoundError):  # another program has moved it
                    room_bytes -= os.path.getsize(old.path)
                    if room_bytes < 0:
                        os.unlink(old.path)

    def _next_piece(self) -> _PieceName:
        number = max([piece.number for piece in self._named_like_pieces()], default=0) + 1
        token = uuid.uuid4().hex[:8]
        return _PieceName(number, token, f"{self._stem}.{number:06}.{token}{self._suffix}")

    def _named_like_pieces(self) -> List[_PieceName]:
        folder = os.path.dirname(self._stem)
        paths = (os.path.join(folder, name) for name in os.listdir(folder))
        return sorted(filter(None, (_parse(path, self._stem, self._suffix) for path in paths)))


def _is_ours(piece: _PieceName) -> bool:
    """Whether a `RotatingLog` wrote this file, which makes it safe to append to or delete."""
    if os.path.islink(piece.path) or not os.path.isfile(piece.path):
        return False
    try:
        with open(piece.path, "rb") as stream:
            header, row = (stream.readline(_HEAD_BYTES) for _ in range(2))
        cells = dict(zip(COLUMNS, next(csv.reader([row.decode(errors="replace")]))))
    except (OSError, csv.Error):
        return False
    if not row:  # a killed recorder may have left only a header, or part of one
        return header == HEADER or MOTION_HEADER.startswith(header)
    return header in (HEADER, MOTION_HEADER) and cells.get("run", "").endswith(f"-{piece.token}")
