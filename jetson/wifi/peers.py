"""Which APs are worth ranging, at what width, and in which requests."""

import math
from typing import Dict, List, Optional, Sequence, Set

from edge.scan import Reading
from edge.site import AccessPoint
from jetson.wifi.bss import Bss, advertises_ftm, channels
from jetson.wifi.ftm import Initiator, Peer

_FAINTEST_DBM = -85.0
_REMEMBER_S = 15.0  # one scan that misses an AP does not stop its ranging
_MAX_PEERS = 10  # in a burst; more would slow the fixes more than they sharpen them
_MAX_SURVEY_PEERS = 20
_MAX_STRANGERS = 3
_PATIENCE = 3  # failures in a row before a known responder is rested
_MAX_REST_S, _STRANGER_REST_S = 8.0, 60.0
_MAX_RSS_CHANGE_DB = 25.0


class _PeerHistory:
    def __init__(self, bss: Bss) -> None:
        self.bss = bss
        self.scanned_s = bss.time_s  # when the last scan that heard it ended
        self.responder = False  # it advertises FTM or has answered, here or in the survey
        self.failures = 0
        self.rests_until_s = -math.inf
        self.alone = False  # it was in a request that hung or was refused
        self.max_width_mhz = 160


class FtmPeers:
    def __init__(self, site: Optional[Dict[str, AccessPoint]]) -> None:
        """A site's networks take ranges only from APs that ranged in its survey.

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
            if now_s - state.scanned_s < 2 * _STRANGER_REST_S
        }

    def batches(self, initiator: Initiator, now_s: float) -> List[List[Peer]]:
        """The next burst, as requests that the card takes."""
        together, alone = [], []
        for state in self._chosen(now_s):
            widths_mhz = [w for w in initiator.widths_mhz if w <= state.max_width_mhz]
            fitting = [c for c in channels(state.bss) if c.width_mhz in widths_mhz]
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
            and now_s >= state.rests_until_s
        ]
        if self._site is None:
            strangers = [state for state in ready if not state.responder][:_MAX_STRANGERS]
            return [state for state in ready if state.responder][:_MAX_SURVEY_PEERS] + strangers
        # A second BSSID of one physical AP adds no geometry, so it waits for a free place.
        units: Set[int] = set()
        firsts: List[_PeerHistory] = []
        seconds: List[_PeerHistory] = []
        for state in ready:
            unit = self._site[state.bss.bssid].physical_ap
            (seconds if unit in units else firsts).append(state)
            units.add(unit)
        return (firsts + seconds)[:_MAX_PEERS]

    def refused(self, batch: Sequence[Peer], now_s: float) -> None:
        """The kernel refuses a whole request for one channel that is too wide to be legal here."""
        for bssid, channel in batch:
            state = self._states[bssid]
            state.alone = True
            if len(batch) == 1 and channel.width_mhz > 20:
                state.max_width_mhz = channel.width_mhz // 2
            elif len(batch) == 1:
                state.rests_until_s = now_s + _MAX_REST_S

    def answered(
        self, batch: Sequence[Peer], results: Sequence[Reading], now_s: float
    ) -> List[Reading]:
        """One reading for each peer that was asked."""
        by_bssid, readings = {result.bssid: result for result in results}, []
        for bssid, channel in batch:
            state = self._states[bssid]
            state.alone = bssid not in by_bssid
            reading = by_bssid.get(bssid, Reading(now_s, bssid))
            state.failures = state.failures + 1 if reading.range_m is None else 0
            state.responder = state.responder or not state.failures
            if not state.responder and (len(batch) == 1 or not state.alone):
                state.rests_until_s = now_s + _STRANGER_REST_S
            elif state.failures >= _PATIENCE:
                state.rests_until_s = now_s + min(2 * (state.failures - _PATIENCE + 1), _MAX_REST_S)
            # nl80211 documents half-dBm and Intel sends dBm; the scan tells which is believable.
            if reading.rss_dbm and abs(reading.rss_dbm - state.bss.rss_dbm) > _MAX_RSS_CHANGE_DB:
                reading = reading._replace(rss_dbm=None)
            readings.append(reading._replace(freq_mhz=channel.freq_mhz))
        return readings
