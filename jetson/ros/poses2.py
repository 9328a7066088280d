"""Prints a ROS 2 robot's own poses, as JSON lines for `wifiloc survey --poses`."""

import os
from typing import Any, Callable, Tuple

from .geometry import planar
from .pose_lines import claim_output, pose_parser, print_poses
from .startup import NodeParser
from .startup2 import Running, seconds

Stamped = Tuple[Any, Tuple[float, float, float]]
_TOPIC_TYPES = ("geometry_msgs/msg/PoseWithCovarianceStamped", "nav_msgs/msg/Odometry")


def _from_tf(parser: NodeParser, running: Running) -> Callable[[], Stamped]:
    tf2, options = parser.ros_module("tf2_ros"), running.options
    listener = tf2.TransformListener(tf2.Buffer(), running.node)
    frames = options.frame.lstrip("/"), options.base_frame.lstrip("/")
    latest = parser.ros_module("rclpy.time").Time()

    def look() -> Stamped:
        try:
            link = listener.buffer.lookup_transform(*frames, latest)
        except tf2.TransformException as error:
            raise LookupError(str(error)) from None
        return link.header.stamp, planar(link.transform.translation, link.transform.rotation)

    return look


class _FromTopic:
    def __init__(self, parser: NodeParser, running: Running) -> None:
        self._parser, self._node, self._options = parser, running.node, running.options
        self._topic = self._node.resolve_topic_name(self._options.topic)
        self._subscription: Any = None
        self._message: Any = None

    def _subscribe(self) -> None:
        """A topic's type is known only once its publisher has been found."""
        kinds = [info.topic_type for info in self._node.get_publishers_info_by_topic(self._topic)]
        kind = next((kind for kind in kinds if kind in _TOPIC_TYPES), None)
        if kind is None:
            raise LookupError(f"nothing publishes {' or '.join(_TOPIC_TYPES)} on {self._topic}")
        package, _, name = kind.split("/")
        self._subscription = self._node.create_subscription(
            getattr(self._parser.ros_module(package + ".msg"), name),
            self._topic,
            lambda message: setattr(self, "_message", message),
            self._parser.ros_module("rclpy.qos").qos_profile_sensor_data,
        )

    def __call__(self) -> Stamped:
        if self._subscription is None:
            self._subscribe()
        message = self._message
        if message is None:
            raise LookupError(f"nothing has come on {self._topic}")
        # Wheel odometry drifts, and would bend the whole survey.
        if message.header.frame_id.lstrip("/") != self._options.frame.lstrip("/"):
            raise LookupError(f"{self._topic} is in the frame {message.header.frame_id!r}")
        pose = message.pose.pose
        return message.header.stamp, planar(pose.position, pose.orientation)


def main() -> None:
    parser = pose_parser("wifiloc_ros poses", __doc__)
    parser.add_argument("--topic", help="read poses from this topic instead of tf")
    with Running(parser, f"wifiloc_poses_{os.getpid()}") as running:
        output = claim_output()
        look = _FromTopic(parser, running) if running.options.topic else _from_tf(parser, running)

        def newest() -> Tuple[float, float, Tuple[float, float, float]]:
            stamp, pose = look()
            return seconds(stamp), running.now_s(), pose

        running.spin_in_background()
        print_poses(output, newest, running.stopped, running.options)


if __name__ == "__main__":
    main()
