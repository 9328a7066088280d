"""Chooses which APs to range, at what channel width, and how to group them into requests."""

import math
from typing import Dict, List, Optional, Sequence, Set

from edge.scan import Reading
from edge.site import AccessPoint
from jetson.wifi.bss import Bss, advertises_ftm, ranging_channels
from jetson.wifi.ftm import Initiator, Peer

_FAINTEST_DBM = -85.0
_REMEMBER_S = 15.0  # an AP is ranged for this long after a scan last heard it
_FORGET_S = 120.0  # and its history is dropped after this long
_MAX_PEERS = 10  # in a burst; more would delay the fixes more than they improve them
_MAX_SURVEY_PEERS = 20
_MAX_TRIALS = 3  # each burst of a survey also tries this many APs that are not known to respond
_MAX_FAILURES = 3  # a responder that fails this often in a row is left out for a backoff time
_MAX_BACKOFF_S, _TRIAL_BACKOFF_S = 8.0, 60.0
_MAX_RSS_CHANGE_DB = 25.0


class _PeerHistory:
    """What is known of one AP's ranging."""

    def __init__(self, bss: Bss) -> None:
        self.bss = bss
        self.scanned_s = bss.time_s  # when the last scan that heard it ended
        self.responder = False  # it advertises FTM or has answered, here or in the survey
        self.failures = 0  # in a row
        self.backoff_until_s = -math.inf
        self.alone = False  # it gets its own request, since its last one hung or was refused
        self.max_width_mhz = 160


class FtmPeers:
    """Plans each burst from the recent scans and from how each AP has answered so far."""

    def __init__(self, site: Optional[Dict[str, AccessPoint]]) -> None:
        """With a site, only the APs that ranged in its survey are used, as its networks need.

        Without a site every AP is tried, since some answer without advertising it.
        """
        self._site = site
        self._states: Dict[str, _PeerHistory] = {}

    def observe(self, heard: Sequence[Bss], now_s: float) -> None:
        for bss in heard:
            if self._site is None or self._site[bss.bssid].ranging:
                state = self._states.setdefault(bss.bssid, _PeerHistory(bss))
                state.bss, state.scanned_s = bss, now_s
                state.responder = state.responder or bool(self._site) or advertises_ftm(bss)
        self._states = {
            bssid: state
            for bssid, state in self._states.items()
            if now_s - state.scanned_s < _FORGET_S
        }

    def batches(self, initiator: Initiator, now_s: float) -> List[List[Peer]]:
        """The peers of the next burst, split into requests that the card accepts."""
        together, alone = [], []
        for state in self._chosen(now_s):
            widths_mhz = [w for w in initiator.widths_mhz if w <= state.max_width_mhz]
            fitting = [c for c in ranging_channels(state.bss) if c.width_mhz in widths_mhz]
            if fitting and state.alone:
                alone.append([Peer(state.bss.bssid, fitting[0])])
            elif fitting:
                together.append(Peer(state.bss.bssid, fitting[0]))
        together.sort(key=lambda peer: peer.channel)  # so that the card retunes less
        size = initiator.max_peers
        return [together[at : at + size] for at in range(0, len(together), size)] + alone

    def _chosen(self, now_s: float) -> List[_PeerHistory]:
        ready = [
            state
            for state in sorted(self._states.values(), key=lambda state: -state.bss.rss_dbm)
            if now_s - state.scanned_s < _REMEMBER_S
            and state.bss.rss_dbm >= _FAINTEST_DBM
            and now_s >= state.backoff_until_s
        ]
        if self._site is None:
            trials = [state for state in ready if not state.responder][:_MAX_TRIALS]
            return [state for state in ready if state.responder][:_MAX_SURVEY_PEERS] + trials
        # A second BSSID of one physical AP adds no geometry, so it is ranked last.
        physical_aps: Set[int] = set()
        distinct: List[_PeerHistory] = []
        duplicates: List[_PeerHistory] = []
        for state in ready:
            physical_ap = self._site[state.bss.bssid].physical_ap
            (duplicates if physical_ap in physical_aps else distinct).append(state)
            physical_aps.add(physical_ap)
        return (distinct + duplicates)[:_MAX_PEERS]

    def note_refusal(self, batch: Sequence[Peer], now_s: float) -> None:
        """Isolates, then narrows, the peers: one illegal width makes the kernel refuse them all."""
        for bssid, channel in batch:
            state = self._states[bssid]
            state.alone = True
            if len(batch) == 1 and channel.width_mhz > 20:
                state.max_width_mhz = channel.width_mhz // 2
            elif len(batch) == 1:
                state.backoff_until_s = now_s + _MAX_BACKOFF_S

    def note_results(
        self, batch: Sequence[Peer], results: Sequence[Reading], now_s: float
    ) -> List[Reading]:
        """Updates each peer's history, and returns one reading for each peer in the batch."""
        by_bssid, readings = {result.bssid: result for result in results}, []
        for bssid, channel in batch:
            state = self._states[bssid]
            state.alone = bssid not in by_bssid
            reading = by_bssid.get(bssid, Reading(now_s, bssid))
            state.failures = state.failures + 1 if reading.range_m is None else 0
            state.responder = state.responder or not state.failures
            if not state.responder and (len(batch) == 1 or not state.alone):
                state.backoff_until_s = now_s + _TRIAL_BACKOFF_S
            elif state.failures >= _MAX_FAILURES:
                backoff_s = 2 * (state.failures - _MAX_FAILURES + 1)
                state.backoff_until_s = now_s + min(backoff_s, _MAX_BACKOFF_S)
            # nl80211 documents half-dBm but Intel sends dBm. Drop a level far from the scan's.
            if reading.rss_dbm and abs(reading.rss_dbm - state.bss.rss_dbm) > _MAX_RSS_CHANGE_DB:
                reading = reading._replace(rss_dbm=None)
            readings.append(reading._replace(freq_mhz=channel.freq_mhz))
        return readings
