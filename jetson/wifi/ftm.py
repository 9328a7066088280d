"""FTM requests and results, as nl80211's peer measurements spell them."""

import math
from typing import Iterator, NamedTuple, Optional, Sequence

from edge.scan import MAX_RSS_DBM, MIN_RSS_DBM, Reading
from jetson.wifi.bss import Channel, address_text
from jetson.wifi.netlink import Attributes, attribute, inside, members, nest, number, packed

METRES_PER_PS = 299792458e-12 / 2  # there and back

_MEASUREMENTS, _MAX_PEERS, _CAPABILITIES, _PEERS = 273, 1, 4, 5
_ADDRESS, _CHANNEL, _REQUEST, _RESPONSE = 1, 2, 3, 4
_FREQ, _WIDTH, _CENTRE = 38, 159, 160
_DATA = _FTM = _ASAP = 1
_PREAMBLE, _FRAMES = 2, 6
_CAN_PREAMBLES, _CAN_WIDTHS, _CAN_FRAMES = 5, 6, 8
_STATUS, _HOST_TIME_NS = 2, 3
_FAILED, _RSS, _RTT_PS, _RTT_VARIANCE, _DISTANCE_MM, _DISTANCE_VARIANCE = 1, 9, 13, 14, 16, 17
_LEGACY, _HT, _VHT = 0, 1, 2
# Width in MHz, nl80211's code for it, and the preamble that goes with it; the best first.
_FORMATS = [(160, 5, _VHT), (80, 3, _VHT), (40, 2, _HT), (20, 1, _HT), (20, 0, _LEGACY)]
_FRAMES_PER_BURST = 8


class Peer(NamedTuple):
    bssid: str
    channel: Channel


class Initiator(NamedTuple):
    """How a card can range."""

    max_peers: int
    formats: Sequence[Sequence[int]]
    asap: bool
    frames: int

    @property
    def widths_mhz(self) -> Sequence[int]:
        return sorted({width_mhz for width_mhz, _, _ in self.formats})


def read_initiator(wiphy: Attributes) -> Optional[Initiator]:
    max_peers = number(inside(wiphy, _MEASUREMENTS), _MAX_PEERS)
    can = inside(wiphy, _MEASUREMENTS, _CAPABILITIES, _FTM)
    widths, preambles = number(can, _CAN_WIDTHS) or 0, number(can, _CAN_PREAMBLES) or 0
    formats = [entry for entry in _FORMATS if widths >> entry[1] & preambles >> entry[2] & 1]
    if not max_peers or not formats:
        return None
    frames = min(_FRAMES_PER_BURST, number(can, _CAN_FRAMES) or _FRAMES_PER_BURST)
    return Initiator(max_peers, formats, _ASAP in can, frames)


def request(initiator: Initiator, peers: Sequence[Peer]) -> bytes:
    entries = []
    for index, (bssid, (freq_mhz, width_mhz, centre_mhz)) in enumerate(peers, 1):
        _, width, preamble = next(entry for entry in initiator.formats if entry[0] == width_mhz)
        channel = packed(_FREQ, freq_mhz), packed(_WIDTH, width), packed(_CENTRE, centre_mhz)
        burst = packed(_PREAMBLE, preamble) + packed(_FRAMES, initiator.frames, "B")
        burst += attribute(_ASAP) if initiator.asap else b""
        address = attribute(_ADDRESS, bytes.fromhex(bssid.replace(":", "")))
        wanted = nest(_REQUEST, nest(_DATA, nest(_FTM, burst)))
        entries.append(nest(index, address, nest(_CHANNEL, *channel), wanted))
    return nest(_MEASUREMENTS, nest(_PEERS, *entries))


def results(message: Attributes, asked_s: float, now_s: float) -> Iterator[Reading]:
    """A reading for each peer that the message names; one that failed has no measurement."""
    for peer in members(inside(message, _MEASUREMENTS), _PEERS):
        bssid, response = address_text(peer.get(_ADDRESS, b"")), inside(peer, _RESPONSE)
        time_s = (number(response, _HOST_TIME_NS, "Q") or 0) / 1e9
        time_s = time_s if asked_s <= time_s <= now_s else now_s
        ftm = inside(response, _DATA, _FTM)
        # Intel's cards give only the time. It is negative when an uncalibrated peer is near.
        if _RTT_PS in ftm:
            unit_m, mean, variance = METRES_PER_PS, _RTT_PS, _RTT_VARIANCE
        else:
            unit_m, mean, variance = 1e-3, _DISTANCE_MM, _DISTANCE_VARIANCE
        units, units2 = number(ftm, mean, "q"), number(ftm, variance, "Q")
        if number(response, _STATUS) != 0 or _FAILED in ftm or units is None:
            yield Reading(time_s, bssid)
            continue
        level = number(ftm, _RSS, "i") or 0
        rss_dbm = float(level) if MIN_RSS_DBM < level < MAX_RSS_DBM else None
        std_m = math.sqrt(units2) * unit_m if units2 else None
        yield Reading(time_s, bssid, rss_dbm, units * unit_m, std_m)
