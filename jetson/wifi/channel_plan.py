"""Chooses each scan's channels: the site's, and others in case an AP has changed channel."""

import math
from typing import AbstractSet, Dict, List, Optional, Sequence, Set

from edge.errors import InputError
from edge.scan import FULL, PARTIAL, ap_key, is_address
from edge.site import AccessPoint
from jetson.wifi.bss import Bss

SEARCH_EVERY_S = 120.0
_SEARCH_SOON_S = 20.0  # the interval while an AP is missing, or has no known channel
_EXTRA_CHANNELS = 3  # a search adds only this many to each scan, so that fixes keep coming
_LOUD_DBM = -75.0  # a fainter AP may disappear merely because the robot has moved
_MISSES = 2  # a loud AP that this many scans in a row miss has vanished


def site_addresses(aps: Sequence[AccessPoint]) -> Dict[str, AccessPoint]:
    known = {ap_key(ap.address): ap for ap in aps if ap.address and is_address(ap.address)}
    if not known:
        raise InputError(
            "the bundle holds no AP addresses, so a radio cannot recognise its APs; "
            "train again with --aps FILE, with a bssid column"
        )
    return known


class ChannelPlan:
    """Tracks which channel each AP is on, and searches the other channels now and then."""

    def __init__(self, site: Optional[Dict[str, AccessPoint]]) -> None:
        """Without a site, every scan covers every channel."""
        self._site = site
        self._freq_mhz = {a: round(ap.freq_mhz) for a, ap in (site or {}).items() if ap.freq_mhz}
        self._misses: Dict[str, int] = {}  # consecutive misses of APs that were last heard loud
        self._unsearched_mhz: Set[int] = set()  # what remains of the current search
        self._asked_mhz: List[int] = []  # in the last scan
        self._searched_s = self._full_sweep_s = -math.inf
        self._heard_nothing = True
        self._ap_vanished = False

    def channels_mhz(self, usable_mhz: AbstractSet[int], now_s: float) -> List[int]:
        """The next scan's channels. The site's come last, so that their readings are newest."""
        self._asked_mhz = self._choose_mhz(usable_mhz, now_s)
        return list(self._asked_mhz)

    def _choose_mhz(self, usable_mhz: AbstractSet[int], now_s: float) -> List[int]:
        site_mhz = set(self._freq_mhz.values()) & usable_mhz
        other_mhz = set(usable_mhz - site_mhz)
        lost = self._heard_nothing and now_s - self._full_sweep_s >= _SEARCH_SOON_S
        if not self._site or not site_mhz or lost:
            # The order is descending, so that the slow, passive 5 GHz channels are done first.
            return sorted(other_mhz, reverse=True) + sorted(site_mhz, reverse=True)
        self._unsearched_mhz &= other_mhz
        soon = self._ap_vanished or len(self._freq_mhz) < len(self._site)
        due = now_s - self._searched_s >= (_SEARCH_SOON_S if soon else SEARCH_EVERY_S)
        if due and not self._unsearched_mhz:
            self._unsearched_mhz, self._searched_s = other_mhz, now_s
            self._ap_vanished = False
        return sorted(self._unsearched_mhz)[:_EXTRA_CHANNELS] + sorted(site_mhz)

    def observe(
        self,
        heard: Sequence[Bss],
        covered_mhz: AbstractSet[int],
        usable_mhz: AbstractSet[int],
        now_s: float,
    ) -> str:
        """Updates the plan from a finished scan, and returns that scan's kind."""
        if not self._site:
            self._freq_mhz = {bss.bssid: bss.freq_mhz for bss in heard}  # to scan these last
            return FULL if covered_mhz >= usable_mhz else PARTIAL
        # Channels count once requested, so that one which the card refuses cannot stall a search.
        if usable_mhz <= set(self._asked_mhz):
            self._searched_s = self._full_sweep_s = now_s
        if self._unsearched_mhz:
            self._unsearched_mhz -= set(self._asked_mhz)
            self._searched_s = now_s
        self._misses = {address: misses + 1 for address, misses in self._misses.items()}
        for bss in heard:
            self._freq_mhz[bss.bssid] = bss.freq_mhz
            self._misses.pop(bss.bssid, None)
            if bss.rss_dbm >= _LOUD_DBM:
                self._misses[bss.bssid] = 0
        self._ap_vanished = self._ap_vanished or _MISSES in self._misses.values()
        self._heard_nothing = not heard
        needed_mhz = set(self._freq_mhz.values()) or usable_mhz
        return FULL if covered_mhz >= needed_mhz else PARTIAL
