"""Predicts how long the localizer will take over an event, from the times of recent ones."""

import collections
import math
from typing import Deque, Dict, Tuple

from edge.clock import Clock
from edge.scan import MAX_READINGS, Event, Scan

MARGIN = 1.25  # a safety factor on predicted times
_SAMPLES = 64  # enough to include several of the slow ranging scans that check for a jump
_FEW_SAMPLES = 3  # with no more than this, the slowest cannot be taken for an outlier
_STARTING_FACTOR = 2.0  # the scan that starts the filter is the slowest

# A scan's size is 1 for its fixed work, plus 1 for each so many readings. Readings beyond
# MAX_READINGS are only trimmed away, which is cheaper.
_READINGS_PER_UNIT, _TRIMMED_READINGS_PER_UNIT = 300, 2500

# The first guesses, as multiples of the time of `_probe_s`, which is 0.1 ms on a workstation.
_SCAN_PROBES, _OTHER_PROBES = 25, 2


def _probe_s(clock: Clock) -> float:
    """Times a fixed calculation. It takes no time on a virtual clock, so all work then fits."""
    start_s = clock.now_s()
    sum(math.sqrt(number) for number in range(2000))
    return clock.now_s() - start_s


class _RecentTimes:
    """The median and the near-worst time of one kind of work, over its last samples."""

    def __init__(self, guess_s: float) -> None:
        self.median_s = self.high_s = guess_s
        self._samples_s: Deque[float] = collections.deque(maxlen=_SAMPLES)

    def add(self, sample_s: float) -> None:
        self._samples_s.append(sample_s)
        sorted_s = sorted(self._samples_s)
        self.median_s = sorted_s[(len(sorted_s) - 1) // 2]
        # The slowest sample is left out, since one stall does not predict the next.
        self.high_s = sorted_s[-2 if len(sorted_s) > _FEW_SAMPLES else -1]


class Costs:
    """Recent processing times: of each kind of scan, of motion, and of reading a fix."""

    def __init__(self, clock: Clock) -> None:
        self._probe_s = min(_probe_s(clock) for _ in range(3))
        self.starting = True  # there is no fix, so the next scan may start the filter
        self.forget()

    def forget(self) -> None:
        """Returns to the first guesses. Call it when the backend has changed."""
        self.fix = _RecentTimes(_OTHER_PROBES * self._probe_s)
        self._motion = _RecentTimes(_OTHER_PROBES * self._probe_s)
        self._scans: Dict[Tuple[str, bool], _RecentTimes] = {}  # by kind, and whether trimmed

    def median_s(self, event: Event) -> float:
        return self._times(event).median_s * _size(event)

    def high_s(self, event: Event) -> float:
        """Returns a time that the event will seldom exceed."""
        factor = _STARTING_FACTOR if self.starting and isinstance(event, Scan) else 1.0
        return MARGIN * self._times(event).high_s * _size(event) * factor

    def learn(self, event: Event, took_s: float) -> None:
        self._times(event).add(took_s / _size(event))

    def _times(self, event: Event) -> _RecentTimes:
        """Returns the times of events like this one, per unit of size."""
        if not isinstance(event, Scan):
            return self._motion
        key = event.kind, len(event.readings) > MAX_READINGS
        if key not in self._scans:
            others_s = [other.high_s for other in self._scans.values()]
            self._scans[key] = _RecentTimes(max([_SCAN_PROBES * self._probe_s, *others_s]))
        return self._scans[key]


def _size(event: Event) -> float:
    count = len(event.readings) if isinstance(event, Scan) else 0
    trimming = count / _TRIMMED_READINGS_PER_UNIT if count > MAX_READINGS else 0.0
    return 1 + min(count, MAX_READINGS) / _READINGS_PER_UNIT + trimming
