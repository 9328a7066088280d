"""The graph-temporal convolutional network (GTCN), which maps AP features to a position."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from edge.features.rolling import STATISTICS, feature_count

WIDTH = 64
KERNEL = 3
DILATIONS = (1, 2, 4)
RECEPTIVE_STEPS = 1 + 2 * (KERNEL - 1) * sum(DILATIONS)
ANCHORS = 64
MAX_APS = 36  # keeps the network under 100,000 parameters
GATE_FLOOR = 0.05
FEATURE_GAIN = 4.0  # features arrive within [-1, 1], the only symmetric Clip that NNAPI has
_GATE_WIDTH = 32
# Two BSSIDs of one AP share a position, which would give their edge an infinite weight.
_MIN_AP_DISTANCE_M = 1.0

# A packed batch has a row for each step. It holds groups of (sequences, steps), end to end.
Shapes = tuple[tuple[int, int], ...]


class GtcnOutput(NamedTuple):
    """The network's estimate at each step."""

    xy_m: Tensor  # [..., 2], from the anchors' origin
    spread: Tensor  # [..., 3]: two log deviations, and the correlation before tanh
    anchor_logits: Tensor  # [..., ANCHORS]


class CausalBlock(nn.Module):
    """Two dilated causal convolutions beside a skip path, on [sequence, channel, step]."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        # Weight normalisation folds away at export, and mixes nothing across time.
        self.first, self.second = (
            weight_norm(nn.Conv1d(WIDTH, WIDTH, KERNEL, dilation=dilation)) for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        past = ((KERNEL - 1) * self.dilation, 0)
        h = self.first(functional.pad(x, past)).relu()
        h = self.second(functional.pad(h, past)).relu()
        return (x + h).relu()

    def packed(self, x: Tensor, shapes: Shapes) -> Tensor:
        """Computes `forward` on a packed [row, channel] batch, as two matrix products.

        Training has many short sequences, which padding would make several times as long.
        """
        h, rows = x, _tap_rows(shapes, self.dilation)
        for convolution in self.first, self.second:
            taps = functional.pad(h, (0, 0, 0, 1)).index_select(0, rows).view(len(x), -1)
            weight = convolution.weight.transpose(1, 2).flatten(1)
            h = functional.linear(taps, weight, convolution.bias).relu_()
        return (x + h).relu_()


@functools.cache
def _tap_rows(shapes: Shapes, dilation: int) -> Tensor:
    """Returns the rows that each row's kernel reads. Padding is a zero row after the last one."""
    step = torch.cat([torch.arange(steps).repeat(sequences) for sequences, steps in shapes])
    lags = dilation * torch.arange(KERNEL - 1, -1, -1)
    rows = torch.arange(len(step))[:, None] - lags
    return rows.where(step[:, None] >= lags, len(step)).flatten()


class Gtcn(nn.Module):
    """Mixes the APs' features over a graph, and then over time by causal convolutions.

    The position is a weighted mean of anchors that are spread over the floor.
    That trains to a lower error than regressing two numbers, and keeps coordinates out of the
    layers that are quantized.
    """

    base_adjacency: Tensor
    coordinates: Tensor
    first_anchors_m: Tensor

    def __init__(self, ap_xy_m: np.ndarray, anchors_m: np.ndarray, quantities: int) -> None:
        """Positions must be relative to a point on the floor, so that float32 can hold them."""
        super().__init__()
        aps, features = len(ap_xy_m), feature_count(quantities)
        xy_m, anchors = (torch.tensor(m, dtype=torch.float32) for m in (ap_xy_m, anchors_m))
        closeness = 1 / torch.cdist(xy_m, xy_m).clamp(min=_MIN_AP_DISTANCE_M)
        centred_m = xy_m - xy_m.mean(dim=0)
        self.register_buffer("base_adjacency", closeness.fill_diagonal_(0))
        self.register_buffer("coordinates", centred_m / centred_m.square().mean().sqrt().clamp(1))
        self.register_buffer("first_anchors_m", anchors)
        self.anchor_spacing_m = float(torch.cdist(anchors, anchors).sort().values[:, 1].median())

        self.embed = nn.Linear(features, WIDTH, bias=False)
        self.embed_coordinates = nn.Linear(2, WIDTH, bias=False)
        # Each AP has its own bias and shadows, which shared weights cannot tell apart.
        self.ap_scale = nn.Parameter(1 + torch.randn(aps, WIDTH))
        self.ap_shift = nn.Parameter(0.3 * torch.randn(aps, WIDTH))
        self.gate_hidden = nn.Linear(features, _GATE_WIDTH)
        self.gate_out = nn.Linear(_GATE_WIDTH, 1)
        self.residual_adjacency = nn.Parameter(torch.zeros(aps, aps))
        self.residual_mix = nn.Parameter(torch.tensor(0.5))
        self.graph_layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.pooled_norm = nn.BatchNorm1d(WIDTH, eps=1e-3, affine=False)
        self.blocks = nn.Sequential(*(CausalBlock(dilation) for dilation in DILATIONS))
        self.anchor_head = nn.Linear(WIDTH, ANCHORS)
        self.anchor_shift = nn.Parameter(torch.zeros(ANCHORS, 2))
        self.spread_head = nn.Linear(WIDTH, 3)

    @classmethod
    def from_weights(cls, weights: Mapping[str, Tensor]) -> "Gtcn":
        """Builds a network in evaluation mode from a `state_dict`."""
        quantities = weights["embed.weight"].shape[1] // len(STATISTICS)
        ap_xy_m, anchors_m = (weights[name].numpy() for name in ("coordinates", "first_anchors_m"))
        network = cls(ap_xy_m, anchors_m, quantities)
        network.load_state_dict(weights)
        return network.eval()

    def __reduce__(self) -> tuple[object, ...]:
        """torch refuses to pickle normalised weights, and a worker must hand them back."""
        return Gtcn.from_weights, (self.state_dict(),)

    def hidden_weights(self) -> list[Tensor]:
        """Returns the matrices and kernels that Muon trains."""
        return [weight for weight in self.parameters() if weight.shape[:2] == (WIDTH, WIDTH)]

    def adjacency(self) -> Tensor:
        residual = (self.residual_adjacency + self.residual_adjacency.T) / 2
        edges = self.base_adjacency + self.residual_mix * residual + torch.eye(len(residual))
        scale = edges.abs().sum(dim=1).rsqrt()
        return scale[:, None] * edges * scale

    def ap_bias(self) -> Tensor:
        return self.ap_shift + self.embed_coordinates(self.coordinates)

    def anchors_m(self) -> Tensor:
        return self.first_anchors_m + self.anchor_spacing_m * self.anchor_shift

    def spatial(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Maps [step, AP, feature] to a pooled embedding [step, WIDTH] and gates [step, AP]."""
        # AP first, so that mixing the APs is one matrix product.
        x = features.transpose(0, 1).contiguous().clamp(-1, 1) * FEATURE_GAIN
        gates = GATE_FLOOR + (1 - GATE_FLOOR) * self.gate_out(self.gate_hidden(x).relu()).sigmoid()
        weights = self.embed.weight.T * self.ap_scale[:, None]
        h = torch.baddbmm(self.ap_bias()[:, None], x, weights).relu_() * gates
        adjacency = self.adjacency()
        for layer in self.graph_layers:
            h = h + layer((adjacency @ h.flatten(1)).view(-1, WIDTH)).relu_().view_as(h)
        pooled = (h * gates).sum(dim=0) / gates.sum(dim=0)
        return self.pooled_norm(pooled.float()), gates[..., 0].T

    def heads(self, h: Tensor) -> GtcnOutput:
        logits = self.anchor_head(h)
        return GtcnOutput(logits.softmax(dim=-1) @ self.anchors_m(), self.spread_head(h), logits)

    def forward(self, features: Tensor) -> GtcnOutput:
        """Takes [sequence, step, AP, feature]. Each sequence starts from a reset."""
        pooled, _ = self.spatial(features.flatten(0, 1))
        h = self.blocks(pooled.view(*features.shape[:2], WIDTH).transpose(1, 2))
        return self.heads(h.transpose(1, 2))

    def packed(self, features: Tensor, shapes: Shapes) -> tuple[Tensor, Tensor]:
        """Maps a packed [row, AP, feature] batch to the input of `heads`, and the gates."""
        h, gates = self.spatial(features)
        h = h.to(gates.dtype)
        for block in self.blocks:
            assert isinstance(block, CausalBlock)
            h = block.packed(h, shapes)
        return h.float(), gates
