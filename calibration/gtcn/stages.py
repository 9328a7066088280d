"""From one floor's survey to its GTCN: first without the held-out scans, then with all."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from calibration.cleaning.access_points import MIN_AP_PLACES
from calibration.cleaning.clean import MIN_PLACES
from calibration.cores import Advance
from calibration.evaluation.ellipse import variance_gain
from calibration.gtcn.network import MAX_APS, Gtcn
from calibration.gtcn.training import GtcnTrainer, deviations_m, normalise
from calibration.radio_map.fit import RadioMap, fit_radio_map
from calibration.radio_map.grid import device_map
from calibration.radio_map.steps import Steps, to_steps
from calibration.survey.model import Survey, scan_places
from edge.constants import MIN_APS, RANGE_FALSE_ALARM_RATE, SURPRISE_LIMITS, USUAL_GAIN
from edge.errors import InputError
from edge.estimator.range_likelihood import RangeLikelihood
from edge.features.rolling import WINDOW_STEPS, sequence_features
from edge.scan import RANGE
from edge.site import GtcnSpec

DEFAULT_UPDATES = 2000
_FIRST_STAGE_SHARE = 0.5
_FIRST_RATE, _SECOND_RATE = 0.018, 0.012
_VALIDATION_STEPS = 512  # at a time


@dataclass(frozen=True)
class GtcnPlan:
    """What one floor's GTCN will train on."""

    survey: Survey
    held: np.ndarray  # a mask over its scans
    nodes: np.ndarray  # the site's APs
    quantities: Sequence[str]
    given_ap_xy_m: np.ndarray


@dataclass(frozen=True)
class TrainedGtcn:
    network: Gtcn
    spec: GtcnSpec
    radio_map: RadioMap


def usable_aps(survey: Survey, quantity: str) -> np.ndarray:
    """Those that gave the quantity at several spots of this one-floor survey, widest first."""
    spot = scan_places(survey)
    rows = survey.readings.dropna(subset=[quantity])
    spots = rows.assign(spot=spot[rows["scan"]]).groupby("ap")["spot"].nunique()
    spots = spots[spots >= MIN_AP_PLACES].sort_values(ascending=False, kind="stable")
    return spots.index.to_numpy()


class GtcnStages:
    def __init__(self, plan: GtcnPlan, updates: int | None, seed: int) -> None:
        assert len(plan.nodes) <= MAX_APS and RANGE not in plan.quantities[1:]
        self.updates, self._plan, self._seed = updates or DEFAULT_UPDATES, plan, seed
        self._first = round(_FIRST_STAGE_SHARE * self.updates)
        self._steps = to_steps(plan.survey, plan.nodes, plan.quantities)
        if self._steps.place.max() + 1 < MIN_PLACES:
            raise InputError("the survey's places share their time_s, so they count as one scan")

    def train(self, advance: Advance) -> tuple[TrainedGtcn, TrainedGtcn]:
        """A draft and the finished network. The draft's errors set the covariance and limits."""
        steps, held = self._steps, self._plan.held[self._steps.scan]
        kept = steps.select(~held) if len(np.unique(steps.place[~held])) >= MIN_APS else steps
        radio_map = fit_radio_map(kept, self._plan.given_ap_xy_m)
        trainer = GtcnTrainer.untrained(steps, radio_map, self._seed)
        trainer.train(kept, radio_map, self._first, _FIRST_RATE, advance)
        gain, limit = USUAL_GAIN, SURPRISE_LIMITS[0]
        if held.any():
            tried = steps.select(held)
            positions, truth_m = predict(trainer, tried)
            gain = variance_gain(positions, truth_m, tried.place.max() + 1, USUAL_GAIN)
            gain = max(gain, USUAL_GAIN)  # a few lucky places must not make it overconfident
            limit = _surprise_limit(self._trained(trainer, radio_map, gain, limit), tried)
        draft = self._trained(trainer, radio_map, gain, limit)

        radio_map = fit_radio_map(steps, self._plan.given_ap_xy_m, radio_map)
        trainer.train(steps, radio_map, self.updates - self._first, _SECOND_RATE, advance)
        return draft, self._trained(trainer, radio_map, gain, limit)

    def _trained(
        self, trainer: GtcnTrainer, radio_map: RadioMap, gain: float, limit: float
    ) -> TrainedGtcn:
        spec = GtcnSpec(
            int(self._plan.survey.scans["floor"].iloc[0]),
            self._plan.nodes.tolist(),
            trainer.quantities,
            (trainer.network.anchors_m().detach().numpy() + trainer.origin_m).tolist(),
            gain,
            radio_map.ap_xy_m.tolist(),
            limit,
        )
        return TrainedGtcn(copy.deepcopy(trainer.network), spec, radio_map)


def _surprise_limit(model: TrainedGtcn, steps: Steps) -> float:
    spec, grid_map = model.spec, device_map(model.radio_map, model.spec)
    likelihood = RangeLikelihood(spec, grid_map, np.arange(len(spec.aps)))
    values = normalise(steps.values, spec.quantities).reshape(len(steps.values), -1)
    windows = pd.DataFrame(values).groupby([steps.stretch, np.arange(len(values)) // WINDOW_STEPS])
    surprises = [SURPRISE_LIMITS[0]]
    for medians, counts in zip(
        windows.median().to_numpy(), windows.count().to_numpy(), strict=True
    ):
        channels = np.flatnonzero(counts * likelihood.mapped)
        if len(channels) >= MIN_APS:
            found = likelihood.compare(channels, medians[channels], counts[channels])
            surprises.append(likelihood.fit_offsets(found).surprise)
    return float(np.clip(np.quantile(surprises, 1 - RANGE_FALSE_ALARM_RATE), *SURPRISE_LIMITS))


@torch.no_grad()
def predict(trainer: GtcnTrainer, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """For the steps that heard anything: the columns of a `Position`, and the truth."""
    values = normalise(steps.values, trainer.quantities)
    starts = np.diff(steps.stretch, prepend=-1) != 0
    starts[::_VALIDATION_STEPS] = True
    estimates = []
    for rows in np.split(np.arange(len(values)), np.flatnonzero(starts)[1:]):
        features = sequence_features(values[None, rows], steps.time_s[None, rows])
        estimates.append(trainer.network(torch.from_numpy(features)))
    fix_m = torch.cat([e.xy_m[0] for e in estimates]).numpy() + trainer.origin_m
    deviation_m, correlation = deviations_m(torch.cat([e.spread[0] for e in estimates]))
    x, y = deviation_m.T
    cov_m2 = torch.stack([x * x, correlation * x * y, y * y], dim=1).numpy()
    heard = ~np.isnan(values).all(axis=(1, 2))
    return np.hstack([fix_m, cov_m2])[heard], steps.xy_m[heard]
