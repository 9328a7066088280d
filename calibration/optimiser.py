"""The optimiser and schedule that both networks train with."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

_WARM_UP_SHARE = 0.1
_MAX_GRADIENT_NORM = 1.0


def fast_arithmetic() -> torch.autocast:
    """bfloat16 where the processor has it, which halves the time of the widest layers."""
    return torch.autocast("cpu", enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16")))


def minimise(
    network: nn.Module,
    losses: Iterator[Tensor],
    updates: int,
    peak_rate: float,
    weight_decay: float,
    advance: Callable[[], object],
) -> None:
    """One cycle of AdamW. `losses` must be lazy: each is computed after the update before it."""
    optimiser = torch.optim.AdamW(
        network.parameters(), peak_rate, (0.9, 0.98), weight_decay=weight_decay, fused=True
    )
    network.train()
    for update in range(updates):
        done = (update + 0.5) / updates
        share = min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))
        optimiser.param_groups[0]["lr"] = peak_rate * share
        optimiser.zero_grad()
        next(losses).backward()
        nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
        optimiser.step()
        advance()
    network.eval()
