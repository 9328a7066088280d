"""Writes a track as CSV or as GeoJSON, while its rows come."""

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
from edge.files import SURVEY, check_output, replacing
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
# Vertices are at least so far apart, since GDAL refuses a feature with a few hundred thousand.
_VERTEX_M, _VERTEX_S = 0.1, 0.5


def check_track_output(path: str, bundle: Bundle, inputs: Sequence[str]) -> None:
    if not path.lower().endswith((".csv", ".geojson")):
        raise InputError(f"{path}: a track is written as CSV or GeoJSON; name it .csv or .geojson")
    check_output(path, *inputs, may_be=SURVEY if _is_track(path) else "")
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
    """Or an empty file, in which there is nothing to lose."""
    start = (_COLLECTION if _is_geojson(path) else _HEADER).encode()
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return stream.read(len(start)) in (start, b"")
    return False


def write_track(path: str, rows: Iterable[TrackRow], say: Say) -> None:
    """The file appears only once it is whole."""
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
    place = [_decimal(value, 3) for value in (row.time_s, fix.x_m, fix.y_m)]
    cov_m2 = [_decimal(value, 5) for value in fix.cov_m2 or (None, None, None)]
    degrees = _decimal(fix.lat_deg, 8), _decimal(fix.lon_deg, 8)
    trust = fix.status, fix.code, row.segment
    return [run, *place, building, floor, zone, *cov_m2, *degrees, *trust, log]


def _decimal(value: Optional[float], places: int) -> str:
    return "" if value is None else f"{value:.{places}f}"


class _Feature:
    """One run on one floor."""

    def __init__(self, first: TrackRow) -> None:
        self._first = self._last = first
        self._rows = self._ok = 0
        self.lines: List[array.array[float]] = []  # longitudes and latitudes in turn
        self._drawn = first  # the newest vertex that stays

    def add(self, row: TrackRow) -> None:
        fix, last, self._last = row.fix, self._last, row
        self._rows, self._ok = self._rows + 1, self._ok + (fix.status == OK)
        if fix.lon_deg is None or fix.lat_deg is None:
            return
        vertex = fix.lon_deg, fix.lat_deg
        # RFC 7946 has a line cut at the antimeridian.
        if (
            not self.lines
            or row.segment != last.segment
            or abs(vertex[0] - self.lines[-1][-2]) > 180
        ):
            # A line has two vertices at least, so that of one point has it twice.
            self.lines.append(array.array("d", 2 * vertex))
            self._drawn = row
            return
        if (
            _apart_m(self._drawn, last) >= _VERTEX_M
            and last.time_s - self._drawn.time_s >= _VERTEX_S
        ):
            self.lines[-1].extend(vertex)
            self._drawn = last
        self.lines[-1][-2], self.lines[-1][-1] = vertex

    def write(self, write: Callable[[str], object]) -> None:
        first, last = self._first, self._last
        properties = {
            "run": first.fix.run,
            "building": first.fix.building,
            "floor": first.fix.floor,
            "start_s": round(first.time_s, 3),
            "end_s": round(last.time_s, 3),
            "start": _date(first.time_s),
            "end": _date(last.time_s),
            "ok_share": round(self._ok / self._rows, 3),
            "log": first.log,
        }
        # A GIS takes a part of no length for invalid, so one is kept only if there is no other.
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
        write(
            f'{{"type": "Feature", "properties": {json.dumps(properties)}, "geometry": {geometry}}}'
        )


def _apart_m(one: TrackRow, other: TrackRow) -> float:
    old, new = one.fix, other.fix
    return math.hypot((new.x_m or 0) - (old.x_m or 0), (new.y_m or 0) - (old.y_m or 0))


def _date(time_s: float) -> Optional[str]:
    """If the log's clock is the calendar's."""
    dated = EPOCH_S[0] < time_s < EPOCH_S[1]
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time_s)) if dated else None


def _write_geojson(write: Callable[[str], object], rows: Iterable[TrackRow], say: Say) -> None:
    write(_COLLECTION)
    separator = "\n"
    undrawn: Dict[Floor, None] = {}
    for _, run in itertools.groupby(rows, lambda row: row.fix.run):
        features: Dict[Floor, _Feature] = {}
        for row in run:
            floor = Floor(row.fix.building, row.fix.floor)
            if floor not in features:
                features[floor] = _Feature(row)
            features[floor].add(row)
        for floor, feature in features.items():
            write(separator)
            feature.write(write)
            separator = ",\n"
            if not feature.lines:
                undrawn[floor] = None
    write("\n]}\n")
    if undrawn:
        names = shortened(list(undrawn))
        say(f"These floors have no georeference, and so no line; a .csv has them: {names}")
