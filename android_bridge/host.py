"""What the bridge needs of the device that it runs on, and a desktop's answer: a replay."""

import abc
import contextlib
from typing import ContextManager, List, Optional

from android_bridge.inference.ort_backend import CpuRuntime, NnapiRuntime
from edge.bundle.archive import Bundle
from edge.clock import Clock, MonotonicClock
from edge.inference.backend import Runtime
from edge.sources.feeds import Feed, Replay, end_to_end, replay_radios


class Host(abc.ABC):
    device: str  # for the scan log
    source: str  # for the latency report
    clock: Clock

    @abc.abstractmethod
    def feed(self, bundle: Optional[Bundle]) -> ContextManager[Feed]:
        """Scans for this site, or for a survey. Nothing runs until the context is entered."""

    @abc.abstractmethod
    def leave_thread(self) -> None:
        """The last call of each thread that the bridge starts."""

    def runtimes(self) -> List[Runtime]:
        return [CpuRuntime(), NnapiRuntime()]


class ReplayHost(Host):
    """Plays the first run of a scan log, from its start each time."""

    device = "replay"

    def __init__(self, path: str) -> None:
        self._path, self.source, self.clock = path, f"a replay of {path}", MonotonicClock()

    def feed(self, bundle: Optional[Bundle]) -> ContextManager[Feed]:
        return contextlib.nullcontext(Replay(end_to_end(replay_radios(self._path))))

    def leave_thread(self) -> None:
        """There is no JVM to leave."""
