"""How much longer and louder this device reads than the survey's did.

At one place an offset cannot be told from that place's own error, so evidence is counted by visits
to different places, not by scans.
"""

import collections
import math
from typing import Deque, NamedTuple, Optional

import numpy as np

from edge.estimator.profile import Profile

# Each is (range in m, RSS in dB).
DEVICE_DEVIATION = np.array([2.5, 6.0])  # between one device and another
# More than this is another floor's doing, or the outdoors', and must never pass for a device's.
MAX_OFFSET = np.array([6.5, 12.0])
_SAME_DEVIATION = np.array([0.15, 1.0])  # of one device, between one day and another
_LOG_ODDS_OF_ANOTHER = -3.0
_VISITS = 30
_VISITS_TO_TRUST = 3
_VISIT_M = 1.5
_MAX_SCATTER = 4.0


class Visit(NamedTuple):
    xy_m: np.ndarray
    offset: np.ndarray
    precision: np.ndarray  # 0 for a quantity that was not heard


class DeviceOffsets:
    """Keeps exactly to the profile until the evidence against it is clear."""

    def __init__(self, profile: Profile) -> None:
        self._expected = np.array(profile)
        self.forget()

    def forget(self) -> None:
        self._past: Deque[Visit] = collections.deque(maxlen=_VISITS)
        self._visit: Optional[Visit] = None
        self.values = self._expected
        self.settled, self._trusted = True, False

    @property
    def learned(self) -> bool:
        return self.values is not self._expected

    def leave(self) -> None:
        """The receiver is somewhere else now."""
        if self._visit:
            self._past.append(self._visit)
        self._visit = None

    def start_over(self) -> None:
        self._past.clear()

    def observe(self, visit: Visit, span_m: float) -> bool:
        """True if the receiver has moved on to another place.

        Visits must span `span_m` to be trusted: at one end of a floor, a moved AP and an offset
        look alike.
        """
        moved = bool(self._visit and math.hypot(*(visit.xy_m - self._visit.xy_m)) > _VISIT_M)
        if moved:
            self.leave()
        self._visit = visit._replace(xy_m=self._visit.xy_m) if self._visit else visit
        visits = [*self._past, visit]
        shifts = np.array([one.offset for one in visits]) - self._expected
        precisions = np.array([one.precision for one in visits])
        precision = precisions.sum(axis=0) + 1e-9
        shift = (precisions * shifts).sum(axis=0) / precision
        # Visits that disagree by more than they claim are worth that much less.
        scatter = (precisions * (shifts - shift) ** 2).sum(axis=0) / max(len(visits) - 1, 1)
        variance = np.maximum(scatter, 1) / precision

        same, another = variance + _SAME_DEVIATION**2, variance + DEVICE_DEVIATION**2
        log_odds = 0.5 * (shift**2 * (1 / same - 1 / another) + np.log(same / another)).sum()
        if log_odds + _LOG_ODDS_OF_ANOTHER > 0:
            self.values = self._expected + shift * DEVICE_DEVIATION**2 / another
            spanned_m = math.hypot(*np.ptp([one.xy_m for one in visits], axis=0))
            enough = len(visits) >= _VISITS_TO_TRUST and (self._trusted or spanned_m >= span_m)
            plausible = scatter.max() < _MAX_SCATTER and (np.abs(shift) < MAX_OFFSET).all()
            self.settled = self._trusted = enough and bool(plausible)
        else:
            self.values, self.settled = self._expected, True
        return moved
