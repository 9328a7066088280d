"""Floors and shapes as the browser takes them."""

from typing import Any, Optional

import numpy as np

from edge.display.words import floor_words
from edge.plans.plan import Plan
from edge.site import Floor
from wifiloc.page.server import Json


def floor_json(floor: Floor, plan: Optional[Plan]) -> Json:
    described = dict(floor._asdict(), name=floor_words(floor) or "The site", plan=None)
    if plan:
        corner, right, down = (np.array(plan.to_m(*px), float) for px in ((0, 0), (1, 0), (0, 1)))
        m_from_px = np.concatenate([right - corner, down - corner, corner])  # as CSS orders it
        described["plan"] = {"size_px": list(plan.size_px), "m_from_px": m_from_px.tolist()}
    return described


def rounded_m(xy_m: Any) -> Any:
    """To centimetres, as nested lists."""
    return np.round(np.asarray(xy_m, float), 2).tolist()
