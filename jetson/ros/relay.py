"""The node itself, less what differs between ROS 1 and ROS 2, whose messages are alike."""

import collections
import json
import socket
import threading
import time

from .boot_clock import boot_time_s
from .bridge import ERROR, Refusal
from .geometry import UNMEASURED_VARIANCE, planar, set_planar
from .localizer import WAKE_S
from .seeding import Seeding
from .wheels import Wheels

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Deque, Dict, Optional, Tuple  # noqa: F401

    from .bridge import Pose  # noqa: F401
    from .localizer import LocalizerProcess  # noqa: F401
    from .seeding import Answer  # noqa: F401
    from .settings import Settings  # noqa: F401

_DIAGNOSTICS_PERIOD_S = 1.0
_RESTART_S = _REPEAT_S = 2.0
_TF_LEAD_S = 0.2  # as with AMCL, so that a lookup of the present needs no extrapolation


class Relay(object):
    """`ros` is a `node.Ros1` or a `node2.Ros2`, and calls back on other threads."""

    def __init__(self, ros, settings, localizer):
        # type: (Any, Settings, LocalizerProcess) -> None
        self._ros, self._settings, self._localizer = ros, settings, localizer
        self._bridge = settings.bridge
        self._wheels = Wheels(settings.antenna_m, settings.max_age_s)
        self._lock = threading.Lock()
        self._latched = {}  # type: Dict[Any, str]
        self._report_due_s = 0.0
        self._worked = self._failed = False  # of the localizer
        self._bad_label = ""
        self._known = None, 0.0  # type: Tuple[Any, float]
        self._seeding = Seeding(self._bridge, settings.relocalize_s, self._publish_seed)
        self._own_seeds = collections.deque(maxlen=100)  # type: Deque[Tuple[float, float]]
        self._geometry = ros.module("geometry_msgs.msg")
        self._diagnostic = ros.module("diagnostic_msgs.msg")
        self._string_type = ros.module("std_msgs.msg").String
        pose_type = self._geometry.PoseWithCovarianceStamped
        self._poses = ros.publisher("~/pose", pose_type)
        self._wifi_poses = ros.publisher("~/wifi_pose", pose_type)
        self._seeds = ros.publisher("initialpose", pose_type)
        self._floors = ros.publisher("~/floor", self._string_type, latch=True)
        self._zones = ros.publisher("~/zone", self._string_type, latch=True)
        self._reports = ros.publisher("/diagnostics", self._diagnostic.DiagnosticArray)
        self._sensor = ros.optional_module("sensor_msgs.msg")
        self._places = self._sensor and ros.publisher("~/fix", self._sensor.NavSatFix)
        self._tf = ros.tf_broadcaster() if settings.publish_tf else None
        services = ros.optional_module("std_srvs.srv")
        if services:
            ros.serve("~/relocalize", services.Trigger, self._relocalize)
        ros.subscribe("initialpose", pose_type, self._on_known_pose)
        if settings.odometry:
            ros.subscribe(settings.odometry, ros.module("nav_msgs.msg").Odometry, self._on_odometry)

    def spin(self):
        # type: () -> int
        """Until ROS or the localizer ends. Gives the node's exit status."""
        # One that has never worked has a fault that its user must see.
        while self._follow() and self._worked:
            restart_s = boot_time_s() + _RESTART_S
            while boot_time_s() < restart_s and not self._ros.stopped():
                time.sleep(WAKE_S)
                with self._lock:
                    self._hear(None)
            if self._ros.stopped():
                break
            with self._lock:
                try:
                    self._localizer.start()
                except ValueError as error:
                    self._ros.warn(error.args[0])
                    break
                if self._seeding.waiting:  # it may resume from a file
                    self._set_pose(None)
        with self._lock:
            self._seeding.close("the node has ended")
        return int(self._failed and not self._ros.stopped())

    def _follow(self):
        # type: () -> bool
        """Until the localizer ends. True if it has failed."""
        try:
            for line in self._localizer.lines(self._ros.stopped):
                self._worked = self._worked or bool(line)
                with self._lock:
                    self._hear(line)
        finally:
            with self._lock:
                status = self._localizer.close()
        self._failed = failed = status != 0 and not self._ros.stopped()
        cause = "the localizer has ended" + " with status {}".format(status) * failed
        if failed:
            self._ros.warn(cause + "; it is started again" * self._worked)
        with self._lock:
            self._bridge.end(cause)
            self._wheels.place(None)
            self._report_due_s = 0.0
            self._publish_state()
        return failed

    def _hear(self, line):
        # type: (Optional[bytes]) -> None
        self._read_labels()
        pose = self._bridge.accept(line, boot_time_s()) if line else None
        self._publish_state()
        self._seeding.advance(boot_time_s())
        if pose or self._bridge.on_another_map() or not self._bridge.reading():
            self._wheels.place(pose)
        message = pose and self._pose_message(pose)
        if not (pose and message):
            return
        self._poses.publish(message)
        if not pose.holds_odometry:
            self._wifi_poses.publish(message)
        if pose.earth and self._places:
            self._places.publish(self._place_message(message.header.stamp, *pose.earth))

    def _read_labels(self):
        # type: () -> None
        try:
            self._bridge.map_labels.update(self._ros.map_labels())
            self._bad_label = ""
        except ValueError as error:
            self._bad_label = error.args[0]

    def _pose_message(self, pose):
        # type: (Pose) -> Any
        stamp_s = self._ros.now_s() - (boot_time_s() - pose.measured_s)
        if self._bridge.ros_on_log_clock and pose.time_s is not None:
            stamp_s = pose.time_s
        if stamp_s <= 0:  # simulated time has not begun
            return None
        message = self._geometry.PoseWithCovarianceStamped()
        message.header.stamp = self._ros.stamp(stamp_s)
        message.header.frame_id = self._settings.frame
        place = message.pose.pose
        set_planar(place.position, place.orientation, (pose.x_m, pose.y_m, pose.yaw_rad or 0.0))
        message.pose.covariance = pose.covariance
        return message

    def _place_message(self, stamp, lat_deg, lon_deg, variance_m2):
        # type: (Any, float, float, float) -> Any
        # NaN would be right for the altitude, but navsat_transform drops such a fix.
        message = self._sensor.NavSatFix(latitude=lat_deg, longitude=lon_deg, altitude=0.0)
        message.header.stamp, message.header.frame_id = stamp, self._settings.base_frame
        message.status.status = self._sensor.NavSatStatus.STATUS_FIX
        covariance = [0.0] * 9
        covariance[::4] = variance_m2, variance_m2, UNMEASURED_VARIANCE
        message.position_covariance = covariance
        message.position_covariance_type = message.COVARIANCE_TYPE_APPROXIMATED
        return message

    def _on_odometry(self, message):
        # type: (Any) -> None
        time_s = stamp_s = self._ros.seconds(message.header.stamp)
        if not self._bridge.ros_on_log_clock:
            time_s = boot_time_s() - (self._ros.now_s() - stamp_s)
        pose = planar(message.pose.pose.position, message.pose.pose.orientation)
        with self._lock:
            self._localizer.send(self._wheels.add(time_s, pose, self._bridge.mirrored))
            in_map = self._wheels.in_map(time_s)
        if self._tf and in_map:
            link = self._geometry.TransformStamped()
            link.header.stamp = self._ros.stamp(stamp_s + _TF_LEAD_S)
            link.header.frame_id = self._settings.frame
            link.child_frame_id = message.header.frame_id.lstrip("/") or "odom"
            set_planar(link.transform.translation, link.transform.rotation, in_map)
            self._tf.sendTransform(link)

    def _relocalize(self, answer):
        # type: (Answer) -> None
        with self._lock:
            self._read_labels()
            cause = self._bad_label or self._bridge.untold()
            if cause or self._ros.listeners(self._seeds) < 2:  # the node's own is among them
                answer(False, cause or "nothing subscribes to initialpose")
                return
            if self._localizer.command and not self._seeding.waiting:
                self._set_pose(None)
            self._seeding.begin(answer, boot_time_s())

    def _publish_seed(self, pose):
        # type: (Pose) -> None
        message = self._pose_message(pose)
        if not message:
            raise Refusal("simulated time has not begun")
        self._own_seeds.append((pose.x_m, pose.y_m))
        self._seeds.publish(message)

    def _on_known_pose(self, message):
        # type: (Any) -> None
        pose = planar(message.pose.pose.position, message.pose.pose.orientation)
        frame = message.header.frame_id.lstrip("/")
        with self._lock:
            # A pose that is published over and over would leave no time for readings.
            (last, last_s), self._known = self._known, (pose, boot_time_s())
            if pose[:2] in self._own_seeds or (pose == last and boot_time_s() < last_s + _REPEAT_S):
                return
            self._read_labels()
            try:
                if not self._localizer.command:
                    raise Refusal("a piped localizer cannot be told; give the node its site")
                if frame not in ("", self._settings.frame):
                    raise Refusal("its frame is {}, not {}".format(frame, self._settings.frame))
                if not self._set_pose(self._bridge.hint(pose, message.pose.covariance)):
                    raise Refusal("the localizer is not running")
            except Refusal as error:
                self._ros.warn("a pose on initialpose is passed over: " + error.args[0])

    def _set_pose(self, hint):
        # type: (Any) -> bool
        self._wheels.place(None)
        self._bridge.forget(boot_time_s())
        return self._localizer.send((json.dumps({"set_pose": hint}) + "\n").encode())

    def _publish_state(self):
        # type: () -> None
        now_s = boot_time_s()
        floor, zone = self._bridge.floor(now_s), self._bridge.zone(now_s)
        for publisher, text in (self._floors, floor), (self._zones, zone):
            if text != self._latched.get(publisher):
                self._latched[publisher] = text
                publisher.publish(self._string_type(data=text))
        if now_s < self._report_due_s:
            return
        self._report_due_s = now_s + _DIAGNOSTICS_PERIOD_S
        level, text = (ERROR, self._bad_label) if self._bad_label else self._bridge.health(now_s)
        if level == ERROR:
            self._ros.warn_now_and_then(text)
        status = self._diagnostic.DiagnosticStatus(
            name=self._ros.name.lstrip("/") + ": Wi-Fi fix",
            message=text,
            hardware_id=socket.gethostname(),
            values=[self._diagnostic.KeyValue(key=k, value=v) for k, v in self._bridge.facts()],
        )
        status.level = (status.OK, status.WARN, status.ERROR)[level]
        report = self._diagnostic.DiagnosticArray(status=[status])
        report.header.stamp = self._ros.stamp(self._ros.now_s())
        self._reports.publish(report)
