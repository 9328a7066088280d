"""Groups a log's rows, in any order, into scans, and refuses rows that cannot be grouped safely."""

import collections
import itertools
from typing import Callable, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.cells import factorize
from edge.logs.encoding import MEASUREMENTS
from edge.logs.limits import MAX_SCAN_ROWS
from edge.logs.motion import without_motion
from edge.logs.rows import Rows, join_rows, refuse_rows, select_rows
from edge.scan import FULL, RANGE, RANGING, RSS, WAYPOINT, Reading, Scan, ap_key

_SCANS_AT_ONCE = 16
_MAX_SAME_AP_GAP_S = 5.0  # one scan never measures an AP twice, further apart than this
_MIN_ALTERNATIONS = 5
_MIN_SCANS_PER_JUMP = 10  # if time goes back more often, the rows are just sorted some other way


class ScanTable(NamedTuple):
    """A log's rows, sorted by run, then by their scan's time, and then by their own time."""

    rows: Rows
    bounds: np.ndarray  # scan n has the rows from bounds[n] up to bounds[n + 1]
    kinds: np.ndarray

    @property
    def newest_rows(self) -> np.ndarray:
        """The row that gives each scan its time and its labels."""
        return self.bounds[1:] - 1

    def scans(self) -> Iterator[Tuple[str, Scan]]:
        """Yields (run, scan)."""
        for first in range(0, len(self.kinds), _SCANS_AT_ONCE):
            bounds = self.bounds[first : first + _SCANS_AT_ONCE + 1]
            span = slice(bounds[0], bounds[-1])
            readings, all_named = to_readings(self.rows, span), all(self.rows["bssid"][span])
            edges, runs = (bounds - bounds[0]).tolist(), self.rows["run"][bounds[:-1]]
            for start, end, run, kind in zip(edges, edges[1:], runs, self.kinds[first:]):
                own = readings[start:end]
                heard = own if all_named else [reading for reading in own if reading.bssid]
                yield run, Scan(own[-1].time_s, kind, heard)


def to_readings(rows: Rows, span: slice) -> List[Reading]:
    measured = [_none_for_nan(rows[name][span]) for name in MEASUREMENTS]
    fields = zip(rows["time_s"][span].tolist(), rows["bssid"][span].tolist(), *measured)
    # This equals Reading(*row), without the cost of a Python call for each row.
    return list(map(tuple.__new__, itertools.repeat(Reading), fields))


def _none_for_nan(values: np.ndarray) -> List[Optional[float]]:
    return [value if value == value else None for value in values.tolist()]


def only_scans(
    source: str,
    blocks: Iterable[Rows],
    on_motion: Callable[[Rows], None],
    on_waypoints: Callable[[Rows], None],
) -> Iterator[Rows]:
    """Yields the rows of scans, and passes the other rows to a callback."""
    for rows in without_motion(source, blocks, on_motion):
        is_waypoint = rows["kind"] == WAYPOINT
        if is_waypoint.any():
            on_waypoints(select_rows(rows, is_waypoint))
            rows = select_rows(rows, ~is_waypoint)
        if len(rows["line"]):
            yield rows


def whole_scans(source: str, blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Yields the same rows, in blocks that end between two scans."""
    unfinished: Rows = {}  # the last scan so far, which may continue in the next block
    for rows in blocks:
        rows = join_rows([unfinished, rows]) if unfinished else rows
        starts = scan_starts(rows)
        _check_scan_sizes(source, rows, np.r_[starts, len(rows["line"])])
        unfinished = select_rows(rows, slice(starts[-1], None))
        if starts[-1]:
            yield select_rows(rows, slice(starts[-1]))
    if unfinished:
        yield unfinished


def scan_starts(rows: Rows) -> np.ndarray:
    """The indices of the rows that belong to another scan than the row above."""
    run, label, time_s = rows["run"], rows["scan"], rows["time_s"]
    new_time = (label[1:] == "") & (time_s[1:] != time_s[:-1])
    return np.flatnonzero(np.r_[True, (run[1:] != run[:-1]) | (label[1:] != label[:-1]) | new_time])


def group_rows(source: str, unsorted: Rows) -> ScanTable:
    """The rows must include the whole of each of their scans."""
    rows, scan = unsorted, _scan_numbers(unsorted)
    order = np.lexsort((rows["time_s"], scan))
    needs_sorting = (np.diff(order) != 1).any()
    if needs_sorting:
        rows, scan = select_rows(rows, order), scan[order]
    bounds = np.searchsorted(scan, np.arange(scan[-1] + 2))
    _check_scan_sizes(source, rows, bounds)
    _check_scan_labels(source, rows, scan, bounds)
    if needs_sorting:
        _check_clock(source, unsorted)
    # A scan has the kind of its newest row that states one. Failing that, its readings decide.
    has_rss = np.logical_or.reduceat(~np.isnan(rows[RSS]), bounds[:-1])
    kinds = np.array([RANGING, FULL], object)[has_rss.astype(int)]
    stated = np.flatnonzero(rows["kind"] != "")
    newest = stated[np.diff(np.r_[scan[stated], -1]) != 0]
    kinds[scan[newest]] = rows["kind"][newest]
    return ScanTable(rows, bounds, kinds)


def _scan_numbers(rows: Rows) -> np.ndarray:
    """For each row, its scan's position in the replay. Ties keep the file's order."""
    starts = scan_starts(rows)
    ends_s = np.maximum.reduceat(rows["time_s"], starts)
    run, _ = factorize(rows["run"][starts].tolist())
    # A scan's rows may lie in several pieces, which share a label or, without one, a time.
    pieces = zip(run.tolist(), rows["scan"][starts], ends_s.tolist())
    scan, keys = factorize([(own_run, label or end_s) for own_run, label, end_s in pieces])
    scan_run, scan_end_s = np.zeros(len(keys), int), np.full(len(keys), -np.inf)
    scan_run[scan] = run
    np.maximum.at(scan_end_s, scan, ends_s)
    position = np.argsort(np.lexsort((scan_end_s, scan_run)))
    return np.repeat(position[scan], np.diff(np.r_[starts, len(rows["line"])]))


def _check_scan_sizes(source: str, rows: Rows, bounds: np.ndarray) -> None:
    large = np.flatnonzero(np.diff(bounds) > MAX_SCAN_ROWS)
    if len(large):
        line = rows["line"][bounds[large[0]]]
        raise InputError(f"{source}, line {line}: a scan over the limit of {MAX_SCAN_ROWS:,} rows")


def _check_scan_labels(source: str, rows: Rows, scan: np.ndarray, bounds: np.ndarray) -> None:
    """Detects two recordings that were pasted together, each numbering its scans from the start."""
    time_s = rows["time_s"]
    durations_s = time_s[bounds[1:] - 1] - time_s[bounds[:-1]]
    in_long_scans = (durations_s > _MAX_SAME_AP_GAP_S)[scan]
    if in_long_scans.any():
        rows, scan = select_rows(rows, in_long_scans), scan[in_long_scans]
        ap, aps = factorize([ap_key(name) for name in rows["bssid"]])
        _, first, pair = np.unique(scan * len(aps) + ap, return_index=True, return_inverse=True)
        heard_again = rows["time_s"] - rows["time_s"][first][pair] > _MAX_SAME_AP_GAP_S
        refuse_reused_label(source, select_rows(rows, heard_again & (rows["bssid"] != "")))


def refuse_reused_label(source: str, rows: Rows) -> None:
    """Refuses the log if there are any of these rows, which reuse an earlier scan's label."""
    if len(rows["scan"]):
        label = rows["scan"][0]
        cause = (
            f"scan {label!r:.40} names two different scans; give each recording its own run, "
            "or remove the scan column"
        )
        refuse_rows(source, rows, rows["scan"] == label, cause)


def _check_clock(source: str, rows: Rows) -> None:
    """Detects a clock that was set back, since sorting would then shuffle two places together."""
    starts = scan_starts(rows)
    ends_s = np.maximum.reduceat(rows["time_s"], starts)
    run, _ = factorize(rows["run"][starts].tolist())
    new_run = np.diff(run) != 0
    goes_back = (np.diff(ends_s) < 0) & ~new_run
    if goes_back.sum() > 1 + len(starts) / _MIN_SCANS_PER_JUMP:
        return
    cuts = np.flatnonzero(goes_back | new_run)
    bounds = np.r_[0, starts[cuts + 1], len(rows["line"])]
    for at in np.flatnonzero(goes_back[cuts]):
        start, jump, end = bounds[at : at + 3]
        if _interleave(select_rows(rows, slice(start, jump)), select_rows(rows, slice(jump, end))):
            raise InputError(
                f"{source}, line {rows['line'][jump]}: the clock jumps back by "
                f"{ends_s[cuts[at]] - ends_s[cuts[at] + 1]:g} s, into times that are already "
                "used; give the rows from there on their own run, or their own file"
            )


def _interleave(before: Rows, after: Rows) -> bool:
    """Whether one AP's readings, sorted by time, would keep alternating between the two parts."""
    ((ap, _),) = collections.Counter(after["bssid"].tolist()).most_common(1)
    one, other = _readings_of(before, ap), _readings_of(after, ap)
    parts = one - other, other - one  # rows that were pasted twice do no harm
    for ranged in False, True:  # sweeps and bursts may be listed apart
        merged = sorted(
            (reading.time_s, side)
            for side, readings in enumerate(parts)
            for reading in readings
            if (reading.range_m is not None) == ranged
        )
        turns = np.flatnonzero(np.diff([side for _, side in merged]))
        if len(turns) >= _MIN_ALTERNATIONS and len(turns) > (turns[-1] - turns[0]) / 3:
            return True
    return False


def _readings_of(rows: Rows, ap: str) -> Set[Reading]:
    own = select_rows(rows, rows["bssid"] == ap)
    values = zip(own["time_s"].tolist(), _none_for_nan(own[RSS]), _none_for_nan(own[RANGE]))
    return {Reading(time_s, ap, rss_dbm, range_m) for time_s, rss_dbm, range_m in values}
