"""Each floor's zones as a raster, so that a look-up costs the same for any number of zones."""

from typing import Dict, List, Mapping, NamedTuple, Optional

import numpy as np

from edge.bundle.arrays import array_files, named_arrays, view_arrays


class FloorZones(NamedTuple):
    """One floor's raster. Places are x + iy; one outside it takes the nearest edge cell's zone."""

    names: List[Optional[str]]  # by code. Code 0 is ground in no zone, and its name is None
    corner_m: complex  # the centre of cell [0, 0]
    cell_m: float
    codes: np.ndarray  # [x, y]: the code of the smallest zone that covers the cell

    def name_at(self, place_m: complex) -> Optional[str]:
        columns, rows = self.codes.shape
        cells = (place_m - self.corner_m) / self.cell_m
        x = min(max(round(cells.real), 0), columns - 1)
        y = min(max(round(cells.imag), 0), rows - 1)
        return self.names[self.codes.item(x, y)]

    def codes_at(self, places_m: np.ndarray) -> np.ndarray:
        cells = np.rint((places_m - self.corner_m) / self.cell_m)
        index = cells.real.astype(np.intp), cells.imag.astype(np.intp)
        return self.codes.take(np.ravel_multi_index(index, self.codes.shape, "clip"))


class _StoredZones(NamedTuple):
    """A FloorZones as arrays."""

    grid_m: np.ndarray  # the corner's x and y, and the cells' spacing
    codes: np.ndarray
    names: np.ndarray  # UTF-8 bytes, concatenated, from code 1 on
    name_ends: np.ndarray


def pack_zones(by_floor: Mapping[int, FloorZones]) -> Dict[str, bytes]:
    files = {}
    for floor, zones in by_floor.items():
        names = [name.encode() for name in zones.names if name]
        stored = _StoredZones(
            np.array([zones.corner_m.real, zones.corner_m.imag, zones.cell_m]),
            zones.codes,
            np.frombuffer(b"".join(names), np.uint8),
            np.cumsum([len(name) for name in names], dtype=np.int32),
        )
        files.update(array_files(named_arrays(f"zones/{floor}", stored)))
    return files


def unpack_zones(files: Mapping[str, bytes], floor: int) -> Optional[FloorZones]:
    """Returns None for a floor without zones. Raises LookupError, TypeError or ValueError."""
    if f"zones/{floor}/codes.npy" not in files:
        return None
    stored = view_arrays(files, f"zones/{floor}", _StoredZones)
    x_m, y_m, cell_m = stored.grid_m.tolist()
    text, ends, codes = stored.names.tobytes(), stored.name_ends.tolist(), stored.codes
    is_raster = codes.ndim == 2 and codes.dtype.kind == "u" and codes.max() <= len(ends)
    if not (is_raster and np.isfinite(stored.grid_m).all() and cell_m > 0):
        raise ValueError("not a raster of zones")
    names = [text[start:end].decode() for start, end in zip([0, *ends], ends)]
    return FloorZones([None, *names], complex(x_m, y_m), cell_m, codes)
