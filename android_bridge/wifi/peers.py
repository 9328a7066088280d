"""Chooses the APs of each ranging request. A request holds few, and a distant AP wastes time."""

import math
from typing import AbstractSet, Dict, Iterable, List, Optional

from edge.scan import MIN_RSS_DBM, Reading

_NEAR_S = 40.0  # an AP heard this recently is near; throttled sweeps are 30 s apart
_ANSWERING_S = 2.0  # an AP that gave a range this recently is preferred
_RETRY_FAR_S = 2.0
# Sweeps are too rare to follow a walker, so this many slots of a request try other APs in turn.
_TRIAL_SLOTS = 2


class _Responder:
    """When one AP was last heard, ranged and asked, on the boot clock, and how strong it was."""

    def __init__(self, address: str) -> None:
        self.address, self.rss_dbm = address, MIN_RSS_DBM
        self.heard_s = self.answered_s = self.asked_s = -math.inf
        self.ready_s = -math.inf  # before this, an 802.11az AP only repeats its last result


class RttResponders:
    """The APs that this phone can range, ranked by what sweeps and bursts have shown."""

    def __init__(self, wanted: Optional[AbstractSet[str]]) -> None:
        """`wanted` holds the site's ranging APs. A survey passes None, to ask every AP in turn."""
        self._wanted = wanted
        self._peers: Dict[str, _Responder] = {}

    def note_beacons(self, beacons: Iterable[Reading]) -> None:
        for beacon in beacons:
            if self._wanted is None or beacon.bssid in self._wanted:
                peer = self._peers.setdefault(beacon.bssid, _Responder(beacon.bssid))
                if beacon.time_s > peer.heard_s:
                    peer.heard_s, peer.rss_dbm = beacon.time_s, beacon.rss_dbm or peer.rss_dbm

    def note_ranges(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            peer = self._peers.get(reading.bssid)
            if peer and reading.range_m is not None:
                peer.heard_s = peer.answered_s = reading.time_s
                peer.rss_dbm = reading.rss_dbm or peer.rss_dbm

    def note_ready(self, ready_s: Dict[str, float]) -> None:
        for address, time_s in ready_s.items():
            if address in self._peers:
                self._peers[address].ready_s = time_s

    def next_ready_s(self, now_s: float) -> float:
        times_s = (peer.ready_s for peer in self._peers.values() if peer.ready_s > now_s)
        return min(times_s, default=math.inf)

    def choose(self, limit: int, now_s: float) -> List[str]:
        """Returns at most `limit` addresses, and records that they were asked."""
        near, far = [], []
        for peer in self._peers.values():
            if now_s < peer.ready_s:
                continue
            if now_s - peer.heard_s <= _NEAR_S:
                near.append(peer)
            elif now_s - peer.asked_s >= _RETRY_FAR_S:
                far.append(peer)
        far = _longest_unasked(far, _TRIAL_SLOTS)
        chosen = near + far
        if len(chosen) > limit:
            # The APs that are answering come first, and among them the strongest.
            near.sort(key=lambda peer: (now_s - peer.answered_s > _ANSWERING_S, -peer.rss_dbm))
            best = [] if self._wanted is None else near[: max(0, limit - _TRIAL_SLOTS)]
            chosen = best + _longest_unasked(near[len(best) :] + far, limit - len(best))
        for peer in chosen:
            peer.asked_s = now_s
        return [peer.address for peer in chosen]


def _longest_unasked(peers: List[_Responder], count: int) -> List[_Responder]:
    return sorted(peers, key=lambda peer: peer.asked_s)[:count]
