"""Anyplace's rss-log: Unix ms, latitude, longitude, heading, BSSID, dBm, floor and building."""

import re
from typing import Iterator

from edge.logs.cells import whole_label
from edge.logs.loggers.records import NOWHERE, AppReading, Line, Recording, text_lines, whole_lines
from edge.scan import ADDRESS_PATTERN
from edge.site import Place

FIRST_LINE = re.compile(rf"\d{{12,13}}(,?[ \t]+\S+){{3}},?[ \t]+({ADDRESS_PATTERN}),?\s", re.I)
IN_DEGREES = True
_DELIMITER = re.compile(r",?[ \t]+")


def recordings(path: str, labels: bool) -> Iterator[Recording]:
    lines = (
        Line(path, number, _DELIMITER.split(text))
        for number, text in enumerate(map(str.lstrip, text_lines(path)), 1)
        if text and not text.startswith("#")
    )
    yield Recording("", "", [_reading(line, labels) for line in whole_lines(lines)], [])


def _reading(line: Line, labels: bool) -> AppReading:
    time_ms, rss_dbm = line.numbers(0, 5)
    place = NOWHERE
    if labels:
        lat_deg, lon_deg = line.numbers(1, 2)
        floor_and_building = [whole_label(line.name(text)) for text in line.fields[6:8]]
        place = Place(lon_deg, lat_deg, *floor_and_building)
    time_s, bssid = time_ms / 1000, line.name(line.fields[4])
    return AppReading(line.number, time_s, time_s, bssid, rss_dbm, place=place)
