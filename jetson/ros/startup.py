"""What both nodes do before they reach ROS."""

import argparse
import importlib
import sys

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, NoReturn  # noqa: F401


class Parser(argparse.ArgumentParser):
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
