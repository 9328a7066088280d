"""The interface to the device that the bridge runs on, and a replay of it for desktops."""

import abc
from typing import ContextManager, List, Optional

from android_bridge.inference.ort_backend import CpuRuntime, NnapiRuntime
from edge.bundle.archive import Bundle
from edge.clock import Clock, MonotonicClock
from edge.inference.backend import Runtime
from edge.sources.feeds import Feed, Replay, end_to_end, replay_radios, scans_only


class Host(abc.ABC):
    """Supplies the bridge with scans, motion, a clock and runtimes for the networks."""

    device: str  # the device's name in a scan log
    source: str  # where the scans come from, in the latency report's words
    clock: Clock

    @abc.abstractmethod
    def feed(self, bundle: Optional[Bundle], motion: bool) -> ContextManager[Feed]:
        """Returns a feed that starts when it is entered. A survey passes no bundle."""

    @abc.abstractmethod
    def leave_thread(self) -> None:
        """Detaches the calling thread from the JVM. Each of the bridge's threads ends with it."""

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
