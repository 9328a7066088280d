"""Chooses the networks that a survey can support, and trains them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from calibration.cleaning.clean import MIN_PLACES, Cleaned, clean_survey
from calibration.cores import Advance, run_in_parallel, run_in_turn
from calibration.evaluation.held_out import hold_out
from calibration.gtcn.network import MAX_APS
from calibration.gtcn.stages import GtcnPlan, GtcnStages, TrainedGtcn, usable_aps
from calibration.heterognn.stages import HeteroGnnStages, TrainedHeteroGnn
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, scan_places
from edge.errors import InputError, Say
from edge.scan import RANGE, RSS
from edge.site import AccessPoint

MIN_RANGING_APS = 2
_MAX_RSS_GTCN_APS = 16  # with more APs, a GTCN on RSS alone is slow to train and adds little
_MIN_PARALLEL_UPDATES = 700  # starting a worker process takes seconds
_QUANTITY_WORDS = {RANGE: "ranges", RSS: "RSS"}

# Plans one floor's GTCN, given the floor's number and a mask of the held-out scans.
PlanFloor = Callable[[int, np.ndarray], GtcnPlan | None]


@dataclass(frozen=True)
class Recipe:
    """The options of one training."""

    seed: int = 0
    updates: int | None = None  # for each network
    exclude: Sequence[str] = ()
    ok_within_m: float | None = None
    on_foot: bool = True  # a person carried the radio, and may have shaded it


@dataclass(frozen=True)
class SiteModel:
    """A site's trained networks and radio maps, with the survey that they were trained on."""

    cleaned: Cleaned
    gtcns: list[TrainedGtcn]
    rssi: TrainedHeteroGnn | None
    seed: int


class SiteTraining:
    """The training of all of a site's networks. It is planned on construction; `run` does it."""

    def __init__(self, cleaned: Cleaned, plan_floor: PlanFloor, recipe: Recipe) -> None:
        self.cleaned = cleaned
        survey, aps = cleaned.survey, cleaned.aps
        folds = hold_out(survey, recipe.seed)
        self.fold, self._seed = folds[0], recipe.seed
        floors = range(len(survey.floors) if survey.has_positions else 0)
        self.plans = [plan for floor in floors if (plan := plan_floor(floor, self.fold.held))]
        if not self.plans and not survey.has(RSS) and survey.has_positions:
            raise InputError(
                f"no floor has {MIN_RANGING_APS} ranging APs, and the survey has no RSS"
            )
        self._stages: list[GtcnStages | HeteroGnnStages]
        self._stages = [GtcnStages(plan, recipe.updates, recipe.seed) for plan in self.plans]
        if survey.has(RSS) or len(survey.floors) > 1:
            self._stages.append(
                HeteroGnnStages(survey, aps, folds, recipe.updates, recipe.seed, recipe.on_foot)
            )
        self.updates = sum(one.updates for one in self._stages)

    def run(self, advance: Advance) -> tuple[SiteModel, SiteModel]:
        """Returns a draft that has not seen the held-out scans, and the finished model."""
        run = run_in_parallel if self.updates >= _MIN_PARALLEL_UPDATES else run_in_turn
        drafts, finished = zip(*run([one.train for one in self._stages], advance), strict=True)
        return self._model(drafts), self._model(finished)

    def _model(self, networks: Sequence[TrainedGtcn | TrainedHeteroGnn]) -> SiteModel:
        gtcns = [one for one in networks if isinstance(one, TrainedGtcn)]
        rssi = next((one for one in networks if isinstance(one, TrainedHeteroGnn)), None)
        return SiteModel(self.cleaned, gtcns, rssi, self._seed)


def survey_training(survey: Survey, ap_file: ApFile, recipe: Recipe, say: Say) -> SiteTraining:
    """Cleans a survey and plans its training."""
    cleaned = clean_survey(survey, ap_file, recipe.exclude, say)
    survey, aps = cleaned.survey, cleaned.aps
    say(
        f"{len(survey.scans):,} scans at {scan_places(survey).max() + 1:,} places on "
        f"{len(survey.floors)} floor(s); {len(aps):,} BSSIDs of "
        f"{len({ap.physical_ap for ap in aps}):,} APs"
    )
    return SiteTraining(
        cleaned, lambda floor, held: plan_gtcn(survey, aps, floor, held, ap_file, say), recipe
    )


def plan_gtcn(
    site: Survey,
    aps: Sequence[AccessPoint],
    floor: int,
    held: np.ndarray,
    ap_file: ApFile,
    say: Say,
) -> GtcnPlan | None:
    """Plans a GTCN for a floor that has ranges, or that is the only floor of a small site.

    Other floors get None. `held` is a mask over the site's scans.
    """
    keep, name = site.scans["floor"].to_numpy() == floor, site.floors[floor]
    survey = site.select(keep)
    nodes, with_rss = usable_aps(survey, RANGE)[:MAX_APS], usable_aps(survey, RSS)
    if len(nodes) >= MIN_RANGING_APS:
        quantities = [RANGE, RSS] if np.isin(nodes, with_rss).any() else [RANGE]
        keep &= np.isin(np.arange(len(keep)), site.readings.dropna(subset=[RANGE])["scan"])
        survey = site.select(keep)
    elif len(site.floors) == 1 and len(with_rss) and len(aps) <= _MAX_RSS_GTCN_APS:
        nodes, quantities = with_rss, [RSS]
    else:
        quantities = []
    if not quantities or scan_places(survey).max() + 1 < MIN_PLACES:
        if not survey.has(RSS):
            say(f"{name}: too few ranges and no RSS, so it will have no positions")
        return None
    nodes = np.sort(nodes)
    given_m = np.array([ap_file.position_m(aps[ap].name, name) for ap in nodes])
    inputs = " and ".join(_QUANTITY_WORDS[quantity] for quantity in quantities)
    say(
        f"GTCN for {name}: position from {inputs} "
        f"of {len(nodes)} APs ({np.isnan(given_m[:, 0]).sum()} located from the survey)"
    )
    return GtcnPlan(survey, held[keep], nodes, quantities, given_m)
