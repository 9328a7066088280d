"""Runs the service's jobs, one at a time: locating, surveying and the latency check."""

import contextlib
import json
import math
import os
import queue
import threading
import traceback
from typing import Any, Callable, Dict, List, NamedTuple, Optional

from android_bridge.bridge import Bridge, StoppableClock, Stopped
from android_bridge.host import Host
from android_bridge.state import ACT, CHECK, LOCATE, STARTING, SURVEY, State, coverage_key
from edge.bundle.archive import Bundle, load_bundle
from edge.clock import Clock
from edge.errors import InputError
from edge.files import replacing
from edge.fix import stopped_fix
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
_BUDGET_INTERVAL_S = 1.0  # the verdict sums two histograms, so it is not computed for every fix


class RunningSurvey(NamedTuple):
    """Answers the screen's questions from the survey's controller, or raises Unavailable."""

    controller: Controller
    log: str
    host_clock: Clock

    def state(self) -> Json:
        state = self.controller.state()
        return dict(state, log=self.log, ahead_s=self.controller.now_s() - self.host_clock.now_s())

    def act(self, kind: str, action: Json) -> Json:
        try:
            # A picture comes as a file, because an uploaded draft would not survive a restart.
            if "picture" in action:
                image = read_whole(action["picture"], MAX_IMAGE_BYTES)
                action["draft"] = self.controller.upload(image)
            answer = self.controller.act(kind, action)
        except InputError as error:
            answer = Answer(str(error), refused=True)
        return {"answer": answer, "survey": self.state()}

    def coverage(self, floor: Floor) -> Json:
        # The key is taken first, so that it is never newer than the coverage.
        key = coverage_key(floor, self.controller.state())
        return dict(self.controller.coverage(floor), key=key)


class JobRunner:
    """Runs jobs on its own thread, so that the service can always answer. A context manager.

    Each job gets its own StoppableClock, which both stops the job and identifies it.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._queue: "queue.SimpleQueue[Optional[Callable[[], None]]]" = queue.SimpleQueue()
        self._clock = StoppableClock(host.clock)  # the newest job's
        self._lock = threading.Lock()
        self._state, self._updated_s = State(), 0.0
        self._running_survey: Optional[RunningSurvey] = None
        self._thread = threading.Thread(target=self._run_queue, name="wifiloc-jobs", daemon=True)

    def __enter__(self) -> "JobRunner":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._clock.stop()
        self._queue.put(None)
        self._thread.join()

    def submit(self, job: str, arguments: Json) -> None:
        """Ends the current job, and starts this one."""
        with self._lock:
            self._clock.stop()
            self._clock = clock = StoppableClock(self._host.clock)
            self._state, self._running_survey = State(job, message=STARTING), None
            self._queue.put(lambda: self._run_job(job, arguments, clock))

    def ask(self, question: str, arguments: Json) -> Optional[Json]:
        """Returns None if no survey is running. The screen then asks again."""
        survey = self._running_survey
        with contextlib.suppress(Unavailable):
            if survey and question == ACT:
                return survey.act(**arguments)
            if survey:
                return survey.coverage(Floor(**arguments))
        return None

    def state(self) -> State:
        survey = self._running_survey
        with contextlib.suppress(Unavailable):  # the job is ending, and will publish the cause
            if survey:
                return State(SURVEY, survey=survey.state())
        with self._lock:
            if self._state.fix and self._host.clock.now_s() - self._updated_s > _MAX_FIX_AGE_S:
                return self._state._replace(fix=stopped_fix("the loop has stalled"))
            return self._state

    def _publish(self, clock: Clock, **fields: Any) -> None:
        """Updates the state, unless the job that owns `clock` has been replaced."""
        with self._lock:
            if clock is self._clock:
                self._state = self._state._replace(**fields)
                self._updated_s = self._host.clock.now_s()

    def _run_queue(self) -> None:
        try:
            for run in iter(self._queue.get, None):
                run()
        finally:
            self._host.leave_thread()

    def _run_job(self, job: str, arguments: Json, clock: Clock) -> None:
        jobs: Dict[str, Any] = {LOCATE: self._locate, SURVEY: self._survey, CHECK: self._check}
        try:
            if job not in jobs:
                raise InputError(f"no job is named {job!r}")
            jobs[job](clock, **arguments)
        except Stopped:
            pass
        except (InputError, OSError) as error:
            self._publish(clock, message=str(error))
        except Exception as error:
            traceback.print_exc()
            self._publish(clock, message=f"{job} failed: {error}")
        self._publish(clock, job=None, fix=None, budget=None)

    def _locate(self, clock: Clock, bundle: str, **options: Any) -> None:
        budget, budget_due_s = None, -math.inf
        with Bridge(bundle, self._host, **options) as bridge:
            fixes = bridge.fixes(clock)
            with contextlib.closing(fixes):
                for fix in fixes:
                    if budget is None or clock.now_s() >= budget_due_s:
                        budget, budget_due_s = bridge.budget(), clock.now_s() + _BUDGET_INTERVAL_S
                    self._publish(clock, fix=fix, message=bridge.notes[-1], budget=budget)
        self._publish(clock, message="the scans have ended")

    def _check(
        self,
        clock: Clock,
        bundle: str,
        duration_s: Optional[float] = None,
        save_to: Optional[str] = None,
        **options: Any,
    ) -> None:
        with Bridge(bundle, self._host, **options) as bridge:
            self._publish(clock, message="timing the loop, then each backend; allow two minutes")
            record = bridge.check_latency(duration_s, clock)
        if save_to:
            with replacing(save_to) as stream:
                stream.write(json.dumps(record, allow_nan=False).encode() + b"\n")
        self._publish(clock, message=checks_text(record))

    def _survey(self, clock: Clock, log: str, plans: str, plans_from: Optional[str] = None) -> None:
        """`plans_from` is a bundle, whose plans the survey takes for the floors that have none."""
        host = self._host
        os.makedirs(os.path.dirname(plans), exist_ok=True)
        with contextlib.ExitStack() as opened:
            writer = opened.enter_context(LogWriter(log, host.device))
            floors = Floors(plans, print)
            if plans_from:  # ADD_FLOOR would lose the plans' origins and control points
                floors.settle()
                new = importable_plans(load_bundle(plans_from), floors.plans)
                write_entries(plans, [*read_entries(plans), *(stored_entry(plans, p) for p in new)])
            feed = opened.enter_context(host.feed(None, motion=True))
            controller = opened.enter_context(Controller(writer, feed, host.clock, floors))
            opened.callback(setattr, self, "_running_survey", None)
            with self._lock:
                if clock is self._clock:
                    self._running_survey = RunningSurvey(controller, log, host.clock)
            while not feed.finished:
                clock.sleep_until(clock.now_s() + POLL_S)
                controller.listen()
        self._publish(clock, message="the scans have ended")


def importable_plans(bundle: Bundle, existing: List[Plan]) -> List[Plan]:
    """Returns the bundle's plans that conflict with none of a survey's existing plans."""

    def conflict(plan: Plan, other: Plan) -> bool:
        # In one survey, either every floor names its building or none does.
        return plan.label.matches(other.label) or bool(plan.building) != bool(other.building)

    return [p for p in bundle.plans if p and not any(conflict(p, other) for other in existing)]
