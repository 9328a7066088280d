"""Logs of GetSensorData, the IPIN competition's app: tagged lines with semicolons."""

import math
import re
from typing import Iterator, List, Tuple

import numpy as np

from edge.logs.cells import whole_label
from edge.logs.loggers import records
from edge.logs.loggers.records import AppReading, AppWaypoint, Line, Recording, SensorLines
from edge.motion.samples import ACCELEROMETER, GYROSCOPE, ROTATION_VECTOR
from edge.scan import MAX_SWEEP_S
from edge.site import Place

FIRST_LINE = re.compile(r"[A-Z]{3}[A-Z4]; *-?\d+(\.\d+)?;")
IN_DEGREES = True
_SENSORS = {"ACCE": ACCELEROMETER, "GYRO": GYROSCOPE, "AHRS": ROTATION_VECTOR}
# The positions of the app's time, the sensor's time, and x, y and z.
_FIELDS = {"ACCE": (1, 2, 3, 4, 5), "GYRO": (1, 2, 3, 4, 5), "AHRS": (1, 2, 6, 7, 8)}
_MAX_USUAL_AGE_S = 300.0  # no phone keeps most of its cached readings for longer
_MAX_JITTER_S = 1.0


class _GetSensorDataLines:
    """The lines of one recording."""

    def __init__(self) -> None:
        self.phone: List[str] = []  # its maker and model
        self.lines: List[Line] = []  # of Wi-Fi readings and waypoints
        self.sensors = {tag: SensorLines(*fields) for tag, fields in _FIELDS.items()}


def recordings(path: str, labels: bool) -> Iterator[Recording]:
    for index, section in enumerate(_sections(path, ("WIFI;", "POSI;") if labels else ("WIFI;",))):
        run, lines = str(index or ""), list(records.whole_lines(section.lines, tag_at=0))
        readings = _on_app_clock([_reading(line) for line in lines if line.fields[0] == "WIFI"])
        marks = [line for line in lines if line.fields[0] == "POSI"]
        # The app writes zeros at each mark, for the surveyor to fill in afterwards.
        waypoints = [_waypoint(line) for line in marks if any(line.numbers(3, 4))]
        if marks and not waypoints:
            raise marks[0].error("every POSI is at 0, 0; fill in latitudes and longitudes")
        tables = {_SENSORS[tag]: _dejittered(one.table()) for tag, one in section.sensors.items()}
        samples = records.merged_samples(run, tables)
        yield Recording(run, " ".join(section.phone), readings, waypoints, samples)


def _reading(line: Line) -> AppReading:
    """Counts fields from the right, since an SSID may hold semicolons. Older logs have no MHz."""
    if len(line.fields) < 6:
        raise line.error("expected two times, SSID, BSSID and dBm")
    has_mhz = len(line.fields) > 6 and re.fullmatch(r"\d{1,5}", line.fields[-2].strip())
    delivered_s, since_boot_s, rss_dbm = line.numbers(1, 2, -1)
    bssid = line.name(line.fields[-3 if has_mhz else -2])
    freq_mhz = line.numbers(-2)[0] if has_mhz else math.nan
    return AppReading(line.number, delivered_s, since_boot_s, bssid, rss_dbm, freq_mhz)


def _waypoint(line: Line) -> AppWaypoint:
    time_s, lat_deg, lon_deg = line.numbers(1, 3, 4)
    floor_and_building = [whole_label(line.name(text)) for text in line.fields[5:7]]
    return AppWaypoint(line.number, time_s, Place(lon_deg, lat_deg, *floor_and_building))


def _on_app_clock(readings: List[AppReading]) -> List[AppReading]:
    """Moves `seen_s` from time since boot to the app's clock, by the smallest lag seen so far."""
    if not readings:
        return readings
    readings = sorted(readings, key=lambda one: one.delivered_s)
    delivered_s, since_boot_s = np.array([(one.delivered_s, one.seen_s) for one in readings]).T
    _, starts, scan = np.unique(delivered_s, return_index=True, return_inverse=True)
    lag_s = delivered_s - since_boot_s
    age_s = lag_s - np.minimum.accumulate(np.minimum.reduceat(lag_s, starts))[scan]
    newest_age_s = np.minimum.reduceat(age_s, starts)
    # Old phones give a constant, or each AP's own clock. Readings then get their scan's time.
    if (
        not np.ptp(since_boot_s)
        or np.median(newest_age_s) > MAX_SWEEP_S
        or np.median(age_s) > _MAX_USUAL_AGE_S
    ):
        age_s[:] = 0
    seen_s = (delivered_s - age_s).round(6).tolist()
    return [one._replace(seen_s=time_s) for one, time_s in zip(readings, seen_s)]


def _dejittered(table: np.ndarray) -> np.ndarray:
    """Merges the two time columns into one: the sensor's even times, on the app's clock."""
    if len(table):
        app_s, sensor_s = table[:, 0], table[:, 1]
        even_s = sensor_s + np.median(app_s - sensor_s)
        table[:, 1] = np.where(np.abs(even_s - app_s) < _MAX_JITTER_S, even_s, app_s).round(6)
    return table[:, 1:]


def _sections(path: str, tags: Tuple[str, ...]) -> List[_GetSensorDataLines]:
    """Splits the file into recordings. Keeps the sensors' lines, and those with these tags."""
    sections, has_data = [_GetSensorDataLines()], False
    for number, text in enumerate(records.text_lines(path), 1):
        if text.startswith("%"):
            if has_data and "LogFile created" in text:
                sections.append(_GetSensorDataLines())
            phone = re.match(r"%\s*(?:Manufacturer|Model):(.*)", text)
            if phone and not sections[-1].lines and len(sections[-1].phone) < 2:
                sections[-1].phone.append(Line(path, number, []).name(phone.group(1)))
        elif text.strip():
            has_data = True
            if text[:4] in _SENSORS:
                sections[-1].sensors[text[:4]].add(text.split(";"))
            elif text.startswith(tags):
                sections[-1].lines.append(Line(path, number, text.split(";")))
    return sections
