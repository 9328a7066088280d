"""Traces of the Indoor Location Competition 2.0: Unix ms, a type and values, between tabs."""

import re
from datetime import datetime, timedelta
from typing import Dict, Iterator, List, Tuple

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
from edge.site import Place

FIRST_LINE = re.compile(r"\d+\tTYPE_[A-Z]")
_WIFI, _WAYPOINT = "TYPE_WIFI", "TYPE_WAYPOINT"
_SENSORS = {
    "TYPE_ACCELEROMETER": ACCELEROMETER,
    "TYPE_GYROSCOPE": GYROSCOPE,
    "TYPE_ROTATION_VECTOR": ROTATION_VECTOR,
}
_RECORD_START = re.compile(r"(?<=.)(\d{13}\tTYPE_[A-Z])")


class _Walk:
    """What is read of one walk's lines."""

    def __init__(self) -> None:
        self.header: Dict[str, str] = {}
        self.lines: List[Tuple[int, str]] = []  # of Wi-Fi and waypoints, with their numbers
        self.sensors = {tag: SensorLines(0, 2, 3, 4) for tag in _SENSORS}


def recordings(path: str, labels: bool) -> Iterator[Recording]:
    for index, walk in enumerate(_walks(path)):
        header, heard, waypoints = walk.header, [], []
        for line in whole_lines((Line(n, text.split("\t")) for n, text in walk.lines), 1):
            if line.fields[1] == _WIFI:
                heard.append(_heard(path, line))
            elif labels and line.fields[1] == _WAYPOINT:
                time_ms, x_m, y_m = line.numbers(path, 0, 2, 3)
                place = Place(x_m, y_m, header.get("FloorName"))
                waypoints.append(Waypoint(line.number, time_ms / 1000, place))
        run = _dated(header.get("startTime", "")) + f"-{index}" * bool(index)
        device = " ".join(filter(None, (header.get("Brand"), header.get("Model"))))
        tables = {_SENSORS[tag]: one.table() / (1000, 1, 1, 1) for tag, one in walk.sensors.items()}
        yield Recording(run, device, heard, waypoints, in_time_order(run, tables))


def _heard(path: str, line: Line) -> Heard:
    """From the right, since an SSID may hold tabs."""
    if len(line.fields) < 7:
        raise line.error(path, "expected SSID, BSSID, dBm, MHz and the time last seen")
    time_ms, rss_dbm, freq_mhz, seen_ms = line.numbers(path, 0, -3, -2, -1)
    bssid = label(path, line, line.fields[-4])
    return Heard(line.number, time_ms / 1000, (seen_ms or time_ms) / 1000, bssid, rss_dbm, freq_mhz)


def _walks(path: str) -> List[_Walk]:
    walks = [_Walk()]
    walk, begun = walks[0], False
    for number, text in numbered_lines(path):
        if text[0] == "#":
            if "startTime:" in text and begun:
                walk, begun = _Walk(), False
                walks.append(walk)
            for key, value in re.findall(r"\b(startTime|FloorName|Brand|Model):([^\t]*)", text):
                walk.header[key] = label(path, Line(number, []), value)
            continue
        # The logger sometimes loses the break between two lines.
        glued = text.count("\tTYPE_") > 1
        for one in _RECORD_START.sub("\n\0\\1", text).split("\0") if glued else (text,):
            if "\tTYPE_W" in one:
                walk.lines.append((number, one))
                begun = True
                continue
            fields = one.split("\t")
            if len(fields) > 1 and fields[1] in _SENSORS:
                walk.sensors[fields[1]].add(fields)
                begun = True
    return walks


def _dated(start_ms: str) -> str:
    """Named as our own runs are, so that `train` can tell the newest."""
    if not re.fullmatch(r"[0-9]{13}", start_ms):
        return ""
    return f"{datetime(1970, 1, 1) + timedelta(milliseconds=int(start_ms)):%Y%m%dT%H%M%SZ}"
