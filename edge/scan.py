"""What a radio hears, and which of it can be believed."""

import functools
import re
from typing import NamedTuple, Optional, Sequence, Union

import numpy as np

RANGE = "range_m"
RSS = "rss_dbm"

# What an absent AP means: after FULL it was not heard; otherwise it may not have been asked.
FULL = "full"
PARTIAL = "partial"
RANGING = "ranging"
KINDS = (FULL, PARTIAL, RANGING)
WAYPOINT = "waypoint"  # in a log, a row that is no scan: it says where a walker was
MOTION = "motion"  # and one that holds a Motion

ENU = "enu"
MAX_ODOMETRY = 1e9  # metres or radians

# Open intervals. Drivers report 0 dBm and -127 dBm for "unknown". An uncalibrated FTM pair reads
# several metres short, so a negative range is a real measurement.
MIN_RSS_DBM, MAX_RSS_DBM = -120.0, 0.0
MIN_RANGE_M, MAX_RANGE_M = -15.0, 300.0

ADDRESS_PATTERN = (
    r"(?:[0-9a-f]{2}[:.-]){5}[0-9a-f]{2}|(?:[0-9a-f]{4}[.-]){2}[0-9a-f]{4}|[0-9a-f]{12}"
)
_ADDRESS, _PLAIN_ADDRESS = (
    re.compile(ADDRESS_PATTERN),
    re.compile(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}"),
)
# No sweep takes longer, so an older entry comes from a cache and from somewhere else.
MAX_SWEEP_S = 10.0
MAX_READINGS = 1024  # that are used of one scan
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
    """The device's pose in a frame of its own, which drifts. Wheels and steps both reduce to it."""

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
    """Stands in for RSS where a radio reports ranges alone, so that they can name a floor."""
    return -40 - 30 * np.log10(np.maximum(range_m, 1.0))
