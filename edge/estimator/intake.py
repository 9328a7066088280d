"""Keeps of each scan what is known, sane and new."""

from typing import Sequence

from edge.cached import CacheFilter, Fresh
from edge.scan import MAX_SWEEP_S, Scan
from edge.site import AccessPoint, ap_index


class Intake:
    def __init__(self, aps: Sequence[AccessPoint]) -> None:
        self._index = ap_index(aps)
        self.reset()

    def reset(self) -> None:
        self._fresh = CacheFilter(self._index).fresh

    def accept(self, scan: Scan, now_s: float) -> Fresh:
        return self._fresh(scan.kind, scan.readings, scan.time_s - MAX_SWEEP_S, now_s + MAX_SWEEP_S)
