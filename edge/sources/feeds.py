"""Gives each tick the scans and motion that have arrived since the last one, without blocking."""

import abc
import collections
import itertools
import math
import threading
from typing import Deque, Iterable, Iterator, List, NamedTuple, Optional, Tuple

from edge.errors import InputError
from edge.logs.reader import read_scan_log
from edge.scan import MAX_SWEEP_S, Event, Motion, Scan
from edge.sources.radio import Outage, Radio

_MAX_WAITING_SCANS = 256
_MAX_WAITING_MOTION = 1024  # poses are cumulative, so dropping old ones loses no distance
_ROUNDING_S = 1e-6
_BETWEEN_RUNS_S = 0.2


class Feed(abc.ABC):
    """The loop's source of events. It is a context manager, since some feeds own a radio."""

    finished = False  # nothing more will come
    outage: Optional[str] = None  # why the radio cannot scan at present
    run: Optional[str] = None  # in a replay, the name of the run of the last event taken
    lost_scans = 0  # how many were dropped because the queue was full

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *exception: object) -> None:  # noqa: B027
        pass

    @abc.abstractmethod
    def take(self, elapsed_s: float, clock_s: float) -> Tuple[float, List[Event]]:
        """Returns the tick's time on the readings' clock, and the new events in order of arrival.

        The tick was due `elapsed_s` after the loop began, at `clock_s` on the loop's clock.
        """

    def read_ahead(self, elapsed_s: float) -> None:  # noqa: B027
        """Reads the events of a tick that is due at `elapsed_s`, so that `take` is quick then."""

    def quiet_until_s(self) -> float:
        """The elapsed time of the next event, or 0 if that is unknown."""
        return 0.0


class Capture(Feed):
    """Runs a live radio on its own thread, from `__enter__` to `__exit__`."""

    def __init__(self, radio: Radio) -> None:
        self._radio = radio
        # Motion has its own queue, so that it cannot push scans out. Numbers keep their order.
        self._scans: Deque[Tuple[int, Event]] = collections.deque(maxlen=_MAX_WAITING_SCANS)
        self._motion: Deque[Tuple[int, Event]] = collections.deque(maxlen=_MAX_WAITING_MOTION)
        self._numbers = itertools.count()
        self._failure: Optional[BaseException] = None
        self._thread = threading.Thread(target=self._capture, name="wifiloc-capture", daemon=True)

    def __enter__(self) -> "Capture":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._radio.close()
        # A driver call may be stuck; the thread is a daemon so that it cannot hold the exit up.
        self._thread.join(timeout=2.0)

    def _capture(self) -> None:
        try:
            for event in self._radio.scans():
                if isinstance(event, Outage):
                    self.outage = event
                else:
                    self.add(event)
        except Exception as error:
            self._failure = error

    def add(self, event: Event) -> None:
        """May be called from any thread, for motion that does not come through the radio."""
        if isinstance(event, Motion):
            self._motion.append((next(self._numbers), event))
        else:
            if len(self._scans) == _MAX_WAITING_SCANS:
                self.lost_scans += 1
            self._scans.append((next(self._numbers), event))
            self.outage = None

    def take(self, elapsed_s: float, clock_s: float) -> Tuple[float, List[Event]]:
        self.finished = not self._thread.is_alive()
        if self._failure is not None:
            raise self._failure
        # The radio's thread may append meanwhile, so only the events already queued are popped.
        new = [queue.popleft() for queue in (self._scans, self._motion) for _ in range(len(queue))]
        return clock_s, [event for _, event in sorted(new)]


def _events(radio: Radio) -> Iterator[Event]:
    return (event for event in radio.scans() if not isinstance(event, Outage))


class _Recorded(NamedTuple):
    """An event, and the name of the run that it is from."""

    event: Event
    run: Optional[str]


class Replay(Feed):
    """Releases recorded events at their recorded times.

    It uses no thread, so the log alone decides which tick gets which event.
    """

    def __init__(self, radio: Radio) -> None:
        self._unread = (_Recorded(event, radio.run) for event in _events(radio))
        # Until the log ends, this holds at least one event that is not yet due.
        self._buffer = collections.deque(itertools.islice(self._unread, 1))
        self._start_s = self._buffer[0].event.time_s if self._buffer else 0.0
        self.run = radio.run

    def read_ahead(self, elapsed_s: float) -> None:
        until_s = self._start_s + elapsed_s + _ROUNDING_S
        while self._buffer and self._buffer[-1].event.time_s <= until_s:
            recorded = next(self._unread, None)
            if recorded is None:
                return
            self._buffer.append(recorded)

    def take(self, elapsed_s: float, clock_s: float) -> Tuple[float, List[Event]]:
        self.read_ahead(elapsed_s)
        now_s, events = self._start_s + elapsed_s, []
        while self._buffer and self._buffer[0].event.time_s <= now_s + _ROUNDING_S:
            event, self.run = self._buffer.popleft()
            events.append(event)
        self.finished = not self._buffer
        return now_s, events

    def quiet_until_s(self) -> float:
        return self._buffer[0].event.time_s - self._start_s - _ROUNDING_S if self._buffer else 0.0


class ReplayRadio(Radio):
    """Yields recorded events without delay. `Replay` paces them."""

    def __init__(self, events: Iterable[Event], run: Optional[str] = None) -> None:
        self._events, self.run = events, run
        self._open = True

    def scans(self) -> Iterator[Event]:
        return itertools.takewhile(lambda _: self._open, self._events)

    def close(self) -> None:
        self._open = False


def replay_radios(path: str) -> Iterator[Radio]:
    """A radio for each run of a scan log. Finish one before taking the next."""
    runs = itertools.groupby(read_scan_log(path), key=lambda item: item[0])
    return (ReplayRadio((event for _, event in run), name or None) for name, run in runs)


def scans_only(radio: Radio) -> Radio:
    return ReplayRadio((event for event in radio.scans() if isinstance(event, Scan)), radio.run)


def _start_s(event: Event) -> float:
    """When a scan's oldest reading was heard, but no earlier than a sweep can have begun."""
    readings = event.readings if isinstance(event, Scan) else []
    oldest_s = min((reading.time_s for reading in readings), default=event.time_s)
    return max(oldest_s, event.time_s - MAX_SWEEP_S)


def end_to_end(radios: Iterable[Radio]) -> Radio:
    """Joins recorded runs. Each has its own clock, so it is shifted to follow the one before."""

    def events() -> Iterator[Event]:
        end_s = None
        for radio in radios:
            joined.run, shift_s = radio.run, None
            for event in _events(radio):
                if shift_s is None:
                    shift_s = 0.0 if end_s is None else end_s + _BETWEEN_RUNS_S - _start_s(event)
                end_s = event.time_s + shift_s
                if isinstance(event, Scan):
                    readings = [r._replace(time_s=r.time_s + shift_s) for r in event.readings]
                    event = event._replace(readings=readings)
                yield event._replace(time_s=end_s)

    joined = ReplayRadio(events())
    return joined


def scans_on_one_clock(path: str) -> Iterator[Scan]:
    """The scans of every run, at their recorded times. Refuses a log in which time goes back."""

    def scans() -> Iterator[Tuple[str, Scan]]:
        return ((run, event) for run, event in read_scan_log(path) if isinstance(event, Scan))

    last_s = -math.inf
    for run, scan in scans():
        if scan.time_s < last_s:
            raise InputError(
                f"{path}: time goes back at run {run!r}, so a pose's time_s could mean either "
                "run; replay each run from a file of its own"
            )
        last_s = scan.time_s
    return (scan for _, scan in scans())
