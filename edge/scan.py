"""Readings, scans and motion, with the limits of sane values and the spelling of AP names."""

import functools
import re
from typing import NamedTuple, Optional, Sequence, Union

import numpy as np

RANGE = "range_m"
RSS = "rss_dbm"

# The kinds of scan. An AP that a FULL scan lacks was not heard; others may not have asked for it.
FULL = "full"
PARTIAL = "partial"
RANGING = "ranging"
KINDS = (FULL, PARTIAL, RANGING)
WAYPOINT = "waypoint"  # the kind of a log's row that says where a walker was
MOTION = "motion"  # the kind of a log's row that holds a Motion

ENU = "enu"  # east, north, up
MAX_ODOMETRY = 1e9  # metres or radians

# Sane values lie strictly between these. Drivers report 0 dBm and -127 dBm for "unknown". An
# uncalibrated FTM pair can read several metres short, so a negative range is a real measurement.
MIN_RSS_DBM, MAX_RSS_DBM = -120.0, 0.0
MIN_RANGE_M, MAX_RANGE_M = -15.0, 300.0

ADDRESS_PATTERN = (
    r"(?:[0-9a-f]{2}[:.-]){5}[0-9a-f]{2}|(?:[0-9a-f]{4}[.-]){2}[0-9a-f]{4}|[0-9a-f]{12}"
)
_ADDRESS = re.compile(ADDRESS_PATTERN)
_PLAIN_ADDRESS = re.compile(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}")
# No sweep takes longer, so an older reading is cached, and was taken somewhere else.
MAX_SWEEP_S = 10.0
MAX_READINGS = 1024  # the estimator uses at most this many readings of one scan
SANE = {RSS: (MIN_RSS_DBM, MAX_RSS_DBM), RANGE: (MIN_RANGE_M, MAX_RANGE_M)}


class Reading(NamedTuple):
    """One AP's measurement. A failed ranging attempt has neither RSS nor range."""

    time_s: float  # when it was measured, on the radio's clock; a cached reading keeps its time
    bssid: str
    rss_dbm: Optional[float] = None
    range_m: Optional[float] = None
    range_std_m: Optional[float] = None
    freq_mhz: Optional[float] = None


class Scan(NamedTuple):
    """The readings of one sweep or burst."""

    time_s: float  # of its newest reading, or of its end if it heard nothing
    kind: str
    readings: Sequence[Reading]
    duration_s: Optional[float] = None  # how long the radio took, if it knows


class Motion(NamedTuple):
    """The device's pose in a frame of its own, which drifts. It comes from wheels or steps."""

    time_s: float  # on the readings' clock
    x_m: float
    y_m: float
    yaw_rad: float
    frame: Optional[str] = None  # ENU if a compass put x to magnetic east


Event = Union[Scan, Motion]


def is_address(name: str) -> bool:
    return _ADDRESS.fullmatch(name.strip().lower()) is not None


@functools.lru_cache(maxsize=16384)
def ap_key(name: str) -> str:
    """The form in which AP names are compared: lower case, and addresses with colons."""
    key = name.strip().lower()
    if _PLAIN_ADDRESS.fullmatch(key) or not _ADDRESS.fullmatch(key):
        return key
    return ":".join(re.findall("[0-9a-f]{2}", re.sub("[:.-]", "", key)))


def retimed(scan: Scan, time_s: float) -> Scan:
    """The same readings, as if measured at another time."""
    return scan._replace(time_s=time_s, readings=[r._replace(time_s=time_s) for r in scan.readings])


def rss_from_range_dbm(range_m: Union[float, np.ndarray]) -> np.ndarray:
    """Makes up a level from a range, so that a radio that reports no RSS can name a floor."""
    return -40 - 30 * np.log10(np.maximum(range_m, 1.0))
