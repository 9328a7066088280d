"""Trains one floor's GTCN on sequences simulated from its radio map, and on real ones."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor
from torch.nn import functional

from calibration.cores import Advance
from calibration.gtcn.network import ANCHORS, Gtcn, GtcnOutput
from calibration.gtcn.sequences import draw_sequences
from calibration.optimiser import fast_arithmetic, minimise, prefetched
from calibration.radio_map.fit import RadioMap
from calibration.radio_map.steps import Steps
from edge.estimator.gtcn import MAX_CORRELATION, MAX_LOG_DEVIATION, MIN_DEVIATION_M
from edge.features.rolling import sequence_features
from edge.scan import RANGE
from edge.site import Quantity

# (sequences, steps). Long sequences teach motion. Short ones teach the floor, since a batch of
# them visits many more places.
_BATCH = ((8, 40), (64, 3), (128, 1))
_BATCHES_PER_DRAW = 50
_HUBER_M = 1.0
_EUCLIDEAN_WEIGHT = 0.5
_ANCHOR_WEIGHT = 1.0
_SPREAD_WEIGHT = 0.1
_REGULARISER_WEIGHT = 0.001
_ANCHOR_BLUR = 0.6  # of the anchors' spacing
_WEIGHT_DECAY = 0.01


def _fit_normalisation(steps: Steps) -> list[Quantity]:
    quantities = []
    for index, name in enumerate(steps.quantities):
        low, centre, high = np.nanpercentile(steps.values[:, index], [2, 50, 98]).tolist()
        limit = 1.5 * max(high, 0) + 20 if name == RANGE else 0.0
        quantities.append(Quantity(name, centre, max((high - low) / 4, 1.0), limit))
    return quantities


def normalise(values: np.ndarray, quantities: Sequence[Quantity]) -> np.ndarray:
    """Normalises [..., quantity, AP] as the device does. Values over the limit become NaN."""
    table = np.array([(one.centre, one.spread, one.limit) for one in quantities])
    centre, spread, limit = table.T[..., None]
    return np.where(values <= limit, (values - centre) / spread, np.nan).astype(np.float32)


class GtcnTrainer:
    """Trains one network over several calls, each of which may use another radio map."""

    def __init__(
        self, network: Gtcn, quantities: Sequence[Quantity], origin_m: np.ndarray, seed: int
    ) -> None:
        self.network, self.quantities, self.origin_m = network, quantities, origin_m
        self._rng = np.random.default_rng(seed)

    @classmethod
    def untrained(cls, steps: Steps, radio_map: RadioMap, seed: int) -> "GtcnTrainer":
        torch.manual_seed(seed)
        quantities, origin_m = _fit_normalisation(steps), steps.xy_m.mean(axis=0)
        clusters = KMeans(ANCHORS, n_init=1, random_state=0).fit(
            radio_map.area.xy_m - origin_m, sample_weight=radio_map.area.weight
        )
        network = Gtcn(radio_map.ap_xy_m - origin_m, clusters.cluster_centers_, len(quantities))
        return cls(network, quantities, origin_m, seed)

    def train(
        self,
        steps: Steps,
        radio_map: RadioMap,
        updates: int,
        peak_rate: float,
        advance: Advance,
        tuning: bool = False,
    ) -> None:
        """`tuning` freezes the batch norm's statistics, on which the later layers now depend."""

        def losses() -> Iterator[Tensor]:
            self.network.pooled_norm.train(not tuning)
            draws = math.ceil(updates / _BATCHES_PER_DRAW)
            for features, truth_m in prefetched(lambda: self._draw(steps, radio_map), draws):
                yield from map(self._loss, features, truth_m)

        hidden = self.network.hidden_weights()
        minimise(self.network, losses(), updates, peak_rate, _WEIGHT_DECAY, advance, hidden)

    def _draw(self, steps: Steps, radio_map: RadioMap) -> tuple[Tensor, Tensor]:
        """Returns packed batches: features [batch, row, AP, feature] and truths [batch, row, 2]."""
        features, truth_m = [], []
        for count, length in _BATCH:
            drawn = draw_sequences(radio_map, steps, count * _BATCHES_PER_DRAW, length, self._rng)
            own = sequence_features(normalise(drawn.values, self.quantities), drawn.time_s)
            features.append(own.reshape(_BATCHES_PER_DRAW, -1, *own.shape[2:]))
            truth_m.append((drawn.xy_m - self.origin_m).reshape(_BATCHES_PER_DRAW, -1, 2))
        return torch.from_numpy(np.hstack(features)), torch.from_numpy(np.hstack(truth_m)).float()

    def _loss(self, features: Tensor, truth_m: Tensor) -> Tensor:
        network = self.network
        with fast_arithmetic():
            h, gates = network.packed(features, _BATCH)
        known = (~truth_m[:, 0].isnan()).nonzero()[:, 0]
        estimate = network.heads(h.index_select(0, known))

        long_shape = _BATCH[0]  # only the long sequences show whether gates flicker
        gate_changes = gates[: math.prod(long_shape)].unflatten(0, long_shape).diff(dim=1)
        regularisers = (
            network.residual_adjacency.abs().mean() + gates.mean() + gate_changes.square().mean()
        )
        return self._position_loss(estimate, truth_m[known]) + _REGULARISER_WEIGHT * regularisers

    def _position_loss(self, estimate: GtcnOutput, truth_m: Tensor) -> Tensor:
        offset_m = estimate.xy_m - truth_m
        huber = functional.huber_loss(estimate.xy_m, truth_m, reduction="sum", delta=_HUBER_M)
        blur_m = _ANCHOR_BLUR * self.network.anchor_spacing_m
        apart = torch.cdist(truth_m, self.network.first_anchors_m) / blur_m
        # The clamp keeps denormal numbers, which are very slow, out of the gradients.
        nearness = (-0.5 * apart.square()).softmax(dim=1).clamp(min=1e-8)
        return (
            huber / len(truth_m)
            + _EUCLIDEAN_WEIGHT * offset_m.norm(dim=1).mean()
            + _ANCHOR_WEIGHT * functional.cross_entropy(estimate.anchor_logits, nearness)
            + _SPREAD_WEIGHT * _spread_loss(offset_m.detach(), estimate.spread)
        )


def deviations_m(spread: Tensor) -> tuple[Tensor, Tensor]:
    """Decodes the spread head's [row, 3] into the deviations in x and y, and their correlation."""
    deviation_m = MIN_DEVIATION_M + spread[:, :2].clamp(max=MAX_LOG_DEVIATION).exp()
    return deviation_m, MAX_CORRELATION * spread[:, 2].tanh()


def _spread_loss(offset_m: Tensor, spread: Tensor) -> Tensor:
    """Returns the negative log likelihood under Student's t, which outliers cannot dominate."""
    deviation_m, correlation = deviations_m(spread)
    x, y = (offset_m / deviation_m).unbind(dim=1)
    rest = 1 - correlation.square()
    squared = (x * x - 2 * correlation * x * y + y * y) / rest
    return (deviation_m.log().sum(dim=1) + 0.5 * rest.log() + 5 * (squared / 8).log1p()).mean()
