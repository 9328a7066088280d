"""Checks whether a log is close enough to time order to be replayed while it is read."""

import heapq
import itertools
import math
import operator
from typing import Dict, Iterable, Iterator, List, Mapping, Optional, Tuple

import numpy as np

from edge.logs.rows import Rows
from edge.logs.scans import scan_starts
from edge.scan import MAX_SWEEP_S, RANGING, Scan


class ScanOrder:
    """Watches a log's scans. Sweeps and bursts must each be in order.

    One kind may lag the other by MAX_SWEEP_S, as a radio delivers a sweep after newer bursts.
    """

    def __init__(self) -> None:
        self.run_numbers: Dict[str, int] = {}  # in order of appearance
        self.has_late_scans = False
        self._start_run(None)

    def _start_run(self, run: Optional[str]) -> None:
        self._run, self._highest_label, self._last_unlabelled_s = run, (0, ""), -math.inf
        self._newest_s = {True: -math.inf, False: -math.inf}  # keyed by "is a burst"

    def add(self, rows: Rows) -> bool:
        """Takes the next whole scans. Returns False if one is out of order or split up."""
        starts = scan_starts(rows)
        runs, labels = rows["run"][starts], rows["scan"][starts]
        ends_s = np.maximum.reduceat(rows["time_s"], starts).tolist()
        are_bursts = (rows["kind"][starts] == RANGING).tolist()
        for run, label, is_burst, end_s in zip(runs, labels, are_bursts, ends_s):
            if run != self._run:
                if run in self.run_numbers:
                    return False
                self.run_numbers[run] = len(self.run_numbers)
                self._start_run(run)
            # While labels only count up, none has been used before. The length puts 10 after 9.
            if label and (len(label), label) > self._highest_label:
                self._highest_label = (len(label), label)
            elif not label and end_s > self._last_unlabelled_s:
                self._last_unlabelled_s = end_s
            else:
                return False
            other_kind_s = self._newest_s[not is_burst]
            if end_s < self._newest_s[is_burst] or end_s < other_kind_s - MAX_SWEEP_S:
                return False
            self._newest_s[is_burst] = end_s
            self.has_late_scans |= end_s < other_kind_s
        return True


def sort_late_scans(scans: Iterable[Tuple[str, Scan]]) -> Iterator[Tuple[str, Scan]]:
    """Sorts scans that `ScanOrder` has accepted, holding back only the last MAX_SWEEP_S of them."""
    for run, pairs in itertools.groupby(scans, operator.itemgetter(0)):
        queue: List[Tuple[float, int, Scan]] = []  # the number keeps ties in the file's order
        for number, (_, scan) in enumerate(pairs):
            heapq.heappush(queue, (scan.time_s, number, scan))
            while queue[0][0] < scan.time_s - MAX_SWEEP_S:
                _, _, oldest = heapq.heappop(queue)
                yield run, oldest
        yield from ((run, scan) for _, _, scan in sorted(queue))


class MotionOrder:
    """Watches whether a log's poses are in order."""

    def __init__(self) -> None:
        self.runs: List[str] = []  # in order of appearance; an interrupted run is listed again
        self._last_s, self._goes_back = -math.inf, False

    def add(self, poses: Rows) -> None:
        run, time_s = poses["run"], poses["time_s"]
        new_run = np.r_[self.runs[-1:] != [run[0]], run[1:] != run[:-1]]
        self._goes_back |= bool(((np.diff(np.r_[self._last_s, time_s]) < 0) & ~new_run).any())
        self.runs += run[new_run].tolist()
        self._last_s = time_s[-1]

    def is_sorted(self, run_numbers: Mapping[str, int]) -> bool:
        """Whether the poses of these runs are sorted by run and then by time."""
        numbers = [run_numbers[run] for run in self.runs if run in run_numbers]
        return not self._goes_back and numbers == sorted(set(numbers))
