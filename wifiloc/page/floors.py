"""Describes floors and their plans to the browser, as JSON."""

from typing import Optional, Tuple

import numpy as np

from edge.display.words import floor_words
from edge.plans.image import orientation
from edge.plans.plan import Plan
from edge.site import Floor
from edge.survey.actions import Json

_MAX_PREFIXED_CHARACTERS = 10  # a longer name is shown without the word "Floor", to save room


def floor_json(floor: Floor, plan: Optional[Plan], stamp: str) -> Json:
    """`stamp` is the plan's. The caller passes it because computing it hashes the picture."""
    described = dict(floor._asdict(), name=_picker_name(floor), plan=None)
    if plan:
        corner, right, down = (np.array(plan.to_m(*px), float) for px in ((0, 0), (1, 0), (0, 1)))
        m_from_px = np.concatenate([right - corner, down - corner, corner])  # a CSS matrix()
        described["plan"] = dict(
            image_json(plan.image, plan.size_px), m_from_px=m_from_px.tolist(), stamp=stamp
        )
    return described


def _picker_name(floor: Floor) -> str:
    """The floor comes before the building, since a narrow screen cuts the end off."""
    if not floor.floor:
        return floor.building or floor_words(floor)
    is_long = len(floor.floor) > _MAX_PREFIXED_CHARACTERS
    name = floor.floor if is_long else floor_words(Floor(None, floor.floor))
    return f"{name}, {floor.building}" if floor.building else name


def image_json(image: bytes, size_px: Tuple[int, int]) -> Json:
    """The page applies the EXIF orientation itself, because browsers differ on that of a PNG."""
    exif, (width, height) = orientation(image), size_px
    x_sign, left = (-1, width) if exif in (2, 3, 6, 7) else (1, 0)
    y_sign, top = (-1, height) if exif in (3, 4, 7, 8) else (1, 0)
    transposed = exif >= 5
    rotation = [0, y_sign, x_sign, 0] if transposed else [x_sign, 0, 0, y_sign]
    return {
        "size_px": [width, height],
        "stored_size_px": [height, width] if transposed else [width, height],
        "px_from_stored": [*rotation, left, top],  # a CSS matrix()
    }
