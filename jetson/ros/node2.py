"""The ROS 2 node. It publishes the fixes of a localizer that it starts, or that is piped to it."""

import sys
import time
from typing import Any, Callable, Dict, List, Optional

from .localizer import WAKE_S, LocalizerProcess
from .parsing import coerce_label
from .relay import Relay
from .settings import MAP_LABELS, SETTINGS, Settings
from .startup import NodeParser
from .startup2 import RunningNode, stamp_to_s


class Ros2(RunningNode):
    """Adapts rclpy to the interface that `Relay` uses."""

    stamp_to_s = staticmethod(stamp_to_s)

    def __init__(self, parser: NodeParser) -> None:
        super().__init__(parser, "wifiloc")
        self.module, self.name = parser.ros_module, self.node.get_fully_qualified_name()
        self.optional_module = self.module  # the ROS 2 package depends on all that it uses
        self._qos, self._interfaces = self.module("rclpy.qos"), self.module("rcl_interfaces.msg")

    def declare_parameters(self) -> Dict[str, Any]:
        values = {}
        for name, default, text in SETTINGS:
            # The type is dynamic, since YAML reads both floor 2 and 5 seconds as integers.
            descriptor = self._interfaces.ParameterDescriptor(
                description=text, dynamic_typing=True, read_only=name not in MAP_LABELS
            )
            values[name] = self.node.declare_parameter(name, default, descriptor).value
        self.node.add_on_set_parameters_callback(self._check_parameters)
        return values

    def _check_parameters(self, parameters: List[Any]) -> Any:
        try:
            for parameter in parameters:
                if parameter.name in MAP_LABELS:
                    coerce_label(parameter.value, parameter.name)
        except ValueError as error:
            return self._interfaces.SetParametersResult(successful=False, reason=str(error))
        return self._interfaces.SetParametersResult(successful=True)

    def map_labels(self) -> Dict[str, Optional[str]]:
        get = self.node.get_parameter_or
        return {key: coerce_label(get(name).value, name) for name, key in MAP_LABELS.items()}

    def publisher(self, topic: str, message_type: Any, latch: bool = False) -> Any:
        qos = self._qos.QoSProfile(depth=1 if latch else 10)
        if latch:
            qos.durability = self._qos.DurabilityPolicy.TRANSIENT_LOCAL
        return self.node.create_publisher(message_type, topic, qos)

    def subscriber_count(self, publisher: Any) -> int:
        return publisher.get_subscription_count()

    def subscribe(self, topic: str, message_type: Any, callback: Callable[[Any], None]) -> None:
        # A best-effort subscription matches both reliable and best-effort publishers.
        qos = self._qos.QoSProfile(depth=100, reliability=self._qos.ReliabilityPolicy.BEST_EFFORT)
        self.node.create_subscription(message_type, topic, callback, qos)

    def serve(self, name: str, service_type: Any, begin: Callable[[Any], None]) -> None:
        # The call waits as a coroutine in its own group, so that other callbacks keep running.
        async def call(request: Any, response: Any) -> Any:
            answer = self.module("rclpy.task").Future(executor=self.node.executor)
            begin(lambda success, message: answer.set_result((success, message)))
            response.success, response.message = await answer
            return response

        group = self.module("rclpy.callback_groups").ReentrantCallbackGroup()
        self.node.create_service(service_type, name, call, callback_group=group)

    def tf_broadcaster(self) -> Any:
        return self.module("tf2_ros").TransformBroadcaster(self.node)

    def stamp(self, time_s: float) -> Any:
        return self.module("rclpy.time").Time(nanoseconds=round(time_s * 1e9)).to_msg()

    def warn(self, text: str) -> None:
        self.node.get_logger().warning(text)

    def warn_throttled(self, text: str) -> None:
        self.node.get_logger().warning(text, throttle_duration_sec=30)


def main() -> None:
    names = ", ".join(setting.name for setting in SETTINGS)
    epilog = f"Its parameters, given as --ros-args -p NAME:=VALUE, are {names}."
    parser = NodeParser(prog="wifiloc_ros node", description=__doc__, epilog=epilog)
    ros = Ros2(parser)
    with ros:
        try:
            settings = Settings(ros.declare_parameters())
            relay = Relay(ros, settings, LocalizerProcess(settings.command))
        except (ValueError, parser.ros_module("rclpy.exceptions").NameValidationException) as error:
            parser.error(" ".join(str(error).split()))
        ros.spin_in_background()
        status = relay.spin()
        time.sleep(WAKE_S)  # lets DDS's threads send the last messages
    sys.exit(status)


if __name__ == "__main__":
    main()
