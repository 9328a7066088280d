"""Reads and checks one line of the localizer's output."""

import json

from .floor_frames import label, number

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Dict  # noqa: F401

_STATUSES = ["ok", "degraded", "stale", "no_fix"]
_LABELS = ("building", "floor", "zone", "reason", "code", "motion")
_NUMBERS = (
    "time_s",
    "pose_time_s",
    "x_m",
    "y_m",
    "heading_rad",
    "heading_var_rad2",
    "lat_deg",
    "lon_deg",
    "floor_probability",
    "age_s",
    "latency_ms",
    "site_floors",
)


def parse_fix(line):
    # type: (bytes) -> Dict[str, Any]
    """Raises ValueError, or RuntimeError for JSON that is nested too deeply."""
    fix = json.loads(line.decode("utf-8"))
    if not isinstance(fix, dict) or fix.get("status") not in _STATUSES:
        raise ValueError("it has no status")
    for name in _LABELS:
        fix[name] = label(fix.get(name), name)
    for name in _NUMBERS:
        fix[name] = None if fix.get(name) is None else number(fix[name], name)
    if fix["status"] == "ok" and fix["x_m"] is not None:
        cov_m2 = fix.get("cov_m2")
        if None in (fix["time_s"], fix["y_m"], fix["age_s"]) or not isinstance(cov_m2, list):
            raise ValueError("its position lacks a time or a covariance")
        xx, xy, yy = (number(value, "cov_m2") for value in cov_m2)
        # A filter would trust a zero variance completely.
        if xx <= 0 or xx * yy <= xy * xy:
            raise ValueError("cov_m2 is not positive definite")
        if fix["heading_rad"] is not None and (fix["heading_var_rad2"] or 0) <= 0:
            raise ValueError("its heading lacks a variance")
    return fix
