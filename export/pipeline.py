"""From a survey to a bundle."""

from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import torch
from tqdm import tqdm

from calibration.evaluation.validation import Validation, validate
from calibration.ground import lay_ground
from calibration.gtcn.stages import GtcnPlan
from calibration.north import east_rad
from calibration.plans import SitePlans
from calibration.radio_map.area import surveyed_area
from calibration.radio_map.grid import device_map, map_bytes
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, scan_places
from calibration.train import Recipe, SiteModel, SiteTraining
from calibration.zones import area_files
from edge.bundle.archive import (
    FP32,
    GTCN,
    HETEROGNN,
    Bundle,
    check_will_open,
    plain,
)
from edge.bundle.arrays import array_files, named_arrays
from edge.bundle.ground import pack_ground
from edge.bundle.level_map import LEVEL_MAP, PLACES
from edge.bundle.plans import pack_plans
from edge.errors import Say
from edge.estimator.localizer import Localizer
from edge.inference.onnx_backend import OnnxBackend
from edge.plans.plan import Plan
from export.networks import pack_gtcn, pack_heterognn, with_networks
from export.self_test import with_known_inputs, with_known_outputs
from export.survey_sample import sample_arrays

# In FP32, with the trainable weights and the known inputs and outputs.
_BYTES_PER_GTCN, _BYTES_PER_AP, _BYTES_PER_PLACE_AND_AP = 900_000, 1900, 22


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    model: SiteModel
    validation: Validation | None


def train_site(
    survey: Survey,
    ap_file: ApFile,
    recipe: Recipe,
    say: Say,
    plans: SitePlans | None = None,
) -> Trained:
    plans = plans or SitePlans()
    training = SiteTraining(survey, ap_file, recipe, say)
    survey = training.cleaned.survey
    by_floor = [plans.plans.get(floor) for floor in survey.floors]
    rasters = lay_ground(survey, plans, say)
    ground = pack_ground(rasters)
    areas = area_files([plans.areas.get(floor, ()) for floor in survey.floors], rasters)
    images = [plan.image for plan in by_floor if plan]
    _check_size(survey, training.plans, sum(map(len, [*images, *ground.values(), *areas.values()])))
    easts_rad = east_rad(survey, by_floor, say)
    with tqdm(total=training.updates, desc="Training", mininterval=1, disable=None) as bar:
        drafted, model = training.run(bar.update)
    draft_ground = pack_ground(lay_ground(survey.select(~training.fold.held), plans))
    draft = _to_bundle(drafted, by_floor, easts_rad, draft_ground, recipe, None)
    localizer = Localizer(draft, lambda name: OnnxBackend(draft.graph(name, FP32)))
    validation = validate(localizer, survey, training.fold)
    if validation:
        say(validation.text())
    bundle = _to_bundle(model, by_floor, easts_rad, ground, recipe, validation)
    bundle.files.update(areas | array_files(sample_arrays(survey)))
    return Trained(with_known_outputs(with_known_inputs(bundle), FP32), model, validation)


def train_bundle(survey: Survey, ap_file: ApFile, recipe: Recipe, say: Say) -> Bundle:
    return train_site(survey, ap_file, recipe, say).bundle


def _check_size(survey: Survey, plans: list[GtcnPlan], other_bytes: int) -> None:
    """Refuses a site whose bundle would be too large, from an estimate that needs no training."""
    heard = survey.readings[["ap"]].assign(place=scan_places(survey)[survey.readings["scan"]])
    size = _BYTES_PER_PLACE_AND_AP * len(heard.drop_duplicates()) + _BYTES_PER_AP * len(survey.aps)
    size += other_bytes
    for plan in plans:
        places_m = plan.survey.xy_m[np.unique(scan_places(plan.survey), return_index=True)[1]]
        channels = len(plan.nodes) * len(plan.quantities)
        size += _BYTES_PER_GTCN + map_bytes(surveyed_area(places_m), channels)
        check_will_open({"estimate": size})
    check_will_open({"estimate": size})


def _to_bundle(
    model: SiteModel,
    plans: list[Plan | None],
    easts_rad: list[float | None],
    ground: dict[str, bytes],
    recipe: Recipe,
    validation: Validation | None,
) -> Bundle:
    """All that a Localizer needs."""
    networks = {
        f"{GTCN}-{one.spec.floor}": pack_gtcn(
            one.network, one.spec, device_map(one.radio_map, one.spec)
        )
        for one in model.gtcns
    }
    arrays: dict[str, np.ndarray] = {}
    if model.rssi:
        networks[HETEROGNN] = pack_heterognn(model.rssi.network, model.rssi.spec)
        arrays |= named_arrays(PLACES, model.rssi.levels.places)
        arrays |= named_arrays(LEVEL_MAP, model.rssi.levels.level_map)
    plan_entries, images = pack_plans(plans)
    manifest = {
        "floors": plain(model.cleaned.survey.floors),
        "aps": plain(model.cleaned.aps),
        "georeference": plain(model.cleaned.survey.georeference),
        "east_rad": easts_rad,
        "ok_within_m": recipe.ok_within_m,
        "levels": plain(model.rssi.levels.spec) if model.rssi else None,
        "plans": plan_entries,
        "validation": validation.summary() if validation else None,
        "provenance": {
            "wifiloc": version("wifiloc"),
            "torch": torch.__version__,
            "seed": model.seed,
            "scans": len(model.cleaned.survey.scans),
            "dropped_aps": model.cleaned.dropped,
            "cleaning_notes": model.cleaned.notes,
        },
    }
    return with_networks(manifest, images | ground | array_files(arrays), networks)
