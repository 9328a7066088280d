"""The training loop that both networks share: its optimisers, schedule and batch prefetching."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor, nn

T = TypeVar("T")

_WARM_UP_SHARE = 0.1
_MAX_GRADIENT_NORM = 1.0
_MUON_RATE_GAIN = 3.3  # Muon's learning rate, as a multiple of AdamW's
_MUON_MOMENTUM = 0.9
# Each step of this odd polynomial moves every singular value of a matrix towards 1.
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 4


def prefetched(draw: Callable[[], T], count: int) -> Iterator[T]:
    """Yields `count` results of `draw`, while another thread draws the next one."""
    if not count:
        return
    with ThreadPoolExecutor(1) as thread:
        pending = thread.submit(draw)
        for _ in range(count - 1):
            batch = pending.result()
            pending = thread.submit(draw)
            yield batch
        yield pending.result()


def fast_arithmetic() -> torch.autocast:
    """Uses bfloat16 if the processor has it, which halves the time of the widest layers."""
    return torch.autocast("cpu", enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16")))


class _Muon:
    """The Muon optimiser (K. Jordan et al., 2024), batched over hidden weights of one shape.

    It orthogonalises the momentum, and saves the GTCN a third of its updates. `torch.optim.Muon`
    refuses convolution kernels, and its loop over such small weights would cost most of that gain.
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
    """Trains the `hidden` weights with Muon and the rest with AdamW, on a triangular schedule.

    `losses` must be lazy, so that each loss is computed with the latest weights.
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
