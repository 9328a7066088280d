"""Turns WifiShim's packed records into scans, in wifiloc's units and without cached readings.

Android stamps sweeps in microseconds and ranges in milliseconds. Both count from boot and include
sleep, as `SystemClock` does.
"""

import math
import struct
from typing import Dict, List, NamedTuple, Optional

from edge.cached import CacheFilter
from edge.scan import FULL, MAX_RSS_DBM, MAX_SWEEP_S, MIN_RSS_DBM, PARTIAL, RANGING, Reading, Scan

SWEEP, CACHE, SWEEP_FAILED, BURST, BURST_FAILED = range(1, 6)

_HEADER = struct.Struct(">bqq")
_ENTRY = struct.Struct(">6s?qiiiiq")
_CLOCK_SKEW_S = 1.0  # allowed between the Wi-Fi chip's timestamps and the system's


class Record(NamedTuple):
    """What one of Android's callbacks delivered."""

    kind: int
    asked_s: float  # bursts only
    received_s: float
    readings: List[Reading]  # cached ones too, but no failed ranging attempts
    failed: List[str]  # the APs that did not answer a burst
    responders: List[Reading]  # a sweep's readings of the APs that this phone can range
    ready_s: Dict[str, float]  # when each 802.11az AP of a burst will measure again


def unpack_record(packed: bytes) -> Record:
    kind, asked_ms, received_ms = _HEADER.unpack_from(packed)
    readings, failed, responders, ready_s = [], [], [], {}
    entries = _ENTRY.iter_unpack(packed[_HEADER.size :])
    for mac, can_range, stamp, level_dbm, freq_mhz, range_mm, std_mm, min_interval_us in entries:
        address = mac.hex(":")
        rss_dbm = float(level_dbm) if MIN_RSS_DBM < level_dbm < MAX_RSS_DBM else None
        if kind != BURST:
            readings.append(Reading(stamp / 1e6, address, rss_dbm, None, None, freq_mhz or None))
            if can_range:
                responders.append(readings[-1])
        elif can_range:
            # A burst with one good measurement reports a deviation of 0, meaning unknown.
            std_m = std_mm / 1e3 if std_mm > 0 else None
            readings.append(
                Reading(stamp / 1e3, address, rss_dbm, range_mm / 1e3, std_m, freq_mhz or None)
            )
            if min_interval_us > 0:
                # Counting from receipt makes the APs of one burst ready together.
                ready_s[address] = (received_ms + min_interval_us / 1e3) / 1e3
        else:
            failed.append(address)
    return Record(kind, asked_ms / 1e3, received_ms / 1e3, readings, failed, responders, ready_s)


def fresh_sweep(record: Record, cache: CacheFilter) -> Optional[Scan]:
    """Returns the sweep's new readings, or None if all of its entries are cached."""
    if not record.readings:
        return Scan(record.received_s, FULL, [])
    earliest_s, latest_s = record.received_s - MAX_SWEEP_S, record.received_s + _CLOCK_SKEW_S
    recent = [r for r in record.readings if earliest_s <= r.time_s <= latest_s]
    fresh = cache.fresh(FULL, recent, earliest_s)
    if fresh.time_s == -math.inf:
        return None
    # A scan of a few channels does not mean that the APs on the others have gone. Channels are
    # counted and not APs, because a full sweep often renews under half of the recent entries.
    renewed, listed = {r.freq_mhz for r in fresh.readings}, {r.freq_mhz for r in recent}
    return Scan(fresh.time_s, FULL if 3 * len(renewed) > len(listed) else PARTIAL, fresh.readings)


def fresh_burst(record: Record, cache: CacheFilter) -> Optional[Scan]:
    """Returns the burst's new ranges and failures, or None if all of its ranges are cached."""
    earliest_s, latest_s = record.asked_s - _CLOCK_SKEW_S, record.received_s + _CLOCK_SKEW_S
    new = cache.fresh(RANGING, record.readings, earliest_s, latest_s).readings
    if record.readings and not new:
        return None
    newest_s = max((reading.time_s for reading in new), default=record.received_s)
    new += [Reading(newest_s, address) for address in record.failed]
    return Scan(newest_s, RANGING, new, record.received_s - record.asked_s)
