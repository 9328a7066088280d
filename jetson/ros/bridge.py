"""Decides what ROS hears of each fix. It has no I/O or clock, and does not import ROS."""

import collections
import json

from jetson.ros.floor_frames import FloorFrame, label, number

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Dict, List, Optional, Tuple  # noqa: F401

OK, WARN, ERROR = 0, 1, 2  # the levels of diagnostic_msgs
DEFAULT_MAX_AGE_S = 5.0  # a Linux sweep may hand over a reading 4 s after it was heard
_LEVELS = {"ok": OK, "degraded": WARN, "stale": WARN, "no_fix": ERROR}
_CLOCK_SLACK_S = 0.05  # the kernel rounds a reading's age to its own ticks
_UNMEASURED_VARIANCE = 1e6
_NUMBERS = ("time_s", "pose_time_s", "x_m", "y_m", "floor_probability", "age_s", "latency_ms")
_REPORTED = (
    "status",
    "code",
    "aps",
    "building",
    "floor",
    "floor_probability",
    "age_s",
    "latency_ms",
)

# In the map frame. `measured_s` is boot time, and `covariance` is ROS's 6 x 6.
Pose = collections.namedtuple("Pose", "measured_s x_m y_m covariance")


def _parse(line):
    # type: (bytes) -> Dict[str, Any]
    fix = json.loads(line.decode("utf-8"))
    if not isinstance(fix, dict) or fix.get("status") not in list(_LEVELS):
        raise ValueError("it has no status")
    for name in "building", "floor", "reason", "code":
        fix[name] = label(fix.get(name), name)
    for name in _NUMBERS:
        fix[name] = None if fix.get(name) is None else number(fix[name], name)
    if fix["status"] == "ok" and fix["x_m"] is not None:
        cov_m2 = fix.get("cov_m2")
        if None in (fix["time_s"], fix["y_m"], fix["age_s"]) or not isinstance(cov_m2, list):
            raise ValueError("its position lacks a time or a covariance")
        xx, xy, yy = (number(value, "cov_m2") for value in cov_m2)
        # A filter would trust a zero variance completely.
        if xx <= 0 or xx * yy <= xy * xy:
            raise ValueError("cov_m2 is not positive definite")
    return fix


class Bridge(object):
    def __init__(self, frames=None, replay=False, max_age_s=DEFAULT_MAX_AGE_S, extra_std_m=0.0):
        # type: (Optional[Dict[Any, FloorFrame]], bool, float, float) -> None
        """Without `frames`, the survey's frame is the map's on every floor."""
        self._frames, self._replay = frames, replay
        self._max_age_s, self._extra_m2 = max_age_s, extra_std_m**2
        self._fix = {}  # type: Dict[str, Any]
        self._heard_s = self._measured_s = self._time_s = -float("inf")
        self._health = (WARN, "waiting for the localizer")
        self._poses = self._withheld = 0

    def accept(self, line, now_s):
        # type: (bytes, float) -> Optional[Pose]
        """The pose of a new `ok` fix, else None. `now_s` is boot time."""
        self._heard_s = now_s
        try:
            fix = self._fix = _parse(line)
        except (ValueError, RuntimeError) as error:  # the latter for JSON nested too deeply
            self._fix = {}
            return self._withhold("a line is not a fix: {}".format(error))
        self._health = (_LEVELS[fix["status"]], fix["reason"] or fix["status"])
        return self._pose(fix, now_s) if fix["status"] == "ok" else None

    def _withhold(self, cause):
        # type: (str) -> Optional[Pose]
        self._health = (ERROR, cause)
        self._withheld += 1
        return None

    def _pose(self, fix, now_s):
        # type: (Dict[str, Any], float) -> Optional[Pose]
        if fix["x_m"] is None:
            self._health = (OK, "this site gives floors but no positions")
            return None
        place = (fix["building"], fix["floor"])
        frame = FloorFrame() if self._frames is None else self._frames.get(place)
        if frame is None:
            return self._withhold("--floors has no [building, floor] " + json.dumps(place))
        time_s = fix["time_s"] if fix["pose_time_s"] is None else fix["pose_time_s"]
        if time_s == self._time_s:
            return None
        # A live time is on this machine's clock, so any wait in the pipe is counted too.
        measured_s = time_s
        if self._replay:
            age_s = fix["age_s"] - (time_s - fix["time_s"])
            measured_s = now_s - age_s - (fix["latency_ms"] or 0) / 1000.0
        if not -_CLOCK_SLACK_S <= now_s - measured_s <= self._max_age_s:
            cause = "the fix is {:.1f} s old by this machine's clock (a log needs --replay)"
            return self._withhold(cause.format(now_s - measured_s))
        if measured_s <= self._measured_s:
            return None
        self._time_s, self._measured_s = time_s, measured_s
        self._poses += 1
        xx, xy, yy = frame.covariance_m2(fix["cov_m2"])
        covariance = [0.0] * 36
        covariance[::7] = [xx + self._extra_m2, yy + self._extra_m2] + [_UNMEASURED_VARIANCE] * 4
        covariance[1] = covariance[6] = xy
        x_m, y_m = frame.position_m(fix["x_m"], fix["y_m"])
        return Pose(min(measured_s, now_s), x_m, y_m, covariance)

    def end(self):
        # type: () -> None
        self._fix, self._health = {}, (ERROR, "the localizer has ended")

    def _silent(self, now_s):
        # type: (float) -> bool
        return bool(self._fix) and now_s - self._heard_s > self._max_age_s

    def floor(self, now_s):
        # type: (float) -> str
        """JSON. It turns to nulls when the fix is lost, since a latched message looks current."""
        fix = {} if self._silent(now_s) else self._fix
        fields = {name: fix.get(name) for name in ("building", "floor", "floor_probability")}
        if fields["floor_probability"] is not None:
            fields["floor_probability"] = round(fix["floor_probability"], 2)
        return json.dumps(dict(fields, status=fix.get("status", "no_fix")), sort_keys=True)

    def health(self, now_s):
        # type: (float) -> Tuple[int, str]
        return (ERROR, "the localizer is silent") if self._silent(now_s) else self._health

    def facts(self):
        # type: () -> List[Tuple[str, str]]
        facts = [(name, self._fix.get(name)) for name in _REPORTED]
        facts += [("poses_published", self._poses), ("fixes_withheld", self._withheld)]
        return [(name, json.dumps(value).strip('"')) for name, value in facts]
