"""What the service does, one job at a time: locate, survey, or check the latency."""

import contextlib
import json
import os
import queue
import threading
import traceback
from typing import Any, Callable, Dict, List, Optional, Tuple

from android_bridge.bridge import Bridge
from android_bridge.host import Host
from android_bridge.state import ACT, CHECK, LOCATE, SURVEY, State, coverage_key
from android_bridge.stopping import StoppableClock, Stopped
from edge.bundle.archive import Bundle, load_bundle
from edge.clock import Clock
from edge.errors import InputError
from edge.files import replacing
from edge.fix import stopped
from edge.logs.writer import LogWriter
from edge.plans.file import read_entries, read_whole, stored_entry, write_entries
from edge.plans.image import MAX_IMAGE_BYTES
from edge.plans.plan import Plan
from edge.report_text import checks_text
from edge.site import Floor
from edge.survey.actions import Answer, Json, Unavailable
from edge.survey.controller import POLL_S, Controller
from edge.survey.floors import Floors

_MAX_FIX_AGE_S = 2.0

_Job = Tuple[str, Dict[str, Any], StoppableClock]


class Jobs:
    """Runs them on its own thread, so that the service always answers. A context manager."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._work: Dict[str, Callable[..., None]] = {
            LOCATE: self._locate,
            SURVEY: self._survey,
            CHECK: self._check,
        }
        self._waiting: "queue.SimpleQueue[Optional[_Job]]" = queue.SimpleQueue()
        self._clock = StoppableClock(host.clock)
        self._lock = threading.Lock()
        self._state, self._updated_s = State(), 0.0
        self._surveying: Optional[Tuple[Controller, str]] = None  # and its log
        self._thread = threading.Thread(target=self._run, name="wifiloc-jobs", daemon=True)

    def __enter__(self) -> "Jobs":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._clock.stop()
        self._waiting.put(None)
        self._thread.join()

    def submit(self, job: str, arguments: Dict[str, Any]) -> None:
        """Ends the present job, and starts this one."""
        with self._lock:
            self._clock.stop()
            self._clock = StoppableClock(self._host.clock)
            self._state, self._surveying = State(job, message="starting"), None
            self._waiting.put((job, arguments, self._clock))

    def ask(self, question: str, arguments: Json) -> Optional[Json]:
        """None is no answer, so the screen asks again."""
        surveying = self._surveying
        with contextlib.suppress(Unavailable):
            if surveying and question == ACT:
                answer = _act(surveying[0], **arguments)
                return {"answer": answer, "survey": self._survey_state(*surveying)}
            if surveying:
                floor = Floor(**arguments)
                key = coverage_key(floor, surveying[0].state())  # first, so that it is never newer
                return dict(surveying[0].coverage(floor), key=key)
        return None

    def _survey_state(self, survey: Controller, log: str) -> Json:
        state = survey.state()
        return dict(state, log=log, ahead_s=survey.now_s() - self._host.clock.now_s())

    def state(self) -> State:
        surveying = self._surveying
        with contextlib.suppress(Unavailable):  # the job is ending, and will say why
            if surveying:
                return State(SURVEY, survey=self._survey_state(*surveying))
        with self._lock:
            if self._state.fix and self._host.clock.now_s() - self._updated_s > _MAX_FIX_AGE_S:
                return self._state._replace(fix=stopped("the loop has stalled"))
            return self._state

    def _show(self, clock: Clock, **fields: Any) -> None:
        with self._lock:
            if clock is self._clock:  # a job that was replaced has no say
                self._state = self._state._replace(**fields)
                self._updated_s = self._host.clock.now_s()

    def _run(self) -> None:
        try:
            for job in iter(self._waiting.get, None):
                self._do(*job)
        finally:
            self._host.leave_thread()

    def _do(self, job: str, arguments: Dict[str, Any], clock: Clock) -> None:
        try:
            if job not in self._work:
                raise InputError(f"no job is named {job!r}")
            self._work[job](clock, **arguments)
        except Stopped:
            pass
        except (InputError, OSError) as error:
            self._show(clock, message=str(error))
        except Exception as error:
            traceback.print_exc()
            self._show(clock, message=f"{job} failed: {error}")
        self._show(clock, job=None, fix=None, budget=None)

    def _locate(self, clock: Clock, bundle: str, **options: Any) -> None:
        with Bridge(bundle, self._host, **options) as bridge:
            fixes: Any = bridge.fixes(clock)
            with contextlib.closing(fixes):
                for fix in fixes:
                    self._show(clock, fix=fix, message=bridge.notes[-1], budget=bridge.budget())
        self._show(clock, message="the scans have ended")

    def _check(
        self,
        clock: Clock,
        bundle: str,
        duration_s: Optional[float] = None,
        save_to: Optional[str] = None,
        **options: Any,
    ) -> None:
        with Bridge(bundle, self._host, **options) as bridge:
            self._show(clock, message="timing the loop, then each backend; allow two minutes")
            record = bridge.check_latency(duration_s, clock)
        if save_to:
            with replacing(save_to) as stream:
                stream.write(json.dumps(record, allow_nan=False).encode() + b"\n")
        self._show(clock, message=checks_text(record))

    def _survey(self, clock: Clock, log: str, plans: str, plans_from: Optional[str] = None) -> None:
        """`plans_from` is a bundle, whose plans the survey takes for the floors that have none."""
        host = self._host
        os.makedirs(os.path.dirname(plans), exist_ok=True)
        with contextlib.ExitStack() as opened:
            writer = opened.enter_context(LogWriter(log, host.device))
            floors = Floors(plans, print)
            if plans_from:  # ADD_FLOOR would lose their origins and control points
                floors.settle()
                new = spare_plans(load_bundle(plans_from), floors.plans)
                write_entries(plans, [*read_entries(plans), *(stored_entry(plans, p) for p in new)])
            feed = opened.enter_context(host.feed(None, motion=True))
            survey = opened.enter_context(Controller(writer, feed, host.clock, floors))
            opened.callback(setattr, self, "_surveying", None)
            with self._lock:
                self._surveying = (survey, log) if clock is self._clock else None
            while not feed.finished:
                clock.sleep_until(clock.now_s() + POLL_S)
                survey.listen()
        self._show(clock, message="the scans have ended")


def spare_plans(bundle: Bundle, own: List[Plan]) -> List[Plan]:
    """The bundle's plans that can stand beside a survey's own."""
    return [
        plan
        for plan in filter(None, bundle.plans)
        if not any(
            plan.label.matches(other.label) or bool(plan.building) != bool(other.building)
            for other in own
        )
    ]


def _act(survey: Controller, kind: str, action: Json) -> Answer:
    try:
        if "picture" in action:  # a file, which unlike a draft outlasts the service
            action["draft"] = survey.upload(read_whole(action["picture"], MAX_IMAGE_BYTES))
        return survey.act(kind, action)
    except InputError as error:
        return Answer(str(error), refused=True)
