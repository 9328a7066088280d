"""Trains one floor's GTCN in two stages: first without the held-out scans, then with all."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from calibration.cleaning.access_points import MIN_AP_PLACES
from calibration.cleaning.clean import MIN_PLACES
from calibration.cores import Advance
from calibration.gtcn.network import MAX_APS, Gtcn
from calibration.gtcn.training import GtcnTrainer
from calibration.radio_map.fit import RadioMap, fit_radio_map
from calibration.radio_map.steps import Steps, to_steps
from calibration.survey.model import Survey, scan_places
from edge.constants import MIN_APS
from edge.errors import InputError
from edge.scan import RANGE
from edge.site import GtcnSpec

DEFAULT_UPDATES = 2000
_FIRST_STAGE_SHARE = 0.5
FIRST_RATE, _SECOND_RATE = 0.018, 0.012


@dataclass(frozen=True)
class GtcnPlan:
    """What one floor's GTCN will train on."""

    survey: Survey
    held: np.ndarray  # a mask over its scans
    nodes: np.ndarray  # each graph node's index among the site's APs
    quantities: Sequence[str]
    given_ap_xy_m: np.ndarray  # NaN for an AP that must be located from the survey
    fit_map: Callable[[Steps, np.ndarray, RadioMap | None], RadioMap] = fit_radio_map


@dataclass(frozen=True)
class TrainedGtcn:
    """One floor's network, with the radio map that it was trained on."""

    network: Gtcn
    spec: GtcnSpec
    radio_map: RadioMap


def usable_aps(survey: Survey, quantity: str) -> np.ndarray:
    """Returns the APs that gave the quantity at several places, the most widely heard first."""
    spot = scan_places(survey)
    rows = survey.readings.dropna(subset=[quantity])
    spots = rows.assign(spot=spot[rows["scan"]]).groupby("ap")["spot"].nunique()
    spots = spots[spots >= MIN_AP_PLACES].sort_values(ascending=False, kind="stable")
    return spots.index.to_numpy()


class GtcnStages:
    """The job that trains one GTCN. It refuses bad input on construction, before any training."""

    def __init__(self, plan: GtcnPlan, updates: int | None, seed: int) -> None:
        assert len(plan.nodes) <= MAX_APS and RANGE not in plan.quantities[1:]
        self.updates, self._plan, self._seed = updates or DEFAULT_UPDATES, plan, seed
        self._first = round(_FIRST_STAGE_SHARE * self.updates)
        self._steps = to_steps(plan.survey, plan.nodes, plan.quantities)
        if self._steps.place.max() + 1 < MIN_PLACES:
            raise InputError("the survey's places share their time_s, so they count as one scan")

    def train(self, advance: Advance) -> tuple[TrainedGtcn, TrainedGtcn]:
        """Returns a draft that has not seen the held-out scans, and the finished network."""
        steps, held = self._steps, self._plan.held[self._steps.scan]
        kept = steps.select(~held) if len(np.unique(steps.place[~held])) >= MIN_APS else steps
        radio_map = self._plan.fit_map(kept, self._plan.given_ap_xy_m, None)
        trainer = GtcnTrainer.untrained(steps, radio_map, self._seed)
        trainer.train(kept, radio_map, self._first, FIRST_RATE, advance)
        draft = trained_gtcn(self._plan, trainer, radio_map)

        radio_map = self._plan.fit_map(steps, self._plan.given_ap_xy_m, radio_map)
        trainer.train(steps, radio_map, self.updates - self._first, _SECOND_RATE, advance)
        return draft, trained_gtcn(self._plan, trainer, radio_map)


def trained_gtcn(plan: GtcnPlan, trainer: GtcnTrainer, radio_map: RadioMap) -> TrainedGtcn:
    spec = GtcnSpec(
        int(plan.survey.scans["floor"].iloc[0]),
        plan.nodes.tolist(),
        trainer.quantities,
        (trainer.network.anchors_m().detach().numpy() + trainer.origin_m).tolist(),
        radio_map.ap_xy_m.tolist(),
    )
    return TrainedGtcn(copy.deepcopy(trainer.network), spec, radio_map)
