"""What the ROS 1 and ROS 2 fix nodes share: the topics, the service and the main loop."""

import collections
import json
import socket
import threading
import time

from .bridge import ERROR, Refusal
from .geometry import UNMEASURED_VARIANCE, read_planar, write_planar
from .localizer import WAKE_S, boot_time_s
from .seeding import Seeding
from .wheels import Wheels

MYPY = False
if MYPY:
    from typing import Any, Deque, Dict, Optional, Tuple  # noqa: F401

    from .bridge import MapPose  # noqa: F401
    from .localizer import LocalizerProcess  # noqa: F401
    from .seeding import Respond  # noqa: F401
    from .settings import Settings  # noqa: F401

_DIAGNOSTICS_PERIOD_S = 1.0
_RESTART_DELAY_S = 2.0
_REPEAT_S = 2.0  # the same pose on initialpose within this time is ignored
_TF_LEAD_S = 0.2  # as with AMCL, so that a lookup of the present needs no extrapolation


class Relay(object):
    """Publishes the localizer's fixes, and sends it odometry and known poses.

    `ros` is a `node.Ros1` or a `node2.Ros2`. It calls back on other threads, hence the lock.
    """

    def __init__(self, ros, settings, localizer):
        # type: (Any, Settings, LocalizerProcess) -> None
        self._ros, self._settings, self._localizer = ros, settings, localizer
        self._bridge = settings.bridge
        self._wheels = Wheels(settings.antenna_m, settings.max_age_s)
        self._seeding = Seeding(self._bridge, settings.relocalize_s, self._publish_seed)
        self._lock = threading.Lock()
        self._latched = {}  # type: Dict[str, str]  # the last text for each field
        self._diagnostics_due_s = 0.0
        self._has_output = False  # the localizer has printed a line
        self._label_error = ""
        self._last_initialpose = None, 0.0  # type: Tuple[Any, float]  # with its boot time
        self._own_seeds_m = collections.deque(maxlen=100)  # type: Deque[Tuple[float, float]]
        self._geometry_msgs = ros.module("geometry_msgs.msg")
        self._diagnostic_msgs = ros.module("diagnostic_msgs.msg")
        self._sensor_msgs = ros.optional_module("sensor_msgs.msg")
        self._string_type = ros.module("std_msgs.msg").String
        pose_type = self._geometry_msgs.PoseWithCovarianceStamped
        self._poses = ros.publisher("~/pose", pose_type)
        self._wifi_poses = ros.publisher("~/wifi_pose", pose_type)
        self._seeds = ros.publisher("initialpose", pose_type)
        self._floors = ros.publisher("~/floor", self._string_type, latch=True)
        self._zones = ros.publisher("~/zone", self._string_type, latch=True)
        self._diagnostics = ros.publisher("/diagnostics", self._diagnostic_msgs.DiagnosticArray)
        if self._sensor_msgs:
            self._navsat_fixes = ros.publisher("~/fix", self._sensor_msgs.NavSatFix)
        self._tf = ros.tf_broadcaster() if settings.publish_tf else None
        std_srvs = ros.optional_module("std_srvs.srv")
        if std_srvs:
            ros.serve("~/relocalize", std_srvs.Trigger, self._on_relocalize)
        ros.subscribe("initialpose", pose_type, self._on_initialpose)
        if settings.odometry:
            ros.subscribe(settings.odometry, ros.module("nav_msgs.msg").Odometry, self._on_odometry)

    def spin(self):
        # type: () -> int
        """Runs until ROS stops or the localizer ends for good. Returns the node's exit status."""
        failed = self._follow_localizer()
        # A localizer that never printed a fix is misconfigured, and a restart would hide that.
        while failed and self._has_output and self._restart_localizer():
            failed = self._follow_localizer()
        with self._lock:
            self._seeding.close("the node has ended")
        return int(failed and not self._ros.stopped())

    def _follow_localizer(self):
        # type: () -> bool
        """Relays lines until the localizer ends. Returns whether it failed."""
        try:
            for line in self._localizer.lines(self._ros.stopped):
                self._has_output = self._has_output or bool(line)
                with self._lock:
                    self._update(line)
        finally:
            with self._lock:
                status = self._localizer.close()
        failed = status != 0 and not self._ros.stopped()
        cause = "the localizer has ended"
        if failed:
            cause += " with status {}".format(status)
            self._ros.warn(cause + "; restarting it" if self._has_output else cause)
        with self._lock:
            self._bridge.note_end(cause)
            self._wheels.place(None)
            self._diagnostics_due_s = 0.0
            self._publish_state()
        return failed

    def _restart_localizer(self):
        # type: () -> bool
        """Waits, and then starts the localizer again. Returns whether it started."""
        restart_s = boot_time_s() + _RESTART_DELAY_S
        while boot_time_s() < restart_s and not self._ros.stopped():
            time.sleep(WAKE_S)
            with self._lock:
                self._update(None)
        if self._ros.stopped():
            return False
        with self._lock:
            try:
                self._localizer.start()
            except ValueError as error:
                self._ros.warn(error.args[0])
                return False
            if self._seeding.waiting:  # with --resume, it would start from its old position
                self._set_pose(None)
        return True

    def _update(self, line):
        # type: (Optional[bytes]) -> None
        """Handles a line from the localizer, or None when none has come for a while."""
        self._read_map_labels()
        pose = self._bridge.accept(line, boot_time_s()) if line else None
        self._publish_state()
        self._seeding.advance(boot_time_s())
        if pose:
            self._wheels.place(pose)
            self._publish_pose(pose)
        elif self._bridge.map_mismatch() or self._bridge.fix.tick_s is None:
            self._wheels.place(None)

    def _read_map_labels(self):
        # type: () -> None
        try:
            self._bridge.map_labels.update(self._ros.map_labels())
            self._label_error = ""
        except ValueError as error:
            self._label_error = error.args[0]

    def _publish_pose(self, pose):
        # type: (MapPose) -> None
        message = self._pose_message(pose)
        if not message:
            return
        self._poses.publish(message)
        if pose.fix.motion != "used":
            self._wifi_poses.publish(message)
        if self._sensor_msgs and None not in (pose.fix.lat_deg, pose.fix.lon_deg):
            self._navsat_fixes.publish(self._navsat_message(pose, message.header.stamp))

    def _pose_message(self, pose):
        # type: (MapPose) -> Any
        """Returns None if simulated time has not begun."""
        stamp_s = self._ros.now_s() - (boot_time_s() - pose.measured_s)
        if self._bridge.ros_on_log_clock and pose.time_s is not None:
            stamp_s = pose.time_s
        if stamp_s <= 0:
            return None
        message = self._geometry_msgs.PoseWithCovarianceStamped()
        message.header.stamp = self._ros.stamp(stamp_s)
        message.header.frame_id = self._settings.frame
        base = pose.base._replace(yaw_rad=pose.base.yaw_rad or 0.0)
        write_planar(message.pose.pose.position, message.pose.pose.orientation, base)
        message.pose.covariance = pose.covariance
        return message

    def _navsat_message(self, pose, stamp):
        # type: (MapPose, Any) -> Any
        # NaN would be right for the altitude, but navsat_transform drops such a fix.
        message = self._sensor_msgs.NavSatFix(
            latitude=pose.fix.lat_deg, longitude=pose.fix.lon_deg, altitude=0.0
        )
        message.header.stamp, message.header.frame_id = stamp, self._settings.base_frame
        message.status.status = self._sensor_msgs.NavSatStatus.STATUS_FIX
        # A fix does not say where east is, so east and north get the same variance.
        variance_m2 = self._bridge.round_variance_m2(pose)
        covariance = [0.0] * 9
        covariance[::4] = variance_m2, variance_m2, UNMEASURED_VARIANCE  # the diagonal
        message.position_covariance = covariance
        message.position_covariance_type = message.COVARIANCE_TYPE_APPROXIMATED
        return message

    def _on_odometry(self, message):
        # type: (Any) -> None
        time_s = stamp_s = self._ros.stamp_to_s(message.header.stamp)
        if not self._bridge.ros_on_log_clock:
            time_s = boot_time_s() - (self._ros.now_s() - stamp_s)
        pose = read_planar(message.pose.pose.position, message.pose.pose.orientation)
        with self._lock:
            self._localizer.send(self._wheels.add(time_s, pose, self._bridge.mirrored))
            odom_in_map = self._wheels.odom_in_map(time_s)
        if self._tf and odom_in_map:
            link = self._geometry_msgs.TransformStamped()
            link.header.stamp = self._ros.stamp(stamp_s + _TF_LEAD_S)
            link.header.frame_id = self._settings.frame
            link.child_frame_id = message.header.frame_id.lstrip("/") or "odom"
            write_planar(link.transform.translation, link.transform.rotation, odom_in_map)
            self._tf.sendTransform(link)

    def _on_relocalize(self, respond):
        # type: (Respond) -> None
        with self._lock:
            self._read_map_labels()
            cause = self._label_error or self._bridge.unset_map_label()
            if cause or self._ros.subscriber_count(self._seeds) < 2:  # this node is one of them
                respond(False, cause or "nothing subscribes to initialpose")
                return
            if self._localizer.command and not self._seeding.waiting:
                self._set_pose(None)
            self._seeding.begin(respond, boot_time_s())

    def _publish_seed(self, pose):
        # type: (MapPose) -> None
        message = self._pose_message(pose)
        if not message:
            raise Refusal("simulated time has not begun")
        self._own_seeds_m.append((pose.base.x_m, pose.base.y_m))
        self._seeds.publish(message)

    def _on_initialpose(self, message):
        # type: (Any) -> None
        pose = read_planar(message.pose.pose.position, message.pose.pose.orientation)
        frame = message.header.frame_id.lstrip("/")
        with self._lock:
            last_pose, last_s = self._last_initialpose
            self._last_initialpose = pose, boot_time_s()
            # Each hint discards the readings, so a stream of repeats would prevent every ok fix.
            is_repeat = pose == last_pose and boot_time_s() < last_s + _REPEAT_S
            if is_repeat or (pose.x_m, pose.y_m) in self._own_seeds_m:
                return
            self._read_map_labels()
            try:
                if not self._localizer.command:
                    raise Refusal("a piped localizer cannot receive it; set the node's site")
                if frame not in ("", self._settings.frame):
                    raise Refusal("its frame is {}, not {}".format(frame, self._settings.frame))
                if not self._set_pose(self._bridge.hint(pose, message.pose.covariance)):
                    raise Refusal("the localizer is not running")
            except Refusal as error:
                self._ros.warn("a pose on initialpose is ignored: " + error.args[0])

    def _set_pose(self, hint):
        # type: (Optional[Dict[str, Any]]) -> bool
        """Restarts the localizer's filter, from `hint` if given. Returns whether it was sent."""
        self._wheels.place(None)
        self._bridge.note_relocation(boot_time_s())
        return self._localizer.send((json.dumps({"set_pose": hint}) + "\n").encode())

    def _publish_state(self):
        # type: () -> None
        """Publishes the floor and the zone if they have changed, and diagnostics when due."""
        now_s = boot_time_s()
        for publisher, field in (self._floors, "floor_probability"), (self._zones, "zone"):
            text = self._bridge.latched_json(field, now_s)
            if text != self._latched.get(field):
                self._latched[field] = text
                publisher.publish(self._string_type(data=text))
        if now_s < self._diagnostics_due_s:
            return
        self._diagnostics_due_s = now_s + _DIAGNOSTICS_PERIOD_S
        level, text = self._bridge.health(now_s)
        if self._label_error:
            level, text = ERROR, self._label_error
        if level == ERROR:
            self._ros.warn_throttled(text)
        messages = self._diagnostic_msgs
        status = messages.DiagnosticStatus(
            name=self._ros.name.lstrip("/") + ": Wi-Fi fix",
            message=text,
            hardware_id=socket.gethostname(),
            values=[messages.KeyValue(key=k, value=v) for k, v in self._bridge.diagnostic_values()],
        )
        status.level = (status.OK, status.WARN, status.ERROR)[level]  # these are bytes in ROS 2
        report = messages.DiagnosticArray(status=[status])
        report.header.stamp = self._ros.stamp(self._ros.now_s())
        self._diagnostics.publish(report)
