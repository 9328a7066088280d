"""From one floor's survey to its trained and validated GTCN."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from calibration.cleaning.access_points import MIN_AP_PLACES
from calibration.evaluation.held_out import Validation, held_out_rows, hold_out, validate
from calibration.gtcn.network import MAX_APS, Gtcn
from calibration.gtcn.training import GtcnTrainer, deviations_m, normalise
from calibration.radio_map.fit import RadioMap, fit_radio_map
from calibration.radio_map.steps import Steps, to_steps
from calibration.survey.model import Survey, scan_places
from edge.errors import InputError
from edge.features.rolling import sequence_features
from edge.scan import RANGE
from edge.site import GtcnSpec

DEFAULT_UPDATES = 3000
MIN_PLACES = 8
_FIRST_STAGE_SHARE = 0.5
_FIRST_RATE, _SECOND_RATE = 0.012, 0.008
_USUAL_GAIN = 1.2
_VALIDATION_STEPS = 512  # at a time


@dataclass(frozen=True)
class TrainedGtcn:
    network: Gtcn
    spec: GtcnSpec
    radio_map: RadioMap
    validation: Validation
    held_out: pd.DataFrame


def usable_aps(survey: Survey, quantity: str) -> np.ndarray:
    """Those that gave the quantity at several spots of this one-floor survey, widest first."""
    spot = scan_places(survey)
    rows = survey.readings.dropna(subset=[quantity])
    spots = rows.assign(spot=spot[rows["scan"]]).groupby("ap")["spot"].nunique()
    spots = spots[spots >= MIN_AP_PLACES].sort_values(ascending=False, kind="stable")
    return spots.index.to_numpy()


def train_floor(
    survey: Survey,
    held_scans: np.ndarray,
    aps: np.ndarray,
    quantities: Sequence[str],
    given_ap_xy_m: np.ndarray,
    updates: int,
    seed: int,
    advance: Callable[[], object],
) -> TrainedGtcn:
    """Trains without the held-out places and validates on them, then finishes on every place."""
    assert len(aps) <= MAX_APS and RANGE not in quantities[1:]
    steps = to_steps(survey, aps, quantities)
    if steps.place.max() + 1 < MIN_PLACES:
        raise InputError("the survey's places share their time_s, so they count as one scan")
    # A moving survey's places are wider here than the site's: each follows its first scan.
    first_step = np.unique(steps.place, return_index=True)[1]
    held = held_scans[steps.scan[first_step]][steps.place]
    if not 0.05 < held.mean() < 0.5:
        held = hold_out(steps.place, np.zeros_like(steps.place), seed)
    kept = steps.select(~held)
    radio_map = fit_radio_map(kept, given_ap_xy_m)
    trainer = GtcnTrainer(steps, radio_map, seed)
    first = round(_FIRST_STAGE_SHARE * updates)
    trainer.train(kept, radio_map, first, _FIRST_RATE, advance)
    floor = int(survey.scans["floor"].iloc[0])
    held_out = predict(trainer, steps.select(held), floor)
    validation = validate(held_out, len(np.unique(steps.place[held])), _USUAL_GAIN)

    radio_map = fit_radio_map(steps, given_ap_xy_m)
    trainer.train(steps, radio_map, updates - first, _SECOND_RATE, advance)
    anchors_m = trainer.network.anchors_m().detach().numpy() + trainer.origin_m
    spec = GtcnSpec(
        floor,
        aps.tolist(),
        trainer.quantities,
        anchors_m.tolist(),
        validation.variance_gain,
        radio_map.ap_xy_m.tolist(),
    )
    return TrainedGtcn(trainer.network, spec, radio_map, validation, held_out)


@torch.no_grad()
def predict(trainer: GtcnTrainer, steps: Steps, floor: int) -> pd.DataFrame:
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
    floors = np.full(len(values), floor)
    return held_out_rows(floors, steps.xy_m, floors, np.hstack([fix_m, cov_m2]))[heard]
