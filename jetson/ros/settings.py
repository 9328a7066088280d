"""The fix node's settings, which are options in ROS 1 and parameters in ROS 2."""

import collections
import shlex

from .bridge import DEFAULT_MAX_AGE_S, RosBridge
from .floor_frames import read_floor_frames
from .parsing import coerce_label, coerce_number

MYPY = False
if MYPY:
    from typing import Any, Dict, List  # noqa: F401

Setting = collections.namedtuple("Setting", "name default description")
SETTINGS = [
    Setting("site", "", "start the localizer on this bundle; by default, read standard input"),
    Setting("command", "wifiloc", "how to run wifiloc"),
    Setting("locate_args", "", "more options for wifiloc locate"),
    Setting("odometry", "", "a nav_msgs/Odometry topic to take into the filter"),
    Setting("publish_tf", False, "publish map to odom"),
    Setting("antenna_x_m", 0.0, "how far the antenna is ahead of the base"),
    Setting("antenna_y_m", 0.0, "how far the antenna is to the left of the base"),
    Setting("map_floor", "", "the floor whose map the robot has loaded"),
    Setting("map_building", "", "the building whose map the robot has loaded"),
    Setting("floors", "", "a file that says where each floor lies in the map"),
    Setting("frame", "map", "the map's frame"),
    Setting("base_frame", "base_link", "the robot's frame"),
    Setting("replay", False, "the fixes on standard input come from a scan log"),
    Setting("max_age_s", DEFAULT_MAX_AGE_S, "withhold a fix whose newest reading is older"),
    Setting("relocalize_s", 20.0, "the longest that relocalize waits for new readings"),
    Setting("extra_std_m", 0.0, "a standard deviation to add to x and y"),
]
MAP_LABELS = {"map_building": "building", "map_floor": "floor"}  # these can change at run time
MAX_ANTENNA_M = 100
_REQUIRES = ("publish_tf", "odometry"), ("odometry", "site"), ("locate_args", "site")


def _checked(name, default, value):
    # type: (str, Any, Any) -> Any
    """Converts a setting's value to the type of its default."""
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise ValueError("{} is neither true nor false".format(name))
        return value
    if isinstance(default, float):
        return coerce_number(value, name)
    return value if isinstance(value, str) else coerce_label(value, name) or ""


class Settings(object):
    """The checked settings, with the localizer's command and the bridge that they configure."""

    def __init__(self, given):
        # type: (Dict[str, Any]) -> None
        """Raises ValueError, naming the cause."""
        values = {name: _checked(name, default, given[name]) for name, default, _ in SETTINGS}
        self.frame, self.base_frame = values["frame"].lstrip("/"), values["base_frame"].lstrip("/")
        self.odometry, self.publish_tf = values["odometry"], values["publish_tf"]
        self.max_age_s, extra_std_m = values["max_age_s"], values["extra_std_m"]
        self.antenna_m = values["antenna_x_m"], values["antenna_y_m"]
        if not (0 < self.max_age_s <= 3600 and 0 <= extra_std_m <= 1000):
            raise ValueError("max_age_s must be above 0 and up to 3600, and extra_std_m 0 to 1000")
        self.relocalize_s = values["relocalize_s"]
        if not 0 < self.relocalize_s <= 3600:
            raise ValueError("relocalize_s must be above 0 and up to 3600")
        if max(map(abs, self.antenna_m)) > MAX_ANTENNA_M:
            raise ValueError("the antenna must be within {} m of the base".format(MAX_ANTENNA_M))
        for name, needed in _REQUIRES:
            if values[name] and not values[needed]:
                raise ValueError("{} needs {}".format(name, needed))
        extra = shlex.split(values["locate_args"])
        self.command = []  # type: List[str]
        if values["site"]:
            self.command = shlex.split(values["command"] or "wifiloc")
            self.command += ["locate", values["site"]]
            self.command += extra
            self.command += ["--odometry" if self.odometry else "--hints", "-"]
        replay = values["replay"] or any(word.split("=")[0] == "--replay" for word in extra)
        self.bridge = RosBridge(
            read_floor_frames(values["floors"]) if values["floors"] else None,
            replay,
            self.max_age_s,
            extra_std_m,
            self.antenna_m,
            ros_on_log_clock=replay and bool(self.odometry),
        )
        for name, key in MAP_LABELS.items():
            self.bridge.map_labels[key] = coerce_label(values[name], name)
