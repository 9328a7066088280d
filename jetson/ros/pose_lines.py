"""The robot's own poses as JSON lines for `wifiloc survey --poses`, from either ROS."""

import errno
import json
import os
import sys
import time

from .boot_clock import boot_time_s
from .geometry import moved
from .settings import MAX_ANTENNA_M
from .startup import NodeParser

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Callable, Dict, Iterator, Optional, Tuple  # noqa: F401

    from .geometry import Planar

    # Gives the newest pose's stamp, ROS's time and the pose, or raises LookupError.
    Newest = Callable[[], Tuple[float, float, Planar]]

_POLL_S = 0.05
_MAX_AGE_S = 2.0
_COMPLAINT_PERIOD_S = 5.0


def offset_m(text):
    # type: (str) -> float
    if not abs(float(text)) <= MAX_ANTENNA_M:
        raise ValueError(text)
    return float(text)


def pose_parser(prog, description):
    # type: (str, Optional[str]) -> NodeParser
    parser = NodeParser(prog=prog, description=description)
    parser.add_argument("--frame", default="map", help="default: map")
    parser.add_argument("--base-frame", default="base_link", help="default: base_link")
    for option, side in ("--antenna-x-m", "ahead"), ("--antenna-y-m", "to the left"):
        text = "how far the antenna is {} of the base".format(side)
        parser.add_argument(option, type=offset_m, default=0.0, metavar="M", help=text)
    parser.add_argument("--floor", help="the label to give each pose")
    parser.add_argument("--building", help="the label to give each pose")
    return parser


def claim_output():
    # type: () -> int
    """ROS prints notices on standard output, which must hold poses alone."""
    output = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return output


def _fresh(newest, stopped, options):
    # type: (Newest, Callable[[], bool], Any) -> Iterator[Dict[str, float]]
    last_stamp_s, last_s, quiet_until_s = None, 0.0, boot_time_s() + _COMPLAINT_PERIOD_S
    while not stopped():
        time.sleep(_POLL_S)
        try:
            stamp_s, ros_s, pose = newest()
        except LookupError as error:
            cause = str(error)
        else:
            now_s, age_s = boot_time_s(), ros_s - stamp_s
            cause = "the newest is {:.1f} s old".format(age_s)
            # tf goes on returning its last transform after the robot's localization has died.
            if stamp_s != last_stamp_s and abs(age_s) <= _MAX_AGE_S and now_s - age_s > last_s:
                last_stamp_s, last_s = stamp_s, now_s - age_s
                quiet_until_s = now_s + _COMPLAINT_PERIOD_S
                x_m, y_m, _ = moved(pose, (options.antenna_x_m, options.antenna_y_m))
                yield {"time_s": last_s, "x_m": x_m, "y_m": y_m}
        if boot_time_s() > quiet_until_s:
            quiet_until_s = boot_time_s() + _COMPLAINT_PERIOD_S
            frames = options.base_frame, options.frame
            sys.stderr.write("no pose of {} in {}: ".format(*frames) + cause + "\n")


def print_poses(output, newest, stopped, options):
    # type: (int, Newest, Callable[[], bool], Any) -> None
    labels = {name: vars(options)[name] for name in ("floor", "building") if vars(options)[name]}
    try:
        for pose in _fresh(newest, stopped, options):
            os.write(output, (json.dumps(dict(pose, **labels), sort_keys=True) + "\n").encode())
    except OSError as error:
        if error.errno != errno.EPIPE:  # the survey has ended
            raise
