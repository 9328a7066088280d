"""Drops the readings that a radio hands over again from its cache.

A cached entry usually keeps its old time, so a value is new only if it is its AP's newest so far.
Ranges and levels are judged separately.

Some drivers give their last answer a new time. Real ranges never repeat together, so a whole scan
counts as cached if each of its ranges equals that AP's last, for three ranges in the scan or a
dozen in a row. Levels do repeat on a parked device, so they count as cached only once many have
repeated, with no change in any reading for a minute.
"""

import math
from typing import Any, Dict, Iterable, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from edge.scan import MAX_RANGE_M, MAX_RSS_DBM, MIN_RANGE_M, MIN_RSS_DBM, RANGING, ap_key

_MAX_ENTRIES = 50_000  # old entries are dropped each time that this many have been added
_FROZEN_RANGES, _FROZEN_RANGES_IN_A_ROW = 3, 12
_FROZEN_LEVELS, _FROZEN_LEVELS_S = 200, 60.0
# Levels have a time for each source, since a sweep arrives late, after bursts that are newer.
_SWEEP, _BURST = 0, 1


class Fresh(NamedTuple):
    """What is new in a scan."""

    time_s: float  # of the newest value; minus infinity if there is none
    kind: str
    ranges_m: List[Tuple[int, float]]  # pairs of an AP's number and its value
    rss_dbm: List[Tuple[int, float]]
    known: bool  # the scan held a sane value of a known AP, even if a cached one
    readings: List[Any]  # the readings with a new value, and failed attempts
    unknown_dbm: Sequence[float] = ()  # the new levels of unknown APs


class _LastValues:
    """One AP's latest range and level, and their times."""

    __slots__ = ("levels_s", "number", "range_m", "range_s", "rss_dbm")

    def __init__(self, number: int) -> None:
        self.number = number
        self.range_s = self.range_m = self.rss_dbm = -math.inf
        self.levels_s = [-math.inf, -math.inf]  # by source


class CacheFilter:
    """Takes the scans of one radio and one clock, in their order."""

    def __init__(self, numbers: Optional[Mapping[str, int]] = None) -> None:
        """`numbers` has the known APs, by `ap_key`. Without it, all are known and have number 0."""
        self._numbers = numbers
        self._entries: Dict[str, _LastValues] = {}  # by every spelling that was seen
        self._by_number: Dict[int, _LastValues] = {}
        self._prune_at = _MAX_ENTRIES
        self._unknown_s = [-math.inf, -math.inf]  # by source; all unknown APs share one time
        self._changed_s = -math.inf  # when any reading last changed
        self._level_repeats = 0  # since then
        self._range_repeats = 0  # since any range changed

    def fresh(
        self, kind: str, readings: Iterable[Any], earliest_s: float, latest_s: float = math.inf
    ) -> Fresh:
        """Takes one scan's readings, which are tuples in the order of a `Reading`'s fields.

        The scan was measured between `earliest_s` and `latest_s`. An earlier reading is cached, and
        a later one would make all that follow it look cached, so both are dropped.
        """
        source, other = (_BURST, _SWEEP) if kind == RANGING else (_SWEEP, _BURST)
        ranges_m, rss_dbm, kept, unknown = [], [], [], []
        newest_s, known, range_changed, level_changed = -math.inf, False, False, False
        for reading in readings:
            time_s, bssid, rss, range_m, _, _ = reading
            if not earliest_s <= time_s <= latest_s:
                continue
            last = self._entries.get(bssid) or self._add_entry(bssid)
            if not last:
                unknown.append((time_s, rss))
                continue
            # NaN fails these comparisons too.
            has_range = range_m is not None and MIN_RANGE_M < range_m < MAX_RANGE_M
            has_level = rss is not None and MIN_RSS_DBM < rss < MAX_RSS_DBM
            known, new = known or has_range or has_level, False
            if has_range and time_s > last.range_s:
                range_changed = range_changed or range_m != last.range_m
                last.range_s, last.range_m, new = time_s, range_m, True
                ranges_m.append((last.number, range_m))
            if has_level and time_s > last.levels_s[source] and time_s != last.levels_s[other]:
                level_changed = level_changed or rss != last.rss_dbm
                last.levels_s[source], last.rss_dbm, new = time_s, rss, True
                rss_dbm.append((last.number, rss))
            if new and time_s > newest_s:
                newest_s = time_s
            if new or not (has_range or has_level):
                kept.append(reading)
        unknown_dbm = self._new_unknown_dbm(unknown, source, newest_s)
        fresh = Fresh(newest_s, kind, ranges_m, rss_dbm, bool(known), kept, unknown_dbm)
        if self._is_frozen(fresh, range_changed, level_changed):
            return Fresh(-math.inf, kind, [], [], True, [])
        self._prune(earliest_s)
        return fresh

    def _new_unknown_dbm(
        self, unknown: List[Tuple[float, Optional[float]]], source: int, newest_known_s: float
    ) -> List[float]:
        last_s = newest_s = self._unknown_s[source]
        levels_dbm = []
        for time_s, rss in unknown:
            if rss is not None and MIN_RSS_DBM < rss < MAX_RSS_DBM and time_s > last_s:
                newest_s = max(newest_s, time_s)
                levels_dbm.append(rss)
        if newest_known_s > last_s:  # an unknown AP stamped in the future must not hide the others
            self._unknown_s[source] = min(newest_s, newest_known_s)
        return levels_dbm

    def _is_frozen(self, fresh: Fresh, range_changed: bool, level_changed: bool) -> bool:
        """Counts this scan's repeats, and says whether the driver only restamps old values."""
        ranges = len(fresh.ranges_m)
        self._range_repeats = 0 if range_changed else self._range_repeats + ranges
        self._level_repeats += len(fresh.rss_dbm)
        if range_changed or level_changed:
            self._changed_s, self._level_repeats = fresh.time_s, 0
        if (
            self._level_repeats > _FROZEN_LEVELS
            and fresh.time_s - self._changed_s > _FROZEN_LEVELS_S
        ):
            return True
        enough = ranges >= _FROZEN_RANGES or self._range_repeats >= _FROZEN_RANGES_IN_A_ROW
        return ranges > 0 and enough and not range_changed

    def _add_entry(self, bssid: str) -> Optional[_LastValues]:
        """Returns None for an unknown AP, of which nothing is kept."""
        key = ap_key(bssid)
        if self._numbers is None:
            entry = self._entries.setdefault(key, _LastValues(0))
        elif key in self._numbers:
            entry = self._by_number.setdefault(self._numbers[key], _LastValues(self._numbers[key]))
        else:
            return None
        self._entries[bssid] = entry
        return entry

    def _prune(self, earliest_s: float) -> None:
        if len(self._entries) > self._prune_at:
            self._entries = {
                name: last
                for name, last in self._entries.items()
                if max(last.range_s, *last.levels_s) >= earliest_s
            }
            self._prune_at = _MAX_ENTRIES + len(self._entries)
