"""Traces of the Indoor Location Competition 2.0: Unix ms, a type and values, between tabs."""

import re
from datetime import datetime, timedelta
from typing import Dict, Iterator, List

from edge.logs.loggers import records
from edge.logs.loggers.records import AppReading, AppWaypoint, Line, Recording, SensorLines
from edge.motion.samples import ACCELEROMETER, GYROSCOPE, ROTATION_VECTOR
from edge.site import Place

FIRST_LINE = re.compile(r"\d+\tTYPE_[A-Z]")
IN_DEGREES = False
_SENSORS = {
    "TYPE_ACCELEROMETER": ACCELEROMETER,
    "TYPE_GYROSCOPE": GYROSCOPE,
    "TYPE_ROTATION_VECTOR": ROTATION_VECTOR,
}
_RECORD_START = re.compile(r"(?<=.)(\d{13}\tTYPE_[A-Z])")


class _TraceLines:
    """The lines of one recording."""

    def __init__(self) -> None:
        self.header: Dict[str, str] = {}
        self.lines: List[Line] = []  # of Wi-Fi readings and waypoints
        self.sensors = {tag: SensorLines(0, 2, 3, 4) for tag in _SENSORS}


def recordings(path: str, labels: bool) -> Iterator[Recording]:
    for index, trace in enumerate(_traces(path)):
        header, readings, waypoints = trace.header, [], []
        for line in records.whole_lines(trace.lines, tag_at=1):
            if line.fields[1] == "TYPE_WIFI":
                readings.append(_reading(line))
            elif labels and line.fields[1] == "TYPE_WAYPOINT":
                time_ms, x_m, y_m = line.numbers(0, 2, 3)
                place = Place(x_m, y_m, header.get("FloorName"))
                waypoints.append(AppWaypoint(line.number, time_ms / 1000, place))
        run = _run_name(header.get("startTime", "")) + (f"-{index}" if index else "")
        device = " ".join(filter(None, (header.get("Brand"), header.get("Model"))))
        tables = {
            _SENSORS[tag]: lines.table() / (1000, 1, 1, 1)  # the time is in ms
            for tag, lines in trace.sensors.items()
        }
        yield Recording(run, device, readings, waypoints, records.merged_samples(run, tables))


def _reading(line: Line) -> AppReading:
    """Counts fields from the right, since an SSID may hold tabs."""
    if len(line.fields) < 7:
        raise line.error("expected SSID, BSSID, dBm, MHz and the time last seen")
    time_ms, rss_dbm, freq_mhz, seen_ms = line.numbers(0, -3, -2, -1)
    seen_s, bssid = (seen_ms or time_ms) / 1000, line.name(line.fields[-4])
    return AppReading(line.number, time_ms / 1000, seen_s, bssid, rss_dbm, freq_mhz)


def _traces(path: str) -> List[_TraceLines]:
    """Splits the file into recordings."""
    traces, has_data = [_TraceLines()], False
    for number, text in enumerate(records.text_lines(path), 1):
        if text.startswith("#"):
            if "startTime:" in text and has_data:
                traces.append(_TraceLines())
                has_data = False
            for key, value in re.findall(r"\b(startTime|FloorName|Brand|Model):([^\t]*)", text):
                traces[-1].header[key] = Line(path, number, []).name(value)
            continue
        # The app sometimes loses the line break between two records.
        has_several = text.count("\tTYPE_") > 1
        for record in _RECORD_START.sub("\n\0\\1", text).split("\0") if has_several else (text,):
            fields = record.split("\t")
            if "\tTYPE_W" in record:
                traces[-1].lines.append(Line(path, number, fields))
                has_data = True
            elif len(fields) > 1 and fields[1] in _SENSORS:
                traces[-1].sensors[fields[1]].add(fields)
                has_data = True
    return traces


def _run_name(start_ms: str) -> str:
    """Names the run by its date, as `LogWriter` does, so that `train` can tell the newest."""
    if not re.fullmatch(r"[0-9]{13}", start_ms):
        return ""
    return f"{datetime(1970, 1, 1) + timedelta(milliseconds=int(start_ms)):%Y%m%dT%H%M%SZ}"
