"""A simulated office, for trying wifiloc without a survey.

It shares nothing with the simulator that trains the GTCN: readings come from walls and geometry.
"""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edge.features.rolling import STEP_S
from edge.files import replacing
from edge.logs.encoding import COLUMNS, log_rows
from edge.plans.image import inspect_image
from edge.plans.plan import Plan
from edge.scan import FULL, RANGING, Reading, Scan

SIZE_M = (24.0, 12.0)
_STOREY_M = 3.5
_AP_XY_M = np.array([[1, 1], [12, 0.5], [23, 1], [2, 11], [13, 11.5], [23, 10.5]])
# A corridor along y = 6 with rooms on both sides. Each wall is (x0, y0, x1, y1).
_WALLS_M = np.array([
    [0, 4.5, 3, 4.5], [5, 4.5, 11, 4.5], [13, 4.5, 19, 4.5], [21, 4.5, 24, 4.5],
    [0, 7.5, 5, 7.5], [7, 7.5, 17, 7.5], [19, 7.5, 24, 7.5],
    [8, 0, 8, 4.5], [16, 0, 16, 4.5], [11, 7.5, 11, 12],
])  # fmt: skip
_ROOMS_M = {  # by name: x0, y0, x1, y1
    "Office": (0, 0, 8, 4.5), "Meeting room": (8, 0, 16, 4.5), "Workshop": (16, 0, 24, 4.5),
    "Kitchen": (0, 7.5, 11, 12), "Open plan": (11, 7.5, 24, 12),
}  # fmt: skip
_PLAN_MARGIN_M, _PLAN_M_PER_PX = 1.0, 0.02
ROUTE_M = np.array([[4, 2], [4, 6], [18, 6], [18, 9]], float)
_SENSITIVITY_DBM = -92.0
_MISS_CHANCE = 0.05
_WAVES = 24  # plane waves, whose sum is the multipath pattern


@dataclass(frozen=True)
class LabelledScan:
    """A scan, with the position and floor at which it was taken."""

    scan: Scan
    xy_m: np.ndarray
    floor: int


class DemoSite:
    """Simulates scans in an office with six APs on each floor. Floors are numbered from 1."""

    def __init__(self, floors: int = 1, seed: int = 0) -> None:
        self.floors = floors
        self._rng = rng = np.random.default_rng(seed)
        self.ap_floor = np.repeat(np.arange(1, floors + 1), len(_AP_XY_M))
        count = len(self.ap_floor)
        self.ap_xy_m = np.tile(_AP_XY_M, (floors, 1)) + rng.uniform(-0.5, 0.5, (count, 2))
        self.bssids = [f"02:00:00:00:{ap + 1:02x}:{37 * ap % 256:02x}" for ap in range(count)]
        self._offset_m = rng.normal(0, 0.3, count)
        # Multipath: a fixed pattern in space for each AP and quantity, with lobes about 1 m wide.
        self._waves_per_m = rng.normal(0, 2.0, (2, count, _WAVES, 2))
        self._phases = rng.uniform(0, 2 * np.pi, (2, count, _WAVES))

    def scan(self, time_s: float, xy_m: np.ndarray, floor: int, kind: str = FULL) -> LabelledScan:
        """Only this floor's APs give ranges, and a `ranging` burst hears no others."""
        rng, count = self._rng, len(self.bssids)
        storeys = np.abs(self.ap_floor - floor)
        across_m = np.linalg.norm(self.ap_xy_m - xy_m, axis=1)
        distance_m = np.hypot(across_m, 1 + _STOREY_M * storeys)
        walls = _walls_crossed(xy_m, self.ap_xy_m)
        phases = self._waves_per_m @ xy_m + self._phases + floor
        detour, fading = np.sqrt(2 / _WAVES) * np.cos(phases).sum(axis=2)
        rss_dbm = -38 - 22 * np.log10(distance_m) - 4 * walls - 18 * storeys + 2.5 * fading
        rss_dbm += rng.normal(0, 1.5, count)
        range_m = distance_m + self._offset_m + 0.4 * walls + 2 * storeys
        range_m += (0.2 + 0.1 * walls) * np.exp(0.8 * detour) + 0.15 * rng.standard_t(4, count)
        heard = (rss_dbm > _SENSITIVITY_DBM) & (rng.random(count) > _MISS_CHANCE)
        if kind == RANGING:
            heard &= storeys == 0
        readings = [
            Reading(
                time_s,
                self.bssids[ap],
                float(np.rint(rss_dbm[ap])),
                float(range_m[ap].round(3)) if storeys[ap] == 0 else None,
            )
            for ap in np.flatnonzero(heard)
        ]
        return LabelledScan(Scan(time_s, kind, readings), xy_m, floor)

    def roam(self, legs: int, floor: int = 1, interval_s: float = STEP_S) -> Iterator[LabelledScan]:
        """Walks at 1 m/s, in straight lines between random points."""
        corners_m = self._rng.uniform(1, np.subtract(SIZE_M, 1), (legs + 1, 2))
        along_m = np.append(0, np.linalg.norm(np.diff(corners_m, axis=0), axis=1).cumsum())
        for time_s in np.arange(0, along_m[-1], interval_s).round(3).tolist():
            xy_m = np.array([np.interp(time_s, along_m, axis) for axis in corners_m.T])
            yield self.scan(time_s, xy_m, floor)

    def survey(self, spacing_m: float = 1.5, scans_per_point: int = 20) -> Iterator[LabelledScan]:
        """Stands at each point of a grid, with a pause for walking to the next."""
        xs_m, ys_m = (np.arange(spacing_m / 2, size_m, spacing_m) for size_m in SIZE_M)
        time_s = 0.0
        for floor in range(1, self.floors + 1):
            for xy_m in np.stack(np.meshgrid(xs_m, ys_m), axis=-1).reshape(-1, 2):
                for index in range(scans_per_point):
                    yield self.scan(round(time_s + index * STEP_S, 3), xy_m, floor)
                time_s += scans_per_point * STEP_S + 15

    def walk(self, speed_m_s: float = 1.2, interval_s: float = STEP_S) -> Iterator[LabelledScan]:
        """Walks along ROUTE_M, then back along it on the next floor, and so on."""
        along_m = np.append(0, np.linalg.norm(np.diff(ROUTE_M, axis=0), axis=1).cumsum())
        covered_m = np.arange(0, along_m[-1], speed_m_s * interval_s)
        path_m = np.column_stack([np.interp(covered_m, along_m, axis) for axis in ROUTE_M.T])
        for floor in range(1, self.floors + 1):
            for index, xy_m in enumerate(path_m if floor % 2 else path_m[::-1]):
                time_s = ((floor - 1) * len(path_m) + index) * interval_s
                yield self.scan(round(time_s, 3), xy_m, floor)


def draw_plan(floor: int) -> Plan:
    """Draws the rooms, and the walls that the simulation uses. The plan has no georeference."""
    width_m, height_m = SIZE_M

    def box_px(x0_m: float, y0_m: float, x1_m: float, y1_m: float, pad_px: int = 0) -> list[int]:
        edges_m = np.array([x0_m, height_m - y1_m, x1_m, height_m - y0_m]) + _PLAN_MARGIN_M
        edges_px = np.rint(edges_m / _PLAN_M_PER_PX).astype(int)
        return (edges_px + pad_px * np.array([-1, -1, 1, 1])).tolist()

    width_px, height_px = (round((m + 2 * _PLAN_MARGIN_M) / _PLAN_M_PER_PX) for m in SIZE_M)
    image, font = Image.new("RGB", (width_px, height_px), "white"), ImageFont.load_default(24)
    pen, ink = ImageDraw.Draw(image), "#3d4854"
    for name, room_m in _ROOMS_M.items():
        left, top, right, bottom = box_px(*room_m)
        pen.rectangle((left, top, right, bottom), "#e9eff5")
        pen.text((right - 20, (top + bottom) / 2), name, ink, font, "rm")
    for wall_m in _WALLS_M.tolist():
        pen.rectangle(box_px(*wall_m, pad_px=3), ink)  # type: ignore[misc]
    pen.rectangle(box_px(0, 0, width_m, height_m, 5), outline=ink, width=10)
    pen.text((width_px / 2, height_px - 22), f"Simulated office, floor {floor}", ink, font, "mm")
    stream = io.BytesIO()
    image.save(stream, "PNG")
    data, origin_m = stream.getvalue(), (-_PLAN_MARGIN_M, -_PLAN_MARGIN_M)
    return Plan(None, str(floor), data, *inspect_image(data), _PLAN_M_PER_PX, origin_m)


def rooms_geojson() -> dict[str, Any]:
    """Returns the rooms, which are the same on every floor, as named areas in metres."""
    features = []
    for name, (x0, y0, x1, y1) in _ROOMS_M.items():
        ring = [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "properties": {"name": name}, "geometry": geometry})
    return {"type": "FeatureCollection", "features": features}


def _walls_crossed(from_m: np.ndarray, to_m: np.ndarray) -> np.ndarray:
    def side(a: np.ndarray, b: np.ndarray, point: np.ndarray) -> np.ndarray:
        along, off = b - a, point - a
        return np.sign(along[..., 0] * off[..., 1] - along[..., 1] * off[..., 0])

    starts_m, ends_m, to_m = _WALLS_M[:, :2], _WALLS_M[:, 2:], to_m[:, None]
    splits_path = side(starts_m, ends_m, from_m) != side(starts_m, ends_m, to_m)
    splits_wall = side(from_m, to_m, starts_m) != side(from_m, to_m, ends_m)
    return (splits_path & splits_wall).sum(axis=1)


def write_labelled_log(path: Path, scans: Iterable[LabelledScan]) -> None:
    with replacing(str(path)) as stream:
        writer = csv.writer(codecs.getwriter("utf-8")(stream))
        writer.writerow(COLUMNS)
        for number, item in enumerate(scans):
            x_m, y_m = item.xy_m.round(3).tolist()
            labels = {"x_m": x_m, "y_m": y_m, "floor": item.floor, "device": "simulated"}
            writer.writerows(log_rows(item.scan, number, labels))
