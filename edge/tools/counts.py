"""Counts the values that a bundle stores, and the floating-point operations (FLOPs) of one fix.

The graphs' FLOPs are exact. The rest are estimated, as the sizes of the estimator's arrays times
the operations on each element. A test compares the estimate with a count of the running code.
"""

import os
from typing import Any, Dict, Optional

from edge.bundle.archive import FP32, HETEROGNN, Bundle
from edge.bundle.arrays import view_array
from edge.bundle.level_map import LEVEL_MAP, PLACES, TILE
from edge.bundle.onnx_reader import GraphCounts, count_graph
from edge.constants import MIN_APS, READINGS_COMPARED, TILES_COMPARED
from edge.errors import InputError
from edge.estimator.level_model import KERNELS
from edge.estimator.parameters import DEFAULTS
from edge.estimator.range_map import SURVEY_CELLS
from edge.estimator.range_residuals import AROUND_M, MAX_SWAPPED_AMONG
from edge.scan import RANGE
from edge.site import GtcnSpec

_METHOD = "FLOPs outside the graphs are an estimate, for a costly scan that hears every AP."
_STAGES = ("graphs", "features", "maps", "filter")

_PARTICLES = DEFAULTS.odometry_particles + DEFAULTS.candidates

# The operations on each element.
_PER_PARTICLE = 430  # to move it, meet the ground, update its weight and read the fix
_PER_KERNEL_AND_PLACE = 13
_PER_LEVEL = 10  # for its edge weight
_PER_LEVEL_AND_PLACE = 34
_PER_CHANNEL = 300  # for the rolling statistics of one AP's ranges or levels
_PER_CHANNEL_AND_PLACE = 26
_PER_SWAPPED_READING_AND_PLACE = 10
_OFFSET_HISTOGRAM = 12_000  # for the whole histogram

_Flops = Dict[str, int]  # by stage


def site_counts(bundle: Bundle) -> Dict[str, Any]:
    """Returns the counts for JSON. `report_text.counts_section` formats them."""
    graphs = {name: _count_graph(bundle, name) for name in bundle.networks}
    maps = {
        "rssi_map": _stored_values(bundle, LEVEL_MAP),
        "rssi_places": _stored_values(bundle, PLACES),
        "range_maps": sum(_stored_values(bundle, f"{name}/map") for name in bundle.gtcns),
        "ground": sum(array.size for floor in bundle.ground.rasters.values() for array in floor),
    }
    return {
        "parameters": sum(network["parameters"] for network in bundle.networks.values()),
        "graph_values": sum(graph.stored_values for graph in graphs.values()),
        "map_values": sum(maps.values()),
        "graphs": {name: dict(graph._asdict()) for name, graph in graphs.items()},
        "maps": maps,
        "flops_per_fix": _flops_per_fix(bundle, graphs),
        "flops_method": _METHOD,
    }


def _count_graph(bundle: Bundle, network: str) -> GraphCounts:
    graph = bundle.graph(network, FP32)
    try:
        return count_graph(graph)
    except (LookupError, ValueError):
        raise InputError(
            f"the graph of {network!r:.80} is not one that this wifiloc writes; upgrade wifiloc, "
            "or train the site again"
        ) from None


def _stored_values(bundle: Bundle, folder: str) -> int:
    paths = [os.path.splitext(name) for name in bundle.files if name.startswith(folder + "/")]
    return sum(view_array(bundle.files, name).size for name, suffix in paths if suffix == ".npy")


def _flops_per_fix(bundle: Bundle, graphs: Dict[str, GraphCounts]) -> Dict[str, _Flops]:
    """Estimates a fix from levels alone, and one from ranges on the costliest floor."""
    levels, fixes = _level_flops(bundle, graphs), {}
    filtering = {"filter": _PER_PARTICLE * _PARTICLES + _OFFSET_HISTOGRAM}
    if levels and bundle.heterognn:
        kernels = KERNELS if bundle.heterognn.cells_m else 0  # a survey of floors alone has none
        weighing = {"filter": _PER_KERNEL_AND_PLACE * kernels * (_PARTICLES + kernels)}
        fixes["levels"] = _summed(levels, weighing, filtering)
    # With several floors, a fix from ranges also runs the level model, to check the floor.
    floor_check = levels if levels and len(bundle.floors) > 1 else {}
    for name, spec in bundle.gtcns.items():
        flops = _summed(_gtcn_flops(spec, graphs[name]), floor_check, filtering)
        # On a small site without ranging, the GTCN runs on levels.
        kind = "ranges" if spec.quantities[0].name == RANGE else "levels"
        fixes[kind] = max(fixes.get(kind, flops), flops, key=lambda one: one["total"])
    return fixes


def _summed(*parts: _Flops) -> _Flops:
    flops = {stage: sum(part.get(stage, 0) for part in parts) for stage in _STAGES}
    return dict(flops, total=sum(flops.values()))


def _level_flops(bundle: Bundle, graphs: Dict[str, GraphCounts]) -> Optional[_Flops]:
    if not (bundle.heterognn and bundle.levels):
        return None
    readings = min(len(bundle.aps), READINGS_COMPARED)
    places = TILE * min(len(bundle.array(f"{LEVEL_MAP}/floor")), TILES_COMPARED)
    return {
        "graphs": graphs[HETEROGNN].flops,
        "features": _PER_LEVEL * readings,
        "maps": _PER_LEVEL_AND_PLACE * readings * places,
    }


def _gtcn_flops(spec: GtcnSpec, graph: GraphCounts) -> _Flops:
    aps = len(spec.aps)
    channels = aps * len(spec.quantities)
    maps = _PER_CHANNEL_AND_PLACE * channels * (_PARTICLES + len(AROUND_M))
    if MIN_APS < aps <= MAX_SWAPPED_AMONG:
        # The test for swapped APs scores each reading against each AP's map. A matrix product
        # then sums the scores, for the APs as they are named and for each swapped pair.
        orders = 1 + aps * (aps - 1) // 2
        maps += (_PER_SWAPPED_READING_AND_PLACE + 2 * orders) * channels * aps * SURVEY_CELLS
    return {"graphs": graph.flops, "features": _PER_CHANNEL * channels, "maps": maps}
