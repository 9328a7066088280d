"""The ROS 1 node. It publishes the fixes of a localizer that it starts, or that is piped to it."""

import importlib
import signal
import sys
import threading

from .localizer import WAKE_S, LocalizerProcess
from .parsing import coerce_label
from .relay import Relay
from .settings import MAP_LABELS, SETTINGS, Settings
from .startup import MasterWatch, NodeParser

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Optional  # noqa: F401


class Ros1(object):
    """Adapts rospy to the interface that `Relay` uses."""

    def __init__(self, parser, map_labels):
        # type: (NodeParser, Dict[str, Optional[str]]) -> None
        self.module = parser.ros_module
        self._rospy = rospy = self.module("rospy")
        rospy.init_node("wifiloc")
        self.name, self.now_s, self.stamp = rospy.get_name(), rospy.get_time, rospy.Time.from_sec
        self.warn = rospy.logwarn
        self._labels = {name: map_labels[key] or "" for name, key in MAP_LABELS.items()}
        for name, value in self._labels.items():  # the master may hold an earlier run's
            rospy.set_param("~" + name, value)
        self._master = MasterWatch(parser, self._read_labels)
        self._signalled = False

    def stop_on_signals(self):
        # type: () -> None
        """rospy's own handler shuts down at once, which deadlocks if it interrupts a `publish`."""
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))

    def _read_labels(self):
        # type: () -> None
        self._labels = {name: self._rospy.get_param("~" + name, "") for name in MAP_LABELS}

    def map_labels(self):
        # type: () -> Dict[str, Optional[str]]
        return {key: coerce_label(self._labels[name], name) for name, key in MAP_LABELS.items()}

    def stopped(self):
        # type: () -> bool
        self._master.exit_if_restarted()
        return self._signalled or self._rospy.is_shutdown()

    def optional_module(self, name):
        # type: (str) -> Any
        """Returns None, with a warning, if a minimal install lacks this package."""
        try:
            return importlib.import_module(name)
        except ImportError as error:
            self.warn("{}; going on without what needs it".format(error))
            return None

    def publisher(self, topic, message_type, latch=False):
        # type: (str, Any, bool) -> Any
        size = 1 if latch else 10
        topic = topic.replace("~/", "~")
        return self._rospy.Publisher(
            topic, message_type, queue_size=size, latch=latch, tcp_nodelay=True
        )

    def subscriber_count(self, publisher):
        # type: (Any) -> int
        return publisher.get_num_connections()

    def subscribe(self, topic, message_type, callback):
        # type: (str, Any, Callable[[Any], None]) -> None
        self._rospy.Subscriber(topic, message_type, callback, queue_size=100, tcp_nodelay=True)

    def serve(self, name, service_type, begin):
        # type: (str, Any, Callable[[Any], None]) -> None
        """`begin` gets a function to respond with, which it may call later and on any thread."""

        def call(request):
            # type: (Any) -> Dict[str, Any]
            self._read_labels()  # the caller may have set them just now
            response = {}  # type: Dict[str, Any]
            responded = threading.Event()

            def respond(success, message):
                # type: (bool, str) -> None
                response.update(success=success, message=message)
                responded.set()

            begin(respond)
            responded.wait()
            return response

        self._rospy.Service(name.replace("~/", "~"), service_type, call)

    def tf_broadcaster(self):
        # type: () -> Any
        return self.module("tf2_ros").TransformBroadcaster()

    def stamp_to_s(self, stamp):
        # type: (Any) -> float
        return stamp.to_sec()

    def warn_throttled(self, text):
        # type: (str) -> None
        self._rospy.logwarn_throttle(30, text)


def main():
    # type: () -> None
    parser = NodeParser(prog="jetson.ros.node", description=__doc__)
    for name, default, text in SETTINGS:
        option = "--" + name.replace("_", "-")
        if default is False:
            parser.add_argument(option, action="store_true", help=text)
        else:
            text += " (default: %(default)s)" if default else ""
            parser.add_argument(option, type=type(default), default=default, help=text)
    try:
        settings = Settings(vars(parser.parse_ros1_args()))
        ros = Ros1(parser, settings.bridge.map_labels)
        localizer = LocalizerProcess(settings.command)
    except ValueError as error:
        parser.error(str(error))
    rospy = parser.ros_module("rospy")
    try:
        relay = Relay(ros, settings, localizer)
        ros.stop_on_signals()
        status = relay.spin()
    except rospy.ROSException:
        if not rospy.is_shutdown():
            raise
        return
    rospy.rostime.wallsleep(WAKE_S)  # lets rospy's threads send the last messages
    sys.exit(status)


if __name__ == "__main__":
    main()
