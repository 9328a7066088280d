"""Trains a site and packs the result into a bundle."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from calibration.evaluation.validation import Validation, validate
from calibration.ground import lay_ground
from calibration.gtcn.stages import GtcnPlan
from calibration.north import east_rad
from calibration.plans import SitePlans
from calibration.radio_map.area import surveyed_area
from calibration.radio_map.geometry import MAP_ERROR_M
from calibration.radio_map.grid import device_map, map_bytes
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, scan_places
from calibration.train import Recipe, SiteModel, SiteTraining, survey_training
from calibration.unsurveyed import Unsurveyed
from edge.bundle.archive import FP32, GTCN, HETEROGNN, Bundle, check_will_open, plain
from edge.bundle.arrays import array_files, named_arrays
from edge.bundle.ground import pack_ground
from edge.bundle.level_map import LEVEL_MAP, PLACES
from edge.errors import Say
from edge.estimator.localizer import Localizer
from edge.inference.onnx_backend import OnnxBackend
from edge.site import GEOMETRY
from export.layout import Layout, pack_layout
from export.networks import pack_gtcn, pack_heterognn, with_networks
from export.self_test import with_known_inputs, with_known_outputs
from export.survey_sample import sample_arrays

# For estimating a bundle's size. They cover FP32 graphs, training weights and known answers.
_BYTES_PER_GTCN, _BYTES_PER_AP, _BYTES_PER_PLACE_AND_AP = 900_000, 1900, 22


@dataclass(frozen=True)
class Trained:
    """A bundle, with the model and the validation scores that a training report shows."""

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
    plans, training = plans or SitePlans(), survey_training(survey, ap_file, recipe, say)
    survey = training.cleaned.survey
    layout = _layout(survey, plans, say, walked=True)
    # The draft is the model from part-way through training, which has not seen the held-out scans.
    drafted, model = _train(training, layout)
    draft_ground = pack_ground(lay_ground(survey.select(~training.fold.held), plans))
    draft = _minimal_bundle(drafted, layout._replace(files=layout.files | draft_ground), recipe)
    localizer = Localizer(draft, lambda name: OnnxBackend(draft.graph(name, FP32)))
    validation = validate(localizer, survey, training.fold)
    if validation:
        say(validation.text())
    more_manifest = {"validation": validation and validation.summary()}
    return Trained(_final_bundle(model, layout, recipe, more_manifest), model, validation)


def train_from_aps(site: Unsurveyed, recipe: Recipe, say: Say, plans: SitePlans | None) -> Bundle:
    """Trains a site that has no survey, from the positions of its ranging APs."""
    layout = _layout(site.cleaned.survey, plans or SitePlans(), say, walked=False)
    more_manifest = {"basis": GEOMETRY, "map_error_m": MAP_ERROR_M}
    return train_unscored(
        SiteTraining(site.cleaned, site.plan, recipe), layout, recipe, more_manifest
    )


def train_unscored(
    training: SiteTraining, layout: Layout, recipe: Recipe, more_manifest: dict[str, Any]
) -> Bundle:
    """Skips validation, which would mean nothing on scans whose positions nobody measured."""
    _, model = _train(training, layout)
    return _final_bundle(model, layout, recipe, more_manifest)


def _layout(survey: Survey, plans: SitePlans, say: Say, walked: bool) -> Layout:
    by_floor = [plans.plans.get(floor) for floor in survey.floors]
    areas = [plans.areas.get(floor, ()) for floor in survey.floors]
    ground = lay_ground(survey, plans, say, walked=walked)
    return pack_layout(by_floor, areas, ground, east_rad(survey, by_floor, say))


def _train(training: SiteTraining, layout: Layout) -> tuple[SiteModel, SiteModel]:
    """Returns the draft model and the final one."""
    _check_size(training.cleaned.survey, training.plans, sum(map(len, layout.files.values())))
    with tqdm(total=training.updates, desc="Training", mininterval=1, disable=None) as bar:
        return training.run(bar.update)


def _final_bundle(
    model: SiteModel, layout: Layout, recipe: Recipe, more_manifest: dict[str, Any]
) -> Bundle:
    """Packs the model, with a sample of the survey and the known answers for the self-test."""
    bundle = _minimal_bundle(
        model, layout._replace(manifest=layout.manifest | more_manifest), recipe
    )
    bundle.files.update(array_files(sample_arrays(model.cleaned.survey)))
    return with_known_outputs(with_known_inputs(bundle), FP32)


def _check_size(survey: Survey, plans: list[GtcnPlan], other_bytes: int) -> None:
    """Refuses a site whose bundle would be too large, from an estimate that needs no training."""
    heard = survey.readings[["ap"]].assign(place=scan_places(survey)[survey.readings["scan"]])
    size = _BYTES_PER_PLACE_AND_AP * len(heard.drop_duplicates()) + _BYTES_PER_AP * len(survey.aps)
    size += other_bytes
    for plan in plans:
        _, first_scans = np.unique(scan_places(plan.survey), return_index=True)
        places_m = plan.survey.xy_m[first_scans]
        channels = len(plan.nodes) * len(plan.quantities)
        size += _BYTES_PER_GTCN + map_bytes(surveyed_area(places_m), channels)
        check_will_open({"estimate": size})  # stops early, since each floor takes time
    check_will_open({"estimate": size})


def _minimal_bundle(model: SiteModel, layout: Layout, recipe: Recipe) -> Bundle:
    """Packs only what a Localizer needs."""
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
    manifest = {
        "floors": plain(model.cleaned.survey.floors),
        "aps": plain(model.cleaned.aps),
        "georeference": plain(model.cleaned.survey.georeference),
        "ok_within_m": recipe.ok_within_m,
        "levels": plain(model.rssi.levels.spec) if model.rssi else None,
        "validation": None,
        "provenance": {
            "wifiloc": version("wifiloc"),
            "torch": torch.__version__,
            "seed": model.seed,
            "scans": len(model.cleaned.survey.scans),
            "dropped_aps": model.cleaned.dropped,
            "cleaning_notes": model.cleaned.notes,
        },
    }
    return with_networks(manifest | layout.manifest, layout.files | array_files(arrays), networks)
