#!/usr/bin/env python3
"""The robot's `wifiloc locate`, with the same options. Runs from a bare checkout."""

import os
import sys

if __name__ == "__main__":
    # Python put this folder first, where its modules would hide others of the same name.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [os.path.dirname(here), *(path for path in sys.path if path != here)]
    from wifiloc.cli import main

    sys.exit(main(["locate", *sys.argv[1:]]))
