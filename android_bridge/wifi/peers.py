"""Chooses whom to range. A request holds few peers, and one that is out of reach wastes time."""

import math
from typing import AbstractSet, Dict, Iterable, List, Optional

from edge.scan import MIN_RSS_DBM, Reading

_NEAR_S = 40.0  # a little over the time between two sweeps
_ANSWERING_S = 2.0
_RETRY_FAR_S = 2.0
# Sweeps are too rare to follow a walker, so some of each request looks for better peers.
_SCOUTS = 2


class _Responder:
    def __init__(self, address: str) -> None:
        self.address, self.rss_dbm = address, MIN_RSS_DBM
        self.heard_s = self.answered_s = self.asked_s = self.ready_s = -math.inf


class RttResponders:
    def __init__(self, wanted: Optional[AbstractSet[str]]) -> None:
        """`wanted` holds the site's ranging APs. A survey has None, and asks all in turn."""
        self._wanted = wanted
        self._peers: Dict[str, _Responder] = {}

    def note_beacons(self, responders: Iterable[Reading]) -> None:
        for time_s, address, rss_dbm, *_ in responders:
            if self._wanted is None or address in self._wanted:
                peer = self._peers.setdefault(address, _Responder(address))
                if time_s > peer.heard_s:
                    peer.heard_s, peer.rss_dbm = time_s, rss_dbm or peer.rss_dbm

    def note_ranges(self, readings: Iterable[Reading]) -> None:
        for time_s, address, rss_dbm, range_m, _, _ in readings:
            peer = self._peers.get(address)
            if peer and range_m is not None:
                peer.heard_s = peer.answered_s = time_s
                peer.rss_dbm = rss_dbm or peer.rss_dbm

    def note_ready(self, ready_s: Dict[str, float]) -> None:
        """Until these times, these 802.11az peers would only repeat their last result."""
        for address, time_s in ready_s.items():
            if address in self._peers:
                self._peers[address].ready_s = time_s

    def next_ready_s(self, now_s: float) -> float:
        times_s = (peer.ready_s for peer in self._peers.values() if peer.ready_s > now_s)
        return min(times_s, default=math.inf)

    def choose(self, limit: int, now_s: float) -> List[str]:
        near, far = [], []
        for peer in self._peers.values():
            if now_s < peer.ready_s:
                continue
            if now_s - peer.heard_s <= _NEAR_S:
                near.append(peer)
            elif now_s - peer.asked_s >= _RETRY_FAR_S:
                far.append(peer)
        chosen = near + sorted(far, key=_asked_s)[:_SCOUTS] if far else near
        if len(chosen) > limit:
            kept = 0 if self._wanted is None else min(len(near), max(0, limit - _SCOUTS))
            near.sort(key=lambda peer: (now_s - peer.answered_s > _ANSWERING_S, -peer.rss_dbm))
            others = sorted(near[kept:] + chosen[len(near) :], key=_asked_s)
            chosen = near[:kept] + others[: limit - kept]
        for peer in chosen:
            peer.asked_s = now_s
        return [peer.address for peer in chosen]


def _asked_s(peer: _Responder) -> float:
    return peer.asked_s
