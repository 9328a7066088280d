"""Draws a floor's areas, and their names."""

import functools
from typing import Any, List, NamedTuple, Optional, Sequence

import numpy as np
from kivy.core.text import Label
from kivy.graphics import Color, InstructionGroup, Mesh, PopMatrix, PushMatrix, Scale, Translate
from kivy.graphics.tesselator import Tesselator
from kivy.metrics import sp

from android_bridge.app.colours import BLOCKED, GREY, WHITE, ZONE, ZONE_EDGE
from android_bridge.app.geometry import View
from edge.plans.areas import Area

_MESH_POINTS = 65_532  # a mesh's indices have 16 bits, and this is divisible by 2 and 3
_MAX_NAMES = 40
_LAST_LETTER = "\u052f"  # Kivy's font has Latin, Greek and Cyrillic; it draws others as boxes


class AreaName(NamedTuple):
    """An area's name, rendered and placed on the screen."""

    texture: Any
    centre_px: np.ndarray

    def overlaps(self, other: "AreaName") -> bool:
        reach_px = np.add(self.texture.size, other.texture.size) / 2
        return bool((np.abs(self.centre_px - other.centre_px) < reach_px).all())


class AreaLayer:
    """A floor's polygons as meshes in metres. They go to the GPU once, so a mall pans quickly."""

    def __init__(self, areas: Sequence[Area], over_picture: bool) -> None:
        self._areas, self._over_picture = areas, over_picture
        boxes_m = np.array([(a.rings[0].min(axis=0), a.rings[0].max(axis=0)) for a in areas])
        self.corners_m = boxes_m.reshape(-1, 2)
        self._origin_m = self.corners_m[0]  # a GPU's floats are too coarse for a national grid
        self._centres_m, self._sizes_m = boxes_m.mean(axis=1), np.ptp(boxes_m, axis=1)
        self._shift, self._scale, self._group = Translate(), Scale(), InstructionGroup()
        for instruction in PushMatrix(), self._shift, self._scale:
            self._group.add(instruction)
        if not over_picture:
            self._add(self._group, WHITE, "triangles", [a for a in areas if a.walkable is True])
        self._add(self._group, BLOCKED, "triangles", [a for a in areas if a.walkable is False])
        self._add(self._group, (*GREY, 0.6), "lines", areas)
        self._zone: Optional[str] = None
        self._zone_group = InstructionGroup()
        self._group.add(self._zone_group)
        self._group.add(PopMatrix())

    def _add(
        self, group: InstructionGroup, colour: Sequence[float], mode: str, areas: Sequence[Area]
    ) -> None:
        """Fills the areas if `mode` is "triangles", and outlines them if it is "lines"."""
        points_of = _triangles if mode == "triangles" else _edges
        parts_m = [points_of([ring - self._origin_m for ring in area.rings]) for area in areas]
        vertices = np.pad(np.vstack([np.empty((0, 2)), *parts_m]), ((0, 0), (0, 2)))  # x, y, u, v
        group.add(Color(*colour))
        for start in range(0, len(vertices), _MESH_POINTS):
            part = vertices[start : start + _MESH_POINTS]
            indices = list(range(len(part)))
            group.add(Mesh(vertices=part.ravel().tolist(), indices=indices, mode=mode))

    def mark_zone(self, zone: Optional[str]) -> None:
        if zone != self._zone:
            self._zone = zone
            areas = [area for area in self._areas if zone and area.name == zone]
            self._zone_group.clear()
            self._add(self._zone_group, ZONE, "triangles", areas)
            self._add(self._zone_group, ZONE_EDGE, "lines", areas)

    def placed(self, view: View) -> InstructionGroup:
        """Returns the drawing instructions, shifted and scaled to the view."""
        self._shift.xy = view.to_px(self._origin_m).tolist()
        self._scale.xyz = view.px_per_m, view.px_per_m, 1
        return self._group

    def names(self, view: View, size_px: Sequence[float]) -> List[AreaName]:
        """Returns the visible names that fit their areas and overlap no other name."""
        if self._over_picture:  # they would cover the picture's own text
            return []
        centres_px, sizes_px = view.to_px(self._centres_m), self._sizes_m * view.px_per_m
        visible = (np.abs(centres_px - view.centre_px) < np.divide(size_px, 2)).all(axis=1)
        large = (sizes_px > (sp(24), sp(14))).all(axis=1)
        shown: List[AreaName] = []
        for at in np.flatnonzero(visible & large)[:_MAX_NAMES]:
            text = self._areas[at].name
            if text and max(text) <= _LAST_LETTER:
                name = AreaName(text_texture(text), centres_px[at])
                if name.texture.width < sizes_px[at, 0] and not any(map(name.overlaps, shown)):
                    shown.append(name)
        return shown


@functools.lru_cache(maxsize=512)
def _label(text: str) -> Label:
    label = Label(text=text, font_size=sp(11))
    label.refresh()
    return label


def text_texture(text: str) -> Any:
    """Returns the text in white. Its cached label repaints the texture after the app is paused."""
    return _label(text).texture


def _edges(rings_m: List[np.ndarray]) -> np.ndarray:
    """Returns both ends of every edge: a ring abc gives ab, bc and ca."""
    return np.vstack([np.roll(ring_m.repeat(2, axis=0), -1, axis=0) for ring_m in rings_m])


def _triangles(rings_m: List[np.ndarray]) -> np.ndarray:
    tesselator = Tesselator()
    for ring_m in rings_m:
        tesselator.add_contour(ring_m.ravel().tolist())
    if not tesselator.tesselate(polysize=3):
        return np.empty((0, 2))
    return np.reshape([vertices for vertices, _ in tesselator.meshes], (-1, 4))[:, :2]
