"""The first paper's comparisons, on networks alone, with one seed and short training."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.parts import scores
from benchmarks.sites import ROOMS, DataSet
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.gtcn.network import RECEPTIVE_STEPS, GtcnOutput
from calibration.gtcn.stages import usable_aps
from calibration.gtcn.training import GtcnTrainer, normalise
from calibration.optimiser import minimise
from calibration.radio_map.fit import fit_radio_map
from calibration.radio_map.steps import Steps, to_steps
from edge.features.rolling import sequence_features
from edge.scan import RANGE, RSS
from export.networks import count_parameters

UPDATES = 700
_RATE = 0.018
_PAPER_WINDOWS, _PAPER_WINDOW_STEPS = 64, 10
# Its Table 4, which is almost certainly per axis.
_PAPER_M = {"lecture_theatre": 0.449, "office": 0.560, "corridor": 0.529}

VARIANTS: dict[str, dict[str, Any]] = {
    "GTCN": {},
    "GCN alone": {"without": "blocks"},
    "TCN alone": {"without": "graph_layers"},
    "GTCN, RTT only": {"quantities": (RANGE,)},
    "GTCN, RSS only": {"quantities": (RSS,)},
    "GTCN, the paper's recipe": {"paper_updates": UPDATES},
    "That recipe, three times as long": {"paper_updates": 3 * UPDATES},
}


def _run(
    site: DataSet,
    without: str = "",
    quantities: tuple[str, ...] = (RANGE, RSS),
    paper_updates: int = 0,
    ap_count: int = 0,
) -> dict[str, Any]:
    aps = np.sort(usable_aps(site.survey, RANGE))
    aps = aps[np.linspace(0, len(aps) - 1, ap_count or len(aps)).round().astype(int)]
    steps, test = (to_steps(survey, aps, quantities) for survey in (site.survey, site.test))
    given_m = np.array([site.ap_file.position_m(site.survey.aps[ap]) for ap in aps])
    radio_map = fit_radio_map(steps, given_m)
    trainer = GtcnTrainer.untrained(steps, radio_map, 0)
    if without:
        setattr(trainer.network, without, nn.Sequential())
    if paper_updates:
        _train_as_the_paper(trainer, steps, paper_updates)
    else:
        trainer.train(steps, radio_map, UPDATES, _RATE, lambda: None)
    errors_m = _errors_m(trainer, test)
    window = torch.zeros(1, RECEPTIVE_STEPS, len(aps), trainer.network.embed.in_features)
    with FlopCounterMode(display=False) as counter:
        trainer.network(window)
    return {
        "rmse_m": float(np.sqrt(np.mean(errors_m**2))),
        "cdf_m": np.percentile(errors_m, range(100)).tolist(),
        "parameters": count_parameters(trainer.network),
        "flops": counter.get_total_flops() // RECEPTIVE_STEPS,
    }


@torch.no_grad()
def _errors_m(trainer: GtcnTrainer, steps: Steps) -> np.ndarray:
    """At the steps that heard anything."""
    values, fixes_m = normalise(steps.values, trainer.quantities), []
    for rows in np.split(np.arange(len(values)), np.flatnonzero(np.diff(steps.stretch)) + 1):
        features = sequence_features(values[None, rows], steps.time_s[None, rows])
        fixes_m.append(trainer.network(torch.from_numpy(features)).xy_m[0].numpy())
    errors_m = np.hypot(*(np.vstack(fixes_m) + trainer.origin_m - steps.xy_m).T)
    return errors_m[~np.isnan(values).all(axis=(1, 2))]


def _train_as_the_paper(trainer: GtcnTrainer, steps: Steps, updates: int) -> None:
    """Real windows alone, a linear regression head, and the paper's loss and learning rate."""
    network, rng = trainer.network, np.random.default_rng(0)
    scale_m = torch.tensor(steps.xy_m.std(axis=0), dtype=torch.float32)
    network.anchor_head = nn.Linear(network.anchor_head.in_features, 2)

    def heads(h: Tensor) -> GtcnOutput:
        return GtcnOutput(network.anchor_head(h) * scale_m, network.spread_head(h), h)

    network.heads = heads  # type: ignore[method-assign]
    values = normalise(steps.values, trainer.quantities)
    starts = np.flatnonzero(
        steps.stretch[:-_PAPER_WINDOW_STEPS] == steps.stretch[_PAPER_WINDOW_STEPS:]
    )

    def losses() -> Iterator[Tensor]:
        while True:
            rows = rng.choice(starts, (_PAPER_WINDOWS, 1)) + np.arange(_PAPER_WINDOW_STEPS)
            xy_m = network(
                torch.from_numpy(sequence_features(values[rows], steps.time_s[rows]))
            ).xy_m
            truth_m = torch.tensor(steps.xy_m[rows] - trainer.origin_m, dtype=torch.float32)
            huber = functional.huber_loss(xy_m / scale_m, truth_m / scale_m)
            yield huber + 0.5 * (xy_m - truth_m).norm(dim=-1).mean()

    minimise(network, losses(), updates, 1e-3, 1e-4, lambda: None)


def _result(site: DataSet, name: str, **options: Any) -> dict[str, Any]:
    return kept(f"gtcn-{site.name}-{name}", lambda: _run(site, **options))


def variants() -> str:
    rows = []
    for name, options in VARIANTS.items():
        results = [_result(site, name, **options) for site in ROOMS]
        costs = [f"{results[0][key]:,}" for key in ("parameters", "flops")]
        rows.append([name, *(f"{result['rmse_m']:.2f}" for result in results), *costs])
    printed_m = [_PAPER_M[site.name] for site in ROOMS]
    for name, factor in ("The paper's figure, as printed", 1), ("The same, as 2-D", 2**0.5):
        rows.append([name, *(f"{m * factor:.3f}" for m in printed_m), "", ""])
    names = [site.name for site in ROOMS]
    return markdown(["2-D RMSE, m", *names, "Parameters, 5 APs", "FLOPs per step"], rows)


def ap_counts() -> str:
    rows = []
    for site in ROOMS:
        total = len(usable_aps(site.survey, RANGE))
        fewer = [count for count in (3, 4) if count < total]
        results = {count: _result(site, f"{count} APs", ap_count=count) for count in fewer}
        results[total] = _result(site, "GTCN")
        rows.append(
            [site.name, ", ".join(f"{n} APs: {r['rmse_m']:.2f}" for n, r in results.items())]
        )
    return markdown(["Site", "2-D RMSE, m"], rows)


def error_cdfs() -> str:
    figure = Figure(figsize=(11, 3), layout="constrained")
    for axes, site in zip(figure.subplots(1, len(ROOMS), sharey=True), ROOMS, strict=True):
        shares = np.arange(100) / 100
        for name, options in VARIANTS.items():
            axes.plot(_result(site, name, **options)["cdf_m"], shares, linewidth=1, label=name)
        default_m = np.nanquantile(scores(site)["errors_m"], shares)
        axes.plot(default_m, shares, color="black", label="wifiloc, default")
        axes.set(title=site.name, xlabel="error, m", xlim=(0, 3))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig("docs/error-cdfs.png", dpi=90, metadata={"Software": None})
    return "![Cumulative distribution of the error on each site](error-cdfs.png)"
