"""Parses a node's command line, imports ROS, and detects a restart of the ROS 1 master."""

import argparse
import importlib
import sys
import threading
import time

MYPY = False
if MYPY:
    from typing import Any, Callable, NoReturn  # noqa: F401

_MASTER_POLL_S = 1.0


class NodeParser(argparse.ArgumentParser):
    """Reports bad options and missing ROS packages in one line, with exit status 2."""

    def error(self, message):
        # type: (str) -> NoReturn
        self.exit(2, "{}: {}\n".format(self.prog, message))

    def parse_ros1_args(self):
        # type: () -> argparse.Namespace
        """Skips remappings. ROS 1's parameters are not used: they would persist to the next run."""
        return self.parse_args([word for word in sys.argv[1:] if ":=" not in word])

    def ros_module(self, name):
        # type: (str) -> Any
        try:
            return importlib.import_module(name)
        except ImportError as error:
            self.error("{}; source ROS's setup.bash, and use ROS's Python".format(error))


class MasterWatch(object):
    """Detects a restarted master, which no longer knows the node, as rospy registers only once.

    It looks the node up by name, since in a container a new master may have the old one's pid.
    """

    def __init__(self, parser, on_poll=lambda: None):
        # type: (NodeParser, Callable[[], None]) -> None
        """`on_poll` is called at each poll, for the node's other requests to the master."""
        self._on_poll = on_poll
        self._parser, self._rospy = parser, parser.ros_module("rospy")
        self._rosgraph = parser.ros_module("rosgraph")
        self._forgotten = False
        thread = threading.Thread(target=self._watch)  # a distant master must not delay poses
        thread.daemon = True
        thread.start()

    def _watch(self):
        # type: () -> None
        name = self._rospy.get_name()
        while not self._forgotten:
            time.sleep(_MASTER_POLL_S)
            try:
                self._rosgraph.Master(name).lookupNode(name)
                self._on_poll()
            except self._rosgraph.MasterError:
                self._forgotten = not self._rospy.is_shutdown()
            except Exception:  # sockets, HTTP and XML-RPC each raise their own exceptions
                continue  # existing connections keep working while the master is down

    def exit_if_restarted(self):
        # type: () -> None
        if self._forgotten:
            message = "the ROS master has restarted, so this node must be started again"
            self._parser.exit(1, "{}: {}\n".format(self._parser.prog, message))
