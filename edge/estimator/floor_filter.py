"""A floor that neither flickers nor sticks."""

from typing import Optional

import numpy as np

_NEW_WEIGHT = 0.5
_SURE_PROBABILITY = 0.6
_CONTRADICTION = 0.25


class FloorFilter:
    """Averages the votes, and moves once the average and two votes in a row are against it."""

    def __init__(self, floors: int) -> None:
        self.floor: Optional[int] = 0 if floors == 1 else None
        self.probability = 1.0
        self.sure = True
        self._belief: Optional[np.ndarray] = None
        self._vote = np.zeros(floors)

    def vote(self, chance: np.ndarray) -> None:
        old = chance if self._belief is None else self._belief
        self._belief = belief = old + _NEW_WEIGHT * (chance - old)
        best = int(belief.argmax())
        if self.floor is None or all(v[best] > v[self.floor] for v in (self._vote, chance)):
            self.floor = best
        self._vote = chance
        self.probability = float(belief[self.floor])
        self.sure = self.probability >= _SURE_PROBABILITY and chance[self.floor] >= _CONTRADICTION
