"""The table of expected and observed readings, by place, AP, device and time."""

import datetime
from typing import Any, Dict, Iterable, List, Tuple

import numpy as np

from edge.bundle.archive import Bundle
from edge.evidence.expected import RadioMaps
from edge.evidence.offsets import LOUD_DBM, Offsets, Scatter, device_offsets
from edge.evidence.runs import Run
from edge.evidence.visits import NOWHERE, ApRows, Visit, VisitLog
from edge.places import group_places

# A place reaches so many of its fixes' deviations, and at least so many metres.
_RADIUS_DEVIATIONS, _MIN_RADIUS_M = 0.6, 2.0
# The fixes of a parked device stray: a place this much quieter is theirs, within so many radii.
_STRAY_SHARE, _STRAY_RADII = 0.05, 4.0
_RANGE_SCATTER, _LEVEL_SCATTER = Scatter(0.5, 0.1), Scatter(4.0, 1.0)
_MAX_COMPARISONS = 100_000  # more would cost memory, and tell no more of an offset
_DEAFER_DB = 4.0  # than the survey's, that a radio may be and still hear the loud APs
_DAY_S = 86400.0


class VisitTable:
    """Visits are numbered from the oldest. Logs without dates count in the order given."""

    def __init__(self, bundle: Bundle, runs: Iterable[Run]) -> None:
        self.bundle, self.maps = bundle, RadioMaps(bundle)
        log = VisitLog(bundle, self.maps)
        for run in runs:
            log.add(run)
        self.names, self.freq_mhz, self.codes = log.names, np.array(log.freq_mhz), log.codes
        self.sources = sources = list(log.sources)
        columns = list(zip(*log.visits)) or [()] * len(Visit._fields)
        kinds = [Visit.__annotations__[name] for name in Visit._fields]
        visits: Any = Visit._make(map(np.array, columns, kinds))

        dates_s = np.array([source.date_s for source in sources], float)
        date_s = dates_s[visits.source] + visits.elapsed_s
        # What has no date follows all that was given before it.
        after_s = np.fmax.accumulate(np.append(-np.inf, date_s))[1:]
        when_s = np.where(np.isnan(date_s), after_s, date_s)
        order = np.lexsort((visits.elapsed_s, visits.source, when_s))
        self.visits: Any = Visit(*[field[order] for field in visits])  # of arrays, as are these:
        self.date_s, source = date_s[order], self.visits.source
        self.xy_m = np.column_stack([self.visits.x_m, self.visits.y_m])
        self.log = _numbered([one.log for one in sources])[source]
        # A log that names no device may be of any.
        devices = _numbered([one.device or (one.log,) for one in sources])
        self.device, self.devices = devices[source], len(set(devices.tolist()))
        days = np.where(np.isnan(self.date_s), -1 - self.log, np.floor(self.date_s / _DAY_S))
        self.day = _numbered(days.tolist())  # a log without dates counts as a day
        self.place = self._places()

        self.rows = _by_ap(log.rows, np.argsort(order).astype(np.int32))
        self._starts = self.rows.ap.searchsorted(np.arange(len(self.names) + 1))
        self.range_offsets, self.level_offsets = self._offsets()

    def of_ap(self, ap: int) -> ApRows:
        """Oldest first, and as the survey's device would have read them."""
        span = slice(self._starts[ap], self._starts[ap + 1])
        visit, aps, *halves = [field[span] for field in self.rows]
        rows, device = ApRows(visit, aps, *np.array(halves, np.float32)), self.device[visit]
        rows.rss_dbm[:] -= self.level_offsets.value[device]
        rows.range_m[:] -= self.range_offsets.value[device]
        return rows

    def when(self, visit: int) -> str:
        """In UTC, or else the name of its log."""
        if np.isnan(self.date_s[visit]):
            return self.sources[self.visits.source[visit]].log
        date = datetime.datetime.fromtimestamp(self.date_s[visit], datetime.timezone.utc)
        return f"{date:%Y-%m-%d %H:%M} UTC"

    def newest_at_each_place(self, visit: np.ndarray) -> np.ndarray:
        """A mask over these visits, which are in order: those of the last log at their place."""
        place, log = self.place[visit], self.log[visit]
        last = np.zeros(place.max(initial=0) + 1, int)
        np.maximum.at(last, place, np.arange(len(visit)))
        return log == log[last[place]]

    def _places(self) -> np.ndarray:
        """For each visit, or NOWHERE. They gather around the busiest spots first."""
        visits, place = self.visits, np.full(len(self.xy_m), NOWHERE)
        (placed,) = np.nonzero(visits.floor != NOWHERE)
        if not len(placed):
            return place
        xy_m, scans, minute = self.xy_m[placed], visits.scans[placed], visits.minute[placed]
        deviation_m = float(np.median(visits.deviation_m[placed]))
        radius_m = max(_RADIUS_DEVIATIONS * deviation_m, _MIN_RADIUS_M)
        group = group_places(visits.floor[placed], xy_m, radius_m, scans)
        totals = np.bincount(group, scans)
        for busy in np.argsort(-totals)[: np.count_nonzero(_STRAY_SHARE * totals > 1)]:
            own = group == busy
            (quiet,) = np.nonzero(totals[group] < _STRAY_SHARE * totals[busy] * own.any())
            if len(quiet):
                near = np.hypot(*(xy_m[quiet] - xy_m[own][0]).T) <= _STRAY_RADII * radius_m
                group[quiet[near & np.isin(minute[quiet], minute[own])]] = busy
        place[placed] = np.unique(group, return_inverse=True)[1]
        return place

    def _offsets(self) -> Tuple[Offsets, Offsets]:
        rows = self.rows
        counts = self.visits.well_placed[rows.visit]
        # Chosen by the map alone, since choosing by the readings would favour their high errors.
        loud = (rows.expected_dbm > LOUD_DBM + _DEAFER_DB) & self.maps.has_rss

        def fit(errors: np.ndarray, told: np.ndarray, scatter: Scatter) -> Offsets:
            (used,) = np.nonzero(told & ~np.isnan(errors))
            used = used[:: len(used) // _MAX_COMPARISONS + 1]
            device, place = self.device[rows.visit[used]], self.place[rows.visit[used]]
            return device_offsets(device, place, errors[used].astype(float), scatter, self.devices)

        return (
            fit(rows.range_m - rows.expected_m, counts, _RANGE_SCATTER),
            fit(rows.rss_dbm - rows.expected_dbm, counts & loud, _LEVEL_SCATTER),
        )


def _numbered(keys: Iterable[object]) -> np.ndarray:
    numbers: Dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def _by_ap(blocks: List[ApRows], new_number: np.ndarray) -> ApRows:
    """Empties `blocks`, and sorts one column at a time, to save memory."""
    columns = [list(one) for one in zip(*blocks)] or [[np.zeros(0, np.int32)]] * len(ApRows._fields)
    blocks.clear()
    visit, ap = new_number[np.concatenate(columns.pop(0))], np.concatenate(columns.pop(0))
    order = np.lexsort((visit, ap))
    rest = [np.concatenate(columns.pop(0))[order] for _ in ApRows._fields[2:]]
    return ApRows(visit[order], ap[order], *rest)
