"""Logs of GetSensorData, the IPIN competition's app: tagged lines with semicolons."""

import math
import re
from typing import Iterator, List, Tuple

import numpy as np

from edge.logs.cells import whole_label
from edge.logs.loggers.records import (
    Heard,
    Line,
    Recording,
    Waypoint,
    label,
    numbered_lines,
    whole_lines,
)
from edge.logs.loggers.sensors import SensorLines, in_time_order
from edge.motion.samples import ACCELEROMETER, GYROSCOPE, ROTATION_VECTOR
from edge.scan import MAX_SWEEP_S
from edge.site import Place

FIRST_LINE = re.compile(r"[A-Z]{3}[A-Z4]; *-?\d+(\.\d+)?;")
# Each sensor, and the first of its three fields.
_SENSORS = {"ACCE": (ACCELEROMETER, 3), "GYRO": (GYROSCOPE, 3), "AHRS": (ROTATION_VECTOR, 6)}
_MAX_USUAL_AGE_S = 300.0  # no phone keeps most of its cache so long
_MAX_JITTER_S = 1.0


class _Log:
    """What is read of one log's lines."""

    def __init__(self) -> None:
        self.phone: List[str] = []  # its maker and model
        self.lines: List[Line] = []  # of Wi-Fi and marks
        self.sensors = {t: SensorLines(1, 2, at, at + 1, at + 2) for t, (_, at) in _SENSORS.items()}


def recordings(path: str, labels: bool) -> Iterator[Recording]:
    for index, log in enumerate(_logs(path, ("WIFI;", "POSI;") if labels else ("WIFI;",))):
        run, lines = str(index or ""), list(whole_lines(log.lines, 0))
        heard = [_heard(path, line) for line in lines if line.fields[0] == "WIFI"]
        marks = [line for line in lines if line.fields[0] == "POSI"]
        # The app writes zeros at each mark, for the surveyor to fill in afterwards.
        waypoints = [_waypoint(path, line) for line in marks if any(line.numbers(path, 3, 4))]
        if marks and not waypoints:
            raise marks[0].error(path, "every POSI is at 0, 0; fill in latitudes and longitudes")
        tables = {_SENSORS[tag][0]: _evenly_timed(one.table()) for tag, one in log.sensors.items()}
        samples = in_time_order(run, tables)
        yield Recording(run, " ".join(log.phone), _on_the_app_clock(heard), waypoints, samples)


def _heard(path: str, line: Line) -> Heard:
    """From the right, since an SSID may hold semicolons. Older logs have no MHz."""
    if len(line.fields) < 6:
        raise line.error(path, "expected two times, SSID, BSSID and dBm")
    has_mhz = len(line.fields) > 6 and re.fullmatch(r"\d{1,5}", line.fields[-2].strip())
    delivered_s, stamp_s, rss_dbm = line.numbers(path, 1, 2, -1)
    bssid = label(path, line, line.fields[-3 if has_mhz else -2])
    freq_mhz = line.numbers(path, -2)[0] if has_mhz else math.nan
    return Heard(line.number, delivered_s, stamp_s, bssid, rss_dbm, freq_mhz)


def _waypoint(path: str, line: Line) -> Waypoint:
    time_s, lat_deg, lon_deg = line.numbers(path, 1, 3, 4)
    names = [whole_label(label(path, line, text)) for text in line.fields[5:7]]
    return Waypoint(line.number, time_s, Place(lon_deg, lat_deg, *names))


def _on_the_app_clock(heard: List[Heard]) -> List[Heard]:
    """Stamps count from boot. The reading that came soonest so far ties them to the app's clock."""
    if not heard:
        return heard
    heard = sorted(heard, key=lambda one: one.delivered_s)
    delivered_s, stamp_s = np.array([(one.delivered_s, one.seen_s) for one in heard]).T
    _, starts, scan = np.unique(delivered_s, return_index=True, return_inverse=True)
    lag_s = delivered_s - stamp_s
    age_s = lag_s - np.minimum.accumulate(np.minimum.reduceat(lag_s, starts))[scan]
    newest_s = np.minimum.reduceat(age_s, starts)
    # Old phones give no stamp, or each AP's own clock.
    if (
        not np.ptp(stamp_s)
        or np.median(newest_s) > MAX_SWEEP_S
        or np.median(age_s) > _MAX_USUAL_AGE_S
    ):
        age_s[:] = 0
    seen_s = (delivered_s - age_s).round(6).tolist()
    return [one._replace(seen_s=time_s) for one, time_s in zip(heard, seen_s)]


def _evenly_timed(table: np.ndarray) -> np.ndarray:
    """One time in place of two: the sensor's own stamps are even, but the app's come in bunches."""
    if len(table):
        app_s, even_s = table[:, 0], table[:, 1] + np.median(table[:, 0] - table[:, 1])
        table[:, 1] = np.where(np.abs(even_s - app_s) < _MAX_JITTER_S, even_s, app_s).round(6)
    return table[:, 1:]


def _logs(path: str, tags: Tuple[str, ...]) -> List[_Log]:
    """With the sensors' lines, and those with these tags."""
    logs, begun = [_Log()], False
    for number, text in numbered_lines(path):
        if text.startswith("%"):
            if begun and "LogFile created" in text:
                logs.append(_Log())
            phone = re.match(r"%\s*(?:Manufacturer|Model):(.*)", text)
            if phone and not logs[-1].lines and len(logs[-1].phone) < 2:
                logs[-1].phone.append(label(path, Line(number, []), phone.group(1)))
        elif text.strip():
            begun = True
            if text[:4] in _SENSORS:
                logs[-1].sensors[text[:4]].add(text.split(";"))
            elif text.startswith(tags):
                logs[-1].lines.append(Line(number, text.split(";")))
    return logs
