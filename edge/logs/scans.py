"""The last step of reading a log: rows, in any order, to scans."""

import itertools
from typing import Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.cells import numbered
from edge.logs.clock_jumps import check_clock
from edge.logs.limits import MAX_SCAN_ROWS
from edge.logs.rows import MEASUREMENTS, Rows, refuse_rows, taken
from edge.scan import FULL, RANGING, RSS, Reading, Scan, ap_key

_SCANS_AT_ONCE = 16
_REUSED_S = 5.0  # one scan does not measure an AP twice, this far apart


class ScanTable(NamedTuple):
    """Scans run after run, and in time order within each. So are the rows of each scan."""

    rows: Rows
    bounds: np.ndarray  # scan n has the rows from bounds[n] up to bounds[n + 1]
    kinds: np.ndarray

    @property
    def newest_rows(self) -> np.ndarray:
        """The row that gives each scan its time and its labels."""
        return self.bounds[1:] - 1

    def scans(self) -> Iterator[Tuple[str, Scan]]:
        """(run, scan)."""
        for first in range(0, len(self.kinds), _SCANS_AT_ONCE):
            bounds = self.bounds[first : first + _SCANS_AT_ONCE + 1]
            span = slice(bounds[0], bounds[-1])
            every, named = readings(self.rows, span), all(self.rows["bssid"][span])
            edges, runs = (bounds - bounds[0]).tolist(), self.rows["run"][bounds[:-1]]
            for start, end, run, kind in zip(edges, edges[1:], runs, self.kinds[first:]):
                heard = every[start:end] if named else [r for r in every[start:end] if r.bssid]
                yield run, Scan(every[end - 1].time_s, kind, heard)


def readings(rows: Rows, span: slice) -> List[Reading]:
    measured = [optional(rows[name][span]) for name in MEASUREMENTS]
    fields = zip(rows["time_s"][span].tolist(), rows["bssid"][span].tolist(), *measured)
    # Calling Reading would run a Python function for each row.
    return list(map(tuple.__new__, itertools.repeat(Reading), fields))


def optional(values: np.ndarray) -> List[Optional[float]]:
    return [value if value == value else None for value in values.tolist()]


def scan_starts(rows: Rows) -> np.ndarray:
    """The rows that are not of the same scan as the row above."""
    run, label, time_s = rows["run"], rows["scan"], rows["time_s"]
    later = (label[1:] == "") & (time_s[1:] != time_s[:-1])
    return np.flatnonzero(np.r_[True, (run[1:] != run[:-1]) | (label[1:] != label[:-1]) | later])


def check_scan_sizes(source: str, rows: Rows, bounds: np.ndarray) -> None:
    large = np.flatnonzero(np.diff(bounds) > MAX_SCAN_ROWS)
    if len(large):
        line = rows["line"][bounds[large[0]]]
        raise InputError(f"{source}, line {line}: a scan over the limit of {MAX_SCAN_ROWS:,} rows")


def group_rows(source: str, rows: Rows) -> ScanTable:
    """The rows must hold the whole of each of their scans."""
    scan, as_filed = _scan_numbers(rows), rows
    order = np.lexsort((rows["time_s"], scan))
    if (np.diff(order) != 1).any():
        rows, scan = taken(rows, order), scan[order]
    bounds = np.searchsorted(scan, np.arange(scan[-1] + 2))
    check_scan_sizes(source, rows, bounds)
    _check_reuse(source, rows, scan, bounds)
    if rows is not as_filed:
        check_clock(source, as_filed, scan_starts(as_filed))
    has_rss = np.logical_or.reduceat(~np.isnan(rows[RSS]), bounds[:-1])
    kinds = np.array([RANGING, FULL], object)[has_rss.astype(int)]
    stated = np.flatnonzero(rows["kind"] != "")
    newest = stated[np.diff(np.r_[scan[stated], -1]) != 0]
    kinds[scan[newest]] = rows["kind"][newest]
    return ScanTable(rows, bounds, kinds)


def _scan_numbers(rows: Rows) -> np.ndarray:
    """For each row, its scan's place in the order of replay. Ties keep the file's order."""
    starts = scan_starts(rows)
    ends_s = np.maximum.reduceat(rows["time_s"], starts)
    run, _ = numbered(rows["run"][starts].tolist())
    keys = zip(run.tolist(), rows["scan"][starts], ends_s.tolist())
    scan, names = numbered([f"{r} {label}" if label else f"{r}@{t + 0.0}" for r, label, t in keys])
    scan_run, scan_end_s = np.zeros(len(names), int), np.full(len(names), -np.inf)
    scan_run[scan] = run
    np.maximum.at(scan_end_s, scan, ends_s)
    place = np.argsort(np.lexsort((scan_end_s, scan_run)))
    return np.repeat(place[scan], np.diff(np.r_[starts, len(rows["line"])]))


def _check_reuse(source: str, rows: Rows, scan: np.ndarray, bounds: np.ndarray) -> None:
    """Two recordings that were pasted together both count their scans from the start."""
    time_s = rows["time_s"]
    long = np.flatnonzero((time_s[bounds[1:] - 1] - time_s[bounds[:-1]] > _REUSED_S)[scan])
    if len(long):
        ap, aps = numbered([ap_key(name) for name in rows["bssid"][long]])
        _, first, pair = np.unique(scan[long] * len(aps) + ap, True, True)
        again = time_s[long] - time_s[long][first][pair] > _REUSED_S
        refuse_reused(source, taken(rows, long[again & (rows["bssid"][long] != "")]))


def refuse_reused(source: str, rows: Rows) -> None:
    """Refuses the log if there are any of these rows."""
    for label in rows["scan"][:1]:
        cause = (
            f"scan {label!r:.40} names two different scans; give each recording its own run, "
            "or remove the scan column"
        )
        refuse_rows(source, rows, rows["scan"] == label, cause)
