"""Hands each tick the scans and motion that have come since the last one, without ever waiting."""

import abc
import collections
import itertools
import math
import threading
from typing import Deque, Iterable, Iterator, List, Optional, Tuple

from edge.errors import InputError
from edge.logs.reader import read_scan_log
from edge.scan import MAX_SWEEP_S, Event, Motion, Scan
from edge.sources.radio import Outage, Radio

_MAX_WAITING_SCANS = 256
_MAX_WAITING_MOTION = 1024  # it is cumulative, so the newest makes up for any that is lost
_ROUNDING_S = 1e-6
_BETWEEN_RUNS_S = 0.2


class Feed(abc.ABC):
    """A context manager, for those that hold a radio."""

    finished = False  # nothing more will come
    outage: Optional[str] = None
    run: Optional[str] = None  # in a replay, that of the newest event that was taken
    lost_scans = 0  # so far, because too many were waiting to be taken

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *exception: object) -> None:  # noqa: B027
        pass

    @abc.abstractmethod
    def take(self, elapsed_s: float, clock_s: float) -> Tuple[float, List[Event]]:
        """The tick's time on the readings' clock, and the new events, in the order that they came.

        The tick was due `elapsed_s` after the loop began, at `clock_s` on the loop's clock.
        """

    def read_ahead(self, elapsed_s: float) -> None:  # noqa: B027
        """Does now what it can of the work of `take`, for a tick that will be due then."""

    def quiet_until_s(self) -> float:
        """The elapsed time before which nothing comes, if that can be known."""
        return 0.0


class Capture(Feed):
    """Runs a live radio on its own thread, from `__enter__` to `__exit__`."""

    def __init__(self, radio: Radio) -> None:
        self._radio = radio
        # Apart, so that motion cannot push scans out. Events are numbered as they arrive.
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
            self.lost_scans += len(self._scans) == _MAX_WAITING_SCANS
            self._scans.append((next(self._numbers), event))
            self.outage = None

    def take(self, elapsed_s: float, clock_s: float) -> Tuple[float, List[Event]]:
        self.finished = not self._thread.is_alive()
        if self._failure is not None:
            raise self._failure
        new = [queue.popleft() for queue in (self._scans, self._motion) for _ in range(len(queue))]
        return clock_s, [event for _, event in sorted(new)]


def _events(radio: Radio) -> Iterator[Event]:
    return (event for event in radio.scans() if not isinstance(event, Outage))


class Replay(Feed):
    """Releases recorded events by their own times.

    It needs no thread, so which tick gets which event depends on the log alone.
    """

    def __init__(self, radio: Radio) -> None:
        self._events = ((event.time_s, event, radio.run) for event in _events(radio))
        self._read = collections.deque(itertools.islice(self._events, 1))  # empty only at the end
        self._start_s, self.run = self._read[0][0] if self._read else 0.0, radio.run

    def read_ahead(self, elapsed_s: float) -> None:
        read, until_s = self._read, self._start_s + elapsed_s + _ROUNDING_S
        if read and read[-1][0] <= until_s:
            for item in self._events:
                read.append(item)
                if item[0] > until_s:
                    break

    def take(self, elapsed_s: float, clock_s: float) -> Tuple[float, List[Event]]:
        self.read_ahead(elapsed_s)
        read, now_s, events = self._read, self._start_s + elapsed_s, []
        while read and read[0][0] <= now_s + _ROUNDING_S:
            _, event, self.run = read.popleft()
            events.append(event)
        self.finished = not read
        return now_s, events

    def quiet_until_s(self) -> float:
        return self._read[0][0] - self._start_s - _ROUNDING_S if self._read else 0.0


class ReplayRadio(Radio):
    """Yields one run's events at once; `feeds.Replay` gives them their pace."""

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


def end_to_end(radios: Iterable[Radio]) -> Radio:
    """Recorded runs as one. Each has its own clock, so it is shifted to follow the one before."""

    def events() -> Iterator[Event]:
        end_s = None
        for radio in radios:
            shift_s, joined.run = 0.0 if end_s is None else None, radio.run
            for event in _events(radio):
                heard = event.readings if isinstance(event, Scan) else []
                if shift_s is None:
                    oldest_s = min((r.time_s for r in heard), default=event.time_s)
                    start_s = max(oldest_s, event.time_s - MAX_SWEEP_S)
                    shift_s = (end_s or 0.0) + _BETWEEN_RUNS_S - start_s
                end_s = event.time_s + shift_s
                if isinstance(event, Scan):
                    readings = [r._replace(time_s=r.time_s + shift_s) for r in heard]
                    event = event._replace(readings=readings)
                yield event._replace(time_s=end_s)

    joined = ReplayRadio(events())
    return joined


def scans_on_one_clock(path: str) -> Iterator[Scan]:
    """Every run's scans with their recorded times, which must say which run is meant."""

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
