"""From a survey to a bundle."""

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
from edge.errors import Say
from edge.estimator.localizer import Localizer
from edge.inference.onnx_backend import OnnxBackend
from edge.site import GEOMETRY
from export.layout import Layout, pack_layout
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
    plans, training = plans or SitePlans(), survey_training(survey, ap_file, recipe, say)
    survey = training.cleaned.survey
    layout = _layout(survey, plans, say, walked=True)
    drafted, model = _run(training, layout)
    draft_ground = pack_ground(lay_ground(survey.select(~training.fold.held), plans))
    draft = _to_bundle(drafted, layout._replace(files=layout.files | draft_ground), recipe)
    localizer = Localizer(draft, lambda name: OnnxBackend(draft.graph(name, FP32)))
    validation = validate(localizer, survey, training.fold)
    if validation:
        say(validation.text())
    facts = {"validation": validation and validation.summary()}
    return Trained(_finished(model, layout, recipe, facts), model, validation)


def train_from_aps(site: Unsurveyed, recipe: Recipe, say: Say, plans: SitePlans | None) -> Bundle:
    layout = _layout(site.cleaned.survey, plans or SitePlans(), say, walked=False)
    facts = {"basis": GEOMETRY, "map_error_m": MAP_ERROR_M}
    return train_unscored(SiteTraining(site.cleaned, site.plan, recipe), layout, recipe, facts)


def train_unscored(
    training: SiteTraining, layout: Layout, recipe: Recipe, facts: dict[str, Any]
) -> Bundle:
    """For scans whose positions nobody measured, so that a score on them would mean nothing."""
    return _finished(_run(training, layout)[1], layout, recipe, facts)


def _layout(survey: Survey, plans: SitePlans, say: Say, walked: bool) -> Layout:
    by_floor = [plans.plans.get(floor) for floor in survey.floors]
    areas = [plans.areas.get(floor, ()) for floor in survey.floors]
    ground = lay_ground(survey, plans, say, walked=walked)
    return pack_layout(by_floor, areas, ground, east_rad(survey, by_floor, say))


def _run(training: SiteTraining, layout: Layout) -> tuple[SiteModel, SiteModel]:
    _check_size(training.cleaned.survey, training.plans, sum(map(len, layout.files.values())))
    with tqdm(total=training.updates, desc="Training", mininterval=1, disable=None) as bar:
        return training.run(bar.update)


def _finished(model: SiteModel, layout: Layout, recipe: Recipe, facts: dict[str, Any]) -> Bundle:
    bundle = _to_bundle(model, layout._replace(manifest=layout.manifest | facts), recipe)
    bundle.files.update(array_files(sample_arrays(model.cleaned.survey)))
    return with_known_outputs(with_known_inputs(bundle), FP32)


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


def _to_bundle(model: SiteModel, layout: Layout, recipe: Recipe) -> Bundle:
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
