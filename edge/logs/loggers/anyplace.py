"""Anyplace's rss-log: Unix ms, latitude, longitude, heading, BSSID, dBm, floor and building."""

import re
from typing import Iterator

from edge.logs.cells import whole_label
from edge.logs.loggers.records import (
    NOWHERE,
    Heard,
    Line,
    Recording,
    label,
    numbered_lines,
    whole_lines,
)
from edge.scan import ADDRESS_PATTERN
from edge.site import Place

FIRST_LINE = re.compile(rf"\d{{12,13}}(,?[ \t]+\S+){{3}},?[ \t]+({ADDRESS_PATTERN}),?\s", re.I)
_BETWEEN = re.compile(r",?[ \t]+")


def recordings(path: str, labels: bool) -> Iterator[Recording]:
    heard = []
    texts = ((number, text.lstrip()) for number, text in numbered_lines(path))
    lines = (Line(n, _BETWEEN.split(text)) for n, text in texts if text[:1] not in ("#", ""))
    for line in whole_lines(lines, -1):
        time_ms, rss_dbm = line.numbers(path, 0, 5)
        place = NOWHERE
        if labels:
            lat_deg, lon_deg = line.numbers(path, 1, 2)
            names = [whole_label(label(path, line, text)) for text in line.fields[6:8]]
            place = Place(lon_deg, lat_deg, *names)
        time_s, bssid = time_ms / 1000, label(path, line, line.fields[4])
        heard.append(Heard(line.number, time_s, time_s, bssid, rss_dbm, place=place))
    yield Recording("", "", heard, [])
