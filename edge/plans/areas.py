"""Reads a floor's areas from the polygons of a GeoJSON file, as docs/formats.md describes."""

import json
import math
from typing import Any, Dict, Iterator, List, NamedTuple, Optional

import numpy as np

from edge.errors import InputError
from edge.plans.file import MAX_COORDINATE_M, read_whole

MAX_FILE_BYTES = 32 * 2**20
MAX_POLYGONS, MAX_POINTS = 20_000, 500_000
MAX_NAME_CHARACTERS = 500  # a bundle repeats the name for each part of a multipolygon
# A GIS may save a truth value as text or as a number.
_WALKABLE = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Area(NamedTuple):
    """One polygon. A multipolygon becomes several areas."""

    rings: List[np.ndarray]  # each [point, 2]; the outline, and then its holes
    walkable: Optional[bool]
    name: Optional[str] = None


def read_areas(path: str, in_degrees: bool) -> List[Area]:
    """The points are not converted, so they are x and y, or longitude and latitude."""
    features = read_collection(path)["features"]
    areas = [area for parts in feature_areas(path, features, in_degrees) for area in parts]
    if features and not areas:
        raise InputError(f"{path}: has no polygon; areas must be polygons, not lines or points")
    return areas


def read_collection(path: str) -> Dict[str, Any]:
    """Parses the file. A lone feature or geometry is wrapped in a collection."""
    try:
        document = json.loads(read_whole(path, MAX_FILE_BYTES))
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not text in UTF-8; save it as GeoJSON in UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not GeoJSON: {error}") from None
    if isinstance(document, dict) and "features" not in document:
        bare = {"type": "Feature", "properties": document.get("properties"), "geometry": document}
        document = {"features": [document if "geometry" in document else bare]}
    if not isinstance(document, dict) or not isinstance(document["features"], list):
        raise InputError(f"{path}: is not GeoJSON: it must be an object with a list of features")
    return document


def feature_areas(path: str, features: List[Any], in_degrees: bool) -> List[List[Area]]:
    """Checks the features, and returns a list of polygons for each."""
    areas: List[List[Area]] = []
    polygons = points = 0
    for number, feature in enumerate(features, 1):
        named = ""  # for messages
        areas.append([])
        try:
            properties = _properties(feature)
            named = f" ({properties['name']!r:.40})" if properties.get("name") else ""
            for polygon in _polygons(feature.get("geometry", feature)):
                rings = [_ring(ring, in_degrees) for ring in polygon]
                walkable = _walkable(properties.get("walkable"))
                areas[-1].append(Area(rings, walkable, _name(properties.get("name"))))
                polygons, points = polygons + 1, points + sum(map(len, rings))
                if polygons > MAX_POLYGONS or points > MAX_POINTS:
                    raise InputError(
                        f"the file is over the limit of {MAX_POLYGONS:,} polygons or "
                        f"{MAX_POINTS:,} points; simplify it"
                    )
        except InputError as error:
            raise InputError(f"{path}: feature {number}{named}: {error}") from None
    return areas


def is_point(value: Any) -> bool:
    """Whether the value is a list that starts with x and y."""
    xy = value[:2] if isinstance(value, list) else []
    return sum(type(one) in (int, float) and abs(one) < MAX_COORDINATE_M for one in xy) == 2


def _properties(feature: Any) -> Any:
    properties = (feature.get("properties") or {}) if isinstance(feature, dict) else None
    if not isinstance(properties, dict):
        raise InputError("it must be an object, and so must its properties")
    return {key.strip().lower(): value for key, value in properties.items()}


def _polygons(geometry: Any) -> Iterator[List[Any]]:
    """Yields each polygon's rings, and skips other kinds of geometry."""
    stack = [geometry]
    while stack:
        one = stack.pop()
        if one is None:
            continue
        if not isinstance(one, dict) or not isinstance(one.get("type"), str):
            raise InputError("its geometry must be an object with a type")
        kind = one["type"].lower()
        if kind == "geometrycollection":
            stack += _as_list(one.get("geometries"))
        elif kind in ("polygon", "multipolygon"):
            parts = _as_list(one.get("coordinates"))
            yield from filter(None, map(_as_list, [parts] if kind == "polygon" else parts))


def _as_list(value: Any) -> List[Any]:
    if not isinstance(value, list):
        raise InputError("its geometry lacks a list where GeoJSON has one")
    return value


def _ring(points: Any, in_degrees: bool) -> np.ndarray:
    """Drops any height after x and y. The ring need not repeat its first point."""
    try:
        ring = np.array([point[:2] for point in points])
    except (TypeError, ValueError, KeyError):
        ring = np.zeros(0)
    if ring.dtype.kind not in "if" or ring.shape[1:] != (2,) or len(ring) < 3:
        raise InputError("each ring must be a list of three or more points, each [x, y] in numbers")
    if not (abs(ring) < MAX_COORDINATE_M).all():
        raise InputError(f"its coordinates must be numbers under {MAX_COORDINATE_M:g}")
    if in_degrees and (abs(ring) > (180, 90)).any():
        raise InputError(
            "its coordinates are not a longitude and then a latitude; save the file in WGS 84, "
            'or add "areas_unit": "m" to its plan if they are the floor\'s x and y'
        )
    return ring.astype(float)


def _name(value: Any) -> Optional[str]:
    """Accepts only text or a number. A GIS may save room 12 as 12.0, and no name as NaN."""
    if isinstance(value, float) and math.isfinite(value):
        value = f"{value:.15g}"
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        return None
    name = str(value).strip()
    if len(name) > MAX_NAME_CHARACTERS:
        raise InputError(f"its name is over {MAX_NAME_CHARACTERS} characters; shorten it")
    return name.encode(errors="replace").decode() or None  # JSON allows half a surrogate pair


def _walkable(value: Any) -> Optional[bool]:
    if value is None or value == "":
        return None
    word = f"{value:g}" if isinstance(value, float) else str(value).strip().lower()
    if word not in _WALKABLE:
        raise InputError(f"walkable must be true or false, not {value!r:.40}")
    return _WALKABLE[word]
