"""A trained network as a bundle holds it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import onnx
import torch

from calibration.gtcn.network import RECEPTIVE_STEPS, Gtcn
from calibration.heterognn.network import HeteroGnn
from edge.bundle.archive import FP32, GTCN, HETEROGNN, Bundle, plain
from edge.bundle.arrays import array_files, named_arrays
from edge.bundle.graph_counts import count_graph
from edge.bundle.grid_map import GridMap
from edge.site import GtcnSpec, HeteroGnnSpec
from export.graphs.counts import count_parameters
from export.graphs.gtcn import gtcn_step_graph
from export.graphs.heterognn import heterognn_graph

_GRAPH, _WEIGHTS, _MAP = f"{FP32}.onnx", "weights", "map"


class Network(NamedTuple):
    entry: dict[str, Any]  # of the manifest
    files: dict[str, bytes]  # by their paths within its folder


def pack_gtcn(network: Gtcn, spec: GtcnSpec, grid_map: GridMap) -> Network:
    entry, files = _packed(GTCN, network, spec, gtcn_step_graph(network), RECEPTIVE_STEPS)
    return Network(entry, files | array_files(named_arrays(_MAP, grid_map)))


def pack_heterognn(network: HeteroGnn, spec: HeteroGnnSpec) -> Network:
    return _packed(HETEROGNN, network, spec, heterognn_graph(network), 1)


def stored_network(bundle: Bundle, name: str) -> Network:
    """As it was packed: without other precisions, and without known inputs and outputs."""
    folders = tuple(f"{name}/{part}" for part in (_GRAPH, _WEIGHTS, _MAP))
    files = {path: data for path, data in bundle.files.items() if path.startswith(folders)}
    return Network(bundle.networks[name], {path.partition("/")[2]: files[path] for path in files})


def with_networks(
    manifest: dict[str, Any], files: Mapping[str, bytes], networks: Mapping[str, Network]
) -> Bundle:
    own = {
        f"{name}/{path}": data for name, one in networks.items() for path, data in one.files.items()
    }
    entries = {name: one.entry for name, one in networks.items()}
    return Bundle(manifest | {"networks": entries}, {**files, **own})


def _packed(
    kind: str,
    network: torch.nn.Module,
    spec: GtcnSpec | HeteroGnnSpec,
    graph: onnx.ModelProto,
    window_steps: int,
) -> Network:
    data = graph.SerializeToString()
    entry = {
        "kind": kind,
        "spec": plain(spec),
        "parameters": count_parameters(network),
        "flops_per_step": count_graph(data).product_flops,
        "window_steps": window_steps,
    }
    # A graph has its layers folded together, so training can go on only from these.
    weights = {f"{_WEIGHTS}/{key}": value.numpy() for key, value in network.state_dict().items()}
    return Network(entry, {_GRAPH: data} | array_files(weights))
