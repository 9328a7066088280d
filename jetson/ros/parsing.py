"""Parses the localizer's JSON lines, and checks the numbers and labels that the nodes are given."""

import collections
import json

MYPY = False
if MYPY:
    from typing import Any, Optional  # noqa: F401

_TEXT = type(json.loads('"text"'))  # unicode on Python 2.7
_STATUSES = ["ok", "degraded", "stale", "no_fix"]


class FixLine(
    collections.namedtuple(
        "FixLine",
        "status code reason building floor zone motion aps cov_m2 x_m y_m heading_rad "
        "heading_var_rad2 lat_deg lon_deg floor_probability site_floors time_s pose_time_s age_s "
        "latency_ms",
    )
):
    """The fields of a fix that the node uses. docs/formats.md describes them."""

    @property
    def tick_s(self):
        # type: () -> Optional[float]
        """When the fix was made, on the readings' clock. None if it is based on no reading."""
        return None if None in (self.time_s, self.age_s) else self.time_s + self.age_s


BLANK_FIX = FixLine._make([None] * len(FixLine._fields))  # stands in while there is no valid line


def coerce_number(value, name):
    # type: (Any, str) -> float
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not abs(value) < 1e15:
        raise ValueError("{} is not a finite number".format(name))
    return float(value)


def coerce_label(value, name):
    # type: (Any, str) -> Optional[str]
    """Returns the label as text, or None if it is empty. Floor 2 may be given as an integer."""
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, bytes):  # Python 2.7's options and parameters
        value = value.decode("utf-8")
    if value is not None and not isinstance(value, _TEXT):
        raise ValueError("{} is not text".format(name))
    return value or None


def parse_fix(line):
    # type: (bytes) -> FixLine
    """Raises ValueError, or RuntimeError for JSON that is nested too deeply."""
    given = json.loads(line.decode("utf-8"))
    if not isinstance(given, dict) or given.get("status") not in _STATUSES:
        raise ValueError("it has no status")
    fields = {name: given.get(name) for name in FixLine._fields}
    for name, value in fields.items():
        if name in ("status", "code", "reason", "building", "floor", "zone", "motion"):
            fields[name] = coerce_label(value, name)
        elif name not in ("aps", "cov_m2") and value is not None:
            fields[name] = coerce_number(value, name)
    fix = FixLine(**fields)
    if fix.status == "ok" and fix.x_m is not None:
        _check_pose(fix)
    return fix


def _check_pose(fix):
    # type: (FixLine) -> None
    if None in (fix.tick_s, fix.y_m) or not isinstance(fix.cov_m2, list):
        raise ValueError("its position lacks a time or a covariance")
    xx, xy, yy = (coerce_number(value, "cov_m2") for value in fix.cov_m2)
    # A downstream filter would trust a zero variance completely.
    if xx <= 0 or xx * yy <= xy * xy:
        raise ValueError("cov_m2 is not positive definite")
    if fix.heading_rad is not None and (fix.heading_var_rad2 or 0) <= 0:
        raise ValueError("its heading lacks a variance")
