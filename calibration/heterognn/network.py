"""The heterogeneous graph network (HeteroGNN), which maps a scan's RSSI to a floor and position.

Reference-point (RP) nodes are scans and MAC nodes are BSSIDs. `seen` edges run from RP to MAC and
`rev_seen` edges back, with a type for each band of levels. Every RP starts from one shared state
instead of an embedding of its own, so a scan that was never seen is classified by attaching it to
the frozen MAC states.
"""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

EMBEDDING = 64
HIDDEN = 128


class Edges(NamedTuple):
    """RSSI-weighted edges, sorted by RP. In the result of `reverse`, RPs and MACs swap roles."""

    rp: Tensor
    mac: Tensor  # along `rev_seen`, an index into [band, MAC]
    weight: Tensor
    rps: int

    def gather(self, mac_states: Tensor) -> Tensor:
        """Returns each RP's weighted sum of the states of its MACs."""
        starts = torch.searchsorted(self.rp, torch.arange(self.rps))
        return functional.embedding_bag(
            self.mac, mac_states, starts, mode="sum", per_sample_weights=self.weight
        )

    def reverse(self, macs: int) -> "Edges":
        """Returns the `seen` edges, weighted so that each MAC takes a mean over its RPs."""
        mac = self.mac % macs
        total, order = torch.zeros(macs).index_add_(0, mac, self.weight), mac.argsort(stable=True)
        return Edges(mac[order], self.rp[order], (self.weight / total[mac])[order], macs)


class Relation(nn.Module):
    """One edge type's update of its target nodes."""

    def __init__(self, message: int, own: int, out: int) -> None:
        super().__init__()
        self.message = nn.Linear(message, out, bias=False)
        self.own = nn.Linear(own, out)

    def forward(self, messages: Tensor, states: Tensor) -> Tensor:
        return (self.message(messages) + self.own(states)).relu()


class HeteroGnn(nn.Module):
    """Layer 1 updates the RPs and then the MACs; layer 2 updates the RPs, which the heads read."""

    seen_messages: Tensor

    def __init__(self, macs: int, floors: int, cells: int, bands: int) -> None:
        super().__init__()
        self.macs, self.bands = macs, bands
        self.mac_embedding = nn.Parameter(0.3 * torch.randn(macs, EMBEDDING))
        # Each band is stored as a step from the one below, so a rare band resembles its neighbour.
        self.band_steps = nn.Parameter(torch.zeros(macs, bands - 1, EMBEDDING))
        self.rp_start = nn.Parameter(0.1 * torch.randn(EMBEDDING))
        self.rev_seen_1 = Relation(EMBEDDING, EMBEDDING, HIDDEN)
        self.seen_1 = Relation(HIDDEN, EMBEDDING, EMBEDDING)
        self.rev_seen_2 = Relation(EMBEDDING, HIDDEN, HIDDEN)
        self.floor_head = nn.Linear(HIDDEN, floors)
        self.cell_head = nn.Linear(HIDDEN, max(cells, 1))
        self.register_buffer("seen_messages", torch.zeros(macs, HIDDEN))

    @torch.no_grad()
    def pass_survey(self, rev_seen: Edges, seen: Edges) -> None:
        """Recomputes the message that each MAC receives from the whole survey graph.

        Training calls this seldom, and without gradients, so that an update costs only one batch.
        """
        rp_states = self.rev_seen_1(rev_seen.gather(self.band_states()), self.rp_start)
        self.seen_messages = seen.gather(rp_states)

    def hidden_weights(self) -> list[Tensor]:
        first, second = self.rev_seen_1, self.rev_seen_2
        return [first.message.weight, second.message.weight, second.own.weight]

    def band_states(self) -> Tensor:
        """Returns the state that each type of edge carries in layer 1, by band and then by MAC."""
        steps = self.band_steps.unbind(1)
        return torch.cat(list(itertools.accumulate(steps, initial=self.mac_embedding)))

    def mac_states(self) -> Tensor:
        return self.seen_1(self.seen_messages, self.mac_embedding)

    def forward(self, scans: Edges) -> tuple[Tensor, Tensor]:
        """Returns floor logits and cell logits for each scan."""
        first = scans.gather(self.band_states())
        second = scans._replace(mac=scans.mac % self.macs).gather(self.mac_states().float())
        h = self.rev_seen_2(second, self.rev_seen_1(first, self.rp_start))
        return self.floor_head(h), self.cell_head(h)
