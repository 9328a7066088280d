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
from edge.motion.samples import ACCELEROMETER, GYROSCOPE, ROTATION_VECTOR, InertialSample
from edge.site import Place

FIRST_LINE = re.compile(r"\d+\tTYPE_[A-Z]")
_WIFI, _WAYPOINT = "TYPE_WIFI", "TYPE_WAYPOINT"
_SENSORS = {
    "TYPE_ACCELEROMETER": ACCELEROMETER,
    "TYPE_GYROSCOPE": GYROSCOPE,
    "TYPE_ROTATION_VECTOR": ROTATION_VECTOR,
}
_RECORD_START = re.compile(r"(?<=.)(\d{13}\tTYPE_[A-Z])")


def recordings(path: str, labels: bool) -> Iterator[Recording]:
    for run, header, lines in _walks(path, "\tTYPE_W"):
        device = " ".join(filter(None, (header.get("Brand"), header.get("Model"))))
        walk = Recording(run, device, [], [])
        for line in lines:
            if line.fields[1] == _WIFI:
                if len(line.fields) < 7:
                    raise line.error(path, "expected SSID, BSSID, dBm, MHz and the time last seen")
                # From the right, since an SSID may hold tabs.
                time_ms, rss_dbm, freq_mhz, seen_ms = line.numbers(path, 0, -3, -2, -1)
                times_s = time_ms / 1000, (seen_ms or time_ms) / 1000
                bssid = label(path, line, line.fields[-4])
                walk.heard.append(Heard(line.number, *times_s, bssid, rss_dbm, freq_mhz))
            elif labels and line.fields[1] == _WAYPOINT:
                time_ms, x_m, y_m = line.numbers(path, 0, 2, 3)
                place = Place(x_m, y_m, header.get("FloorName"))
                walk.waypoints.append(Waypoint(line.number, time_ms / 1000, place))
        yield walk


def inertial_samples(path: str) -> Iterator[InertialSample]:
    for run, _, lines in _walks(path, "\tTYPE_"):
        samples = []
        for line in lines:
            if line.fields[1] in _SENSORS:
                time_ms, *values = line.numbers(path, 0, 2, 3, 4)
                samples.append(
                    InertialSample(run, time_ms / 1000, _SENSORS[line.fields[1]], values)
                )
        yield from sorted(samples)


def _walks(path: str, wanted: str) -> Iterator[Tuple[str, Dict[str, str], Iterator[Line]]]:
    """Each walk's name, its header, and the lines that hold `wanted`."""
    walks: List[Tuple[Dict[str, str], List[Line]]] = [({}, [])]
    for number, text in numbered_lines(path):
        if text.startswith("#"):
            if "startTime:" in text and walks[-1][1]:
                walks.append(({}, []))
            line = Line(number, [])
            for key, value in re.findall(r"\b(startTime|FloorName|Brand|Model):([^\t]*)", text):
                walks[-1][0][key] = label(path, line, value)
        elif wanted in text:
            # The logger sometimes loses the break between two lines.
            glued = text.count("\tTYPE_") > 1
            for one in _RECORD_START.sub("\n\0\\1", text).split("\0") if glued else [text]:
                walks[-1][1].append(Line(number, one.split("\t")))
    for index, (header, lines) in enumerate(walks):
        name = _dated(header.get("startTime", "")) + f"-{index}" * bool(index)
        yield name, header, (line for line in whole_lines(lines, 1) if len(line.fields) > 1)


def _dated(start_ms: str) -> str:
    """Named as our own runs are, so that `train` can tell the newest."""
    if not re.fullmatch(r"[0-9]{13}", start_ms):
        return ""
    return f"{datetime(1970, 1, 1) + timedelta(milliseconds=int(start_ms)):%Y%m%dT%H%M%SZ}"
