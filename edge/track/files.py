"""Writes a track as CSV or as GeoJSON, without holding all of its rows in memory."""

import array
import codecs
import contextlib
import csv
import itertools
import json
import math
import os
import time
from typing import Callable, Dict, Iterable, List, Optional, Sequence

from edge.bundle.archive import Bundle
from edge.errors import InputError, Say
from edge.files import SURVEY_FILE, check_output, replacing
from edge.fix import OK
from edge.logs.encoding import escaped
from edge.logs.times import EPOCH_S
from edge.report_text import shortened
from edge.site import Floor
from edge.track.rows import TrackRow

_HEADER = (
    "run,time_s,x_m,y_m,building,floor,zone,cov_xx_m2,cov_xy_m2,cov_yy_m2,lat_deg,lon_deg,"
    "status,code,segment,log\n"
)
_COLLECTION = '{"type": "FeatureCollection", "name": "track", "features": ['
# The least distance and time between vertices. GDAL refuses a feature with a few hundred thousand.
_VERTEX_M, _VERTEX_S = 0.1, 0.5


def check_track_output(path: str, bundle: Bundle, inputs: Sequence[str]) -> None:
    """Refuses a path of the wrong kind, or one that would overwrite anything but a track."""
    if not path.lower().endswith((".csv", ".geojson")):
        raise InputError(f"{path}: a track is written as CSV or GeoJSON; name it .csv or .geojson")
    # A track's columns look like a survey's, which `check_output` would otherwise protect.
    check_output(path, *inputs, may_be=SURVEY_FILE if _is_track(path) else "")
    if _is_geojson(path) and not any(bundle.georeferences):
        raise InputError(
            f"{path}: GeoJSON holds longitudes and latitudes, and this site has no georeference; "
            "write a .csv, or give the plans control points in degrees"
        )
    if _is_geojson(path) and os.path.exists(path) and not _is_track(path):
        raise InputError(f"{path}: exists and may hold a plan's areas, so it is not overwritten")


def _is_geojson(path: str) -> bool:
    return path.lower().endswith(".geojson")


def _is_track(path: str) -> bool:
    """Whether the file is an earlier track or is empty, so that it may be overwritten."""
    start = (_COLLECTION if _is_geojson(path) else _HEADER).encode()
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return stream.read(len(start)) in (start, b"")
    return False


def write_track(path: str, rows: Iterable[TrackRow], say: Say) -> None:
    """The file appears only once it is complete."""
    with replacing(path) as stream:
        text = codecs.getwriter("utf-8")(stream, "replace")
        if _is_geojson(path):
            _write_geojson(text.write, rows, say)
        else:
            text.write(_HEADER)
            csv.writer(text, lineterminator="\n").writerows(map(_cells, rows))


def _cells(row: TrackRow) -> List[object]:
    fix = row.fix
    run, building, floor, zone, log = (
        name and escaped(name) for name in (fix.run, fix.building, fix.floor, fix.zone, row.log)
    )
    time_s, x_m, y_m = (_decimal(value, 3) for value in (row.time_s, fix.x_m, fix.y_m))
    cov_m2 = [_decimal(value, 5) for value in fix.cov_m2 or (None, None, None)]
    degrees = _decimal(fix.lat_deg, 8), _decimal(fix.lon_deg, 8)
    where = [x_m, y_m, building, floor, zone, *cov_m2, *degrees]
    return [run, time_s, *where, fix.status, fix.code, row.segment, log]


def _decimal(value: Optional[float], places: int) -> str:
    return "" if value is None else f"{value:.{places}f}"


class _Feature:
    """Collects the GeoJSON feature of one run on one floor."""

    def __init__(self, first: TrackRow) -> None:
        self._first = self._last = first
        self._rows = self._ok_rows = 0
        # A line holds longitudes and latitudes in turn. Its last vertex moves with each new row,
        # until it is far enough from the vertex before it to stay.
        self.lines: List[array.array[float]] = []
        self._kept = first  # the row of the newest vertex that stays

    def add(self, row: TrackRow) -> None:
        fix, previous = row.fix, self._last
        self._last = row
        self._rows += 1
        self._ok_rows += fix.status == OK
        if fix.lon_deg is None or fix.lat_deg is None:
            return
        vertex = fix.lon_deg, fix.lat_deg
        continues = self.lines and row.segment == previous.segment
        # RFC 7946 asks for a line to be cut at the antimeridian.
        if not continues or abs(fix.lon_deg - self.lines[-1][-2]) > 180:
            self.lines.append(array.array("d", [*vertex, *vertex]))  # a line needs two vertices
            self._kept = row
        elif _far_apart(self._kept, previous):
            self.lines[-1].extend(vertex)
            self._kept = previous
        else:
            self.lines[-1][-2:] = array.array("d", vertex)

    def to_json(self) -> str:
        first, last = self._first, self._last
        properties = {
            "run": first.fix.run,
            "building": first.fix.building,
            "floor": first.fix.floor,
            "start_s": round(first.time_s, 3),
            "end_s": round(last.time_s, 3),
            "start": _date(first.time_s),
            "end": _date(last.time_s),
            "ok_share": round(self._ok_rows / self._rows, 3),
            "log": first.log,
        }
        # A GIS treats a line of no length as invalid, so one is kept only if there is no other.
        drawn = [line for line in self.lines if len(line) > 4 or line[:2] != line[2:]]
        lines = [
            ",".join(f"[{lon:.8f},{lat:.8f}]" for lon, lat in zip(line[::2], line[1::2]))
            for line in drawn or self.lines[:1]
        ]
        geometry = "null"
        if len(lines) == 1:
            geometry = f'{{"type": "LineString", "coordinates": [{lines[0]}]}}'
        elif lines:
            geometry = f'{{"type": "MultiLineString", "coordinates": [[{"],[".join(lines)}]]}}'
        members = f'"properties": {json.dumps(properties)}, "geometry": {geometry}'
        return f'{{"type": "Feature", {members}}}'


def _far_apart(earlier: TrackRow, later: TrackRow) -> bool:
    old, new = earlier.fix, later.fix
    apart_m = math.hypot((new.x_m or 0) - (old.x_m or 0), (new.y_m or 0) - (old.y_m or 0))
    return apart_m >= _VERTEX_M and later.time_s - earlier.time_s >= _VERTEX_S


def _date(time_s: float) -> Optional[str]:
    """Returns the time in UTC, or None unless the log's clock counts from 1970."""
    dated = EPOCH_S[0] < time_s < EPOCH_S[1]
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time_s)) if dated else None


def _write_geojson(write: Callable[[str], object], rows: Iterable[TrackRow], say: Say) -> None:
    write(_COLLECTION)
    separator = "\n"
    undrawn: Dict[Floor, None] = {}  # an ordered set
    for _, run in itertools.groupby(rows, lambda row: row.fix.run):
        features: Dict[Floor, _Feature] = {}
        for row in run:
            floor = Floor(row.fix.building, row.fix.floor)
            if floor not in features:
                features[floor] = _Feature(row)
            features[floor].add(row)
        for floor, feature in features.items():
            write(separator + feature.to_json())
            separator = ",\n"
            if not feature.lines:
                undrawn[floor] = None
    write("\n]}\n")
    if undrawn:
        names = shortened(list(undrawn))
        say(f"These floors have no georeference, and so no line; a .csv has them: {names}")
