"""The table of expected and observed readings, by place, AP, device and time."""

import datetime
from typing import Any, Dict, Iterable, List

import numpy as np

from edge.bundle.archive import Bundle
from edge.evidence.expected import RadioMaps
from edge.evidence.offsets import LOUD_DBM, Offsets, Scatter, device_offsets
from edge.evidence.runs import Run
from edge.evidence.visits import NOWHERE, ApRows, Visit, VisitCollector
from edge.places import group_places

# A place's radius is this many times the fixes' median deviation, and at least this many metres.
_RADIUS_DEVIATIONS, _MIN_RADIUS_M = 0.6, 2.0
# A parked device's fixes stray. A place with under this share of a busy place's scans, within this
# many radii of it and in the same minutes, is merged into the busy one.
_STRAY_SHARE, _STRAY_RADII = 0.05, 4.0
_RANGE_SCATTER, _LEVEL_SCATTER = Scatter(0.5, 0.1), Scatter(4.0, 1.0)
_MAX_COMPARISONS = 100_000  # more would cost memory without improving an offset
_SENSITIVITY_MARGIN_DB = 4.0  # a radio may be this much less sensitive than the survey's
_DAY_S = 86400.0


class VisitTable:
    """All the visits of some logs, numbered from the oldest, and their readings by AP.

    `visits` is a `Visit` whose fields are arrays. Like those, the arrays `date_s`, `xy_m`, `log`,
    `device`, `day` and `place` have one entry per visit.
    """

    def __init__(self, bundle: Bundle, runs: Iterable[Run]) -> None:
        self.bundle, self.maps = bundle, RadioMaps(bundle)
        collected = VisitCollector(bundle, self.maps)
        for run in runs:
            collected.add(run)
        self.names, self.freq_mhz = collected.names, np.array(collected.freq_mhz)
        self.codes, self.sources = collected.codes, list(collected.sources)

        visits = _as_columns(collected.visits)
        date_s = np.array([one.date_s for one in self.sources], float)[visits.source]
        date_s += visits.elapsed_s
        # A visit without a date sorts after all the visits that were given before it.
        latest_s = np.fmax.accumulate(np.append(-np.inf, date_s))[1:]
        when_s = np.where(np.isnan(date_s), latest_s, date_s)
        order = np.lexsort((visits.elapsed_s, visits.source, when_s))
        self.visits = visits = visits._make(column[order] for column in visits)
        self.date_s = date_s[order]
        self.xy_m = np.column_stack([visits.x_m, visits.y_m])
        self.log = _numbered(one.log for one in self.sources)[visits.source]
        # A log that names no device counts as a device of its own.
        devices = _numbered(one.device or (one.log,) for one in self.sources)
        self.device, self.devices = devices[visits.source], len(set(devices.tolist()))
        # A log without dates counts as a day of its own.
        days = np.where(np.isnan(self.date_s), -1 - self.log, np.floor(self.date_s / _DAY_S))
        self.day = _numbered(days.tolist())
        self.place = self._places()

        self.rows = rows = _sorted_by_ap(collected.rows, np.argsort(order).astype(np.int32))
        self._starts = rows.ap.searchsorted(np.arange(len(self.names) + 1))
        usable = visits.well_placed[rows.visit]
        self.range_offsets = self._offsets(rows.range_m - rows.expected_m, usable, _RANGE_SCATTER)
        # Choosing loud APs by their readings would bias the offset upwards, so the map chooses.
        usable &= (rows.expected_dbm > LOUD_DBM + _SENSITIVITY_MARGIN_DB) & self.maps.has_rss
        self.level_offsets = self._offsets(rows.rss_dbm - rows.expected_dbm, usable, _LEVEL_SCATTER)

    def of_ap(self, ap: int) -> ApRows:
        """Returns one AP's rows, oldest first, with each device's offsets taken out."""
        visit, aps, *figures = self.rows.select(slice(self._starts[ap], self._starts[ap + 1]))
        rows = ApRows(visit, aps, *np.array(figures, np.float32))
        rows.rss_dbm[:] -= self.level_offsets.value[self.device[visit]]
        rows.range_m[:] -= self.range_offsets.value[self.device[visit]]
        return rows

    def when(self, visit: int) -> str:
        """Returns a visit's time in UTC, or the name of its log if that has no dates."""
        if np.isnan(self.date_s[visit]):
            return self.sources[self.visits.source[visit]].log
        date = datetime.datetime.fromtimestamp(self.date_s[visit], datetime.timezone.utc)
        return f"{date:%Y-%m-%d %H:%M} UTC"

    def newest_at_each_place(self, visit: np.ndarray) -> np.ndarray:
        """Marks the visits, given oldest first, that are of the last log to reach their place."""
        place, log = self.place[visit], self.log[visit]
        last = np.zeros(place.max(initial=0) + 1, int)
        np.maximum.at(last, place, np.arange(len(visit)))
        return log == log[last[place]]

    def _places(self) -> np.ndarray:
        """Returns each visit's place number, or NOWHERE. The busiest spots start the places."""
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
            (quiet,) = np.nonzero(totals[group] < _STRAY_SHARE * totals[busy])
            if len(quiet) and own.any():  # a busier place may have absorbed this one
                near = np.hypot(*(xy_m[quiet] - xy_m[own][0]).T) <= _STRAY_RADII * radius_m
                group[quiet[near & np.isin(minute[quiet], minute[own])]] = busy
        place[placed] = np.unique(group, return_inverse=True)[1]
        return place

    def _offsets(self, errors: np.ndarray, usable: np.ndarray, scatter: Scatter) -> Offsets:
        """Fits each device's offset. Both arrays have one entry per row."""
        (used,) = np.nonzero(usable & ~np.isnan(errors))
        used = used[:: len(used) // _MAX_COMPARISONS + 1]
        device, place = self.device[self.rows.visit[used]], self.place[self.rows.visit[used]]
        return device_offsets(device, place, errors[used].astype(float), scatter, self.devices)


def _as_columns(visits: List[Visit]) -> Any:
    """Returns one `Visit` whose fields are arrays."""
    types = Visit.__annotations__
    return Visit._make(
        np.array([getattr(visit, name) for visit in visits], types[name]) for name in Visit._fields
    )


def _numbered(keys: Iterable[object]) -> np.ndarray:
    """Numbers the distinct keys in order of first appearance."""
    numbers: Dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def _sorted_by_ap(blocks: List[ApRows], visit_number: np.ndarray) -> ApRows:
    """Joins the blocks, renumbers their visits, and sorts the rows by AP and visit.

    To save memory, it empties `blocks` and frees each column once that is sorted.
    """
    columns = [list(one) for one in zip(*blocks)] or [[np.zeros(0, np.int32)]] * len(ApRows._fields)
    blocks.clear()
    visit, ap = visit_number[np.concatenate(columns.pop(0))], np.concatenate(columns.pop(0))
    order = np.lexsort((visit, ap))
    rest = [np.concatenate(columns.pop(0))[order] for _ in ApRows._fields[2:]]
    return ApRows(visit[order], ap[order], *rest)
