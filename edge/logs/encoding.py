"""The columns of a scan log, and how scans, waypoints and motion become its rows."""

import functools
import re
from typing import Iterator, List, Mapping, Optional
from urllib.parse import unquote

from edge.scan import MOTION, WAYPOINT, Motion, Reading, Scan

MEASUREMENTS = ("rss_dbm", "range_m", "range_std_m", "freq_mhz")
PLACE_COLUMNS = ("x_m", "y_m", "building", "floor")
_LABEL_COLUMNS = (*PLACE_COLUMNS, "run", "device")
COLUMNS = ("time_s", "scan", "kind", "bssid", *MEASUREMENTS, *_LABEL_COLUMNS)
POSE_COLUMNS = ("odom_x_m", "odom_y_m", "odom_yaw_rad")
ODOMETRY = (*POSE_COLUMNS, "odom_frame")  # these follow COLUMNS in a log that has motion
HEADER = (",".join(COLUMNS) + "\n").encode()
MOTION_HEADER = (",".join(COLUMNS + ODOMETRY) + "\n").encode()
Labels = Mapping[str, object]

_NO_READING = [None] * len(("bssid", *MEASUREMENTS))
# A formula, also after a semicolon that a spreadsheet splits at; or text that looks escaped.
_NEEDS_ESCAPE = re.compile(r"""(?:^|;)[ "]*[=+@-]|^'.*%[0-9A-F]{2}""")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


@functools.lru_cache(maxsize=4096)
def escaped(name: str) -> str:
    """Makes a name safe for spreadsheets and terminals: `=1+1` becomes `'%3D1%2B1`.

    A leading apostrophe alone could not be undone, because a name may begin with one.
    """
    if name.isprintable() and (_NEGATIVE_NUMBER.fullmatch(name) or not _NEEDS_ESCAPE.search(name)):
        return name
    return "'" + "".join(
        letter
        if letter.isprintable() and letter not in "=+@-;%"
        else "".join(f"%{byte:02X}" for byte in letter.encode(errors="replace"))
        for letter in name
    )


def unescaped(cell: str) -> str:
    """Undoes `escaped`. Text that `escaped` cannot have written is returned unchanged."""
    if not cell.startswith("'"):
        return cell
    name = unquote(cell[1:])
    return name if escaped(name) == cell else cell


def log_rows(
    scan: Scan, number: int, labels: Labels, by_time: Optional[Mapping[float, Labels]] = None
) -> Iterator[List[object]]:
    """A scan as rows under COLUMNS. `by_time` adds labels to each reading, by its time."""
    cells = _label_cells(labels)
    # A scan that heard nothing gets one row without a BSSID.
    for time_s, bssid, *measured in scan.readings or [Reading(scan.time_s, "")]:
        if by_time:
            cells = _label_cells({**labels, **by_time[time_s]})
        yield [time_s, number, scan.kind, escaped(bssid), *measured, *cells]


def waypoint_cells(time_s: float, labels: Labels) -> List[object]:
    """A row under COLUMNS."""
    return [time_s, None, WAYPOINT, *_NO_READING, *_label_cells(labels)]


def motion_row(motion: Motion, labels: Labels) -> List[object]:
    """A row under COLUMNS and ODOMETRY."""
    time_s, *pose = motion
    return [time_s, None, MOTION, *_NO_READING, *_label_cells(labels), *pose]


def _label_cells(labels: Labels) -> List[object]:
    cells = map(labels.get, _LABEL_COLUMNS)
    return [escaped(cell) if isinstance(cell, str) else cell for cell in cells]
