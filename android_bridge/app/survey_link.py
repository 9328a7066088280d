"""The client of the service's survey: it queues the user's actions until each is answered."""

import contextlib
import math
import os
import re
import uuid
from typing import Any, Callable, List, NamedTuple, Optional

from android_bridge.app.forms import place_text
from android_bridge.app.storage import SiteFiles
from android_bridge.remote import Remote
from android_bridge.state import ACT, COVERAGE, STARTING, SURVEY, State, coverage_key
from edge.clock import Clock
from edge.display.words import sentence
from edge.errors import InputError
from edge.plans.plan import Plan
from edge.site import Floor, Place
from edge.survey.actions import END, REDO, STAND, TAP, UNDO, WAY, Answer, Json, as_logged, counted
from edge.survey.history import UndoStep

DOUBLE_TAP_S = 0.5
_SECOND_TRY_S = 5.0  # a walk goes on if a tap off the plan is corrected this soon
_RESTART_PAUSE_S = 5.0


class PendingAction(NamedTuple):
    """An action that the survey has not answered yet."""

    kind: str
    action: Json  # `clock` and `time_s` are added once the survey's clock is known
    touched_s: float = 0.0  # when the finger landed, on the host's clock
    then: Optional[Callable[[Answer], None]] = None


class SurveyLink:
    """Keeps one site's survey running, and sends it actions in order. Call `refresh` on a timer."""

    def __init__(self, remote: Remote, clock: Clock, files: SiteFiles) -> None:
        self._remote, self._clock, self._files = remote, clock, files
        self.active = False  # the user is surveying, so a service that dies is started again
        self.running = False  # the survey answered the last refresh
        self.state: Json = {}  # the controller's last state, while `active`
        self.plans: List[Plan] = []
        self._saved = files.saved_actions()  # an app that was killed may have left some
        self.pending = [PendingAction(kind, action) for kind, action in self._saved]
        self.refusal = ""  # shown until the user acts again
        self._action_refused = False  # since the user last acted; only the first cause is shown
        self._hinting = True  # the controller's message is a hint on tapping, and not a result
        self._service_error = ""  # why the survey is not running
        self._detached_clock = ""  # identifies a survey that may still run after `detach`
        self._next_start_s = -math.inf
        self._last_tap_s, self._last_place = -math.inf, Place()
        self._off_plan_s = math.inf  # the first tap off the plan, since the last one on it
        self._plans_version: object = None
        self._coverage: Json = {}

    def start(self, **options: Any) -> None:
        self.active, self._next_start_s = True, self._clock.now_s() + _RESTART_PAUSE_S
        self._remote.send(SURVEY, log=self._files.log, plans=self._files.plans_file, **options)

    def detach(self) -> None:
        """Discards the pending actions. Call it before the service gets another job."""
        self._detached_clock = self.state.get("clock", self._detached_clock)
        self.active = self.running = False
        self.state, self.refusal, self._service_error = {}, "", ""
        while self.pending:
            self._pop_pending()

    def act(
        self,
        kind: str,
        touched_s: Optional[float] = None,
        then: Optional[Callable[[Answer], None]] = None,
        **fields: Any,
    ) -> None:
        """Queues an action, and starts the survey if need be. A `picture` field holds bytes."""
        action = dict(fields, id=uuid.uuid4().hex)
        if "picture" in fields:
            action["picture"] = os.path.join(self._files.folder, f"{action['id']}.picture")
            with open(action["picture"], "wb") as file:
                file.write(fields["picture"])
        self.refusal, self._action_refused = "", False
        touched_s = self._clock.now_s() if touched_s is None else touched_s
        self.pending.append(PendingAction(kind, action, touched_s, then))
        self._stamp_pending()
        if not self.active:
            self.start()

    def tap(self, plan: Plan, xy_m: Any, touched_s: float, slop_m: float) -> None:
        """Queues a tap on the plan. A double tap, within `slop_m`, counts once."""
        x_m, y_m = map(float, xy_m)
        if not self.active:
            self.refusal = "That tap is not saved. Start the survey first."
        elif not plan.holds(x_m, y_m):
            self.refusal = "That tap is off the plan, and is not saved. Tap again."
            self._off_plan_s = min(self._off_plan_s, touched_s)
        else:
            off_plan_s, self._off_plan_s = self._off_plan_s, math.inf
            walking = self.recording and self.way == TAP
            turn_lost = walking and touched_s - off_plan_s > _SECOND_TRY_S
            if turn_lost:  # otherwise this tap would draw a leg that skips the turn
                self.act(END, off_plan_s)
            place = Place(x_m, y_m, **as_logged(plan.label)._asdict())
            if not self._is_double_tap(place, touched_s, slop_m):
                self.act(self.way, touched_s, plan=plan.stamp(), **place._asdict())
            if turn_lost:
                self.refusal = "A turn was not saved, so that walk ended. This tap starts another."

    def stand(self, place: Place, scans: int) -> None:
        """Queues a point whose coordinates were typed."""
        if not self._is_double_tap(place, self._clock.now_s(), 0.0):
            self.act(STAND, scans=scans, **place._asdict())

    def _is_double_tap(self, place: Place, touched_s: float, slop_m: float) -> bool:
        last, last_s = self._last_place, self._last_tap_s
        self._last_place, self._last_tap_s = place, touched_s
        apart_m = math.hypot((place.x_m or 0) - (last.x_m or 0), (place.y_m or 0) - (last.y_m or 0))
        same_floor = (place.building, place.floor) == (last.building, last.floor)
        return touched_s - last_s < DOUBLE_TAP_S and same_floor and apart_m <= slop_m

    @property
    def recording(self) -> bool:
        """Whether a walk or a point may be under way."""
        return self.active and bool(self.state.get("doing") or self.pending_steps())

    @property
    def way(self) -> str:
        """What the next tap does: TAP for a walk, or STAND for a point."""
        ways = [one.action["way"] for one in self.pending if one.kind == WAY]
        return str(ways[-1] if ways else self.state.get("way", TAP))

    def pending_steps(self) -> List[UndoStep]:
        """Returns the unanswered taps and points, each named by its action's id."""
        steps = []
        for kind, action, *_ in self.pending:
            if kind in (TAP, STAND):
                floor = Floor(action["building"], action["floor"])
                xy_m = None if action["x_m"] is None else (action["x_m"], action["y_m"])
                words = f"the unsaved {'tap' if kind == TAP else 'point'} on {floor}"
                steps.append(UndoStep(action["id"], words, floor, xy_m))
            elif kind == UNDO:
                steps = [step for step in steps if step.name != action["target"]]
        return steps

    def target(self, kind: str) -> Optional[UndoStep]:
        """Returns the step that UNDO or REDO would act on, if that is known yet."""
        if self.pending:
            return next(reversed(self.pending_steps()), None) if kind == UNDO else None
        step = self.state.get(kind)
        if not step:
            return None
        has_plan = step["floor"] is not None and step["floor"] < len(self.plans)
        floor = as_logged(self.plans[step["floor"]].label) if has_plan else Floor(None, None)
        return UndoStep(step["name"], step["words"], floor, step["xy_m"] and tuple(step["xy_m"]))

    def undo_or_redo(self, kind: str) -> UndoStep:
        step = self.target(kind)
        if not step:
            raise InputError(f"there is nothing to {kind}")
        self.act(kind, target=step.name)
        return step

    def refresh(self, service: State) -> None:
        """Takes the service's state, sends what is pending, and restarts a survey that died."""
        survey = service.survey
        self.running = False
        if survey and survey["log"] == self._files.log and survey["clock"] != self._detached_clock:
            self.active = self.running = True  # even if an earlier run of the app started it
            self._service_error = ""
            self._take_state(survey)
            self._send_pending()
        elif self.active:
            # An error stays on the screen while the survey is started again.
            if not (service.job and self._service_error) and service.message != STARTING:
                self._service_error = self._user_words(service.message)
            if service.job != SURVEY and self._clock.now_s() >= self._next_start_s:
                self.start()
        version = self.state.get("clock"), self.state.get("floors_revision")
        if version != self._plans_version:
            self._plans_version = version
            self.plans = self._files.plans()

    def _take_state(self, survey: Json) -> None:
        restarted = survey["clock"] != self.state.get("clock")
        self._hinting = self._hinting or restarted
        if restarted and self.state.get("doing"):
            self.refusal = self.refusal or "The survey restarted, which ended the walk or point."
        if restarted or survey["now_s"] >= self.state["now_s"]:  # replies may come out of order
            self.state = survey
        self._stamp_pending()

    def _stamp_pending(self) -> None:
        if self.state:
            for one in self.pending:
                one.action.setdefault("clock", self.state["clock"])
                one.action.setdefault("time_s", one.touched_s + self.state["ahead_s"])
        self._save_pending()

    def _save_pending(self) -> None:
        """Lets a walk's taps survive a kill of the app. Only a stamped time is valid after one."""
        stamped = [(one.kind, one.action) for one in self.pending if "clock" in one.action]
        if stamped != self._saved:
            self._saved = stamped
            self._files.save_actions(stamped)

    def _send_pending(self) -> None:
        while self.pending:
            oldest = self.pending[0]
            reply = self._remote.ask(ACT, kind=oldest.kind, action=oldest.action)
            if not reply:
                return
            self._take_state(reply["survey"])
            self._hinting = oldest.kind == WAY
            answer = Answer(*reply["answer"])
            if answer.refused and not self._action_refused:
                self.refusal, self._action_refused = self._user_words(answer.message), True
            self._pop_pending()
            if oldest.then:
                oldest.then(answer)

    def _pop_pending(self) -> None:
        action = self.pending.pop(0).action
        self._save_pending()
        with contextlib.suppress(KeyError, FileNotFoundError):
            os.unlink(action["picture"])

    def _user_words(self, message: str) -> str:
        message = re.sub(r"survey\.csv\.removed-\w+", "a file, which Share includes", message)
        return sentence(self._files.without_folder(message))

    def coverage(self, floor: Floor) -> Json:
        """Returns the floor's last known coverage, which is the same object until it changes."""
        if self.running and self._coverage.get("key") != coverage_key(floor, self.state):
            self._coverage = self._remote.ask(COVERAGE, **floor._asdict()) or self._coverage
        is_this_floor = self._coverage and self._coverage["key"]["floor"] == list(floor)
        return self._coverage if is_this_floor else {}

    def headline(self) -> str:
        if self.running:
            return str(self.state["headline"])
        if not self.active:
            return "Not surveying"
        return "The survey does not answer" if self.state else "Starting"

    def alarm(self) -> bool:
        """Whether the headline is a warning."""
        return bool(self.state["alarm"] if self.running else self.state)

    def message(self, hints: bool = True) -> str:
        """Returns the most urgent message. Without `hints`, advice on tapping is left out."""
        if self.refusal or not self.running:
            return self.refusal or self._service_error
        if self.state["silent"]:
            return self._user_words(self.state["radio"])
        return self._user_words(self.state["message"]) if hints or not self._hinting else ""

    def footnote(self) -> str:
        """Says how many actions are pending, and what Undo or Redo would do."""
        unsaved = f"{counted(len(self.pending), 'action')} not saved yet. " if self.pending else ""
        for kind, verb in (UNDO, "Undo takes"), (REDO, "Redo restores"):
            step = self.target(kind)
            if step:
                place = f", at {place_text(step.xy_m)}" if step.xy_m else ""
                return f"{unsaved}{verb} {step.words}{place}."
        return unsaved
