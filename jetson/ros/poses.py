"""Prints the robot's own poses from tf, as JSON lines for `wifiloc survey --poses`."""

import errno
import json
import os
import sys
import time

from jetson.ros.boot_clock import boot_time_s
from jetson.ros.startup import MasterWatch, Parser

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Dict, Iterator  # noqa: F401

_POLL_S = 0.05
_MAX_AGE_S = 2.0
_COMPLAINT_PERIOD_S = 5.0


def _poses(rospy, tf2, master, frame, base_frame):
    # type: (Any, Any, MasterWatch, str, str) -> Iterator[Dict[str, float]]
    transforms = tf2.Buffer()
    listener = tf2.TransformListener(transforms)  # noqa: F841  (it unsubscribes when dropped)
    last_stamp, last_s, quiet_until_s = None, 0.0, boot_time_s() + _COMPLAINT_PERIOD_S
    while not rospy.is_shutdown():
        time.sleep(_POLL_S)
        master.exit_if_restarted()
        try:
            newest = transforms.lookup_transform(frame, base_frame, rospy.Time(0))
        except tf2.TransformException as error:
            cause = str(error)
        else:
            now_s, age_s = boot_time_s(), (rospy.Time.now() - newest.header.stamp).to_sec()
            cause = "the newest transform is {:.1f} s old".format(age_s)
            # tf goes on returning its last transform after the robot's localization has died.
            fresh = newest.header.stamp != last_stamp and abs(age_s) <= _MAX_AGE_S
            if fresh and now_s - age_s > last_s:
                last_stamp, last_s = newest.header.stamp, now_s - age_s
                quiet_until_s = now_s + _COMPLAINT_PERIOD_S
                place = newest.transform.translation
                yield {"time_s": last_s, "x_m": place.x, "y_m": place.y}
        if boot_time_s() > quiet_until_s:
            quiet_until_s = boot_time_s() + _COMPLAINT_PERIOD_S
            sys.stderr.write("no pose of {} in {}: {}\n".format(base_frame, frame, cause))


def main():
    # type: () -> None
    parser = Parser(prog="jetson.ros.poses", description=__doc__)
    parser.add_argument("--frame", default="map", help="default: map")
    parser.add_argument("--base-frame", default="base_link", help="default: base_link")
    parser.add_argument("--floor", help="the label to give each pose")
    parser.add_argument("--building", help="the label to give each pose")
    options = parser.options()
    labels = {name: vars(options)[name] for name in ("floor", "building") if vars(options)[name]}
    rospy, tf2 = parser.ros_module("rospy"), parser.ros_module("tf2_ros")
    # rospy prints notices on standard output, which must hold poses alone.
    output = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    rospy.init_node("wifiloc_poses", anonymous=True)
    frames = options.frame.lstrip("/"), options.base_frame.lstrip("/")
    try:
        for pose in _poses(rospy, tf2, MasterWatch(parser), *frames):
            os.write(output, (json.dumps(dict(pose, **labels), sort_keys=True) + "\n").encode())
    except OSError as error:
        if error.errno != errno.EPIPE:  # the survey has ended
            raise


if __name__ == "__main__":
    main()
