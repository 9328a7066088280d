"""What the bridge needs of the device that it runs on, and a desktop's answer: a replay."""

import abc
from typing import ContextManager, List, Optional

from android_bridge.inference.ort_backend import CpuRuntime, NnapiRuntime
from edge.bundle.archive import Bundle
from edge.clock import Clock, MonotonicClock
from edge.inference.backend import Runtime
from edge.sources.feeds import Feed, Replay, end_to_end, replay_radios, scans_only


class Host(abc.ABC):
    device: str  # for the scan log
    source: str  # for the latency report
    clock: Clock

    @abc.abstractmethod
    def feed(self, bundle: Optional[Bundle], motion: bool) -> ContextManager[Feed]:
        """Scans for this site or for a survey, and motion if asked. Nothing runs until entered."""

    @abc.abstractmethod
    def leave_thread(self) -> None:
        """The last call of each thread that the bridge starts."""

    def runtimes(self) -> List[Runtime]:
        return [CpuRuntime(), NnapiRuntime()]


class ReplayHost(Host):
    """Plays a scan log or a walk, from its start each time."""

    device = "replay"

    def __init__(self, path: str) -> None:
        self._path, self.source, self.clock = path, f"a replay of {path}", MonotonicClock()

    def feed(self, bundle: Optional[Bundle], motion: bool) -> ContextManager[Feed]:
        radios = replay_radios(self._path)
        return Replay(end_to_end(radios if motion else map(scans_only, radios)))

    def leave_thread(self) -> None:
        """There is no JVM to leave."""
