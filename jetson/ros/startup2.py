"""Starts and stops rclpy for both ROS 2 nodes."""

import signal
import sys
import threading
from typing import Any

from .startup import NodeParser

_SPIN_S = 0.1


def stamp_to_s(stamp: Any) -> float:
    return (stamp.sec * 10**9 + stamp.nanosec) / 10**9


class RunningNode:
    """A context manager for an rclpy node, whose callbacks run on a background thread."""

    def __init__(self, parser: NodeParser, name: str) -> None:
        end = sys.argv.index("--ros-args") if "--ros-args" in sys.argv else None
        self.options = parser.parse_args(sys.argv[1:end])
        self._rclpy = rclpy = parser.ros_module("rclpy")
        self._stopped = self._failed = self._closed = False
        # rclpy's own handlers would close the publishers before the node's last messages.
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, self._stop)
        handlers = parser.ros_module("rclpy.signals").SignalHandlerOptions.NO
        try:
            rclpy.init(signal_handler_options=handlers)
        except RuntimeError as error:
            parser.error(" ".join(str(error).split()))
        self.node = rclpy.create_node(name)
        self._executor = parser.ros_module("rclpy.executors").SingleThreadedExecutor()
        self._thread = threading.Thread(target=self._spin)

    def __enter__(self) -> "RunningNode":
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        if self._thread.is_alive():
            self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        self._rclpy.try_shutdown()
        if self._failed:
            sys.exit(1)

    def _stop(self, *signal_arguments: object) -> None:
        self._stopped = True

    def stopped(self) -> bool:
        return self._stopped

    def now_s(self) -> float:
        return 1e-9 * self.node.get_clock().now().nanoseconds

    def spin_in_background(self) -> None:
        self._executor.add_node(self.node)
        self._thread.start()

    def _spin(self) -> None:
        try:
            # This goes on after a signal, so that waiting service calls get their responses.
            while not self._closed:
                self._executor.spin_once(_SPIN_S)
        except BaseException:
            self._stopped = self._failed = True
            raise
