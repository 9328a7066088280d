"""The plans file of a survey, to which the page adds floors."""

import os
import uuid
from typing import Collection, NamedTuple, Optional

from edge.errors import InputError, Say
from edge.files import replacing
from edge.logs.rows import cell_name
from edge.logs.writer import checked_label
from edge.plans.file import MAX_TOTAL_IMAGE_BYTES, read_plans, save_plan
from edge.plans.image import inspect_image
from edge.plans.plan import Plan
from edge.site import Floor
from wifiloc.page.floors import image_json
from wifiloc.page.server import Content, Json, number_in, text_in

_MIN_LENGTH_PX = 20  # one pixel off is then 5% at worst
_MAX_FLOORS = 200


class Draft(NamedTuple):
    """An image that has no scale and no floor yet."""

    name: str
    content: Content


class PlanEditor:
    def __init__(self, path: str, say: Say) -> None:
        self._path = path
        self.plans = read_plans(path, say) if os.path.exists(path) else []
        self.revision = 0
        self.draft: Optional[Draft] = None

    def create_file(self) -> None:
        if not os.path.exists(self._path):
            with replacing(self._path) as stream:
                stream.write(b"[]\n")

    def upload(self, image: bytes) -> Json:
        media_type, size_px = inspect_image(image)
        self.draft = draft = Draft(uuid.uuid4().hex, Content(media_type, image))
        return dict(image_json(image, size_px), name=draft.name)

    def save(self, arguments: Json, surveyed: Collection[Floor]) -> Floor:
        """Gives the draft its scale and floor. It replaces a plan on which nothing is recorded."""
        draft, length_px = self.draft, number_in(arguments, "length_px")
        if not draft or arguments.get("draft") != draft.name:
            raise InputError("the device no longer has that image; choose it again")
        if length_px < _MIN_LENGTH_PX:
            raise InputError("those two points are too close to give a scale; choose a longer line")
        names = (checked_label(cell_name(text_in(arguments, key) or "")) for key in Floor._fields)
        floor = Floor(*(name or None for name in names))
        if any(floor.matches(other) for other in surveyed):
            raise InputError(
                f"{floor} already has readings, whose metres would not fit a new plan; "
                "undo them, or use another name"
            )
        others = [plan for plan in self.plans if plan.label != floor]
        if not floor.floor or any(not plan.floor for plan in others):
            raise InputError("every floor needs a name, here and in the plans file")
        if any(bool(plan.building) != bool(floor.building) for plan in others):
            raise InputError("name the building for every floor, or for none")
        media_type, image = draft.content
        total_bytes = len(image) + sum(len(plan.image) for plan in others)
        if total_bytes > MAX_TOTAL_IMAGE_BYTES or len(others) >= _MAX_FLOORS:
            raise InputError(
                f"a site has at most {_MAX_FLOORS} floors, and "
                f"{MAX_TOTAL_IMAGE_BYTES >> 20} MiB of images"
            )
        m_per_px = number_in(arguments, "length_m") / length_px
        save_plan(self._path, Plan(*floor, image, media_type, inspect_image(image)[1], m_per_px))
        self.plans, self.draft = read_plans(self._path), None
        self.revision += 1
        return floor
