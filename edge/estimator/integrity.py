"""Runs one floor's radio map beside its GTCN: offsets, a lying AP, misfit, and refinement.

The work is spread over the steps, so that most of them cost no more than the network.
"""

import math
from typing import Optional, Sequence

import numpy as np

from edge.bundle.grid_map import FloorMap
from edge.estimator.audit import Auditor, Evidence, Finding
from edge.estimator.offsets import DeviceOffsets
from edge.estimator.refiner import Refiner
from edge.estimator.rssi_audit import MIN_APS_TO_ACCUSE, NO_PLACE, left_out
from edge.features.rolling import WINDOW_STEPS, FeatureStream
from edge.fix import DEVICE_OFFSET, POSITION_UNCERTAIN, Position, Reason
from edge.site import AccessPoint, GtcnSpec

# Seven steps: one to weigh and refine, one to decide, and five with nothing to do.
_CYCLE_S, _URGENT_S = 1.3, 1.9
_RESTART_CHANGE = np.array([0.5, 4.0])  # of the offsets, in m and dB
_AGREEMENT_M, _AGREEMENT_CHANCE = 2.0, 0.05
_MIN_CHANNELS = 3
# With too few APs to single one out, a liar fits by chance now and then.
_FEW_APS_DOUBT_S = 8.0
_SPAN_SHARE, _MAX_SPAN_M = 0.35, 15.0  # of the floor, over which offsets must hold
# Log odds against "all is well" at which an AP is left out, and at which it is let back in.
_ACCUSE, _ACQUIT, _THIN_EVIDENCE = 4.0, 1.5, 3.0
# A moved AP stays moved, so some of the evidence from one place is carried to the next.
_MAX_SUSPICION, _SUSPICION_DECAY = 6.0, 1.0


class Integrity:
    def __init__(
        self,
        spec: GtcnSpec,
        aps: Sequence[AccessPoint],
        floor_map: FloorMap,
        offsets: DeviceOffsets,
        refine: bool,
    ) -> None:
        units = [ap.unit for ap in aps]
        self._auditor = Auditor(spec, units, floor_map)
        self._refiner = Refiner(floor_map, spec.variance_gain)
        self._aps, self._offsets, self._refine = aps, offsets, refine
        self._node_units = np.array([units[ap] for ap in spec.aps])
        self._channel_units = np.tile(self._node_units, len(spec.quantities))
        self._mapped = ~np.isnan(floor_map.mean[:, 0])
        self._span_m = min(_SPAN_SHARE * math.hypot(*np.ptp(floor_map.xy_m, axis=0)), _MAX_SPAN_M)
        self.forget()

    def forget(self) -> None:
        """Also what it holds against each AP."""
        self._applied = self._offsets.values
        self._suspicion, self._log_odds = np.zeros((2, self._node_units.max() + 1))
        self.reset()

    def reset(self) -> None:
        self._audited_s = self._doubted_s = -math.inf
        self._refine_due = False
        self._evidence: Optional[Evidence] = None
        self._finding: Optional[Finding] = None
        self.liar: Optional[int] = None
        self.doubt: Optional[Reason] = None
        self._refiner.reset()
        self._offsets.leave()
        self._leave()

    def _leave(self) -> None:
        gain = np.minimum(self._log_odds, _ACCUSE) - _SUSPICION_DECAY * (self._log_odds != 0)
        self._suspicion = np.clip(self._suspicion + gain, 0, _MAX_SUSPICION)
        self._log_odds = np.zeros_like(self._suspicion)

    def _medians(self, features: FeatureStream) -> np.ndarray:
        shifts = self._offsets.values[self._auditor.quantity] / self._auditor.spread
        return (features.medians - shifts).astype(np.float32)

    def _weigh(self, channels: np.ndarray, features: FeatureStream) -> Evidence:
        readings = features.shares[channels] * WINDOW_STEPS
        return self._auditor.weigh(channels, self._medians(features)[channels], readings)

    def before(self, features: FeatureStream, step_s: float) -> bool:
        """Mends the network's input. True if what it remembers is now out of date."""
        restart = False
        if step_s - self._audited_s >= _CYCLE_S and not self._evidence:
            channels = np.flatnonzero((features.shares > 0) & self._mapped)
            if len(channels) >= _MIN_CHANNELS:
                # A first fix must not wait for its check, nor must a slow radio's.
                urgent = step_s - self._audited_s > _URGENT_S
                self._evidence = self._weigh(channels, features)
                self._audited_s = -math.inf if urgent else step_s
                self._refine_due = True
        if self._evidence and step_s > self._audited_s:
            liar, doubt, few = (
                self.liar,
                self.doubt,
                len(self._evidence.suspects) < MIN_APS_TO_ACCUSE,
            )
            self._decide(self._evidence, features)
            self._evidence = None
            if self._audited_s == -math.inf:
                self._audited_s = step_s
            if self.doubt:
                self._doubted_s = step_s
            elif few and step_s - self._doubted_s < _FEW_APS_DOUBT_S:
                self.doubt = doubt
            change = np.abs(self._offsets.values - self._applied)
            restart = self.liar != liar or bool((change > _RESTART_CHANGE).any())
        if restart:
            self._refiner.reset()
            self._refine_due = True
        self._applied = values = self._offsets.values
        if any(values.tolist()):
            features.shift(values[self._auditor.quantity] / self._auditor.spread)
        if self.liar is not None:
            features.silence(self._node_units == self.liar)
        return restart

    def _decide(self, evidence: Evidence, features: FeatureStream) -> None:
        offsets, auditor = self._offsets, self._auditor
        before, needed = offsets.values, _ACCUSE - self._suspicion
        # The median of a reading or two is no ground for an accusation.
        thin = features.shares[: len(self._node_units)] * WINDOW_STEPS < 3
        needed[self._node_units[thin]] += _THIN_EVIDENCE
        if self.liar is not None:
            needed[self.liar] -= _ACCUSE - _ACQUIT
        finding = auditor.decide(evidence, before, needed)
        if finding.liar is not None and offsets.learned and needed[finding.liar] < 0:
            offsets.start_over()  # they were probably learned from that AP's lies
        if offsets.observe(finding.visit, self._span_m):
            self._leave()
        if (np.abs(offsets.values - before) > _RESTART_CHANGE).any():
            channels = np.flatnonzero((features.shares > 0) & self._mapped)
            evidence = self._weigh(channels, features)
            finding = auditor.decide(evidence, offsets.values, needed)
        self._log_odds = finding.log_odds
        self._finding, self.liar, self.doubt = finding, finding.liar, None
        if finding.liar is not None:
            self.doubt = left_out(self._aps, finding.liar)
        elif not offsets.settled:
            text = (
                "device offsets are not learned yet (about {:+.1f} m, {:+.0f} dB), "
                "or the receiver is outside the surveyed area"
            ).format(*offsets.values)
            self.doubt = Reason(DEVICE_OFFSET, text)
        elif not finding.fits:
            self.doubt = NO_PLACE

    def after(
        self, position: Position, features: FeatureStream, step_s: Optional[float]
    ) -> Position:
        """`step_s` is None when a step runs again with more readings."""
        if step_s is not None:
            self._refiner.follow(position, step_s)
        if self._refine and step_s is not None and self._refine_due:
            self._refine_due = False
            heard = (features.shares > 0) & self._mapped & (self._channel_units != self.liar)
            channels = np.flatnonzero(heard)
            self._refiner.measure(channels, self._medians(features)[channels])
        position = self._refiner.corrected(position)
        if self._finding:
            apart_m = np.hypot(*(self._auditor.xy_m - position[:2]).T)
            reach_m = _AGREEMENT_M + 2 * math.sqrt(position.xx_m2 + position.yy_m2)
            if self._finding.chance.dot(apart_m < reach_m) < _AGREEMENT_CHANCE:
                self.doubt = self.doubt or Reason(
                    POSITION_UNCERTAIN, "the network and the radio map disagree"
                )
            self._finding = None
        return position
