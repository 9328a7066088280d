"""Trains the level map and HeteroGNN in two stages: without the held-out scans, then with all."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

from calibration.cores import Advance
from calibration.evaluation.held_out import Fold
from calibration.heterognn.network import HeteroGnn
from calibration.heterognn.training import HeteroGnnTrainer, default_updates, lay_cells
from calibration.level_map.fit import FittedLevels, choose_spec, fit_levels
from calibration.survey.fingerprints import Fingerprints, to_fingerprints
from calibration.survey.model import Survey
from edge.errors import InputError
from edge.scan import RSS
from edge.site import AccessPoint, HeteroGnnSpec

_FIRST_STAGE_SHARE = 0.35


@dataclass(frozen=True)
class TrainedHeteroGnn:
    """The site's network for RSSI, with the level map that it was trained on."""

    network: HeteroGnn
    spec: HeteroGnnSpec
    levels: FittedLevels


class HeteroGnnStages:
    """The job that trains the HeteroGNN. It refuses bad input on construction."""

    def __init__(
        self,
        survey: Survey,
        aps: Sequence[AccessPoint],
        folds: Sequence[Fold],
        updates: int | None,
        seed: int,
        on_foot: bool = True,
    ) -> None:
        """The first fold is held out of the draft. All folds serve to choose the map's settings."""
        self._prints = prints = to_fingerprints(survey)
        if folds[0].held[prints.scan].all():
            raise InputError("too few places heard a usable AP to hold some out for validation")
        self.updates, self._folds, self._seed = updates or default_updates(prints), folds, seed
        self._aps, self._floors, self._has_rss = aps, survey.floors, survey.has(RSS)
        self._on_foot = on_foot

    def train(self, advance: Advance) -> tuple[TrainedHeteroGnn, TrainedHeteroGnn]:
        """Returns a draft that has not seen the held-out scans, and the finished network."""
        prints, fold = self._prints, self._folds[0]
        spec = lay_cells(prints, self._floors)
        spec = spec._replace(positions=spec.positions and self._has_rss)
        trainer = HeteroGnnTrainer(self._aps, spec, self._seed)
        levels_spec = choose_spec(
            prints, trainer.physical_aps, self._folds, self._seed, self._on_foot
        )

        def stage(prints: Fingerprints, updates: int) -> tuple[HeteroGnn, FittedLevels]:
            levels = fit_levels(prints, trainer.physical_aps, levels_spec)
            trainer.train(prints.ahead(levels_spec.lead_s), levels.level_map, updates, advance)
            return copy.deepcopy(trainer.network), levels

        first = round(_FIRST_STAGE_SHARE * self.updates)
        draft, draft_levels = stage(prints.select(~fold.held[prints.scan]), first)
        network, levels = stage(prints, self.updates - first)
        return TrainedHeteroGnn(draft, spec, draft_levels), TrainedHeteroGnn(network, spec, levels)
