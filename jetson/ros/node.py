"""Publishes the localizer's JSON fixes, read from standard input, to ROS."""

import errno
import os
import select
import socket
import sys

from jetson.ros.boot_clock import boot_time_s
from jetson.ros.bridge import DEFAULT_MAX_AGE_S, ERROR, Bridge, Pose  # noqa: F401
from jetson.ros.floor_frames import read_floor_frames
from jetson.ros.startup import MasterWatch, Parser

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Callable, Iterator, Optional  # noqa: F401

_WAKE_S = 0.2
_DIAGNOSTICS_PERIOD_S = 1.0
_MAX_LINE_BYTES = 2**16


def _lines(descriptor, stopped):
    # type: (int, Callable[[], bool]) -> Iterator[Optional[bytes]]
    """Each line as it comes, and None during silence. A file object would hold lines back."""
    rest = b""
    while not stopped():
        try:
            ready = select.select([descriptor], [], [], _WAKE_S)[0]
        except select.error as error:  # Python 2.7 does not resume after a signal
            if error.args[0] != errno.EINTR:
                raise
            continue
        if not ready:
            yield None
            continue
        chunk = os.read(descriptor, _MAX_LINE_BYTES)
        if not chunk:
            return
        lines = (rest + chunk).split(b"\n")
        rest = lines.pop()[:_MAX_LINE_BYTES]
        for line in lines:
            yield line


class Node(object):
    def __init__(self, parser, bridge, frame):
        # type: (Parser, Bridge, str) -> None
        self._bridge, self._frame = bridge, frame
        self._rospy = rospy = parser.ros_module("rospy")
        self._pose_type = parser.ros_module("geometry_msgs.msg").PoseWithCovarianceStamped
        self._diagnostic = diagnostic = parser.ros_module("diagnostic_msgs.msg")
        string_type = parser.ros_module("std_msgs.msg").String
        rospy.init_node("wifiloc")
        self._poses = rospy.Publisher("~pose", self._pose_type, queue_size=10, tcp_nodelay=True)
        self._floors = rospy.Publisher("~floor", string_type, queue_size=1, latch=True)
        self._reports = rospy.Publisher("/diagnostics", diagnostic.DiagnosticArray, queue_size=10)
        self._master = MasterWatch(parser)
        self._floor = ""
        self._report_due_s = 0.0

    def spin(self):
        # type: () -> None
        try:
            for line in _lines(sys.stdin.fileno(), self._rospy.is_shutdown):
                self._master.exit_if_restarted()
                pose = self._bridge.accept(line, boot_time_s()) if line else None
                self._publish_state()
                if pose:
                    self._publish_pose(pose)
            self._bridge.end()
            self._report_due_s = 0.0
            self._publish_state()
            self._rospy.rostime.wallsleep(_WAKE_S)  # rospy sends from other threads
        except self._rospy.ROSException:
            if not self._rospy.is_shutdown():
                raise

    def _publish_pose(self, pose):
        # type: (Pose) -> None
        stamp_s = self._rospy.get_time() - (boot_time_s() - pose.measured_s)
        if stamp_s <= 0:  # simulated time has not begun
            return
        message = self._pose_type()
        message.header.stamp = self._rospy.Time.from_sec(stamp_s)
        message.header.frame_id = self._frame
        message.pose.pose.position.x, message.pose.pose.position.y = pose.x_m, pose.y_m
        message.pose.pose.orientation.w = 1.0
        message.pose.covariance = pose.covariance
        self._poses.publish(message)

    def _publish_state(self):
        # type: () -> None
        now_s = boot_time_s()
        floor = self._bridge.floor(now_s)
        if floor != self._floor:
            self._floor = floor
            self._floors.publish(floor)
        if now_s < self._report_due_s:
            return
        self._report_due_s = now_s + _DIAGNOSTICS_PERIOD_S
        level, text = self._bridge.health(now_s)
        if level == ERROR:
            self._rospy.logwarn_throttle(30, text)
        status = self._diagnostic.DiagnosticStatus(
            level=level,
            name=self._rospy.get_name().lstrip("/") + ": Wi-Fi fix",
            message=text,
            hardware_id=socket.gethostname(),
            values=[self._diagnostic.KeyValue(*fact) for fact in self._bridge.facts()],
        )
        report = self._diagnostic.DiagnosticArray(status=[status])
        report.header.stamp = self._rospy.Time.now()
        self._reports.publish(report)


def main():
    # type: () -> None
    parser = Parser(prog="jetson.ros.node", description=__doc__)
    parser.add_argument("--floors", metavar="FILE", help="each floor's place in the map frame")
    parser.add_argument("--frame", default="map", help="default: map")
    parser.add_argument("--replay", action="store_true", help="the fixes come from a scan log")
    parser.add_argument(
        "--max-age-s",
        type=float,
        default=DEFAULT_MAX_AGE_S,
        metavar="S",
        help="older fixes are withheld (default: %(default)g)",
    )
    parser.add_argument(
        "--extra-std-m", type=float, default=0.0, metavar="M", help="widens the covariance"
    )
    options = parser.options()
    if not (0 < options.max_age_s <= 3600 and 0 <= options.extra_std_m <= 1000):
        parser.error("--max-age-s must be above 0 and up to 3600, and --extra-std-m 0 to 1000")
    try:
        frames = None if options.floors is None else read_floor_frames(options.floors)
    except ValueError as error:
        parser.error(str(error))
    bridge = Bridge(frames, options.replay, options.max_age_s, options.extra_std_m)
    Node(parser, bridge, options.frame.lstrip("/")).spin()


if __name__ == "__main__":
    main()
