"""Walkable ground: for each floor, a raster of obstacles and of the distance to surveyed paths."""

from typing import Dict, Mapping, NamedTuple, Tuple

import numpy as np

from edge.bundle.arrays import array_files, named_arrays, view_arrays

FULL_CODE, OFF_PATH_STEP_M = 255, 0.1


class FloorGround(NamedTuple):
    """One floor's raster. A point outside it takes the value of the nearest edge cell."""

    grid_m: np.ndarray  # the x and y of the centre of cell [0, 0], and the cells' spacing
    # [x, y, 2] of uint8: how deep the cell lies in ground that is not walkable, up to FULL_CODE;
    # and its distance from the survey's paths, in units of OFF_PATH_STEP_M.
    codes: np.ndarray


def pack_ground(by_floor: Mapping[int, FloorGround]) -> Dict[str, bytes]:
    files = {}
    for floor, raster in by_floor.items():
        files.update(array_files(named_arrays(f"ground/{floor}", raster)))
    return files


def unpack_ground(files: Mapping[str, bytes], floors: int) -> "Ground":
    rasters = {
        floor: view_arrays(files, f"ground/{floor}", FloorGround)
        for floor in range(floors)
        if f"ground/{floor}/codes.npy" in files
    }
    return Ground(rasters, floors)


class Ground:
    """All floors' rasters in one array, so that a look-up costs the same on any site."""

    def __init__(self, rasters: Mapping[int, FloorGround], floors: int) -> None:
        open_ground = FloorGround(np.array([0.0, 0.0, 1.0]), np.zeros((1, 1, 2), np.uint8))
        filled = [rasters.get(floor, open_ground) for floor in range(floors)]
        self._codes = np.concatenate([raster.codes.reshape(-1, 2) for raster in filled])
        shapes = np.array([raster.codes.shape[:2] for raster in filled])
        ends = shapes.prod(axis=1).cumsum()
        starts = ends - shapes.prod(axis=1)
        self.rasters = {}  # their codes are views of the one array
        for floor, raster in rasters.items():
            codes = self._codes[starts[floor] : ends[floor]].reshape(raster.codes.shape)
            self.rasters[floor] = raster._replace(codes=codes)
        grids_m = [raster.grid_m for raster in filled]
        self._layout = np.column_stack([grids_m, shapes, starts]).T.copy()

    def at(self, floor: np.ndarray, place_m: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        """Returns how blocked each place (x + iy) is, 0 to 1, and its distance from a path in m."""
        x_m, y_m, cell_m, columns, rows, start = self._layout.take(floor, axis=1)
        x = np.minimum(np.maximum(np.rint((place_m.real - x_m) / cell_m), 0), columns - 1)
        y = np.minimum(np.maximum(np.rint((place_m.imag - y_m) / cell_m), 0), rows - 1)
        blocked, off_path = self._codes.take((start + x * rows + y).astype(np.intp), axis=0).T
        return blocked / FULL_CODE, off_path * OFF_PATH_STEP_M
