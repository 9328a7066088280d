"""Scans as the rows of a log, with names that stay text in a spreadsheet and a terminal."""

import functools
import re
from typing import Iterator, List, Mapping, Optional
from urllib.parse import unquote

from edge.scan import MOTION, Motion, Reading, Scan

COLUMNS = (
    "time_s", "scan", "kind", "bssid", "rss_dbm", "range_m", "range_std_m", "freq_mhz",
    "x_m", "y_m", "building", "floor", "run", "device",
)  # fmt: skip
ODOMETRY = ("odom_x_m", "odom_y_m", "odom_yaw_rad", "odom_frame")  # after those, if there is motion
HEADER = (",".join(COLUMNS) + "\n").encode()
MOTION_HEADER = (",".join(COLUMNS + ODOMETRY) + "\n").encode()
Labels = Mapping[str, object]

# A formula, also where a spreadsheet splits at semicolons; or text that already looks escaped.
_NEEDS_ESCAPE = re.compile(r"""(?:^|;)[ "]*[=+@-]|^'.*%[0-9A-F]{2}""")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


@functools.lru_cache(maxsize=4096)
def escaped(name: str) -> str:
    """`=1+1` becomes `'%3D1%2B1`. A bare apostrophe could not be told from a name's own."""
    if name.isprintable() and (_NEGATIVE_NUMBER.fullmatch(name) or not _NEEDS_ESCAPE.search(name)):
        return name
    return "'" + "".join(
        letter
        if letter.isprintable() and letter not in "=+@-;%"
        else "".join(f"%{byte:02X}" for byte in letter.encode(errors="replace"))
        for letter in name
    )


def unescaped(cell: str) -> str:
    """Undoes `escaped`, and leaves alone all that it cannot have written."""
    if not cell.startswith("'"):
        return cell
    name = unquote(cell[1:])
    return name if escaped(name) == cell else cell


def log_rows(
    scan: Scan, number: int, labels: Labels, by_time: Optional[Mapping[float, Labels]] = None
) -> Iterator[List[object]]:
    """A scan as rows under COLUMNS. Labels fill the last six: for all, or by reading's time."""
    cells = _label_cells(labels)
    # A scan that heard nothing is still a scan.
    for time_s, bssid, *measured in scan.readings or [Reading(scan.time_s, "")]:
        if by_time:
            cells = _label_cells({**labels, **by_time[time_s]})
        yield [time_s, number, scan.kind, escaped(bssid), *measured, *cells]


def motion_row(motion: Motion, labels: Labels) -> List[object]:
    """Under COLUMNS and ODOMETRY."""
    return [motion.time_s, None, MOTION, *[None] * 5, *_label_cells(labels), *motion[1:]]


def _label_cells(labels: Labels) -> List[object]:
    cells = map(labels.get, COLUMNS[8:])
    return [escaped(cell) if isinstance(cell, str) else cell for cell in cells]
