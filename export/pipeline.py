"""From a survey to a bundle."""

from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import torch

from calibration.ap_file import ApFile
from calibration.floor_model import (
    FloorModel,
)
from calibration.gtcn import RECEPTIVE_STEPS
from calibration.site_model import SiteModel, train_site
from calibration.survey import Survey
from edge.bundle import FP32, Bundle, graph_file, plain
from export.counts import count_flops, count_parameters
from export.gtcn_graph import gtcn_step_graph


def train_bundle(
    survey: Survey,
    ap_file: ApFile,
    say: Callable[[str], None],
    seed: int = 0,
    updates: int | None = None,
) -> Bundle:
    return to_bundle(train_site(survey, ap_file, say, seed, updates))


def to_bundle(model: SiteModel) -> Bundle:
    networks, files = {}, {}
    for gtcn in model.gtcns:
        name = f"gtcn-{gtcn.spec.floor}"
        networks[name], own_files = _gtcn_entry(name, gtcn)
        files.update(own_files)
    manifest = {
        "floors": plain(model.survey.floors),
        "aps": plain(model.aps),
        "networks": networks,
        "provenance": {
            "wifiloc": version("wifiloc"),
            "torch": torch.__version__,
            "seed": model.seed,
            "scans": len(model.survey.scans),
        },
    }
    return Bundle(manifest, files)


def _gtcn_entry(name: str, model: FloorModel) -> tuple[dict[str, Any], dict[str, bytes]]:
    graph = gtcn_step_graph(model.network)
    entry = {
        "kind": "gtcn",
        "spec": plain(model.spec),
        "parameters": count_parameters(model.network),
        "flops_per_step": count_flops(graph),
        "window_steps": RECEPTIVE_STEPS,
        "validation": asdict(model.validation),
    }
    return entry, {graph_file(name, FP32): graph.SerializeToString()}
