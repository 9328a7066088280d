"""The optimiser and schedule that both networks train with."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

_WARM_UP_SHARE = 0.1
_MAX_GRADIENT_NORM = 1.0
_MUON_RATE_GAIN = 3.3  # over AdamW's rate
_MUON_MOMENTUM = 0.9
# Each step of this odd polynomial moves every singular value of a matrix towards 1.
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 4


def fast_arithmetic() -> torch.autocast:
    """bfloat16 where the processor has it, which halves the time of the widest layers."""
    return torch.autocast("cpu", enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16")))


class _Muon:
    """Momentum, made orthogonal (K. Jordan et al., 2024), for hidden weights of one shape.

    The GTCN needs a third fewer updates with it. `torch.optim.Muon` takes no kernels, and at this
    size its loop over the weights costs most of that gain.
    """

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self._weights = weights
        self._momentum = torch.zeros_like(torch.stack(list(weights)).flatten(2))

    @torch.no_grad()
    def step(self, rate: float) -> None:
        gradients = torch.stack([weight.grad for weight in self._weights]).flatten(2)  # type: ignore[misc]
        self._momentum.lerp_(gradients, 1 - _MUON_MOMENTUM)
        steps = gradients.lerp_(self._momentum, _MUON_MOMENTUM)
        steps /= steps.norm(dim=(1, 2), keepdim=True) + 1e-7
        first, third, fifth = _NEWTON_SCHULZ
        with fast_arithmetic():
            for _ in range(_NEWTON_SCHULZ_STEPS):
                square = steps @ steps.mT
                square = torch.baddbmm(square, square, square, beta=third, alpha=fifth)
                steps = torch.baddbmm(steps, square, steps, beta=first)
        for weight, step in zip(self._weights, steps.float(), strict=True):
            weight.sub_(step.view_as(weight), alpha=rate)


def minimise(
    network: nn.Module,
    losses: Iterator[Tensor],
    updates: int,
    peak_rate: float,
    weight_decay: float,
    advance: Callable[[], object],
    hidden: Sequence[Tensor] = (),
) -> None:
    """One cycle of Muon for the `hidden` weights, and of AdamW for the rest.

    `losses` must be lazy: each is computed after the update before it.
    """
    parameters = list(network.parameters())
    rest = [one for one in parameters if all(one is not weight for weight in hidden)]
    adam = torch.optim.AdamW(rest, peak_rate, (0.9, 0.98), weight_decay=weight_decay, fused=True)
    shapes = {weight.shape for weight in hidden}
    muons = [_Muon([weight for weight in hidden if weight.shape == shape]) for shape in shapes]
    network.train()
    for update in range(updates):
        done = (update + 0.5) / updates
        rate = peak_rate * min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))
        for parameter in parameters:
            parameter.grad = None
        next(losses).backward()
        nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM, foreach=True)
        adam.param_groups[0]["lr"] = rate
        adam.step()
        for muon in muons:
            muon.step(_MUON_RATE_GAIN * rate)
        advance()
    network.eval()
