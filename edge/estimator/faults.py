"""The one test for faulty APs, for ranges and levels alike.

It weighs "all is well" against each AP, and each pair, reading anything at all, and against two
APs having changed places. A moved AP stays moved, so evidence is carried from place to place.
"""

import math
from typing import Dict, FrozenSet, Iterable, List, Mapping, NamedTuple, Optional, Tuple

import numpy as np

from edge.constants import FAULT_LOG_ODDS, MAX_SUSPICION, MIN_APS, SWAP_LOG_ODDS
from edge.estimator.kalman import LEVELS, RANGES
from edge.estimator.position import posterior

MAX_SUSPECTS = 8
_HANDFUL = 6
_MAX_GAIN, _DECAY = 4.0, 1.0  # of a suspicion, at one place
_ABOVE_DIAGONAL = np.triu(np.ones((MAX_SUSPECTS, MAX_SUSPECTS)), 1)

Swaps = Mapping[Tuple[int, int], float]  # for pairs of physical APs, the log ratio for a swap


class Verdict(NamedTuple):
    believed: Optional[np.ndarray]  # a mask over the readings; None if all are
    chance: np.ndarray  # [cell], by those readings
    log_peak: float  # the highest log likelihood of all the readings, with the chance of faults
    log_odds: float  # for any fault
    log_evidence: float  # of the readings that are believed


class Faults:
    def __init__(self, physical_aps: int) -> None:
        self._suspicion = np.zeros(physical_aps)
        self._here = np.zeros((2, physical_aps))  # by source: log ratios for being faulty
        self._swap_suspicion: Dict[Tuple[int, int], float] = {}
        self._swaps_here: Swaps = {}
        self._accused: List[FrozenSet[int]] = [frozenset(), frozenset()]
        self._tested: List[FrozenSet[int]] = [frozenset(), frozenset()]
        self.left_out: FrozenSet[int] = frozenset()  # physical APs

    def leave(self) -> None:
        """The receiver is at another place, whose errors are new."""
        gain = self._here[0] + self._here[1]
        gain = np.minimum(gain, _MAX_GAIN) - _DECAY * (gain != 0)
        self._suspicion = np.minimum(np.maximum(self._suspicion + gain, 0), MAX_SUSPICION)
        self._here.fill(0)
        for pair, ratio in self._swaps_here.items():
            carried = self._swap_suspicion.get(pair, 0.0) + min(ratio, -SWAP_LOG_ODDS) - _DECAY
            self._swap_suspicion[pair] = min(max(carried, 0.0), -2 * SWAP_LOG_ODDS)
        self._swaps_here = {}

    def release(self, source: int) -> None:
        """That source has fallen silent, so its accusations lapse."""
        self._tested[source] = frozenset()
        self._accuse(source, ())

    def _accuse(self, source: int, aps: Iterable[int]) -> None:
        self._accused[source] = frozenset(aps)
        # The test on ranges has those APs' levels too, so it has the last word on them.
        self.left_out = self._accused[RANGES] | (self._accused[LEVELS] - self._tested[RANGES])

    def test(
        self,
        source: int,
        aps: np.ndarray,
        terms: np.ndarray,
        log_prior: np.ndarray,
        rival: float = -math.inf,
        swaps: Optional[Swaps] = None,
        slack: float = 0.0,
    ) -> Verdict:
        """`terms` is [reading, cell]: log likelihood ratios against reading anything at all.

        `aps` is each reading's physical AP. `rival` is the log evidence for another explanation.
        `slack` is how much evidence against an AP is usual on this site.
        """
        log_likelihood = terms.sum(axis=0) + log_prior
        chance, evidence = posterior(log_likelihood)
        peak = float(log_likelihood.max())
        heard = sorted(set(aps.tolist()))
        self._here[source] = 0
        self._tested[source] = frozenset(heard)
        # An AP can be named only while enough others are left to place the receiver.
        if len(heard) <= MIN_APS:
            self._accuse(source, ())
            return Verdict(None, chance, peak, -math.inf, evidence)
        log_odds = self._suspicion + np.maximum(self._here[1 - source], 0)
        suspects = np.array(heard)
        if len(heard) > MAX_SUSPECTS:
            each = np.log(np.exp(-terms).dot(chance)) + log_odds[aps]
            suspects = np.unique(aps[np.argsort(-each)[:MAX_SUSPECTS]])
        log_odds = log_odds[suspects] + (FAULT_LOG_ODDS - math.log(max(len(heard) / _HANDFUL, 1)))

        # The odds for each suspect and for each pair, against none.
        member = suspects[:, None] == aps
        own = member.astype(np.float32).dot(terms)
        ratios = np.exp((log_odds - slack)[:, None] - own)
        weighted = ratios * chance
        singles, pairs = weighted.sum(axis=1), weighted.dot(ratios.T)
        pairs *= _ABOVE_DIAGONAL[: len(pairs), : len(pairs)] * (len(heard) > MIN_APS + 1)
        well, any_fault = 1 + math.exp(min(rival - evidence, 200)), singles.sum() + pairs.sum()
        faulty = singles + (pairs + pairs.T).sum(axis=0)
        odds = faulty / np.maximum(well + any_fault - faulty, 1.0)
        self._here[source, suspects] = np.log(odds + 1e-12) - log_odds
        if swaps:
            self._swaps_here = {pair: ratio - math.log(well) for pair, ratio in swaps.items()}
            for pair, ratio in swaps.items():
                ratio += SWAP_LOG_ODDS + self._swap_suspicion.get(pair, 0.0)
                if ratio > SWAP_LOG_ODDS:
                    swapped = math.exp(min(ratio, 200))
                    pairs[heard.index(pair[0]), heard.index(pair[1])] += swapped
                    any_fault += swapped

        overall = math.log(any_fault / well + 1e-300)
        if overall <= 0:
            self._accuse(source, ())
            return Verdict(None, chance, peak, overall, evidence)
        pair_rows = list(divmod(int(pairs.argmax()), len(pairs)))
        rows = pair_rows if pairs.max() > singles.max() else [int(singles.argmax())]
        self._accuse(source, suspects[rows].tolist())
        log_likelihood -= own[rows].sum(axis=0)
        believed, peak = member[rows].sum(axis=0) == 0, peak + math.log(any_fault)
        chance, evidence = posterior(log_likelihood)
        return Verdict(believed, chance, peak, overall, evidence)
