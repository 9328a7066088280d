"""Runs `wifiloc train`, then prints its processor time and peak memory as JSON.

It measures itself, because a child's `ru_maxrss` includes the memory of its parent.
"""

import json
import sys
import time

from edge.device_facts import memory_mb
from wifiloc.cli import main

if __name__ == "__main__":
    status = main(["train", *sys.argv[1:]])
    print(json.dumps({"cpu_s": time.process_time(), "peak_mb": memory_mb()}))
    raise SystemExit(status)
