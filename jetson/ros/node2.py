"""The ROS 2 node. It publishes the fixes of a localizer that it starts, or that is piped to it."""

import sys
import time
from typing import Any, Callable, Dict, List, Optional

from .floor_frames import label
from .localizer import WAKE_S, LocalizerProcess
from .relay import Relay
from .settings import MAP_LABELS, SETTINGS, Settings
from .startup import NodeParser
from .startup2 import Running, seconds


class Ros2:
    """What `Relay` needs of rclpy."""

    seconds = staticmethod(seconds)

    def __init__(self, parser: NodeParser, running: Running) -> None:
        self.module = self.optional_module = parser.ros_module
        self._node = node = running.node
        self._qos, self._interfaces = self.module("rclpy.qos"), self.module("rcl_interfaces.msg")
        self.name = node.get_fully_qualified_name()
        self.now_s, self.stopped = running.now_s, running.stopped

    def parameters(self) -> Dict[str, Any]:
        values = {}
        for name, default, text in SETTINGS:
            # Typed dynamically, since YAML makes an integer of floor 2, and of 5 seconds.
            descriptor = self._interfaces.ParameterDescriptor(
                description=text, dynamic_typing=True, read_only=name not in MAP_LABELS
            )
            values[name] = self._node.declare_parameter(name, default, descriptor).value
        self._node.add_on_set_parameters_callback(self._check)
        return values

    def _check(self, parameters: List[Any]) -> Any:
        try:
            for parameter in parameters:
                if parameter.name in MAP_LABELS:
                    label(parameter.value, parameter.name)
        except ValueError as error:
            return self._interfaces.SetParametersResult(successful=False, reason=str(error))
        return self._interfaces.SetParametersResult(successful=True)

    def map_labels(self) -> Dict[str, Optional[str]]:
        get = self._node.get_parameter_or
        return {key: label(get(name).value, name) for name, key in MAP_LABELS.items()}

    def publisher(self, topic: str, kind: Any, latch: bool = False) -> Any:
        qos = self._qos.QoSProfile(depth=1 if latch else 10)
        if latch:
            qos.durability = self._qos.DurabilityPolicy.TRANSIENT_LOCAL
        return self._node.create_publisher(kind, topic, qos)

    def listeners(self, publisher: Any) -> int:
        return publisher.get_subscription_count()

    def subscribe(self, topic: str, kind: Any, callback: Callable[[Any], None]) -> None:
        # Best effort hears publishers of both kinds.
        qos = self._qos.QoSProfile(depth=100, reliability=self._qos.ReliabilityPolicy.BEST_EFFORT)
        self._node.create_subscription(kind, topic, callback, qos)

    def serve(self, name: str, kind: Any, begin: Callable[[Any], None]) -> None:
        # A coroutine in a group of its own, so that odometry and the clock flow while it waits.
        async def call(request: Any, response: Any) -> Any:
            answer = self.module("rclpy.task").Future(executor=self._node.executor)
            begin(lambda *given: answer.set_result(given))
            response.success, response.message = await answer
            return response

        group = self.module("rclpy.callback_groups").ReentrantCallbackGroup()
        self._node.create_service(kind, name, call, callback_group=group)

    def tf_broadcaster(self) -> Any:
        return self.module("tf2_ros").TransformBroadcaster(self._node)

    def stamp(self, time_s: float) -> Any:
        return self.module("rclpy.time").Time(nanoseconds=round(time_s * 1e9)).to_msg()

    def warn(self, text: str) -> None:
        self._node.get_logger().warning(text)

    def warn_now_and_then(self, text: str) -> None:
        self._node.get_logger().warning(text, throttle_duration_sec=30)


def main() -> None:
    names = ", ".join(name for name, _, _ in SETTINGS)
    epilog = f"Its parameters, given as --ros-args -p NAME:=VALUE, are {names}."
    parser = NodeParser(prog="wifiloc_ros node", description=__doc__, epilog=epilog)
    with Running(parser, "wifiloc") as running:
        ros = Ros2(parser, running)
        try:
            settings = Settings(ros.parameters())
            relay = Relay(ros, settings, LocalizerProcess(settings.command))
        except (ValueError, parser.ros_module("rclpy.exceptions").NameValidationException) as error:
            parser.error(" ".join(str(error).split()))
        running.spin_in_background()
        status = relay.spin()
        time.sleep(WAKE_S)  # DDS sends from other threads
    sys.exit(status)


if __name__ == "__main__":
    main()
