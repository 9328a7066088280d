"""Packs a trained network into a manifest entry and files for a bundle."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import onnx
import torch

from calibration.gtcn.network import RECEPTIVE_STEPS, Gtcn
from calibration.heterognn.network import HeteroGnn
from edge.bundle.archive import FP32, GTCN, HETEROGNN, Bundle, plain
from edge.bundle.arrays import array_files, named_arrays
from edge.bundle.grid_map import GridMap
from edge.bundle.onnx_reader import count_graph
from edge.site import GtcnSpec, HeteroGnnSpec
from export.graphs.gtcn import gtcn_step_graph
from export.graphs.heterognn import heterognn_graph

_GRAPH, _WEIGHTS, _MAP = f"{FP32}.onnx", "weights", "map"


class Network(NamedTuple):
    """One network, as a bundle stores it."""

    entry: dict[str, Any]  # in the manifest's `networks`
    files: dict[str, bytes]  # by path within the network's folder


def pack_gtcn(network: Gtcn, spec: GtcnSpec, grid_map: GridMap) -> Network:
    entry, files = _pack(GTCN, network, spec, gtcn_step_graph(network), RECEPTIVE_STEPS)
    return Network(entry, files | array_files(named_arrays(_MAP, grid_map)))


def pack_heterognn(network: HeteroGnn, spec: HeteroGnnSpec) -> Network:
    return _pack(HETEROGNN, network, spec, heterognn_graph(network), window_steps=1)


def stored_network(bundle: Bundle, name: str) -> Network:
    """Takes a network out of a bundle, without its other precisions or its known answers."""
    folders = tuple(f"{name}/{part}" for part in (_GRAPH, _WEIGHTS, _MAP))
    files = {path: data for path, data in bundle.files.items() if path.startswith(folders)}
    return Network(bundle.networks[name], {path.partition("/")[2]: files[path] for path in files})


def with_networks(
    manifest: dict[str, Any], files: Mapping[str, bytes], networks: Mapping[str, Network]
) -> Bundle:
    all_files = dict(files)
    for name, network in networks.items():
        all_files |= {f"{name}/{path}": data for path, data in network.files.items()}
    entries = {name: network.entry for name, network in networks.items()}
    return Bundle(manifest | {"networks": entries}, all_files)


def _pack(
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
    # `update` resumes training from these weights, since the graph has its layers folded together.
    weights = {f"{_WEIGHTS}/{key}": value.numpy() for key, value in network.state_dict().items()}
    return Network(entry, {_GRAPH: data} | array_files(weights))


def count_parameters(network: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
