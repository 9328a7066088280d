"""A floor's polygons. They go to the GPU once, so that a mall pans as quickly as a room."""

import functools
from typing import Any, List, Optional, Sequence

import numpy as np
from kivy.core.text import Label
from kivy.graphics import Color, InstructionGroup, Mesh, PopMatrix, PushMatrix, Scale, Translate
from kivy.graphics.tesselator import Tesselator
from kivy.metrics import sp

from android_bridge.app.colours import BLOCKED, GREY, WHITE, ZONE
from android_bridge.app.geometry import View
from edge.plans.areas import Area

_MESH_POINTS = 65_532  # a mesh's indices have 16 bits; this is whole lines and whole triangles
_MOST_NAMES = 40
_LAST_LETTER = "\u052f"  # Kivy's font has Latin, Greek and Cyrillic; the rest would be boxes


class AreaLayer:
    def __init__(self, areas: Sequence[Area], over_picture: bool) -> None:
        self._areas = areas
        boxes_m = np.array([(a.rings[0].min(axis=0), a.rings[0].max(axis=0)) for a in areas])
        self.corners_m = boxes_m.reshape(-1, 2)
        self._origin_m = self.corners_m[0]  # a GPU's floats are too coarse for a national grid
        self._middles_m, self._sizes_m = boxes_m.mean(axis=1), np.ptp(boxes_m, axis=1)
        # A picture has its own lettering, which this would cover.
        names = ("" if over_picture else area.name or "" for area in areas)
        self._names = [name * (max(name, default="") <= _LAST_LETTER) for name in names]
        self._shift, self._scale, self._group = Translate(), Scale(), InstructionGroup()
        for instruction in PushMatrix(), self._shift, self._scale:
            self._group.add(instruction)
        shapes = [[ring - self._origin_m for ring in area.rings] for area in areas]
        for walkable, colour in [(True, WHITE)] * (not over_picture) + [(False, BLOCKED)]:
            chosen = (rings for rings, area in zip(shapes, areas) if area.walkable is walkable)
            _add(self._group, colour, "triangles", [*map(_triangles, chosen)])
        _add(self._group, (*GREY, 0.6), "lines", [*map(_edges, shapes)])
        self._zone: Optional[str] = None
        self._zone_group = InstructionGroup()
        self._group.add(self._zone_group)
        self._group.add(PopMatrix())

    def mark_zone(self, zone: Optional[str]) -> None:
        if zone != self._zone:
            self._zone = zone
            areas = [area for area in self._areas if zone and area.name == zone]
            shapes = [[ring - self._origin_m for ring in area.rings] for area in areas]
            self._zone_group.clear()
            _add(self._zone_group, ZONE, "triangles", [*map(_triangles, shapes)])
            _add(self._zone_group, ZONE[:3], "lines", [*map(_edges, shapes)])

    def placed(self, view: View) -> InstructionGroup:
        self._shift.xy = view.to_px(self._origin_m).tolist()
        self._scale.xyz = view.px_per_m, view.px_per_m, 1
        return self._group

    def names(self, view: View, size_px: Sequence[float]) -> List[Any]:
        """The texture and the middle of each name that fits its area, and lies on no other."""
        middles_px, rooms_px = view.to_px(self._middles_m), self._sizes_m * view.px_per_m
        seen = (np.abs(middles_px - view.centre_px) < np.divide(size_px, 2)).all(axis=1)
        shown: List[Any] = []
        for at in np.flatnonzero(seen & (rooms_px > (sp(24), sp(14))).all(axis=1))[:_MOST_NAMES]:
            texture = self._names[at] and lettering(self._names[at])
            if texture and texture.width < rooms_px[at, 0]:
                near = (
                    abs(middles_px[at] - xy) * 2 < np.add(texture.size, t.size) for t, xy in shown
                )
                shown += [(texture, middles_px[at])] * (not any(map(all, near)))
        return shown


@functools.lru_cache(maxsize=512)
def _label(text: str) -> Label:
    label = Label(text=text, font_size=sp(11))
    label.refresh()
    return label


def lettering(text: str) -> Any:
    """A white texture. Its label is kept, which paints it again after the app was paused."""
    return _label(text).texture


def _add(
    group: InstructionGroup, colour: Sequence[float], mode: str, parts_m: List[np.ndarray]
) -> None:
    group.add(Color(*colour))
    vertices = np.pad(np.vstack([np.empty((0, 2)), *parts_m]), ((0, 0), (0, 2)))  # x, y, u, v
    for start in range(0, len(vertices), _MESH_POINTS):
        part = vertices[start : start + _MESH_POINTS]
        group.add(Mesh(vertices=part.ravel().tolist(), indices=list(range(len(part))), mode=mode))


def _edges(rings_m: List[np.ndarray]) -> np.ndarray:
    return np.vstack([np.roll(ring_m.repeat(2, axis=0), -1, axis=0) for ring_m in rings_m])


def _triangles(rings_m: List[np.ndarray]) -> np.ndarray:
    tesselator = Tesselator()
    for ring_m in rings_m:
        tesselator.add_contour(ring_m.ravel().tolist())
    if not tesselator.tesselate(polysize=3):
        return np.empty((0, 2))
    return np.reshape([vertices for vertices, _ in tesselator.meshes], (-1, 4))[:, :2]
