"""Stores each floor's polygons in a bundle, and reads them back."""

from typing import Dict, List, Mapping, NamedTuple, Sequence

import numpy as np

from edge.bundle.arrays import array_files, named_arrays, view_arrays
from edge.plans.areas import MAX_POINTS, MAX_POLYGONS, Area

_WALKABLE_BY_CODE = {-1: None, 0: False, 1: True}


class _StoredAreas(NamedTuple):
    """One floor's polygons, flattened into arrays."""

    points_m: np.ndarray  # [point, 2] of float64, since float32 is decimetres off on national grids
    ring_points: np.ndarray  # [ring]: its number of points
    polygons: np.ndarray  # [polygon, 3]: its number of rings, its name's length, its walkable code
    names: np.ndarray  # UTF-8 bytes, concatenated


def pack_areas(by_floor: Sequence[Sequence[Area]]) -> Dict[str, bytes]:
    files = {}
    for floor, areas in enumerate(by_floor):
        if areas:
            files.update(array_files(named_arrays(f"areas/{floor}", _flatten(areas))))
    return files


def _flatten(areas: Sequence[Area]) -> _StoredAreas:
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
    """Raises LookupError, TypeError or ValueError if the arrays are inconsistent."""
    folder = f"areas/{floor}"
    if not any(f"{folder}/{field}.npy" in files for field in _StoredAreas._fields):
        return []
    points_m, ring_points, polygons, names = view_arrays(files, folder, _StoredAreas)
    if len(polygons) > MAX_POLYGONS or len(points_m) > MAX_POINTS:
        raise ValueError("over the limits")
    if points_m.shape[1:] != (2,) or not np.isfinite(points_m).all():
        raise ValueError("not points")
    ring_counts, name_lengths, walkable_codes = polygons.T
    rings = [points_m[part] for part in _slices(ring_points, len(points_m), min_length=3)]
    return [
        Area(rings[ring_slice], _WALKABLE_BY_CODE[code], names[name].tobytes().decode() or None)
        for ring_slice, code, name in zip(
            _slices(ring_counts, len(rings), min_length=1),
            walkable_codes.tolist(),
            _slices(name_lengths, len(names), min_length=0),
        )
    ]


def _slices(lengths: np.ndarray, total: int, min_length: int) -> List[slice]:
    """Cuts `total` items into consecutive slices of these lengths."""
    if lengths.min() < min_length or lengths.sum() != total:
        raise ValueError("the lengths do not add up")
    ends = lengths.cumsum().tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends)]
