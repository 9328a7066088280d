"""A robot's odometry and hints, as JSON lines. Nothing that goes wrong with them ends the fixes."""

import contextlib
import json
import os
import queue
import sys
import threading
import time
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Tuple

from edge.errors import InputError, Say
from edge.logs.encoding import ODOMETRY
from edge.scan import ENU, MAX_ODOMETRY, MAX_SWEEP_S, Event, Motion
from edge.sources.feeds import Feed

MAX_LINE_BYTES = 16384
SET_POSE = "set_pose"
_LIMITS = {"time_s": sys.float_info.max, **dict.fromkeys(ODOMETRY[:3], MAX_ODOMETRY)}
_EXPECTED = f"expected JSON with {', '.join(_LIMITS)}"
_MAX_AHEAD_S = 1.0
_MAX_WAITING = 1024
_REST_S = 0.0002  # after each line, so that a flood of them leaves the interpreter to the ticks
_BACKLOG_S = 2.0  # lines that waited in the pipe while the site was loading are read by then


def read_odometry(
    descriptor: int, say: Say, rest: bool = True, hint: Optional[Callable[[Any], None]] = None
) -> Iterator[Motion]:
    """Blocks until each line comes. Bad lines are left out, and the first is named.

    `hint` is given the `set_pose` of a line that has one, and may raise InputError.
    """
    said = False
    for number, line in enumerate(_lines(descriptor), 1):
        if rest:
            time.sleep(_REST_S)
        try:
            fields = _fields(line) if line.strip() else None
            if hint and fields and SET_POSE in fields:
                _pass_hint(hint, fields[SET_POSE], say)
            elif fields is not None:
                yield _motion(fields)
        except InputError as error:
            if not said:
                say(f"odometry, line {number}: {error}; such lines are left out")
            said = True
    say("odometry has ended; going on with Wi-Fi alone")


def _pass_hint(hint: Callable[[Any], None], pose: Any, say: Say) -> None:
    try:
        hint(pose)
    except InputError as error:
        say(f"{SET_POSE} is passed over: {error}")


def _lines(descriptor: int) -> Iterator[bytes]:
    """A line over the limit is cut just past it.

    Python's own streams will not do: a thread that waits in one aborts the interpreter at exit.
    """
    rest = b""
    with contextlib.suppress(OSError):
        for block in iter(lambda: os.read(descriptor, MAX_LINE_BYTES), b""):
            *lines, rest = (line[: MAX_LINE_BYTES + 1] for line in (rest + block).split(b"\n"))
            yield from lines
    yield rest


def _fields(line: bytes) -> Dict[str, Any]:
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes")
    try:
        return {**json.loads(line.decode("utf-8-sig"))}
    except (ValueError, TypeError, RecursionError):
        raise InputError(_EXPECTED) from None


def _motion(fields: Dict[str, Any]) -> Motion:
    if not fields.keys() >= _LIMITS.keys():
        raise InputError(_EXPECTED)
    for name, limit in _LIMITS.items():
        if not (type(fields[name]) in (int, float) and abs(fields[name]) < limit):
            raise InputError(f"{name} is {fields[name]!r:.40}, which is no usable number")
    frame = fields.get("odom_frame") or None
    if frame not in (None, ENU):
        raise InputError(f"odom_frame must be {ENU}, or be left out")
    time_s, x_m, y_m, yaw_rad = (float(fields[name]) for name in _LIMITS)
    return Motion(time_s, x_m, y_m, yaw_rad, frame)


class ClockCheck:
    """Passes the motion that is timed on the readings' clock, and says once if it is on another."""

    def __init__(self, clock_name: str, say: Say) -> None:
        self._clock_name, self._say = clock_name, say
        self._off: Optional[Tuple[float, float]] = None  # since when, and by how much at first
        self._said = False

    def passes(self, motion: Motion, now_s: float) -> bool:
        ahead_s = motion.time_s - now_s
        if -MAX_SWEEP_S <= ahead_s <= _MAX_AHEAD_S:
            self._off = None
            return True
        self._off = self._off or (now_s, ahead_s)
        if ahead_s > 0 or now_s - self._off[0] > _BACKLOG_S:
            self.finish()
        return False

    def finish(self) -> None:
        if self._off and not self._said:
            self._said, ahead_s = True, self._off[1]
            side = "ahead of" if ahead_s > 0 else "behind"
            self._say(
                f"odometry: time_s is {abs(ahead_s):,.1f} s {side} {self._clock_name}, "
                "which it must be on; such lines are left out"
            )


def _start(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="wifiloc-odometry", daemon=True).start()


def follow_live(
    poses: Iterable[Motion], now_s: Callable[[], float], deliver: Callable[[Motion], None], say: Say
) -> None:
    """Returns at once, and delivers on a thread of its own."""

    def work() -> None:
        check = ClockCheck("the boot clock (CLOCK_BOOTTIME)", say)
        for motion in poses:
            if check.passes(motion, now_s()):
                deliver(motion)
        check.finish()

    _start(work)


def follow_hints(descriptor: int, say: Say, hint: Callable[[Any], None]) -> None:
    """For lines that hold hints alone. Returns at once, and reads on a thread of its own."""

    def work() -> None:
        for line in filter(bytes.strip, _lines(descriptor)):
            try:
                _pass_hint(hint, _fields(line)[SET_POSE], say)
            except (InputError, KeyError):
                say(f"a hint is passed over: expected JSON with {SET_POSE}")

    _start(work)


class ReplayedOdometry:
    """Poses on a log's clock, each held back until the replay reaches it. A context manager."""

    def __init__(self, poses: Iterator[Motion], wait: bool, say: Say) -> None:
        """With `wait`, a tick waits for its poses, so it does not matter how fast they come."""
        self._poses, self._wait = poses, wait
        self._check = ClockCheck("the log's clock", say)
        self._waiting: "queue.Queue[Motion]" = queue.Queue(_MAX_WAITING)
        self._next: Optional[Motion] = None
        self._now_s, self._used = 0.0, False

    def __enter__(self) -> "ReplayedOdometry":
        if not self._wait:
            _start(self._read)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._next and not self._used:
            self._check.passes(self._next, self._now_s)
        self._check.finish()

    def _read(self) -> None:
        for motion in self._poses:
            self._waiting.put(motion)

    def _pull(self) -> Optional[Motion]:
        if self._wait:
            return next(self._poses, None)
        return None if self._waiting.empty() else self._waiting.get()

    def until(self, now_s: float) -> List[Motion]:
        due, self._now_s = [], now_s
        self._next = self._next or self._pull()
        while self._next and self._next.time_s <= now_s:
            if self._check.passes(self._next, now_s):
                due.append(self._next)
                self._used = True
            self._next = self._pull()
        return due


class WithOdometry(Feed):
    """A replay that has no motion of its own, and that odometry."""

    def __init__(
        self, feed: Feed, odometry: ReplayedOdometry, record: Callable[[Motion], None]
    ) -> None:
        self._feed, self._odometry, self._record, self.run = feed, odometry, record, feed.run

    def take(self, elapsed_s: float, clock_s: float) -> Tuple[float, List[Event]]:
        now_s, scans = self._feed.take(elapsed_s, clock_s)
        self.finished, poses = self._feed.finished, self._odometry.until(now_s)
        for motion in poses:
            self._record(motion)
        events: List[Event] = [*poses, *scans]
        return now_s, sorted(events, key=lambda event: event.time_s)

    def read_ahead(self, elapsed_s: float) -> None:
        self._feed.read_ahead(elapsed_s)

    def quiet_until_s(self) -> float:
        return self._feed.quiet_until_s()
