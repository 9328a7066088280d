"""Decides what ROS hears of each fix. It has no I/O or clock, and does not import ROS."""

import collections
import json
import math

from .fix_line import parse_fix
from .floor_frames import FloorFrame
from .geometry import base_pose, diagonal_cover, moved

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Dict, List, Optional, Sequence, Set, Tuple  # noqa: F401

    from .geometry import Planar  # noqa: F401

OK, WARN, ERROR = 0, 1, 2  # the levels of diagnostic_msgs
DEFAULT_MAX_AGE_S = 5.0  # a Linux sweep may hand over a reading 4 s after it was heard
_LEVELS = {"ok": OK, "degraded": WARN, "stale": WARN, "no_fix": ERROR}
_CLOCK_SLACK_S = 0.05  # the kernel rounds a reading's age to its own ticks
_SPEED_M_S = 1.0  # at which the localizer lets a fix's covariance grow
# AMCL draws yaws from a normal distribution. Wrapped, this one is within 2% of uniform.
_ANY_YAW_VARIANCE_RAD2 = math.pi**2
_MAX_HINT_YAW_RAD = 0.5  # a vaguer yaw is no heading; RViz gives 0.26
ANY_LABEL = "*"  # one map holds every floor
_OLD = "the newest Wi-Fi reading is {:.1f} s old"
_REPORTED = (
    "status",
    "code",
    "aps",
    "building",
    "floor",
    "floor_probability",
    "age_s",
    "latency_ms",
    "motion",
)

# The base's, in the map frame. `measured_s` is boot time. `time_s`, and `read_s` of its newest
# reading, are on the readings' clock.
# `covariance` is ROS's 6 x 6. `yaw_rad` may be None, and so may `earth`, which holds the antenna's
# latitude, its longitude, and a variance that covers the base in any direction.
Pose = collections.namedtuple(
    "Pose", "measured_s x_m y_m covariance yaw_rad time_s holds_odometry earth read_s"
)
# On the readings' clock: a fix's newest reading, and its tick.
Reading = collections.namedtuple("Reading", "time_s tick_s ok")


class Refusal(Exception):
    """Why no pose can pass to or from another localizer."""


def _may_be(told, label):
    # type: (Optional[str], Optional[str]) -> bool
    return told in (None, label)


class RosBridge(object):
    def __init__(
        self,
        frames=None,  # type: Optional[Dict[Any, FloorFrame]]
        replay=False,  # type: bool
        max_age_s=DEFAULT_MAX_AGE_S,  # type: float
        extra_std_m=0.0,  # type: float
        antenna_m=(0.0, 0.0),  # type: Sequence[float]
        ros_on_log_clock=False,  # type: bool
    ):
        # type: (...) -> None
        """Without `frames`, the survey's frame is the map's on every floor."""
        self._frames, self.replay, self.ros_on_log_clock = frames, replay, ros_on_log_clock
        self._max_age_s, self._extra_m2, self._antenna_m = max_age_s, extra_std_m**2, antenna_m
        # The labels of the map that the robot has loaded, as far as they were given.
        self.map_labels = {"building": None, "floor": None}  # type: Dict[str, Optional[str]]
        self.mirrored = any(frame.mirror for frame in (frames or {}).values())
        self._fix = {}  # type: Dict[str, Any]
        self._current = None  # type: Optional[Pose]
        self._heard_s = self._measured_s = self._time_s = -float("inf")
        self._health = (WARN, "waiting for the localizer")
        self._poses = 0
        self._since_s = -float("inf")  # on the readings' clock; older ones were forgotten
        self._floors = set()  # type: Set[Any]
        self._withheld = collections.Counter()  # type: Dict[str, int]

    def accept(self, line, now_s):
        # type: (bytes, float) -> Optional[Pose]
        """The pose of a new `ok` fix, else None. `now_s` is boot time."""
        self._heard_s, self._current = now_s, None
        try:
            fix = self._fix = parse_fix(line)
        except (ValueError, RuntimeError) as error:
            self._fix = {}
            return self._withhold("bad_line", "a line is not a fix: {}".format(error))
        status = fix["status"]
        if status != "ok":
            return self._withhold(fix["code"] or status, fix["reason"] or status, _LEVELS[status])
        self._health = (OK, status)
        pose = self._current = self._pose(fix, now_s)
        if pose is None or pose.time_s == self._time_s:
            return None
        if pose.measured_s <= self._measured_s and not self.ros_on_log_clock:
            return None
        self._time_s, self._measured_s = pose.time_s, pose.measured_s
        self._poses += 1
        return pose

    def _withhold(self, code, cause, level=ERROR):
        # type: (str, str, int) -> Optional[Pose]
        self._health = (level, cause)
        self._withheld[code] += 1
        return None

    def _pose(self, fix, now_s):
        # type: (Dict[str, Any], float) -> Optional[Pose]
        if fix["x_m"] is None:
            self._health = (OK, "this site gives floors but no positions")
            return None
        place = (fix["building"], fix["floor"])
        frame = FloorFrame() if self._frames is None else self._frames.get(place)
        if frame is None:
            cause = "--floors has no [building, floor] " + json.dumps(place)
            return self._withhold("unlisted_floor", cause)
        self.mirrored = frame.mirror
        self._floors.add(place)
        if fix["time_s"] <= self._since_s:  # it was already in the pipe
            return None
        if self.on_another_map():
            return self._withhold("another_map", self.on_another_map())
        time_s = fix["time_s"] if fix["pose_time_s"] is None else fix["pose_time_s"]
        age_s = self._age_s(now_s)
        measured_s = now_s - age_s + (time_s - fix["time_s"]) if self.replay else time_s
        if age_s > self._max_age_s or measured_s > now_s + _CLOCK_SLACK_S:
            if time_s == self._time_s:  # it was published while it was new
                return None
            other_clock = abs(age_s - fix["age_s"]) > self._max_age_s / 2 or age_s < 0
            remedy = "; a log needs --replay" if other_clock else ", which is over max_age_s"
            return self._withhold("too_old", _OLD.format(age_s) + remedy)
        xx, xy, yy = frame.covariance_m2(fix["cov_m2"])
        xx, yy = xx + self._extra_m2, yy + self._extra_m2
        heading = earth = None
        if fix["heading_rad"] is not None:
            heading = frame.yaw_rad(fix["heading_rad"]), fix["heading_var_rad2"]
        if None not in (fix["lat_deg"], fix["lon_deg"]):
            # A fix does not say where east is, so both axes get the ellipse's longer one.
            longest_m2 = (xx + yy) / 2 + math.hypot((xx - yy) / 2, xy)
            earth = fix["lat_deg"], fix["lon_deg"], longest_m2 + math.hypot(*self._antenna_m) ** 2
        position_m = frame.position_m(fix["x_m"], fix["y_m"])
        (x_m, y_m, _), covariance = base_pose(position_m, (xx, xy, yy), heading, self._antenna_m)
        yaw_rad, used = heading and heading[0], fix["motion"] == "used"
        measured_s = min(measured_s, now_s)
        return Pose(measured_s, x_m, y_m, covariance, yaw_rad, time_s, used, earth, fix["time_s"])

    def _untold(self, several):
        # type: (bool) -> str
        """What must be set before an `ok` fix may go into the loaded map; empty if nothing."""
        if not several or len(self._frames or ()) == 1:
            return ""
        for name, loaded in sorted(self.map_labels.items()):
            if loaded is None and self._fix[name] is not None:
                cause = "the fix's {0} is {1}; set map_{0} to say whose map is loaded"
                return cause.format(name, json.dumps(self._fix[name]))
        return ""

    def on_another_map(self):
        # type: () -> str
        """Why an `ok` fix may not be of the loaded map; empty if it is."""
        if self._fix.get("status") != "ok":
            return ""
        for name, loaded in sorted(self.map_labels.items()):
            if loaded not in (None, ANY_LABEL, self._fix[name]):
                labels = json.dumps(self._fix[name]), json.dumps(loaded)
                return "the fix's {0} is {1}, but map_{0} is {2}".format(name, *labels)
        return self._untold((self._fix["site_floors"] or len(self._floors)) > 1)

    def untold(self):
        # type: () -> str
        """What must be set before a seed can be given; empty if nothing, as far as is known."""
        return self._untold(self._fix["site_floors"] != 1) if self.reading() else ""

    def forget(self, now_s):
        # type: (float) -> None
        """The localizer has been told to start again."""
        reading = self.reading()
        if not self.replay:
            self._since_s = now_s
        elif reading:
            self._since_s = reading.tick_s

    def reading(self):
        # type: () -> Optional[Reading]
        """Of the present fix, if any reading has shaped it."""
        fix = self._fix
        if fix.get("time_s") is None or fix["age_s"] is None:
            return None
        return Reading(fix["time_s"], fix["time_s"] + fix["age_s"], fix["status"] == "ok")

    def _age_s(self, now_s):
        # type: (float) -> float
        """Of the newest reading. Wheels do not notice a kidnap, so they make no fix younger."""
        fix = self._fix
        # A live time is on this machine's clock, so any wait in the pipe is counted too.
        if not self.replay:
            return now_s - fix["time_s"]
        return fix["age_s"] + (fix["latency_ms"] or 0) / 1000.0 + now_s - self._heard_s

    def seed(self, now_s):
        # type: (float) -> Pose
        """A pose to restart AMCL from. Raises Refusal."""
        pose, fix = self._current, self._fix
        if self._silent(now_s) or not fix:
            raise Refusal(self.health(now_s)[1])
        if fix["status"] != "ok":
            raise Refusal("the fix is " + fix["status"] + ": " + self._health[1])
        doubt = self.on_another_map() or self.untold()
        if doubt:
            raise Refusal(doubt)
        if fix["x_m"] is not None and self._age_s(now_s) > self._max_age_s:
            raise Refusal(_OLD.format(self._age_s(now_s)))
        if pose is None:
            raise Refusal(self._health[1])
        # Nav2 1.5 drops a seed whose covariance has a negative element.
        covariance = diagonal_cover(pose.covariance)
        if pose.yaw_rad is not None:
            return pose._replace(covariance=covariance)
        # AMCL drives an older pose forward along its yaw, so this one is given for the present.
        for at in 0, 7:
            covariance[at] += (_SPEED_M_S * (now_s - self._heard_s)) ** 2
        covariance[35] = _ANY_YAW_VARIANCE_RAD2
        return pose._replace(measured_s=now_s, time_s=None, covariance=covariance)

    def hint(self, pose, covariance):
        # type: (Planar, Sequence[float]) -> Dict[str, Any]
        """The localizer's `set_pose`, from the base's pose in the loaded map. Raises Refusal."""
        told = {name: None if one == ANY_LABEL else one for name, one in self.map_labels.items()}
        place, frame = (told["building"], told["floor"]), FloorFrame()
        if self._frames:
            listed = [one for one in self._frames if all(map(_may_be, place, one))]
            if len(listed) != 1:
                raise Refusal("set map_floor, and any map_building, to one entry of --floors")
            place, frame = listed[0], self._frames[listed[0]]
        variance_m2 = max(covariance[0], covariance[7], 0.0)
        has_yaw = covariance[35] <= _MAX_HINT_YAW_RAD**2
        if has_yaw:
            pose = moved(pose, self._antenna_m)
        else:
            variance_m2 += math.hypot(*self._antenna_m) ** 2 / 2
        x_m, y_m, heading_rad = frame.in_survey(pose)
        hint = {"x_m": x_m, "y_m": y_m, "heading_rad": heading_rad if has_yaw else None}
        return dict(hint, building=place[0], floor=place[1], deviation_m=math.sqrt(variance_m2))

    def end(self, cause="the localizer has ended"):
        # type: (str) -> None
        self._fix, self._health, self._since_s = {}, (ERROR, cause), -float("inf")

    def _silent(self, now_s):
        # type: (float) -> bool
        return bool(self._fix) and now_s - self._heard_s > self._max_age_s

    def floor(self, now_s):
        # type: (float) -> str
        return self._latched("floor_probability", now_s)

    def zone(self, now_s):
        # type: (float) -> str
        return self._latched("zone", now_s)

    def _latched(self, field, now_s):
        # type: (str, float) -> str
        """JSON. It turns to nulls when the fix is lost, since a latched message looks current."""
        fix = {} if self._silent(now_s) else self._fix
        fields = {name: fix.get(name) for name in ("building", "floor", field)}
        if fields.get("floor_probability") is not None:
            fields["floor_probability"] = round(fix["floor_probability"], 2)
        return json.dumps(dict(fields, status=fix.get("status", "no_fix")), sort_keys=True)

    def health(self, now_s):
        # type: (float) -> Tuple[int, str]
        return (ERROR, "the localizer is silent") if self._silent(now_s) else self._health

    def facts(self):
        # type: () -> List[Tuple[str, str]]
        facts = [(name, self._fix.get(name)) for name in _REPORTED]
        facts.append(("poses_published", self._poses))
        facts.append(("fixes_withheld", sum(self._withheld.values())))
        facts += [("withheld_" + code, count) for code, count in sorted(self._withheld.items())]
        return [(name, json.dumps(value).strip('"')) for name, value in facts]
