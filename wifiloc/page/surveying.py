"""The page's requests as a tap survey: it times the taps, and shows what is covered."""

import os
import re
import threading
from typing import List, Optional

import numpy as np

from edge.clock import Clock
from edge.display.shapes import AREA_RADIUS_M, area_m2, thinned_m
from edge.errors import InputError
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.logs.writer import LogWriter
from edge.plans.image import MAX_IMAGE_BYTES
from edge.site import Floor, Place
from edge.sources.feeds import Feed
from edge.tools.survey_coverage import Coverage
from edge.tools.survey_recorder import PointRecorder
from edge.tools.tap_survey import TapSurvey
from wifiloc.page.floors import floor_json, rounded_m
from wifiloc.page.plan_editor import PlanEditor
from wifiloc.page.playback import Playback, control
from wifiloc.page.server import Content, Json, Page, json_content, number_in, text_in

_POLL_S = 0.05
_MAX_TAP_DELAY_S = 2.0


class SurveyPage(Page):
    def __init__(
        self,
        log: LogWriter,
        editor: PlanEditor,
        feed: Feed,
        clock: Clock,
        scans_per_point: int,
        playback: Optional[Playback],
    ) -> None:
        self._name, self._survey = os.path.basename(log.path), TapSurvey(log)
        self._editor, self._feed, self._clock, self._playback = editor, feed, clock, playback
        self._scans_per_point = scans_per_point
        self._last_point: Optional[PointRecorder] = None
        self._lock, self._stopped = threading.Lock(), False
        self._start_s = clock.now_s()
        self._poll()

    def run(self) -> None:
        """Takes what the radio hears, until it is interrupted."""
        try:
            while True:
                self._clock.sleep_until(self._clock.now_s() + _POLL_S)
                with self._lock:
                    self._poll()
                if self._playback and self._feed.finished:
                    self._playback.end()
        finally:
            with self._lock:
                self._stopped = True  # the log is about to close

    def _poll(self) -> None:
        clock_s = self._clock.now_s()
        now_s, events = self._feed.take(clock_s - self._start_s, clock_s)
        self._readings_ahead_s = now_s - clock_s
        self._survey.add(events, now_s)

    def _now_s(self) -> float:
        """On the readings' clock."""
        return round(self._clock.now_s() + self._readings_ahead_s, 6)

    def act(self, action: str, arguments: Json) -> Json:
        now_s = self._now_s()  # before any wait for the disk
        with self._lock:
            if self._stopped:
                raise InputError("the survey has stopped")
            self._poll()
            survey = self._survey
            if action == "tap":
                return {"message": survey.tap(self._place(arguments, now_s), now_s)}
            if action == "stand":
                said = survey.stand(self._place(arguments, now_s), now_s, self._scans_per_point)
                self._last_point = survey.point
                return {"message": said}
            if action in ("end", "undo"):
                self._last_point = None
                return {"message": survey.end() if action == "end" else survey.undo()}
            if action == "plan":
                floor = self._editor.save(arguments, {piece.floor for piece in survey.pieces})
                return {"floor": self._number(floor)}
        return control(self._playback, action)

    def _place(self, arguments: Json, now_s: float) -> Place:
        floor = Floor(*(text_in(arguments, name) for name in Floor._fields))
        if self._number(floor) is None:
            raise InputError("that floor has no plan")
        if "sent_s" in arguments and now_s - number_in(arguments, "sent_s") > _MAX_TAP_DELAY_S:
            raise InputError("that tap was held up on its way, so it is not saved; tap again")
        x_m, y_m = number_in(arguments, "x_m"), number_in(arguments, "y_m")
        return Place(x_m, y_m, floor.floor, floor.building)

    def _number(self, floor: Floor) -> Optional[int]:
        return next((at for at, plan in enumerate(self._editor.plans) if plan.label == floor), None)

    def upload(self, image: bytes) -> Json:
        return self._editor.upload(image)

    def state(self) -> Json:
        with self._lock:
            survey, now_s = self._survey, self._now_s()
            walk, point = survey.walk, survey.point
            floor = self._number(survey.pieces[-1].floor) if survey.pieces else None
            here_m = walk.taps[-1][1:] if walk else point.place[:2] if point else None
            since_s = now_s - walk.taps[-1].time_s if walk else None
            return {
                "mode": "survey",
                "name": self._name,
                "floors_revision": self._editor.revision,
                "area_revision": survey.revision,
                "replay": self._playback.state() if self._playback else None,
                "now_s": now_s,
                "last_floor": floor,
                "here": here_m and {"xy_m": here_m, "floor": floor},
                "walk": walk and {"since_s": since_s, "most_s": MAX_WAYPOINT_GAP_S},
                "point": point and {"count": point.count, "wanted": point.wanted},
                "point_done": bool(self._last_point and self._last_point.done),
                "can_undo": bool(survey.pieces),
                "quiet_s": None if survey.heard_s is None else max(0.0, now_s - survey.heard_s),
                "outage": self._feed.outage,
                "max_image_bytes": MAX_IMAGE_BYTES,
            }

    def content(self, route: str) -> Optional[Content]:
        plans, draft = self._editor.plans, self._editor.draft
        if route == "floors":
            return json_content({"floors": [floor_json(plan.label, plan) for plan in plans]})
        if draft and route == f"draft/{draft.name}":
            return draft.content
        match = re.fullmatch(r"(plan|area)/([0-9]{1,4})", route)
        if not match or int(match.group(2)) >= len(plans):
            return None
        plan = plans[int(match.group(2))]
        if match.group(1) == "plan":
            return Content(plan.media_type, plan.image)
        with self._lock:
            covered = self._survey.coverage(plan.label)
        return json_content(_coverage_json(covered))


def _coverage_json(covered: Coverage) -> Json:
    places_m = thinned_m(np.reshape(covered.heard_m, (-1, 2)))
    legs_m: List[object] = []
    missed_m: List[object] = []
    for leg in covered.legs:
        # A short leg may well fall between two scans.
        middle_m = np.mean(leg[:2], axis=0)
        heard = leg.scans or (np.hypot(*(places_m - middle_m).T) <= AREA_RADIUS_M).any()
        (legs_m if heard else missed_m).append(leg[:2])
    return {
        "places_m": rounded_m(places_m),
        "radius_m": AREA_RADIUS_M,
        "area_m2": area_m2(places_m),
        "legs_m": legs_m,
        "missed_m": missed_m,
        "points_m": covered.points_m,
    }
