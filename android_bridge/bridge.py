"""The API for Python apps: open a bundle, receive fixes, and check the latency."""

import contextlib
import logging
import os
import threading
from typing import Any, Callable, ContextManager, Dict, Generator, List, Optional

from android_bridge.host import Host
from android_bridge.phone import Phone
from edge.api.arguments import FilePath, check_choice
from edge.api.site import Site
from edge.clock import Clock, MonotonicClock
from edge.errors import InputError
from edge.fix import Fix, stopped_fix
from edge.inference.selection import AUTO, PRECISION_CHOICES, start_inference
from edge.loop.budget import Budget
from edge.loop.session import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ, Session
from edge.profile import load_profile
from edge.sources.feeds import Feed
from edge.tools.bench import BenchPlan, open_bundle, run_bench


class Stopped(Exception):
    """Unwinds a loop whose StoppableClock was stopped."""


class StoppableClock(Clock):
    """Lets another thread end a loop: after `stop`, reading or sleeping raises Stopped."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._stop = clock, threading.Event()

    def stop(self) -> None:
        self._stop.set()

    def now_s(self) -> float:
        if self._stop.is_set():
            raise Stopped
        return self._clock.now_s()

    def sleep_until(self, deadline_s: float) -> None:
        if self._stop.wait(max(0.0, deadline_s - self.now_s())):
            raise Stopped


class Bridge:
    """Runs one site's localizer on a host's radio and sensors. A context manager.

    Call it from one thread. Only `stop` may also be called from `on_fix`.
    """

    def __init__(
        self,
        path: FilePath,
        host: Optional[Host] = None,
        backend: str = AUTO,
        precision: str = AUTO,
        rate_hz: float = DEFAULT_RATE_HZ,
        budget_ms: float = DEFAULT_BUDGET_MS,
        profile: Optional[FilePath] = None,
        motion: bool = True,
    ) -> None:
        if not (0 < rate_hz <= 1000 and budget_ms > 0):
            raise InputError("rate_hz must be above 0 and at most 1000, and budget_ms above 0")
        check_choice("precision", precision, PRECISION_CHOICES)
        # It is hashed now, since an app may replace or delete the file before `check_latency`.
        self._file = open_bundle(os.fspath(path), MonotonicClock())
        self.bundle = bundle = self._file.bundle
        offsets = load_profile(os.fspath(profile)) if profile else None
        self.notes: List[str] = []  # why this backend was chosen, and any overload warning
        self._host = host = host or Phone()
        self._motion = motion
        self._runtimes = runtimes = host.runtimes()
        if backend == AUTO and precision != AUTO:
            # NNAPI runs FP16 from the FP32 graph, so it may have a precision that the CPU lacks.
            capable = [r for r in runtimes if r.graphs.get(precision) in bundle.precisions]
            self._runtimes = capable or runtimes
        inference = start_inference(
            bundle, self._runtimes, backend, precision, host.clock, self.notes.append
        )
        self._resources = contextlib.ExitStack()
        self.site = self._resources.enter_context(Site(bundle, inference, offsets))
        self._plan = BenchPlan(backend, self.precision, rate_hz, budget_ms)
        self._session = Session(self.site, rate_hz, budget_ms, self._warn)
        self._thread: Optional[threading.Thread] = None
        self._clock = StoppableClock(host.clock)
        self._failure: Optional[Exception] = None
        self._closed = False

    def __enter__(self) -> "Bridge":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def backend(self) -> str:
        return self.site.backend

    @property
    def precision(self) -> str:
        return self.site.precision

    def budget(self) -> Optional[Budget]:
        """Says whether the time budget is held. None until a tick has made a fix or been late."""
        return self._session.budget()

    def start(self, on_fix: Callable[[Fix], None]) -> None:
        """Calls `on_fix` each tick, on the bridge's thread. Each start resets the filter."""
        if self._in_callback():
            raise InputError("on_fix may stop the bridge, but not start it")
        feed = self._new_feed()
        self._clock = StoppableClock(self._host.clock)
        self._thread = threading.Thread(
            target=self._run, args=(feed, on_fix), name="wifiloc-loop", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Releases the radio. If an error ended the loop early, raises that error."""
        self._clock.stop()
        if self._thread and not self._in_callback():
            self._thread.join()
            self._thread, failure, self._failure = None, self._failure, None
            if failure:
                raise failure

    def close(self) -> None:
        if self._in_callback():
            raise InputError("on_fix may stop the bridge, but not close it")
        with self._resources:
            self._closed = True
            self.stop()

    def fixes(self, clock: Optional[Clock] = None) -> Generator[Fix, None, None]:
        """Yields a fix each tick, on the caller's thread, until the generator is closed."""
        return self._fixes(self._new_feed(), clock or self._host.clock)

    def check_latency(
        self, duration_s: Optional[float] = None, clock: Optional[Clock] = None
    ) -> Dict[str, Any]:
        """Stops the bridge, runs the latency check, and returns its record for `bench_text`."""
        plan, host = self._plan._replace(duration_s=duration_s), self._host
        say, clock = self.notes.append, clock or host.clock
        feed = self._new_feed()
        return run_bench(self._file, self._runtimes, plan, clock, say, feed, host.source)

    def _warn(self, message: str) -> None:
        self.notes.append(message)
        logging.getLogger("wifiloc").warning(message)

    def _in_callback(self) -> bool:
        return threading.current_thread() is self._thread

    def _new_feed(self) -> ContextManager[Feed]:
        if self._closed:
            raise InputError("the bridge is closed")
        self.stop()
        return self._host.feed(self.bundle, self._motion)

    def _fixes(self, feed: ContextManager[Feed], clock: Clock) -> Generator[Fix, None, None]:
        with feed as scans:
            yield from self._session.fixes(scans, clock)

    def _run(self, feed: ContextManager[Feed], on_fix: Callable[[Fix], None]) -> None:
        # Freeing a Java object would attach the thread to the JVM again, so all of them live in
        # `_deliver`, which returns before the thread detaches.
        try:
            self._deliver(feed, on_fix)
        finally:
            self._host.leave_thread()

    def _deliver(self, feed: ContextManager[Feed], on_fix: Callable[[Fix], None]) -> None:
        try:
            with feed as scans:
                for fix in self._session.fixes(scans, self._clock):
                    on_fix(fix)
            on_fix(stopped_fix("the scans have ended"))
        except Stopped:
            pass
        except Exception as error:
            self._failure = error
            # Otherwise the app would go on showing the last position.
            with contextlib.suppress(Exception):
                on_fix(stopped_fix(f"the loop has stopped: {error}"))
