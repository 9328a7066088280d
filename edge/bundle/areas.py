"""Each floor's polygons as a bundle's files."""

from typing import Dict, List, Mapping, NamedTuple, Sequence

import numpy as np

from edge.bundle.arrays import array_files, named_arrays, view_array
from edge.plans.areas import MAX_POINTS, MAX_POLYGONS, Area

_WALKABLE = {-1: None, 0: False, 1: True}


class _StoredAreas(NamedTuple):
    points_m: np.ndarray  # [point, 2] of float64, since float32 is decimetres off on national grids
    ring_points: np.ndarray  # how many of them each ring takes, in turn
    polygons: np.ndarray  # [polygon, 3]: its count of rings, its name's of bytes, and walkable
    names: np.ndarray  # in UTF-8, end to end


def pack_areas(by_floor: Sequence[Sequence[Area]]) -> Dict[str, bytes]:
    files = {}
    for floor, areas in enumerate(by_floor):
        if areas:
            files.update(array_files(named_arrays(f"areas/{floor}", _stored(areas))))
    return files


def _stored(areas: Sequence[Area]) -> _StoredAreas:
    rings = [ring for area in areas for ring in area.rings]
    names = [(area.name or "").encode() for area in areas]
    polygons = [
        (len(area.rings), len(name), -1 if area.walkable is None else area.walkable)
        for area, name in zip(areas, names)
    ]
    return _StoredAreas(
        np.concatenate(rings).astype(np.float64),
        np.array([len(ring) for ring in rings], np.int32),
        np.array(polygons, np.int32),
        np.frombuffer(b"".join(names), np.uint8),
    )


def unpack_areas(files: Mapping[str, bytes], floor: int) -> List[Area]:
    """The rings are read-only views. Bad entries raise LookupError, TypeError or ValueError."""
    entries = [f"areas/{floor}/{field}" for field in _StoredAreas._fields]
    if not any(entry + ".npy" in files for entry in entries):
        return []
    points_m, ring_points, polygons, names = (view_array(files, entry) for entry in entries)
    if len(polygons) > MAX_POLYGONS or len(points_m) > MAX_POINTS:
        raise ValueError("over the limits")
    if points_m.shape[1:] != (2,) or not np.isfinite(points_m).all():
        raise ValueError("not points")
    ring_counts, name_bytes, walkable = polygons.T
    rings = [points_m[part] for part in _parts(ring_points, len(points_m), least=3)]
    return [
        Area(rings[own], _WALKABLE[code], names[name].tobytes().decode() or None)
        for own, code, name in zip(
            _parts(ring_counts, len(rings), least=1),
            walkable.tolist(),
            _parts(name_bytes, len(names), least=0),
        )
    ]


def _parts(counts: np.ndarray, total: int, least: int) -> List[slice]:
    if counts.min() < least or counts.sum() != total:
        raise ValueError("the counts do not add up")
    ends = counts.cumsum().tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends)]
