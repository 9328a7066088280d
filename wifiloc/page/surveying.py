"""Connects the page's routes to the survey's controller."""

from typing import Optional

from edge.display.words import sentence
from edge.errors import InputError
from edge.plans.image import MAX_IMAGE_BYTES, MAX_PIXELS, MAX_SIDE_PX, inspect_image
from edge.survey.actions import Json
from edge.survey.controller import Controller
from edge.survey.floors import Floors
from edge.survey.outline import MAX_CORNERS
from wifiloc.page.floors import floor_json, image_json
from wifiloc.page.playback import Playback, press_button
from wifiloc.page.server import Content, Page, json_content

_IMAGE_LIMITS = {"bytes": MAX_IMAGE_BYTES, "pixels": MAX_PIXELS, "side_px": MAX_SIDE_PX}


class SurveyWebPage(Page):
    """The page of `wifiloc survey --plans`."""

    def __init__(self, survey: Controller, floors: Floors, playback: Optional[Playback]) -> None:
        self._survey, self._floors, self._playback = survey, floors, playback

    def act(self, action: str, arguments: Json) -> Json:
        if action in ("pause", "play"):
            return press_button(self._playback, action)
        return self._survey.act(action, arguments)._asdict()

    def upload(self, image: bytes) -> Json:
        name = self._survey.upload(image)
        _, size_px = inspect_image(image)
        return dict(image_json(image, size_px), name=name)

    def state(self) -> Json:
        return dict(
            self._survey.state(),
            mode="survey",
            name=self._survey.name,
            replay=self._playback.state() if self._playback else None,
            image_limits=_IMAGE_LIMITS,
            max_corners=MAX_CORNERS,
        )

    def content(self, route: str) -> Optional[Content]:
        """A picture is requested by its stamp, since an edit can change the floors' numbers."""
        plans, stamps = self._survey.plans_and_stamps()
        kind, _, key = route.partition("/")
        if route == "floors":
            floors = [floor_json(plan.label, plan, stamp) for plan, stamp in zip(plans, stamps)]
            return json_content({"floors": floors})
        keys = stamps if kind == "plan" else map(str, range(len(plans)))
        plan = dict(zip(keys, plans)).get(key)
        if plan and kind == "plan":
            return Content(plan.media_type, plan.image)
        if plan and kind == "area":
            return json_content(self._survey.coverage(plan.label))
        if plan and kind == "outlines":
            try:
                return json_content({"areas": self._floors.areas(plan).shown()})
            except InputError as error:  # the survey can go on with a bad areas file
                return json_content({"areas": [], "problem": sentence(str(error))})
        return None
