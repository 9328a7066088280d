"""What the ROS 1 and ROS 2 pose nodes share: their options, and their output of JSON lines."""

import errno
import json
import os
import sys
import time

from .geometry import offset_pose, read_planar
from .localizer import boot_time_s
from .settings import MAX_ANTENNA_M
from .startup import NodeParser

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator, Optional, Tuple  # noqa: F401

    from .geometry import PlanarPose

    # Returns the newest pose with its ROS stamp in seconds, or raises LookupError.
    LookUp = Callable[[], Tuple[float, PlanarPose]]

_POLL_S = 0.05
_MAX_AGE_S = 2.0
_WARNING_PERIOD_S = 5.0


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
    """Returns a descriptor for standard output, and sends ROS's own notices to standard error."""
    output = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return output


def tf_source(tf2, listener, zero_time, stamp_to_s, options):
    # type: (Any, Any, Any, Callable[[Any], float], Any) -> LookUp
    """Looks poses up in tf, where time zero asks for the newest transform."""
    map_frame, base_frame = options.frame.lstrip("/"), options.base_frame.lstrip("/")

    def look_up():
        # type: () -> Tuple[float, PlanarPose]
        try:
            link = listener.buffer.lookup_transform(map_frame, base_frame, zero_time)
        except tf2.TransformException as error:
            raise LookupError(str(error))  # noqa: B904  (Python 2.7)
        pose = read_planar(link.transform.translation, link.transform.rotation)
        return stamp_to_s(link.header.stamp), pose

    return look_up


def _new_poses(look_up, ros_now_s, stopped, options):
    # type: (LookUp, Callable[[], float], Callable[[], bool], Any) -> Iterator[Tuple]
    """Yields each new pose with its boot time. Warns on standard error while none comes."""
    last_stamp_s, last_time_s = None, 0.0
    warn_s = boot_time_s() + _WARNING_PERIOD_S
    while not stopped():
        time.sleep(_POLL_S)
        try:
            stamp_s, pose = look_up()
        except LookupError as error:
            cause = str(error)
        else:
            age_s = ros_now_s() - stamp_s
            time_s = boot_time_s() - age_s
            cause = "the newest is {:.1f} s old".format(age_s)
            # tf goes on returning its last transform after the robot's localization has died.
            if stamp_s != last_stamp_s and abs(age_s) <= _MAX_AGE_S and time_s > last_time_s:
                last_stamp_s, last_time_s = stamp_s, time_s
                warn_s = boot_time_s() + _WARNING_PERIOD_S
                yield time_s, pose
        if boot_time_s() > warn_s:
            warn_s = boot_time_s() + _WARNING_PERIOD_S
            frames = options.base_frame, options.frame
            sys.stderr.write("no pose of {} in {}: ".format(*frames) + cause + "\n")


def print_poses(output, look_up, ros_now_s, stopped, options):
    # type: (int, LookUp, Callable[[], float], Callable[[], bool], Any) -> None
    labels = {name: vars(options)[name] for name in ("floor", "building") if vars(options)[name]}
    try:
        for time_s, base in _new_poses(look_up, ros_now_s, stopped, options):
            antenna = offset_pose(base, options.antenna_x_m, options.antenna_y_m)
            fields = dict(labels, time_s=time_s, x_m=antenna.x_m, y_m=antenna.y_m)
            os.write(output, (json.dumps(fields, sort_keys=True) + "\n").encode())
    except OSError as error:
        if error.errno != errno.EPIPE:  # a broken pipe only means that the survey has ended
            raise
