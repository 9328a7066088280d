"""What the service does, one job at a time: locate, survey, record a point, check the latency."""

import contextlib
import json
import queue
import threading
import traceback
from typing import Any, Callable, Dict, Optional, Sequence, Tuple

from android_bridge.bridge import Bridge
from android_bridge.host import Host
from android_bridge.state import CHECK, LOCATE, RECORD, SURVEY, UNDO, State
from android_bridge.stopping import StoppableClock, Stopped
from android_bridge.surveying import NOT_SURVEYING, Surveying
from edge.clock import Clock
from edge.errors import InputError
from edge.features.rolling import STEP_S
from edge.files import replacing
from edge.fix import stopped
from edge.logs.writer import LogWriter
from edge.report_text import bench_text, verdict_text
from edge.tools.survey_recorder import Place, PointRecorder

_MAX_FIX_AGE_S = 2.0

_Job = Tuple[str, Dict[str, Any], StoppableClock]


class Jobs:
    """Runs them on its own thread, so that the service always answers. A context manager."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._work: Dict[str, Callable[..., None]] = {
            LOCATE: self._locate,
            SURVEY: self._survey,
            RECORD: self._record,
            UNDO: self._undo,
            CHECK: self._check,
        }
        self._waiting: "queue.SimpleQueue[Optional[_Job]]" = queue.SimpleQueue()
        self._clock = StoppableClock(host.clock)
        self._lock = threading.Lock()
        self._state, self._updated_s = State(), 0.0
        self._log: Optional[LogWriter] = None
        self._point: Optional[PointRecorder] = None
        self._surveying: Optional[Surveying] = None
        self._thread = threading.Thread(target=self._run, name="wifiloc-jobs", daemon=True)

    def __enter__(self) -> "Jobs":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._clock.stop()
        self._waiting.put(None)
        self._thread.join()
        if self._log:
            self._log.close()

    def submit(self, job: str, arguments: Dict[str, Any]) -> None:
        """Ends the present job, and starts this one."""
        with self._lock:
            self._clock.stop()
            self._clock = StoppableClock(self._host.clock)
            self._state, self._surveying = State(job, message="starting"), None
            self._waiting.put((job, arguments, self._clock))

    def act(self, action: str, arguments: Dict[str, Any]) -> Any:
        surveying = self._surveying
        if not surveying:
            raise InputError(NOT_SURVEYING)
        return surveying.act(action, arguments)

    def state(self) -> State:
        with self._lock:
            if self._surveying:
                message, revision = self._surveying.progress()
                return State(SURVEY, message=message, revision=revision)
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
        self._show(clock, job=None, fix=None)

    def _locate(self, clock: Clock, bundle: str, **options: Any) -> None:
        with Bridge(bundle, self._host, **options) as bridge:
            fixes: Any = bridge.fixes(clock)
            with contextlib.closing(fixes):
                for fix in fixes:
                    self._show(clock, fix=fix, message=bridge.notes[-1])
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
        self._show(clock, report=bench_text(record), message=verdict_text(record))

    def _survey(self, clock: Clock, log: str) -> None:
        if self._log:
            self._log.close()
        self._log = self._point = None
        with contextlib.ExitStack() as opened:
            writer = opened.enter_context(LogWriter(log, self._host.device))
            feed = opened.enter_context(self._host.feed(None, motion=True))
            surveying = opened.enter_context(Surveying(writer, feed, self._host.clock))
            opened.callback(setattr, self, "_surveying", None)
            with self._lock:
                self._surveying = surveying if clock is self._clock else None
            while not feed.finished:
                clock.sleep_until(clock.now_s() + STEP_S)
                surveying.listen()
        self._show(clock, message="the scans have ended")

    def _record(self, clock: Clock, log: str, place: Sequence[Any], scans: int) -> None:
        if self._log and self._log.path != log:
            self._log.close()
            self._log = None
        self._log = self._log or LogWriter(log, self._host.device)
        self._point = None
        with self._host.feed(None, motion=False) as feed:
            start_s = clock.now_s()
            now_s, heard = feed.take(0.0, start_s)
            self._point = point = PointRecorder(self._log, Place(*place), scans, now_s)
            while True:
                point.add(heard, now_s, needs_sweep=True)
                if point.done or feed.finished:
                    break
                progress = f"stand still: {point.count} of {scans} scans"
                waiting = "waiting for a Wi-Fi scan" if point.count >= scans else None
                reason = feed.outage or waiting
                self._show(clock, message=f"{progress}; {reason}" if reason else progress)
                clock.sleep_until(clock.now_s() + STEP_S)
                tick_s = clock.now_s()
                now_s, heard = feed.take(tick_s - start_s, tick_s)
        self._show(clock, message=f"recorded {point.count} scans")

    def _undo(self, clock: Clock) -> None:
        point, self._point = self._point, None
        message = f"removed {point.undo()} scans" if point else "there is no point to undo"
        self._show(clock, message=message)
