"""Tells a clock that was set back, which would shuffle two places together, from sorted rows."""

import collections
from typing import Set, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.cells import numbered
from edge.logs.rows import Rows
from edge.scan import RANGE, RSS

_MIN_TURNS = 5
_MIN_SCANS_PER_JUMP = 10  # on average; with fewer, the rows are just in some other order


def check_clock(source: str, rows: Rows, starts: np.ndarray) -> None:
    """The rows are in the file's order, and `starts` are the first rows of their scans."""
    ends_s = np.maximum.reduceat(rows["time_s"], starts)
    run, _ = numbered(rows["run"][starts].tolist())
    new_run = np.diff(run) != 0
    back = (np.diff(ends_s) < 0) & ~new_run
    if back.sum() > 1 + len(starts) / _MIN_SCANS_PER_JUMP:
        return
    cuts = np.flatnonzero(back | new_run)
    bounds = np.r_[0, starts[cuts + 1], len(rows["line"])]
    for at in np.flatnonzero(back[cuts]):
        before, after = slice(*bounds[at : at + 2]), slice(*bounds[at + 1 : at + 3])
        if _interleave(rows, before, after):
            raise InputError(
                f"{source}, line {rows['line'][after.start]}: the clock jumps back by "
                f"{ends_s[cuts[at]] - ends_s[cuts[at] + 1]:g} s, into times that are already "
                "used; give the rows from there on their own run, or their own file"
            )


def _interleave(rows: Rows, before: slice, after: slice) -> bool:
    """Whether, sorted by time, one AP's readings would keep switching between the two spans."""
    ap = collections.Counter(rows["bssid"][after].tolist()).most_common(1)[0][0]
    one, other = _readings(rows, before, ap), _readings(rows, after, ap)
    one, other = one - other, other - one  # rows that were pasted twice do no harm
    for ranged in False, True:  # sweeps and bursts may be listed apart
        merged = sorted(
            (time_s, side)
            for side, readings in enumerate((one, other))
            for time_s, has_range, _ in readings
            if has_range == ranged
        )
        turns = np.flatnonzero(np.diff([side for _, side in merged]))
        if len(turns) >= _MIN_TURNS and len(turns) > (turns[-1] - turns[0]) / 3:
            return True
    return False


def _readings(rows: Rows, span: slice, ap: str) -> Set[Tuple[float, bool, str]]:
    columns = (rows[name][span][rows["bssid"][span] == ap] for name in ("time_s", RANGE, RSS))
    return {(t, not np.isnan(range_m), f"{range_m} {dbm}") for t, range_m, dbm in zip(*columns)}
