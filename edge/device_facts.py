"""Reads the facts that affect latency: the device's model, power mode, temperature and memory."""

import contextlib
import glob
import os
import platform
import re
from typing import Any, Dict, Optional

import numpy as np


def _read(root: str, path: str) -> str:
    # Android and unplugged sensors refuse some of these files.
    with contextlib.suppress(OSError), open(os.path.join(root, path), errors="replace") as stream:
        return stream.read().strip("\0\n ")
    return ""


def _search(pattern: str, text: str) -> Optional[str]:
    match = re.search(pattern, text, re.MULTILINE)
    return match.group(1) if match else None


def memory_mb(field: str = "VmHWM") -> Optional[float]:
    """Returns this process's peak resident memory, or with "VmRSS" the current. Linux only."""
    kib = _search(field + r":\s*(\d+)", _read("/", "proc/self/status"))
    return int(kib) * 1024 / 1e6 if kib else None


def cores_are_off() -> bool:
    """Whether some CPU cores are offline, as they are in a Jetson's lower power modes."""
    folder = "/sys/devices/system/cpu"
    return _read(folder, "online") != _read(folder, "present")


def device_facts(root: str = "/") -> Dict[str, Any]:
    cpu = _search(r"^model name\s*: (.*)", _read(root, "proc/cpuinfo"))
    mode = _search(r"pmode:0*(\d+)", _read(root, "var/lib/nvpmodel/status"))
    mode_name = _search(rf"^< *POWER_MODEL ID={mode} NAME=(\S+)", _read(root, "etc/nvpmodel.conf"))
    temperatures_c = {}
    for zone in sorted(glob.glob(os.path.join(root, "sys/class/thermal/thermal_zone*"))):
        name, millidegrees = _read(zone, "type"), _read(zone, "temp")
        # The Nano's power chip has no real sensor, and always reads 100 or 50 degrees.
        if re.fullmatch(r"-?\d+", millidegrees) and name != "PMIC-Die":
            temperatures_c[name] = int(millidegrees) / 1000
    return {
        "model": _read(root, "proc/device-tree/model") or cpu or platform.machine(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "power_mode": mode_name or mode,
        "temperatures_c": temperatures_c,
    }
