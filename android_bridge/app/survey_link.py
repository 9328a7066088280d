"""The screen's side of a survey: the actions that are not answered yet, and the last state."""

import contextlib
import math
import os
import re
import uuid
from typing import Any, Callable, List, NamedTuple, Optional, Tuple

from android_bridge.app.forms import place_text
from android_bridge.app.storage import Storage
from android_bridge.remote import Remote
from android_bridge.state import ACT, COVERAGE, SURVEY, State, coverage_key
from edge.clock import Clock
from edge.display.words import sentence
from edge.errors import InputError
from edge.plans.plan import Plan
from edge.site import Floor, Place
from edge.survey.actions import END, REDO, STAND, TAP, UNDO, WAY, Answer, Json, as_logged, counted
from edge.survey.history import UndoStep

DOUBLE_TAP_S = 0.5
_SECOND_TRY_S = 5.0
_RESTART_PAUSE_S = 5.0


class Pending(NamedTuple):
    kind: str
    action: Json  # it gains its `clock` and `time_s` once a survey has named its clock
    landed_s: float = 0.0  # on the host's clock
    then: Callable[[Answer], None] = lambda _: None


class SurveyLink:
    """For one site. While it is `on`, it keeps the survey running. Call `refresh` on a timer."""

    def __init__(self, remote: Remote, clock: Clock, storage: Storage) -> None:
        self.on = self.running = False
        self.state: Json = {}  # the controller's last, for as long as this is `on`
        self._kept = storage.kept_actions()  # what a screen that was killed left unanswered
        self.pending = [Pending(kind, action) for kind, action in self._kept]
        self.refusal = ""  # until the user acts again
        self._refused = False  # an answer was, since then; later refusals follow from the first
        self.plans: List[Plan] = []
        self._remote, self._clock, self._storage = remote, clock, storage
        self._trouble, self._left = "", ""  # why it does not run; the clock of a survey let go
        self._next_start_s = -math.inf
        self._last_tap: Tuple[float, Place] = -math.inf, Place()
        self._missed_s = math.inf  # of the first tap off the plan since the last one on it
        self._plans_seen: object = None
        self._coverage: Json = {}

    def start(self, **options: Any) -> None:
        self.on, self._next_start_s = True, self._clock.now_s() + _RESTART_PAUSE_S
        self._remote.send(SURVEY, log=self._storage.log, plans=self._storage.plans_file, **options)

    def let_go(self) -> None:
        """Before the service gets another job. What is pending is lost."""
        self._left = self.state.get("clock", self._left)
        self.on = self.running = False
        self.state, self.refusal, self._trouble = {}, "", ""
        while self.pending:
            self._pop()

    def act(
        self,
        kind: str,
        landed_s: Optional[float] = None,
        then: Callable[[Answer], None] = lambda _: None,
        **fields: Any,
    ) -> None:
        """Starts the survey if need be. A `picture` is the bytes of one."""
        action = dict(fields, id=uuid.uuid4().hex)
        if "picture" in fields:
            action["picture"] = os.path.join(self._storage.folder, f"{action['id']}.picture")
            with open(action["picture"], "wb") as file:
                file.write(fields["picture"])
        self.refusal, self._refused = "", False
        self.pending.append(
            Pending(kind, action, self._clock.now_s() if landed_s is None else landed_s, then)
        )
        self._stamp()
        if not self.on:
            self.start()

    def tap(self, plan: Plan, xy_m: Any, landed_s: float, slop_m: float) -> None:
        """A second tap that follows at once, within `slop_m`, is the same tap."""
        if not self.on:
            self.refusal = "That tap is not saved. Start the survey first."
        elif not plan.holds(*xy_m):
            self.refusal = "That tap is off the plan, and is not saved. Tap again."
            self._missed_s = min(self._missed_s, landed_s)
        else:
            missed_s, self._missed_s = self._missed_s, math.inf
            broken = self.doing and self.way == TAP and landed_s - missed_s > _SECOND_TRY_S
            if broken:  # or this tap would draw a leg across the missing turn
                self.act(END, missed_s)
            place = Place(float(xy_m[0]), float(xy_m[1]), **as_logged(plan.label)._asdict())
            if not self._repeats(place, landed_s, slop_m):
                self.act(self.way, landed_s, plan=plan.stamp(), **place._asdict())
            if broken:
                self.refusal = "A turn was not saved, so that walk ended. This tap starts another."

    def stand(self, place: Place, scans: int) -> None:
        """At a typed place."""
        if not self._repeats(place, self._clock.now_s(), 0.0):
            self.act(STAND, scans=scans, **place._asdict())

    def _repeats(self, place: Place, landed_s: float, slop_m: float) -> bool:
        (last_s, last), self._last_tap = self._last_tap, (landed_s, place)
        apart_m = math.hypot(*((a or 0) - (b or 0) for a, b in zip(place[:2], last[:2])))
        return landed_s - last_s < DOUBLE_TAP_S and place[2:] == last[2:] and apart_m <= slop_m

    @property
    def doing(self) -> bool:
        """Whether a walk or a point may be under way."""
        return self.on and bool(self.state.get("doing") or self.pending_steps())

    @property
    def way(self) -> str:
        ways = [one.action["way"] for one in self.pending if one.kind == WAY]
        return str(ways[-1] if ways else self.state.get("way", TAP))

    def pending_steps(self) -> List[UndoStep]:
        """Each is named by its action's id."""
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
        """Of UNDO or REDO. None also while it depends on an answer that has not come."""
        if self.pending:
            return next(reversed(self.pending_steps()), None) if kind == UNDO else None
        step = self.state.get(kind)
        if not step:
            return None
        planned = step["floor"] is not None and step["floor"] < len(self.plans)
        floor = as_logged(self.plans[step["floor"]].label) if planned else Floor(None, None)
        return UndoStep(step["name"], step["words"], floor, step["xy_m"] and tuple(step["xy_m"]))

    def step(self, kind: str) -> UndoStep:
        """Undoes or redoes, and says what."""
        step = self.target(kind)
        if not step:
            raise InputError(f"there is nothing to {kind}")
        self.act(kind, target=step.name)
        return step

    def refresh(self, service: State) -> None:
        survey = service.survey
        self.running = False
        if survey and survey["log"] == self._storage.log and survey["clock"] != self._left:
            self.on = self.running = True  # also one that an earlier screen started
            self._trouble = ""
            self._take(survey)
            self._send()
        elif self.on:
            # A failure stays on the screen while the survey is started again.
            if not (service.job and self._trouble) and service.message != "starting":
                self._trouble = self._plain(service.message)
            if service.job != SURVEY and self._clock.now_s() >= self._next_start_s:
                self.start()
        seen = self.state.get("clock"), self.state.get("floors_revision")
        if seen != self._plans_seen:
            self._plans_seen = seen
            self.plans = self._storage.plans()

    def _take(self, survey: Json) -> None:
        """Replies to two requests may be read in either order."""
        restarted = survey["clock"] != self.state.get("clock")
        if restarted and self.state.get("doing"):
            self.refusal = self.refusal or "The survey restarted, which ended the walk or point."
        if restarted or survey["now_s"] >= self.state["now_s"]:
            self.state = survey
        self._stamp()

    def _stamp(self) -> None:
        for _, action, landed_s, _ in self.pending if self.state else ():
            action.setdefault("clock", self.state["clock"])
            action.setdefault("time_s", landed_s + self.state["ahead_s"])
        self._keep()

    def _keep(self) -> None:
        """A walk outlasts the screen, so its turns must. A time with no clock would mislead."""
        stamped = [(kind, action) for kind, action, *_ in self.pending if "clock" in action]
        if stamped != self._kept:
            self._kept = stamped
            self._storage.keep_actions(stamped)

    def _send(self) -> None:
        while self.pending:
            reply = self._remote.ask(ACT, kind=self.pending[0].kind, action=self.pending[0].action)
            if not reply:
                return
            self._take(reply["survey"])
            answer = Answer(*reply["answer"])
            answer = answer._replace(message=self._plain(answer.message))
            if answer.refused and not self._refused:
                self.refusal, self._refused = answer.message, True
            self._pop().then(answer)

    def _pop(self) -> Pending:
        done = self.pending.pop(0)
        self._keep()
        with contextlib.suppress(KeyError, FileNotFoundError):
            os.unlink(done.action["picture"])
        return done

    def _plain(self, message: str) -> str:
        message = re.sub(r"survey\.csv\.removed-\w+", "a file, which Share includes", message)
        return sentence(message.replace(self._storage.folder + os.sep, ""))

    def coverage(self, floor: Floor) -> Json:
        """The last that is known of this floor. It is the same object until it changes."""
        if self.running and self._coverage.get("key") != coverage_key(floor, self.state):
            self._coverage = self._remote.ask(COVERAGE, **floor._asdict()) or self._coverage
        return self._coverage if self._coverage.get("key", [])[:2] == [*floor] else {}

    def headline(self) -> Tuple[str, bool]:
        """And whether it is an alarm."""
        if self.running:
            return self.state["headline"], self.state["alarm"]
        if not self.on:
            return "Not surveying", False
        return ("The survey does not answer", True) if self.state else ("Starting", False)

    def message(self) -> str:
        if self.refusal or not self.running:
            return self.refusal or self._trouble
        return self._plain(self.state["radio" if self.state["silent"] else "message"])

    def footnote(self) -> str:
        """What is pending, and what Undo would take."""
        step = self.target(UNDO) or self.target(REDO)
        words = f"{counted(len(self.pending), 'action')} not saved yet. " * bool(self.pending)
        if step:
            place = f", at {place_text(step.xy_m)}" if step.xy_m else ""
            words += (
                f"{'Undo takes' if self.target(UNDO) else 'Redo restores'} {step.words}{place}."
            )
        return words
