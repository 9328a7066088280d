"""Works out what a survey supports, trains it, and says what it chose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from calibration.cleaning.clean import MIN_PLACES, clean_survey
from calibration.evaluation.held_out import hold_out
from calibration.gtcn import stages as floor_model
from calibration.gtcn.network import MAX_APS
from calibration.gtcn.stages import TrainedGtcn, train_floor, usable_aps
from calibration.heterognn.fingerprints import to_fingerprints
from calibration.heterognn.training import TrainedHeteroGnn, default_updates, train_heterognn
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, scan_places
from edge.errors import InputError, Say
from edge.scan import RANGE, RSS
from edge.site import AccessPoint

_MIN_RANGING_APS = 2
_SMALL_SITE_APS = 16  # with more, a GTCN on RSS is slow to train and seldom better
_QUANTITY_WORDS = {RANGE: "ranges", RSS: "RSS"}


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    updates: int | None = None  # for each network
    exclude: Sequence[str] = ()


@dataclass(frozen=True)
class SiteModel:
    survey: Survey  # less the APs and places that were dropped
    aps: list[AccessPoint]
    gtcns: list[TrainedGtcn]
    rssi: TrainedHeteroGnn | None
    dropped: dict[str, list[str]]  # AP names by reason
    notes: list[str]  # all that cleaning found about places, devices and moved APs
    seed: int


@dataclass(frozen=True)
class FloorPlan:
    """What one floor's GTCN will train on."""

    survey: Survey
    held: np.ndarray
    nodes: np.ndarray
    quantities: list[str]


def train_site(
    survey: Survey,
    ap_file: ApFile,
    recipe: Recipe,
    say: Say,
    check: Callable[[Survey, list[FloorPlan]], None] | None = None,
) -> SiteModel:
    """`check` sees the cleaned survey and the plans, and may refuse them before any training."""
    survey, aps, dropped, notes = clean_survey(survey, ap_file, recipe.exclude, say)
    place = scan_places(survey)
    say(
        f"{len(survey.scans):,} scans at {place.max() + 1:,} places on {len(survey.floors)} "
        f"floor(s); {len(aps):,} BSSIDs of {len({ap.unit for ap in aps}):,} APs"
    )
    held = hold_out(place, survey.scans["floor"].to_numpy(), recipe.seed)
    plans = []
    for floor in range(len(survey.floors) if survey.has_positions else 0):
        on_floor = survey.scans["floor"].to_numpy() == floor
        if plan := _plan_gtcn(survey.select(on_floor), held[on_floor], aps, say):
            plans.append(plan)
    if check:
        check(survey, plans)

    # One thread gives the same bundle on any number of cores.
    torch.set_num_threads(1)
    with threadpool_limits(1):
        rssi = None
        if survey.has(RSS) or len(survey.floors) > 1:
            rssi = _train_rssi(survey, aps, np.unique(place[held]), recipe, say)
        gtcns = []
        for plan in plans:
            model = _train_gtcn(plan, aps, ap_file, recipe, say)
            if _worth_keeping(model, rssi, say):
                gtcns.append(model)
    if not gtcns and not (rssi and (survey.has(RSS) or not survey.has_positions)):
        raise InputError(f"no floor has {_MIN_RANGING_APS} ranging APs, and the survey has no RSS")
    return SiteModel(survey, aps, gtcns, rssi, dropped, notes, recipe.seed)


def _train_rssi(
    survey: Survey, aps: list[AccessPoint], held_places: np.ndarray, recipe: Recipe, say: Say
) -> TrainedHeteroGnn:
    prints = to_fingerprints(survey)
    held = np.isin(prints.place, held_places)
    if held.all() or not held.any():
        raise InputError("too few places heard a usable AP to hold some out for validation")
    updates = recipe.updates or default_updates(prints)
    with tqdm(total=updates, desc="HeteroGNN", mininterval=1, disable=None) as bar:
        model = train_heterognn(
            prints, aps, survey.floors, survey.has(RSS), held, updates, recipe.seed, bar.update
        )
    found = []
    if model.floor_accuracy is not None:
        found.append(f"floor, {model.floor_accuracy:.1%} right")
    if model.validation and model.spec.positions:
        found.append(f"position from RSS, {model.validation.rmse_m:.2f} m RMSE")
    say(f"HeteroGNN: {'; '.join(found)} at {len(held_places)} held-out places")
    return model


def _plan_gtcn(
    survey: Survey, held: np.ndarray, aps: list[AccessPoint], say: Say
) -> FloorPlan | None:
    """For one floor's survey, if it has ranges, or is the whole of a small site."""
    floor = survey.floors[survey.scans["floor"].iloc[0]]
    nodes, with_rss = usable_aps(survey, RANGE)[:MAX_APS], usable_aps(survey, RSS)
    if len(nodes) >= _MIN_RANGING_APS:
        quantities = [RANGE, RSS] if np.isin(nodes, with_rss).any() else [RANGE]
        ranged = survey.readings["scan"][survey.readings[RANGE].notna()]
        keep = np.isin(np.arange(len(held)), ranged)
        survey, held = survey.select(keep), held[keep]
    elif len(survey.floors) == 1 and len(with_rss) and len(aps) <= _SMALL_SITE_APS:
        nodes, quantities = with_rss, [RSS]
    else:
        quantities = []
    if not quantities or scan_places(survey).max() + 1 < MIN_PLACES:
        if not survey.has(RSS):
            say(f"{floor}: too few ranges and no RSS, so it will have no positions")
        return None
    return FloorPlan(survey, held, np.sort(nodes), quantities)


def _train_gtcn(
    plan: FloorPlan, aps: list[AccessPoint], ap_file: ApFile, recipe: Recipe, say: Say
) -> TrainedGtcn:
    survey, held, nodes, quantities = plan.survey, plan.held, plan.nodes, plan.quantities
    floor = survey.floors[survey.scans["floor"].iloc[0]]
    given_m = np.array([ap_file.position_m(aps[ap].name, floor) for ap in nodes])
    updates = recipe.updates or floor_model.DEFAULT_UPDATES
    with tqdm(total=updates, desc="GTCN", mininterval=1, disable=None) as bar:
        model = train_floor(
            survey, held, nodes, quantities, given_m, updates, recipe.seed, bar.update
        )
    inputs = " and ".join(_QUANTITY_WORDS[quantity] for quantity in quantities)
    say(
        f"GTCN for {floor}: position from {inputs} "
        f"of {len(nodes)} APs ({np.isnan(given_m[:, 0]).sum()} located from the survey), "
        f"{model.validation.rmse_m:.2f} m RMSE at {model.validation.places} held-out places"
    )
    return model


def _worth_keeping(model: TrainedGtcn, rssi: TrainedHeteroGnn | None, say: Say) -> bool:
    if model.spec.quantities[0].name == RANGE or not (rssi and rssi.validation):
        return True
    better = model.validation.rmse_m < rssi.validation.rmse_m
    say(f"Positions will come from the {'GTCN' if better else 'HeteroGNN'}: it validated better")
    return better
