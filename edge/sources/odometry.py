"""Reads a robot's odometry and pose hints from JSON lines. Bad input never stops the fixes."""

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
from edge.sources.feeds import Replay
from edge.sources.radio import Radio

MAX_LINE_BYTES = 16384
SET_POSE = "set_pose"
_LIMITS = {"time_s": sys.float_info.max, **dict.fromkeys(ODOMETRY[:3], MAX_ODOMETRY)}
_MAX_AHEAD_S = 1.0  # a pose that is further in the future is on another clock
_MAX_WAITING = 1024
_PAUSE_S = 0.0002  # after each line, so that a flood of lines cannot starve the loop's thread
_BACKLOG_S = 2.0  # the time allowed for reading old lines that queued while the site loaded

SetPose = Callable[[Any], None]  # takes the value of a line's `set_pose`; may raise InputError


def read_odometry(
    descriptor: int, say: Say, pause: bool = True, hint: Optional[SetPose] = None
) -> Iterator[Motion]:
    """Blocks until each line comes. Bad lines are skipped, and only the first is reported."""
    reported = False
    for number, line, fields in _dispatch_hints(descriptor, say, pause, hint):
        try:
            yield _parse_motion(line, fields)
        except InputError as error:
            if not reported:
                say(f"odometry, line {number}: {error}; such lines are skipped")
            reported = True
    say("odometry has ended; going on with Wi-Fi alone")


def follow_hints(descriptor: int, say: Say, hint: SetPose) -> None:
    """Reads hints, without odometry, on a background thread."""

    def work() -> None:
        for number, _, _ in _dispatch_hints(descriptor, say, True, hint):
            say(f"hints, line {number}: expected JSON with {SET_POSE}; it is skipped")

    _start_thread(work)


def _dispatch_hints(
    descriptor: int, say: Say, pause: bool, hint: Optional[SetPose]
) -> Iterator[Tuple[int, bytes, Dict[str, Any]]]:
    """Passes each `set_pose` to `hint`. Yields the other lines, with their numbers and fields."""
    for number, line in enumerate(_lines(descriptor), 1):
        if pause:
            time.sleep(_PAUSE_S)
        fields = _json_fields(line)
        if hint and SET_POSE in fields:
            try:
                hint(fields[SET_POSE])
            except InputError as error:
                say(f"{SET_POSE} is ignored: {error}")
        elif line.strip():
            yield number, line, fields


def _lines(descriptor: int) -> Iterator[bytes]:
    """Yields each line. One that is over the limit is truncated to one byte more than the limit.

    It uses os.read, since a thread that blocks in a Python stream aborts the interpreter at exit.
    """
    rest = b""
    with contextlib.suppress(OSError):
        for block in iter(lambda: os.read(descriptor, MAX_LINE_BYTES), b""):
            *lines, rest = (line[: MAX_LINE_BYTES + 1] for line in (rest + block).split(b"\n"))
            yield from lines
    yield rest


def _json_fields(line: bytes) -> Dict[str, Any]:
    """The result is empty if the line is too long, or is not a JSON object."""
    try:
        fields = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) and len(line) <= MAX_LINE_BYTES else {}


def _parse_motion(line: bytes, fields: Dict[str, Any]) -> Motion:
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes")
    if not fields.keys() >= _LIMITS.keys():
        raise InputError(f"expected JSON with {', '.join(_LIMITS)}")
    for name, limit in _LIMITS.items():
        if not (type(fields[name]) in (int, float) and abs(fields[name]) < limit):
            raise InputError(f"{name} is {fields[name]!r:.40}, which is not a usable number")
    frame = fields.get("odom_frame") or None
    if frame not in (None, ENU):
        raise InputError(f"odom_frame must be {ENU}, or be left out")
    time_s, x_m, y_m, yaw_rad = (float(fields[name]) for name in _LIMITS)
    return Motion(time_s, x_m, y_m, yaw_rad, frame)


class ClockCheck:
    """Rejects motion that is not timed on the readings' clock, and reports that once."""

    def __init__(self, clock_name: str, say: Say) -> None:
        self._clock_name, self._say = clock_name, say
        # When the current series of rejections began, and how far ahead its first pose was.
        self._rejecting_since_s: Optional[float] = None
        self._ahead_s = 0.0
        self._reported = False

    def passes(self, motion: Motion, now_s: float) -> bool:
        ahead_s = motion.time_s - now_s
        if -MAX_SWEEP_S <= ahead_s <= _MAX_AHEAD_S:
            self._rejecting_since_s = None
            return True
        if self._rejecting_since_s is None:
            self._rejecting_since_s, self._ahead_s = now_s, ahead_s
        # Old poses may only be a backlog, so they are reported if they keep coming.
        if ahead_s > 0 or now_s - self._rejecting_since_s > _BACKLOG_S:
            self.report()
        return False

    def report(self) -> None:
        """Tells the user if poses are being rejected, unless that has been said already."""
        if self._rejecting_since_s is not None and not self._reported:
            self._reported = True
            side = "ahead of" if self._ahead_s > 0 else "behind"
            self._say(
                f"odometry: time_s is {abs(self._ahead_s):,.1f} s {side} {self._clock_name}, "
                "which it must be on; such lines are skipped"
            )


def _start_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="wifiloc-odometry", daemon=True).start()


def follow_live(
    poses: Iterable[Motion], now_s: Callable[[], float], deliver: Callable[[Motion], None], say: Say
) -> None:
    """Delivers the poses that are on the boot clock, from a background thread."""

    def work() -> None:
        check = ClockCheck("the boot clock (CLOCK_BOOTTIME)", say)
        for motion in poses:
            if check.passes(motion, now_s()):
                deliver(motion)
        check.report()

    _start_thread(work)


class ReplayedOdometry:
    """Holds back poses on a log's clock until the replay reaches them. It is a context manager."""

    def __init__(self, poses: Iterator[Motion], wait: bool, say: Say) -> None:
        """With `wait`, a tick blocks until its poses come, so their timing cannot change a fix."""
        self._poses, self._wait = poses, wait
        self._check = ClockCheck("the log's clock", say)
        self._waiting: "queue.Queue[Motion]" = queue.Queue(_MAX_WAITING)
        self._next: Optional[Motion] = None
        self._now_s, self._used = 0.0, False

    def __enter__(self) -> "ReplayedOdometry":
        if not self._wait:
            _start_thread(self._read)
        return self

    def __exit__(self, *exception: object) -> None:
        # If the replay never reached the first pose, the poses may be on another clock.
        if self._next and not self._used:
            self._check.passes(self._next, self._now_s)
        self._check.report()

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


class ReplayWithOdometry(Replay):
    """Replays a radio that has no motion of its own, and adds odometry to it."""

    def __init__(
        self, radio: Radio, odometry: ReplayedOdometry, record: Callable[[Motion], None]
    ) -> None:
        super().__init__(radio)
        self._odometry, self._record = odometry, record

    def take(self, elapsed_s: float, clock_s: float) -> Tuple[float, List[Event]]:
        now_s, scans = super().take(elapsed_s, clock_s)
        poses = self._odometry.until(now_s)
        for motion in poses:
            self._record(motion)
        events: List[Event] = [*poses, *scans]
        return now_s, sorted(events, key=lambda event: event.time_s)
