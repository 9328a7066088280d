"""What a bundle holds, and what its networks cost."""

from typing import Any, Dict

from edge.bundle import Bundle, graph_file, plain

_COUNTS = ("parameters", "flops_per_step", "flops_per_window")


def describe(bundle: Bundle) -> Dict[str, Any]:
    networks = {}
    for name, network in bundle.networks.items():
        networks[name] = {
            "kind": network["kind"],
            "parameters": network["parameters"],
            "flops_per_step": network["flops_per_step"],
            "window_steps": network["window_steps"],
            "flops_per_window": network["flops_per_step"] * network["window_steps"],
            "graph_bytes": {p: len(bundle.files[graph_file(name, p)]) for p in bundle.precisions},
            "validation": network["validation"],
        }
    totals = {count: sum(network[count] for network in networks.values()) for count in _COUNTS}
    return dict(
        totals,
        floors=plain(bundle.floors),
        aps=plain(bundle.aps),
        precisions=bundle.precisions,
        networks=networks,
        provenance=bundle.manifest["provenance"],
    )
