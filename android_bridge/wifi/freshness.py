"""Makes scans of records, leaving out what Android repeats from its caches."""

import math
from typing import Optional

from android_bridge.wifi.records import Record
from edge.cached import CacheFilter
from edge.scan import FULL, MAX_SWEEP_S, PARTIAL, RANGING, Reading, Scan

_SLACK_S = 1.0  # between the Wi-Fi chip's timestamps and the system's


class NewResults:
    def __init__(self) -> None:
        self._cache = CacheFilter()

    def sweep(self, record: Record) -> Optional[Scan]:
        """None if it holds only old entries."""
        if not record.readings:
            return Scan(record.received_s, FULL, [])
        earliest_s, latest_s = record.received_s - MAX_SWEEP_S, record.received_s + _SLACK_S
        recent = [r for r in record.readings if earliest_s <= r.time_s <= latest_s]
        fresh = self._cache.fresh(FULL, recent, earliest_s)
        if fresh.time_s == -math.inf:
            return None
        # A scan of a few channels does not mean that the APs on the others have gone. Counting
        # APs would not tell: a full sweep often renews under half of the recent entries.
        renewed, listed = ({r.freq_mhz for r in some} for some in (fresh.readings, recent))
        return Scan(
            fresh.time_s, FULL if 3 * len(renewed) > len(listed) else PARTIAL, fresh.readings
        )

    def burst(self, record: Record) -> Optional[Scan]:
        """None if peers answered, but no answer was measured for this request."""
        earliest_s, latest_s = record.asked_s - _SLACK_S, record.received_s + _SLACK_S
        new = self._cache.fresh(RANGING, record.readings, earliest_s, latest_s).readings
        if record.readings and not new:
            return None
        newest_s = max((reading.time_s for reading in new), default=record.received_s)
        new += [Reading(newest_s, address) for address in record.failed]
        return Scan(newest_s, RANGING, new, record.received_s - record.asked_s)
