"""Finds the APs whose positions are wrong in the AP file of a site that has no survey."""

import collections
from typing import Counter, Dict, List, Sequence, Tuple

from edge.bundle.archive import Bundle
from edge.evidence.runs import Run
from edge.report_text import shortened
from edge.site import Floor

_SQUARE_M = 2.0  # the fixes of a standing device wander within this
_MAX_LEFT_OUT_SHARE = 0.1  # the filter leaves a well-placed AP out at under 1% of the squares

_Square = Tuple[Floor, float, float]  # floor, column, row


class MisplacedAps:
    """Counts where the filter leaves each AP out as faulty, in squares, so memory stays bounded."""

    def __init__(self, bundle: Bundle) -> None:
        self._aps = bundle.aps
        self._fixes: Counter[_Square] = collections.Counter()
        self._left_out: Dict[_Square, Counter[int]] = collections.defaultdict(collections.Counter)

    def count(self, run: Run) -> Run:
        """Counts a run from `follow_runs`, and returns it for the next consumer."""
        for fix, physical_aps in zip(run.fixes, run.left_out):
            if fix.x_m is not None and fix.y_m is not None:
                square = Floor(fix.building, fix.floor), fix.x_m // _SQUARE_M, fix.y_m // _SQUARE_M
                self._fixes[square] += 1
                self._left_out[square].update(physical_aps)
        return run

    def on(self, floor: Floor) -> List[str]:
        """Returns the names of the APs that are left out over much of the floor's visited part."""
        squares = [(own, column, row) for own, column, row in self._fixes if own == floor]
        return [
            ap.name
            for ap in self._aps
            if sum(self._left_out[one][ap.physical_ap] / self._fixes[one] for one in squares)
            > _MAX_LEFT_OUT_SHARE * len(squares)
        ]


def misplaced_text(names: Sequence[str]) -> str:
    """A wrong position can pull the fixes so far that a neighbour is left out in its place."""
    return f"ranges to {shortened(names)} do not fit, so an AP near there is misplaced"
