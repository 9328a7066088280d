"""What both nodes can be told: ROS 1's options, which are ROS 2's parameters."""

import shlex

from .bridge import DEFAULT_MAX_AGE_S, RosBridge
from .floor_frames import label, number, read_floor_frames

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Dict, List, Optional, Tuple  # noqa: F401

# Each has a name, a default and a description.
SETTINGS = [
    ("site", "", "start the localizer on this bundle, instead of reading standard input"),
    ("command", "wifiloc", "how to run wifiloc"),
    ("locate_args", "", "more options for wifiloc locate"),
    ("odometry", "", "a nav_msgs/Odometry topic to take into the filter"),
    ("publish_tf", False, "publish map to odom"),
    ("antenna_x_m", 0.0, "how far the antenna is ahead of the base"),
    ("antenna_y_m", 0.0, "how far the antenna is to the left of the base"),
    ("map_floor", "", "the floor whose map the robot has loaded"),
    ("map_building", "", "the building whose map the robot has loaded"),
    ("floors", "", "a file with each floor's place in the map frame"),
    ("frame", "map", "the map's frame"),
    ("base_frame", "base_link", "the robot's frame"),
    ("replay", False, "the fixes on standard input come from a scan log"),
    ("max_age_s", DEFAULT_MAX_AGE_S, "a fix whose newest reading is older is withheld"),
    ("relocalize_s", 20.0, "the longest that relocalize waits for new readings"),
    ("extra_std_m", 0.0, "widens the covariance"),
]  # type: List[Tuple[str, Any, str]]
MAP_LABELS = {"map_building": "building", "map_floor": "floor"}  # these may change at any time
MAX_ANTENNA_M = 100


def _checked(name, default, value):
    # type: (str, Any, Any) -> Any
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise ValueError("{} is neither true nor false".format(name))
        return value
    if isinstance(default, float):
        return number(value, name)
    return value if isinstance(value, str) else label(value, name) or ""


class Settings(object):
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
        for name, needed in (
            ("publish_tf", "odometry"),
            ("odometry", "site"),
            ("locate_args", "site"),
        ):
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
            self.bridge.map_labels[key] = label(values[name], name)
