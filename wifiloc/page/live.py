"""The live map's content. The loop only stores its newest fix; the server's threads format it."""

import collections
import math
from typing import Deque, Dict, NamedTuple, Optional, Tuple

from edge.bundle.archive import Bundle
from edge.clock import Clock
from edge.display.shapes import (
    AREA_RADIUS_M,
    areas_json,
    ellipse_m,
    rounded_m,
    surveyed_m,
    thinned_m,
)
from edge.display.words import fix_words, floor_words
from edge.fix import NO_FIX, NO_READINGS, OK, Fix, stopped_fix
from edge.loop.session import Session
from edge.scan import RANGE
from edge.site import Floor
from edge.survey.actions import Json
from wifiloc.page.floors import floor_json
from wifiloc.page.playback import PLAYING, Playback, press_button
from wifiloc.page.server import Content, Page, json_content
from wifiloc.page.truth import Truth

_TRAIL_S = 60.0
_TRAIL_STEP_S = 1.0
_RANGED_RADIUS_M = 1.5  # a survey with ranges is twice as dense, and each place covers less
_STALLED_S = 2.0  # the loop counts as stalled when a fix is this much overdue


class _NewestFix(NamedTuple):
    """What the loop hands to the server. It is replaced whole, so it needs no lock."""

    fix: Fix
    clock_s: float  # when the fix arrived
    trail: Tuple[Fix, ...] = ()
    truth: Optional[Truth] = None


class LiveMap(Page):
    """The page of `wifiloc view`."""

    def __init__(
        self,
        name: str,
        bundle: Bundle,
        session: Optional[Session],
        rate_hz: float,
        clock: Clock,
        playback: Optional[Playback],
    ) -> None:
        """The page shows latency only if it is given the `session`."""
        self._name, self._session, self._playback = name, session, playback
        self._floors, self._clock, self._period_s = list(bundle.floors), clock, 1 / rate_hz
        self._contents = _contents(bundle)  # encoded now, since doing it later would delay a tick
        self._trail: Deque[Fix] = collections.deque(maxlen=round(_TRAIL_S / _TRAIL_STEP_S))
        self._pressed_s = -math.inf
        self.start_run(None)

    def start_run(self, truth: Optional[Truth]) -> None:
        self._trail.clear()
        self._newest = _NewestFix(
            Fix(None, NO_FIX, code=NO_READINGS), self._clock.now_s(), (), truth
        )

    def show(self, fix: Fix) -> None:
        trail, is_located = self._trail, fix.status == OK and fix.x_m is not None
        shown = (*trail, fix) if is_located else tuple(trail)
        if is_located and (not trail or _tick_s(fix) - _tick_s(trail[-1]) >= _TRAIL_STEP_S):
            trail.append(fix)
        self._newest = _NewestFix(fix, self._clock.now_s(), shown, self._newest.truth)

    def state(self) -> Json:
        # The phase is read before the fix, so that an ended replay is shown with its last fix.
        replay = self._playback.state() if self._playback else None
        fix, clock_s, trail, truth = self._newest
        running = not replay or replay["phase"] == PLAYING
        idle_s = self._clock.now_s() - max(clock_s, self._pressed_s)
        if running and idle_s > self._period_s + _STALLED_S:
            fix, trail = stopped_fix("the localizer has stalled"), ()
        now_s = _tick_s(fix)
        trail = tuple(
            f for f in trail if now_s - _tick_s(f) <= _TRAIL_S and _floor(f) == _floor(fix)
        )
        return {
            "mode": "view",
            "name": self._name,
            "floors_revision": 0,
            "replay": replay,
            "fix": fix._asdict(),
            "words": fix_words(fix)._asdict(),
            "floor": None if fix.status == NO_FIX else self._floor_index(_floor(fix)),
            "ellipse_m": rounded_m(ellipse_m(fix.cov_m2)) if fix.cov_m2 else None,
            "trail_m": rounded_m([(f.x_m, f.y_m) for f in trail]),
            "truth": self._truth_json(truth, fix) if truth and fix.time_s is not None else None,
            "latency": _latency_json(self._session) if self._session else None,
        }

    def _truth_json(self, truth: Truth, fix: Fix) -> Optional[Json]:
        place = truth.at(_tick_s(fix))
        if not place or place.x_m is None or place.y_m is None:
            return None
        floor, error_m = Floor(place.building, place.floor), None
        if fix.x_m is not None and fix.y_m is not None and floor.matches(_floor(fix)):
            error_m = math.hypot(fix.x_m - place.x_m, fix.y_m - place.y_m)
        index = self._floor_index(_floor(fix) if error_m is not None else floor)
        xy_m = place.x_m, place.y_m
        return {"xy_m": xy_m, "floor": index, "name": floor_words(floor), "error_m": error_m}

    def _floor_index(self, floor: Floor) -> Optional[int]:
        return next((at for at, ours in enumerate(self._floors) if ours.matches(floor)), None)

    def content(self, route: str) -> Optional[Content]:
        return self._contents.get(route)

    def act(self, action: str, arguments: Json) -> Json:
        self._pressed_s = self._clock.now_s()  # so that a pause is not taken for a stall
        return press_button(self._playback, action)


def _latency_json(session: Session) -> Json:
    statistics, budget = session.statistics, session.budget()
    return {
        "budget": budget and budget._asdict(),
        "ticks": statistics.ticks + statistics.skipped_ticks,
        "late": statistics.missed_deadlines + statistics.skipped_ticks,
    }


def _floor(fix: Fix) -> Floor:
    return Floor(fix.building, fix.floor)


def _tick_s(fix: Fix) -> float:
    """The time of the tick that made the fix, on the readings' clock."""
    return (fix.time_s or 0.0) + (fix.age_s or 0.0)


def _contents(bundle: Bundle) -> Dict[str, Content]:
    """All that does not change while the page runs, by route."""
    areas_m, floors, contents = surveyed_m(bundle), [], {}
    ranged = {s.floor for s in bundle.gtcns.values() if any(q.name == RANGE for q in s.quantities)}
    for at, (floor, plan) in enumerate(zip(bundle.floors, bundle.plans)):
        stamp = plan.stamp() if plan else ""
        floors.append(floor_json(floor, plan, stamp))
        places_m = rounded_m(thinned_m(areas_m[floor])) if floor in areas_m else []
        radius_m = _RANGED_RADIUS_M if at in ranged else AREA_RADIUS_M
        contents[f"area/{at}"] = json_content({"places_m": places_m, "radius_m": radius_m})
        contents[f"outlines/{at}"] = json_content({"areas": areas_json(bundle.areas(at))})
        if plan:
            contents[f"plan/{stamp}"] = Content(plan.media_type, plan.image)
    return dict(contents, floors=json_content({"floors": floors}))
