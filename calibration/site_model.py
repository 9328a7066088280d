"""Works out what a survey supports, and trains it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from calibration.ap_file import ApFile
from calibration.floor_model import DEFAULT_UPDATES, MIN_PLACES, FloorModel, train_floor, usable_aps
from calibration.gtcn import MAX_APS
from calibration.survey import Survey
from edge.errors import InputError
from edge.scan import ap_key, is_address
from edge.site import RANGE, RSS, AccessPoint


@dataclass(frozen=True)
class SiteModel:
    survey: Survey
    aps: list[AccessPoint]
    gtcns: list[FloorModel]
    seed: int


def train_site(
    survey: Survey,
    ap_file: ApFile,
    say: Callable[[str], None],
    seed: int = 0,
    updates: int | None = None,
) -> SiteModel:
    updates = updates or DEFAULT_UPDATES
    if len(survey.floors) > 1 or not survey.has_positions:
        raise InputError("the survey must have positions, all on one floor")
    if len(np.unique(survey.xy_m, axis=0)) < MIN_PLACES:
        raise InputError(f"the survey needs at least {MIN_PLACES} different places")
    usable = {quantity: usable_aps(survey, quantity) for quantity in (RANGE, RSS)}
    quantities = [quantity for quantity, aps in usable.items() if len(aps)]
    if not quantities:
        raise InputError("no AP was heard at three or more places of the survey")
    aps = np.sort(list(dict.fromkeys(np.concatenate(list(usable.values()))))[:MAX_APS])
    building = survey.floors[0].building
    given_m = np.array([ap_file.position_m(survey.aps[ap], building) for ap in aps])
    # One thread gives the same bundle on any number of cores.
    torch.set_num_threads(1)
    with threadpool_limits(1), tqdm(total=updates, desc="GTCN", mininterval=1) as bar:
        model = train_floor(survey, aps, quantities, given_m, updates, seed, bar.update)
    say(f"{model.validation.rmse_m:.2f} m RMSE on {model.validation.places} held-out places")
    return SiteModel(survey, _access_points(survey, ap_file), [model], seed)


def _access_points(survey: Survey, ap_file: ApFile) -> list[AccessPoint]:
    ranged = set(survey.readings.dropna(subset=[RANGE])["ap"])
    freq_mhz = survey.readings.dropna(subset=["freq_mhz"]).groupby("ap")["freq_mhz"].last()
    return [
        AccessPoint(
            name,
            ap_key(name) if is_address(name) else ap_file.address.get(ap_key(name)),
            ap,
            ap in ranged,
            freq_mhz.get(ap),
        )
        for ap, name in enumerate(survey.aps)
    ]
