"""Writes to the terminal. Results go to standard output, and messages to standard error."""

import itertools
import json
import shutil
import sys
import unicodedata
from typing import IO, Any, Dict

from edge.display.shapes import reach_m
from edge.fix import Fix
from edge.site import Floor
from wifiloc.changes import Change

_MAX_ZONE_COLUMNS = 30  # so that a long name leaves room for the reason


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)  # before 3.9, a pipe is buffered


def printable(text: str) -> str:
    """Escapes control characters, since names from files and radios could control the terminal."""
    text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    # Python 3.6 can write only ASCII where no locale is set, as under systemd.
    encoding = sys.stdout.encoding or "ascii"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def show(result: Dict[str, Any], as_json: bool, text: str) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else printable(text))


def fix_text(fix: Fix) -> str:
    parts = [fix.status.upper()]
    if fix.cov_m2:
        parts.append(f"x {fix.x_m:.1f} y {fix.y_m:.1f} +/- {reach_m(fix.cov_m2):.1f} m")
    if fix.floor_probability is not None:
        parts.append(f"{Floor(fix.building, fix.floor)} ({fix.floor_probability:.0%})")
    if fix.zone:
        name = _fitted(fix.zone, _MAX_ZONE_COLUMNS)
        parts.append(f"in {name}" if name == _one_line(fix.zone) else f"in {name}...")
    return " | ".join([*parts, fix.reason or f"{fix.aps} APs, {fix.latency_ms:.1f} ms"])


def show_fix(fix: Fix, status: "StatusLine") -> None:
    """Shows a fix on the terminal's status line, or a change on a line of its own."""
    if not isinstance(fix, Change):
        status.update(fix_text(fix))
        return
    parts = [] if fix.time_s is None else [f"{fix.time_s + (fix.age_s or 0):.1f} s"]
    parts += [f"left {fix.left}"] if fix.left else []
    parts += [f"entered {fix.entered}"] if fix.entered else []
    parts.append(fix_text(fix._replace(zone=None) if fix.entered else fix))
    print(_one_line(" | ".join(parts)), flush=True)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def _fitted(text: str, columns: int) -> str:
    """Cuts the text to fit the columns. East Asian wide characters take two."""
    text = _one_line(text)
    widths = (2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in text)
    return text[: sum(end <= columns for end in itertools.accumulate(widths))]


class StatusLine:
    """A line that is rewritten in place. If the stream is no terminal, `update` does nothing."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._shown = stream, False

    def __enter__(self) -> "StatusLine":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._shown:
            self._stream.write("\n")
        self._shown = False

    def update(self, text: str) -> None:
        if self._stream.isatty():
            # A serial console has no size, and Python before 3.11 then gives 0 columns.
            width = (shutil.get_terminal_size().columns or 80) - 1
            self._stream.write("\r\x1b[K" + _fitted(text, width))
            self._stream.flush()
            self._shown = True

    def say(self, message: str) -> None:
        if self._shown:
            self.update("")
        self._shown = False
        say(message)
