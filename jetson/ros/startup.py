"""How the nodes start, and how those of ROS 1 notice that their master has restarted."""

import argparse
import importlib
import sys
import threading
import time

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Callable, NoReturn  # noqa: F401

_MASTER_POLL_S = 1.0


class NodeParser(argparse.ArgumentParser):
    """Options, not private parameters: those outlive a node, and would steer its next run."""

    def error(self, message):
        # type: (str) -> NoReturn
        self.exit(2, "{}: {}\n".format(self.prog, message))

    def options(self):
        # type: () -> argparse.Namespace
        return self.parse_args([word for word in sys.argv[1:] if ":=" not in word])

    def ros_module(self, name):
        # type: (str) -> Any
        try:
            return importlib.import_module(name)
        except ImportError as error:
            self.error("{}; source ROS's setup.bash, and use ROS's Python".format(error))


class MasterWatch(object):
    """rospy registers a node only once, so after the master restarts it lives on unheard.

    The master is asked whether it knows the node: in a container, its pid would be the same.
    """

    def __init__(self, parser, also=lambda: None):
        # type: (NodeParser, Callable[[], None]) -> None
        """`also` is whatever else the node asks of the master at each poll."""
        self._also = also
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
                self._also()
            except self._rosgraph.MasterError:
                self._forgotten = not self._rospy.is_shutdown()
            except Exception:  # sockets, HTTP and XML-RPC each have their own
                continue  # connections that exist work on while the master is away

    def exit_if_restarted(self):
        # type: () -> None
        if self._forgotten:
            message = "the ROS master has restarted, so this node must be started again"
            self._parser.exit(1, "{}: {}\n".format(self._parser.prog, message))
