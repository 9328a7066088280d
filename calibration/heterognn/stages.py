"""A site's RSSI radio map and HeteroGNN: first without the held-out scans, then with all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from calibration.evaluation.ellipse import variance_gain
from calibration.evaluation.held_out import Fold
from calibration.heterognn.network import HeteroGnn
from calibration.heterognn.training import HeteroGnnTrainer, default_updates, lay_cells
from calibration.level_map.fit import FittedLevels, build, choose_spec
from calibration.survey.fingerprints import Fingerprints, to_fingerprints
from calibration.survey.model import Survey
from edge.errors import InputError
from edge.scan import RSS
from edge.site import AccessPoint, HeteroGnnSpec

_FIRST_STAGE_SHARE = 0.35
_USUAL_GAIN = 1.15


@dataclass(frozen=True)
class TrainedHeteroGnn:
    network: HeteroGnn
    spec: HeteroGnnSpec
    levels: FittedLevels


class HeteroGnnStages:
    def __init__(
        self,
        survey: Survey,
        aps: Sequence[AccessPoint],
        folds: Sequence[Fold],
        updates: int | None,
        seed: int,
    ) -> None:
        """The first fold is held out of the draft. All of them fit the radio map."""
        self._prints = prints = to_fingerprints(survey)
        if folds[0].held[prints.scan].all():
            raise InputError("too few places heard a usable AP to hold some out for validation")
        self.updates, self._folds, self._seed = updates or default_updates(prints), folds, seed
        self._first = round(_FIRST_STAGE_SHARE * self.updates)
        spec = lay_cells(prints, survey.floors)
        self._spec = spec._replace(positions=spec.positions and survey.has(RSS))
        self._trainer = HeteroGnnTrainer(aps, self._spec, seed)

    def draft(self, advance: Callable[[], object]) -> TrainedHeteroGnn:
        prints, fold, trainer = self._prints, self._folds[0], self._trainer
        self._levels = choose_spec(prints, trainer.physical_aps, self._folds, self._seed)
        levels = self._train(prints.select(~fold.held[prints.scan]), self._first, advance)
        tried, gain = prints.select(fold.tried[prints.scan]), _USUAL_GAIN
        if self._spec.cells_m and len(tried.floor):
            places = len(np.unique(tried.place))
            gain = variance_gain(trainer.positions(tried), tried.xy_m, places, _USUAL_GAIN)
        self._spec = self._spec._replace(
            variance_gain=gain if fold.apart_in_time else max(gain, _USUAL_GAIN)
        )
        return TrainedHeteroGnn(trainer.network, self._spec, levels)

    def finish(self, advance: Callable[[], object]) -> TrainedHeteroGnn:
        levels = self._train(self._prints, self.updates - self._first, advance)
        return TrainedHeteroGnn(self._trainer.network, self._spec, levels)

    def _train(
        self, prints: Fingerprints, updates: int, advance: Callable[[], object]
    ) -> FittedLevels:
        levels = build(prints, self._trainer.physical_aps, self._levels)
        self._trainer.train(prints.ahead(levels.spec.lead_s), levels.level_map, updates, advance)
        return levels
