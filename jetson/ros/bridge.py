"""Converts between the localizer's fixes and poses in the robot's map, without I/O or ROS."""

import collections
import json
import math

from .floor_frames import FloorFrame
from .geometry import X_X, Y_Y, YAW_YAW, PlanarPose, base_pose, diagonal_cover, offset_pose
from .parsing import BLANK_FIX, parse_fix

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional, Sequence, Set, Tuple  # noqa: F401

OK, WARN, ERROR = 0, 1, 2  # the levels of diagnostic_msgs
DEFAULT_MAX_AGE_S = 5.0  # a Linux sweep may deliver a reading 4 s after it was heard
ANY_LABEL = "*"  # as map_floor or map_building, it says that one map holds them all
_CLOCK_SLACK_S = 0.05  # the kernel rounds a reading's age to its own ticks
_SPEED_M_S = 1.0  # how fast the robot is assumed to move while a seed ages
# AMCL draws yaws from a normal distribution. With this variance they are within 2% of uniform.
_ANY_YAW_VARIANCE_RAD2 = math.pi**2
_MAX_HINT_YAW_STD_RAD = 0.5  # a less certain yaw is not used as a heading; RViz gives 0.26
_TOO_OLD = "the newest Wi-Fi reading is {:.1f} s old"
_DIAGNOSED_FIELDS = "status code aps building floor floor_probability age_s latency_ms motion"

MapPose = collections.namedtuple(
    "MapPose",
    [
        "base",  # a PlanarPose in the map frame; its yaw is None while the heading is unknown
        "covariance",  # ROS's 6 x 6
        "measured_s",  # the time of the pose, on the boot clock
        "time_s",  # the same time on the readings' clock, which in a replay is the log's
        "fix",  # the FixLine that the pose came from
    ],
)


class Refusal(Exception):
    """A pose cannot be passed between wifiloc and the robot. The message says why."""


class RosBridge(object):
    """Decides which fixes become poses, and counts why others do not. `now_s` is boot time."""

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
        # The labels of the map that the robot has loaded. None means that one was not given.
        self.map_labels = {"building": None, "floor": None}  # type: Dict[str, Optional[str]]
        self.mirrored = any(frame.mirror for frame in (frames or {}).values())
        self.fix = BLANK_FIX  # the newest
        self._pose = None  # type: Optional[MapPose]  # of that fix
        self._received_s = -float("inf")  # boot time of that fix's arrival
        self._published = None  # type: Optional[MapPose]
        self._published_count = 0
        self._withheld = collections.Counter()  # type: Dict[str, int]
        self._health = (WARN, "waiting for the localizer")
        self._relocated_s = -float("inf")  # on the readings' clock
        self._floors_seen = set()  # type: Set[Any]

    def accept(self, line, now_s):
        # type: (bytes, float) -> Optional[MapPose]
        """Takes a line from the localizer. Returns the pose to publish if it is a new `ok` fix."""
        self._received_s, self._pose = now_s, None
        try:
            fix = self.fix = parse_fix(line)
        except (ValueError, RuntimeError) as error:
            self.fix = BLANK_FIX
            return self._withhold("bad_line", "a line is not a fix: {}".format(error))
        if fix.status != "ok":
            level = ERROR if fix.status == "no_fix" else WARN
            return self._withhold(fix.code or fix.status, fix.reason or fix.status, level)
        self._health = (OK, "ok")
        pose = self._pose = self._checked_pose(now_s)
        if pose is None or not self._is_new(pose):
            return None
        self._published = pose
        self._published_count += 1
        return pose

    def _is_new(self, pose):
        # type: (MapPose) -> bool
        last = self._published
        if last is None:
            return True
        is_later = pose.measured_s > last.measured_s or self.ros_on_log_clock
        return is_later and pose.time_s != last.time_s

    def _withhold(self, code, cause, level=ERROR):
        # type: (str, str, int) -> Optional[MapPose]
        self._health = (level, cause)
        self._withheld[code] += 1
        return None

    def _checked_pose(self, now_s):
        # type: (float) -> Optional[MapPose]
        """The pose of the newest fix, which is `ok`, if it is recent and on the loaded map."""
        fix = self.fix
        if fix.x_m is None:
            self._health = (OK, "this site gives floors but no positions")
            return None
        labels = (fix.building, fix.floor)
        frame = FloorFrame() if self._frames is None else self._frames.get(labels)
        if frame is None:
            cause = "the floors file has no entry for [building, floor] " + json.dumps(labels)
            return self._withhold("unlisted_floor", cause)
        self.mirrored = frame.mirror
        self._floors_seen.add(labels)
        if fix.time_s <= self._relocated_s:  # the fix was in the pipe before the relocation
            return None
        if self.map_mismatch():
            return self._withhold("another_map", self.map_mismatch())
        time_s = fix.time_s if fix.pose_time_s is None else fix.pose_time_s
        age_s = self._reading_age_s(now_s)
        measured_s = now_s - age_s + (time_s - fix.time_s) if self.replay else time_s
        if age_s > self._max_age_s or measured_s > now_s + _CLOCK_SLACK_S:
            if self._published and time_s == self._published.time_s:
                return None  # a repeat of a published pose does not count as withheld
            other_clock = abs(age_s - fix.age_s) > self._max_age_s / 2 or age_s < 0
            remedy = "; a log needs --replay" if other_clock else ", which is over max_age_s"
            return self._withhold("too_old", _TOO_OLD.format(age_s) + remedy)
        x_m, y_m = frame.position_m(fix.x_m, fix.y_m)
        yaw_rad = None if fix.heading_rad is None else frame.yaw_rad(fix.heading_rad)
        xx, xy, yy = frame.covariance_m2(fix.cov_m2)
        cov_m2 = xx + self._extra_m2, xy, yy + self._extra_m2
        antenna = PlanarPose(x_m, y_m, yaw_rad)
        base, covariance = base_pose(antenna, cov_m2, fix.heading_var_rad2, self._antenna_m)
        return MapPose(base, covariance, min(measured_s, now_s), time_s, fix)

    def _reading_age_s(self, now_s):
        # type: (float) -> float
        """The age of the fix's newest reading. Odometry does not count: it misses a kidnap."""
        if self.replay:
            return self.fix.age_s + (self.fix.latency_ms or 0) / 1000.0 + now_s - self._received_s
        # A live reading is timed on this machine's boot clock, so its wait in the pipe counts too.
        return now_s - self.fix.time_s

    def round_variance_m2(self, pose):
        # type: (MapPose) -> float
        """A variance around the antenna that covers the base in every direction."""
        xx, xy, yy = pose.fix.cov_m2
        major_axis_m2 = (xx + yy) / 2.0 + math.hypot((xx - yy) / 2.0, xy)
        return major_axis_m2 + self._extra_m2 + math.hypot(*self._antenna_m) ** 2

    def map_mismatch(self):
        # type: () -> str
        """Why an `ok` fix may not be on the loaded map, or an empty string."""
        if self.fix.status != "ok":
            return ""
        for name, loaded in sorted(self.map_labels.items()):
            found = getattr(self.fix, name)
            if loaded not in (None, ANY_LABEL, found):
                cause = "the fix's {0} is {1}, but map_{0} is {2}"
                return cause.format(name, json.dumps(found), json.dumps(loaded))
        floor_count = self.fix.site_floors or len(self._floors_seen)
        return self.unset_map_label() if floor_count > 1 else ""

    def unset_map_label(self):
        # type: () -> str
        """Asks for map_floor or map_building if the site may need it, or is an empty string."""
        if self.fix.tick_s is None or self.fix.site_floors == 1 or len(self._frames or ()) == 1:
            return ""
        for name, loaded in sorted(self.map_labels.items()):
            found = getattr(self.fix, name)
            if loaded is None and found is not None:
                cause = "the fix's {0} is {1}; set map_{0} to say which map is loaded"
                return cause.format(name, json.dumps(found))
        return ""

    def seed(self, now_s):
        # type: (float) -> MapPose
        """A pose to restart AMCL from. Raises Refusal."""
        pose, fix = self._pose, self.fix
        _, health_text = self.health(now_s)
        if self._is_silent(now_s) or fix is BLANK_FIX:
            raise Refusal(health_text)
        if fix.status != "ok":
            raise Refusal("the fix is " + fix.status + ": " + health_text)
        map_problem = self.map_mismatch() or self.unset_map_label()
        if map_problem:
            raise Refusal(map_problem)
        if fix.x_m is not None and self._reading_age_s(now_s) > self._max_age_s:
            raise Refusal(_TOO_OLD.format(self._reading_age_s(now_s)))
        if pose is None:
            raise Refusal(health_text)
        # Nav2 1.5 drops a seed whose covariance has a negative element.
        covariance = diagonal_cover(pose.covariance)
        if pose.base.yaw_rad is not None:
            return pose._replace(covariance=covariance)
        # AMCL advances an older pose along its yaw. This pose has none, so it is stamped now.
        for index in X_X, Y_Y:
            covariance[index] += (_SPEED_M_S * (now_s - self._received_s)) ** 2
        covariance[YAW_YAW] = _ANY_YAW_VARIANCE_RAD2
        return pose._replace(measured_s=now_s, time_s=None, covariance=covariance)

    def hint(self, pose, covariance):
        # type: (PlanarPose, Sequence[float]) -> Dict[str, Any]
        """The arguments of `set_pose` for a pose of the base in the loaded map. Raises Refusal."""
        (building, floor), frame = self._loaded_floor()
        variance_m2 = max(covariance[X_X], covariance[Y_Y], 0.0)
        has_yaw = covariance[YAW_YAW] <= _MAX_HINT_YAW_STD_RAD**2
        if has_yaw:
            pose = offset_pose(pose, *self._antenna_m)
        else:  # the antenna lies anywhere on a circle around the base
            variance_m2 += math.hypot(*self._antenna_m) ** 2 / 2
        x_m, y_m, heading_rad = frame.in_survey(pose)
        hint = {"x_m": x_m, "y_m": y_m, "heading_rad": heading_rad if has_yaw else None}
        return dict(hint, building=building, floor=floor, deviation_m=math.sqrt(variance_m2))

    def _loaded_floor(self):
        # type: () -> Tuple[Sequence[Optional[str]], FloorFrame]
        """The building and floor of the loaded map, and their frame. Raises Refusal."""
        given = [self.map_labels["building"], self.map_labels["floor"]]
        wanted = [None if label == ANY_LABEL else label for label in given]
        if not self._frames:
            return wanted, FloorFrame()
        matches = [
            (labels, frame)
            for labels, frame in self._frames.items()
            if all(want in (None, label) for want, label in zip(wanted, labels))
        ]
        if len(matches) != 1:
            raise Refusal("set map_floor, and any map_building, to one entry of the floors file")
        return matches[0]

    def note_relocation(self, now_s):
        # type: (float) -> None
        """Ignores fixes from earlier readings, since the localizer was told to discard those."""
        if not self.replay:
            self._relocated_s = now_s
        elif self.fix.tick_s is not None:
            self._relocated_s = self.fix.tick_s

    def note_end(self, cause):
        # type: (str) -> None
        self.fix, self._health, self._relocated_s = BLANK_FIX, (ERROR, cause), -float("inf")

    def _is_silent(self, now_s):
        # type: (float) -> bool
        return self.fix is not BLANK_FIX and now_s - self._received_s > self._max_age_s

    def latched_json(self, field, now_s):
        # type: (str, float) -> str
        """The building, floor, status and `field` of the fix.

        They become null if the localizer falls silent, since a latched message looks current.
        """
        fix = BLANK_FIX if self._is_silent(now_s) else self.fix
        if fix.floor_probability is not None:
            fix = fix._replace(floor_probability=round(fix.floor_probability, 2))
        fields = {name: getattr(fix, name) for name in ("building", "floor", field)}
        return json.dumps(dict(fields, status=fix.status or "no_fix"), sort_keys=True)

    def health(self, now_s):
        # type: (float) -> Tuple[int, str]
        """The level and the message of the diagnostic status."""
        return (ERROR, "the localizer is silent") if self._is_silent(now_s) else self._health

    def diagnostic_values(self):
        # type: () -> List[Tuple[str, str]]
        values = [(name, getattr(self.fix, name)) for name in _DIAGNOSED_FIELDS.split()]
        values.append(("poses_published", self._published_count))
        values.append(("fixes_withheld", sum(self._withheld.values())))
        values += [("withheld_" + code, count) for code, count in sorted(self._withheld.items())]
        return [(name, json.dumps(value).strip('"')) for name, value in values]
