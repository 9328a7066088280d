"""Unpacks the shim's records. Android's units and timestamps become wifiloc's here alone.

Sweeps are stamped in microseconds and ranges in milliseconds. Both count from boot and include
sleep, as `SystemClock` does.
"""

import struct
from typing import Dict, List, NamedTuple

from edge.scan import MAX_RSS_DBM, MIN_RSS_DBM, Reading

SWEEP, CACHE, SWEEP_FAILED, BURST, BURST_FAILED = range(1, 6)

_HEADER = struct.Struct(">bqq")
_ENTRY = struct.Struct(">6s?qiiiiq")


class Record(NamedTuple):
    kind: int
    asked_s: float  # bursts only
    received_s: float
    readings: List[Reading]  # those that measured something, cached ones included
    failed: List[str]  # peers of a burst that did not answer
    responders: List[Reading]  # those of a sweep that this phone can range
    ready_s: Dict[str, float]  # when each 802.11az peer of a burst will measure again


def unpack_record(packed: bytes) -> Record:
    kind, asked_ms, received_ms = _HEADER.unpack_from(packed)
    readings, failed, responders, ready_s = [], [], [], {}
    entries = _ENTRY.iter_unpack(packed[_HEADER.size :])
    for mac, ranges, stamp, level_dbm, freq_mhz, range_mm, deviation_mm, min_interval_us in entries:
        address = mac.hex(":")
        rss_dbm = float(level_dbm) if MIN_RSS_DBM < level_dbm < MAX_RSS_DBM else None
        if kind != BURST:
            readings.append(Reading(stamp / 1e6, address, rss_dbm, None, None, freq_mhz or None))
            if ranges:
                responders.append(readings[-1])
        elif ranges:
            # A burst with one good measurement reports a deviation of 0, meaning unknown.
            std_m = deviation_mm / 1e3 if deviation_mm > 0 else None
            readings.append(
                Reading(stamp / 1e3, address, rss_dbm, range_mm / 1e3, std_m, freq_mhz or None)
            )
            if min_interval_us > 0:
                # From receipt, so that the peers of a burst become ready together.
                ready_s[address] = (received_ms + min_interval_us / 1e3) / 1e3
        else:
            failed.append(address)
    return Record(kind, asked_ms / 1e3, received_ms / 1e3, readings, failed, responders, ready_s)
