"""A device on a virtual clock, on which each piece of work takes a stated time."""

from edge.clock import VirtualClock
from edge.fix import NO_FIX, OK, Fix
from edge.loop.budget import Overload
from edge.loop.statistics import LoopStatistics
from edge.loop.ticking import Loop
from edge.scan import MAX_READINGS, Motion, Scan
from edge.sources.feeds import Replay, ReplayRadio


class WorkingClock(VirtualClock):
    """Even reading it takes time, so the loop's probe finds a device of this speed."""

    def __init__(self, slowness=1.0):
        super().__init__()
        self.slowness = slowness

    def spend_ms(self, cost_ms):
        self.sleep_until(VirtualClock.now_s(self) + cost_ms / 1000)

    def now_s(self):
        self.spend_ms(self.slowness * (0.1 if self.probing else 0.001))
        return super().now_s()

    probing = True


def workstation_ms(event):
    """About what the mall's events cost."""
    if isinstance(event, Motion):
        return 0.02
    count = len(event.readings)
    return 0.7 + 0.002 * min(count, MAX_READINGS) + 0.0003 * max(count - MAX_READINGS, 0)


class Ledger:
    """In place of a localizer: its fix is timed by the newest scan that it was given."""

    def __init__(self):
        self._time_s = None

    def add(self, events, now_s):
        for event in events:
            self._time_s = event.time_s if isinstance(event, Scan) else self._time_s

    def update(self, events, now_s):
        if self._time_s is None:
            return Fix(None, NO_FIX)
        return Fix(self._time_s, OK, age_s=now_s - self._time_s)


class Device:
    def __init__(self, cost_ms=workstation_ms, localizer=None, slowness=1.0):
        self._localizer, self._cost_ms = localizer or Ledger(), cost_ms
        self.clock, self.used, self.said, self.ticks = WorkingClock(slowness), [], [], []

    def add(self, events, now_s):
        self._localizer.add(events, now_s)
        self.used += events
        self.clock.spend_ms(self.clock.slowness * sum(map(self._cost_ms, events)))

    def update(self, events, now_s):
        self.add(events, now_s)
        self.clock.spend_ms(self.clock.slowness * 0.06)
        return self._localizer.update([], now_s)

    def fixes(self, events, rate_hz=5, budget_ms=20):
        feed = Replay(ReplayRadio(events)) if isinstance(events, list) else events
        self.statistics = LoopStatistics(budget_ms)
        overload = Overload(rate_hz, budget_ms, self.said.append)
        loop = Loop(self, feed, self.clock, rate_hz, self.statistics)
        self.clock.probing = False
        return loop.fixes(after_tick=lambda tick: (self.ticks.append(tick), overload.watch(tick)))

    def run(self, events, **options):
        return list(self.fixes(events, **options))

    @property
    def late_ticks(self):
        return self.statistics.missed_deadlines + self.statistics.skipped_ticks
