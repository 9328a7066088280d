"""From a survey to a bundle."""

from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import torch

from calibration.gtcn.network import RECEPTIVE_STEPS
from calibration.gtcn.stages import TrainedGtcn
from calibration.heterognn.training import TrainedHeteroGnn
from calibration.radio_map.area import surveyed_area
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, scan_places
from calibration.train import FloorPlan, Recipe, SiteModel, train_site
from edge.bundle.archive import (
    FP32,
    GTCN,
    HETEROGNN,
    Bundle,
    array_files,
    check_will_open,
    graph_file,
    plain,
)
from edge.bundle.fingerprint_map import place_array
from edge.bundle.grid_map import map_array
from export.graphs.counts import count_flops, count_parameters
from export.graphs.gtcn import gtcn_step_graph
from export.graphs.heterognn import heterognn_graph
from export.grid_map import device_map, map_bytes
from export.self_test import with_known_inputs, with_known_outputs
from export.survey_sample import sample_arrays

# In FP32, with the known inputs and outputs.
_BYTES_PER_GTCN, _BYTES_PER_AP, _BYTES_PER_PLACE_AND_AP = 500_000, 512, 12


def train_bundle(
    survey: Survey, ap_file: ApFile, recipe: Recipe, say: Callable[[str], None]
) -> Bundle:
    return to_bundle(train_site(survey, ap_file, recipe, say, check_size))


def check_size(survey: Survey, plans: list[FloorPlan]) -> None:
    """Refuses a site whose bundle would be too large, from an estimate that needs no training."""
    heard = survey.readings[["ap"]].assign(place=scan_places(survey)[survey.readings["scan"]])
    size = _BYTES_PER_PLACE_AND_AP * len(heard.drop_duplicates()) + _BYTES_PER_AP * len(survey.aps)
    for plan in plans:
        places_m = plan.survey.xy_m[np.unique(scan_places(plan.survey), return_index=True)[1]]
        channels = len(plan.nodes) * len(plan.quantities)
        size += _BYTES_PER_GTCN + map_bytes(surveyed_area(places_m), channels)
        check_will_open({"estimate": size})
    check_will_open({"estimate": size})


def to_bundle(model: SiteModel) -> Bundle:
    networks, graphs, arrays = {}, {}, sample_arrays(model.survey)
    for gtcn in model.gtcns:
        name = f"{GTCN}-{gtcn.spec.floor}"
        graphs[name] = gtcn_step_graph(gtcn.network)
        networks[name] = _entry(GTCN, gtcn, graphs[name], RECEPTIVE_STEPS)
        floor_map = device_map(gtcn.radio_map, gtcn.spec)
        arrays |= {map_array(name, field): a for field, a in floor_map._asdict().items()}
    if model.rssi:
        graphs[HETEROGNN] = heterognn_graph(model.rssi.network)
        networks[HETEROGNN] = _entry(HETEROGNN, model.rssi, graphs[HETEROGNN], 1)
        networks[HETEROGNN]["validation"]["floor_accuracy"] = model.rssi.floor_accuracy
        arrays |= {place_array(name): a for name, a in model.rssi.places._asdict().items()}
    manifest = {
        "floors": plain(model.survey.floors),
        "aps": plain(model.aps),
        "georeference": plain(model.survey.georeference),
        "networks": networks,
        "provenance": {
            "wifiloc": version("wifiloc"),
            "torch": torch.__version__,
            "seed": model.seed,
            "scans": len(model.survey.scans),
            "dropped_aps": model.dropped,
            "cleaning_notes": model.notes,
        },
    }
    files = {graph_file(name, FP32): graph.SerializeToString() for name, graph in graphs.items()}
    bundle = Bundle(manifest, files | array_files(arrays))
    return with_known_outputs(with_known_inputs(bundle), FP32)


def _entry(
    kind: str, model: TrainedGtcn | TrainedHeteroGnn, graph: onnx.ModelProto, window_steps: int
) -> dict[str, Any]:
    return {
        "kind": kind,
        "spec": plain(model.spec),
        "parameters": count_parameters(model.network),
        "flops_per_step": count_flops(graph),
        "window_steps": window_steps,
        "validation": asdict(model.validation) if model.validation else {},
    }
