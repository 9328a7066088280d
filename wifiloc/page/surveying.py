"""The survey's controller, as the page's routes."""

from typing import Optional

from edge.display.words import sentence
from edge.errors import InputError
from edge.plans.image import MAX_IMAGE_BYTES, MAX_PIXELS, MAX_SIDE_PX, inspect_image
from edge.survey.actions import Json
from edge.survey.controller import Controller
from edge.survey.floors import Floors
from edge.survey.outline import MAX_CORNERS
from wifiloc.page.floors import floor_json, image_json
from wifiloc.page.playback import Playback, control
from wifiloc.page.server import Content, Page, json_content

_IMAGE_LIMITS = {"bytes": MAX_IMAGE_BYTES, "pixels": MAX_PIXELS, "side_px": MAX_SIDE_PX}


class SurveyWebPage(Page):
    def __init__(self, survey: Controller, floors: Floors, playback: Optional[Playback]) -> None:
        self._survey, self._floors, self._playback = survey, floors, playback

    def act(self, action: str, arguments: Json) -> Json:
        if action in ("pause", "play"):
            return control(self._playback, action)
        return self._survey.act(action, arguments)._asdict()

    def upload(self, image: bytes) -> Json:
        name = self._survey.upload(image)
        return dict(image_json(image, inspect_image(image)[1]), name=name)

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
        """A plan's route has its stamp, so that no other floor's picture can answer to it."""
        plans, (kind, _, key) = self._floors.plans, route.partition("/")
        if route == "floors":
            return json_content({"floors": [floor_json(plan.label, plan) for plan in plans]})
        if kind == "plan":
            stamped = dict(zip(self._floors.stamps, plans)).get(key)
            return stamped and Content(stamped.media_type, stamped.image)
        plan = {str(number): plan for number, plan in enumerate(plans)}.get(key)
        if kind == "outlines" and plan:
            try:
                return json_content({"areas": self._floors.areas(plan).shown()})
            except InputError as error:  # a bad areas file is no reason to stop surveying
                return json_content({"areas": [], "problem": sentence(str(error))})
        return json_content(self._survey.coverage(plan.label)) if kind == "area" and plan else None
