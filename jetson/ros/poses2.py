"""Prints a ROS 2 robot's own poses, as JSON lines for `wifiloc survey --poses`."""

import os
from typing import Any, Callable, Tuple

from .geometry import PlanarPose, read_planar
from .pose_lines import claim_output, pose_parser, print_poses, tf_source
from .startup import NodeParser
from .startup2 import RunningNode, stamp_to_s

Stamped = Tuple[float, PlanarPose]  # a pose with its ROS stamp, in seconds
_TOPIC_TYPES = ("geometry_msgs/msg/PoseWithCovarianceStamped", "nav_msgs/msg/Odometry")


def _from_tf(parser: NodeParser, running: RunningNode) -> Callable[[], Stamped]:
    tf2, zero_time = parser.ros_module("tf2_ros"), parser.ros_module("rclpy.time").Time()
    listener = tf2.TransformListener(tf2.Buffer(), running.node)
    return tf_source(tf2, listener, zero_time, stamp_to_s, running.options)


class _FromTopic:
    """Returns the newest pose on a topic when it is called."""

    def __init__(self, parser: NodeParser, running: RunningNode) -> None:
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
        # Poses in another frame are probably wheel odometry, whose drift would distort the survey.
        if message.header.frame_id.lstrip("/") != self._options.frame.lstrip("/"):
            raise LookupError(f"{self._topic} is in the frame {message.header.frame_id!r}")
        pose = message.pose.pose
        return stamp_to_s(message.header.stamp), read_planar(pose.position, pose.orientation)


def main() -> None:
    parser = pose_parser("wifiloc_ros poses", __doc__)
    parser.add_argument("--topic", help="read poses from this topic instead of tf")
    with RunningNode(parser, f"wifiloc_poses_{os.getpid()}") as running:
        output = claim_output()
        source = _FromTopic if running.options.topic else _from_tf
        look_up = source(parser, running)
        running.spin_in_background()
        print_poses(output, look_up, running.now_s, running.stopped, running.options)


if __name__ == "__main__":
    main()
