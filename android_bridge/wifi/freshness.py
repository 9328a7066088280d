"""Makes scans of records, leaving out what Android repeats from its caches."""

import math
from typing import Optional

from android_bridge.wifi.records import Record
from edge.cached import CacheFilter
from edge.scan import FULL, MAX_SWEEP_S, PARTIAL, RANGING, Reading, Scan

_SLACK_S = 1.0  # between the Wi-Fi chip's timestamps and the system's


class Freshness:
    def __init__(self) -> None:
        self._swept_s = -math.inf
        self._cache = CacheFilter()

    def sweep(self, record: Record) -> Optional[Scan]:
        """None if it holds only old entries."""
        if not record.readings:
            return Scan(record.received_s, FULL, [])
        past = [r for r in record.readings if r.time_s <= record.received_s + _SLACK_S]
        newest_s = max((reading.time_s for reading in past), default=-math.inf)
        if newest_s <= max(self._swept_s, record.received_s - MAX_SWEEP_S):
            return None
        recent = [r for r in past if r.time_s >= newest_s - MAX_SWEEP_S]
        new = self._cache.fresh(FULL, recent, max(self._swept_s, newest_s - MAX_SWEEP_S)).readings
        self._swept_s = newest_s
        # A few entries on top of the last sweep do not mean that the other APs have gone.
        return Scan(newest_s, FULL if 2 * len(new) >= len(recent) else PARTIAL, new)

    def burst(self, record: Record) -> Optional[Scan]:
        """None if peers answered, but no answer was measured for this request."""
        earliest_s, latest_s = record.asked_s - _SLACK_S, record.received_s + _SLACK_S
        new = self._cache.fresh(RANGING, record.readings, earliest_s, latest_s).readings
        if record.readings and not new:
            return None
        newest_s = max((reading.time_s for reading in new), default=record.received_s)
        new += [Reading(newest_s, address) for address in record.failed]
        return Scan(newest_s, RANGING, new, record.received_s - record.asked_s)
