"""Encodes FTM requests and decodes their results, in nl80211's peer measurement messages."""

import math
from typing import Iterator, NamedTuple, Optional, Sequence

from edge.scan import MAX_RSS_DBM, MIN_RSS_DBM, Reading
from jetson.wifi.bss import Channel, address_text
from jetson.wifi.netlink import Attributes, pack_bytes, pack_int, pack_nested

_METRES_PER_PS = 299792458e-12 / 2  # of round-trip time

# From linux/nl80211.h, mostly NL80211_PMSR_*.
_MEASUREMENTS, _MAX_PEERS, _CAPABILITIES, _PEERS = 273, 1, 4, 5
_ADDRESS, _CHANNEL, _REQUEST, _RESPONSE = 1, 2, 3, 4
_FREQ, _WIDTH, _CENTRE = 38, 159, 160
_DATA = _FTM = _ASAP = 1
_PREAMBLE, _FRAMES = 2, 6
_CAN_PREAMBLES, _CAN_WIDTHS, _CAN_FRAMES = 5, 6, 8
_STATUS, _HOST_TIME_NS = 2, 3
_FAILED, _RSS, _RTT_PS, _RTT_VARIANCE, _DISTANCE_MM, _DISTANCE_VARIANCE = 1, 9, 13, 14, 16, 17
_LEGACY, _HT, _VHT = 0, 1, 2
_FRAMES_PER_BURST = 8


class FrameFormat(NamedTuple):
    """A channel width and a preamble for FTM frames."""

    width_mhz: int
    width_code: int  # enum nl80211_chan_width
    preamble: int  # enum nl80211_preamble


_FORMATS = [  # the best first
    FrameFormat(160, 5, _VHT),
    FrameFormat(80, 3, _VHT),
    FrameFormat(40, 2, _HT),
    FrameFormat(20, 1, _HT),
    FrameFormat(20, 0, _LEGACY),
]


class Peer(NamedTuple):
    """An AP to range, and the channel to range it on."""

    bssid: str
    channel: Channel


class Initiator(NamedTuple):
    """A card's FTM capabilities."""

    max_peers: int  # in one request
    formats: Sequence[FrameFormat]
    asap: bool  # it can ask a peer to start a burst at once
    frames: int  # to ask for in each burst

    @property
    def widths_mhz(self) -> Sequence[int]:
        return sorted({one.width_mhz for one in self.formats})


def read_initiator(wiphy: Attributes) -> Optional[Initiator]:
    max_peers = wiphy.nested(_MEASUREMENTS).integer(_MAX_PEERS)
    capabilities = wiphy.nested(_MEASUREMENTS).nested(_CAPABILITIES).nested(_FTM)
    widths = capabilities.integer(_CAN_WIDTHS) or 0  # both are bit masks
    preambles = capabilities.integer(_CAN_PREAMBLES) or 0
    formats = [f for f in _FORMATS if widths & 2**f.width_code and preambles & 2**f.preamble]
    if not max_peers or not formats:
        return None
    frames = min(_FRAMES_PER_BURST, capabilities.integer(_CAN_FRAMES) or _FRAMES_PER_BURST)
    return Initiator(max_peers, formats, _ASAP in capabilities, frames)


def pack_request(initiator: Initiator, peers: Sequence[Peer]) -> bytes:
    entries = []
    for index, (bssid, (freq_mhz, width_mhz, centre_mhz)) in enumerate(peers, 1):
        _, width, preamble = next(one for one in initiator.formats if one.width_mhz == width_mhz)
        channel = pack_int(_FREQ, freq_mhz), pack_int(_WIDTH, width), pack_int(_CENTRE, centre_mhz)
        burst = pack_int(_PREAMBLE, preamble) + pack_int(_FRAMES, initiator.frames, "B")
        burst += pack_bytes(_ASAP) if initiator.asap else b""
        address = pack_bytes(_ADDRESS, bytes.fromhex(bssid.replace(":", "")))
        wanted = pack_nested(_REQUEST, pack_nested(_DATA, pack_nested(_FTM, burst)))
        entries.append(pack_nested(index, address, pack_nested(_CHANNEL, *channel), wanted))
    return pack_nested(_MEASUREMENTS, pack_nested(_PEERS, *entries))


def parse_results(message: Attributes, asked_s: float, now_s: float) -> Iterator[Reading]:
    """Yields a reading for each peer in the message. A failed peer's has no range or level."""
    for peer in message.nested(_MEASUREMENTS).entries(_PEERS):
        bssid, response = address_text(peer.get(_ADDRESS, b"")), peer.nested(_RESPONSE)
        time_s = (response.integer(_HOST_TIME_NS, "Q") or 0) / 1e9
        time_s = time_s if asked_s <= time_s <= now_s else now_s
        ftm = response.nested(_DATA).nested(_FTM)
        # Intel's cards give only the round-trip time, which is negative for a near, biased peer.
        if _RTT_PS in ftm:
            unit_m, mean_key, variance_key = _METRES_PER_PS, _RTT_PS, _RTT_VARIANCE
        else:
            unit_m, mean_key, variance_key = 1e-3, _DISTANCE_MM, _DISTANCE_VARIANCE
        mean, variance = ftm.integer(mean_key, "q"), ftm.integer(variance_key, "Q")
        if response.integer(_STATUS) != 0 or _FAILED in ftm or mean is None:
            yield Reading(time_s, bssid)
            continue
        level = ftm.integer(_RSS, "i") or 0
        rss_dbm = float(level) if MIN_RSS_DBM < level < MAX_RSS_DBM else None
        std_m = math.sqrt(variance) * unit_m if variance else None
        yield Reading(time_s, bssid, rss_dbm, mean * unit_m, std_m)
