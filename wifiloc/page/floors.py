"""Floors as the browser takes them."""

from typing import Optional, Tuple

import numpy as np

from edge.display.words import floor_words
from edge.plans.image import orientation
from edge.plans.plan import Plan
from edge.site import Floor
from edge.survey.actions import Json

_MAX_PREFIXED = 10  # a longer name needs the room that the word "Floor" would take


def floor_json(floor: Floor, plan: Optional[Plan]) -> Json:
    # The floor comes first, since a narrow screen cuts the end off.
    is_long = len(floor.floor or "") > _MAX_PREFIXED
    own = floor.floor if is_long else floor_words(Floor(None, floor.floor))
    name = ", ".join(filter(None, [own, floor.building]))
    described = dict(floor._asdict(), name=name or "The site", plan=None)
    if plan:
        corner, right, down = (np.array(plan.to_m(*px), float) for px in ((0, 0), (1, 0), (0, 1)))
        m_from_px = np.concatenate([right - corner, down - corner, corner])  # as CSS orders it
        described["plan"] = dict(
            image_json(plan.image, plan.size_px), m_from_px=m_from_px.tolist(), stamp=plan.stamp()
        )
    return described


def image_json(image: bytes, size_px: Tuple[int, int]) -> Json:
    """The page turns an image itself, because browsers differ on a PNG's EXIF."""
    turn, (width, height) = orientation(image), size_px
    x, left = (-1, width) if turn in (2, 3, 6, 7) else (1, 0)
    y, top = (-1, height) if turn in (3, 4, 7, 8) else (1, 0)
    return {
        "size_px": [width, height],
        "stored_size_px": [height, width] if turn >= 5 else [width, height],
        "px_from_stored": [0, y, x, 0, left, top] if turn >= 5 else [x, 0, 0, y, left, top],
    }
