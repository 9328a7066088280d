"""One hearing of an AP, and what its 802.11 elements say about its channel and about FTM."""

from typing import Dict, List, NamedTuple, Optional

from edge.scan import Reading

_DS_PARAMETERS, _HT_OPERATION, _EXTENDED_CAPABILITIES, _VHT_OPERATION = 3, 61, 127, 192
_FTM_RESPONDER_BIT = 70


class Bss(NamedTuple):
    time_s: float
    bssid: str
    rss_dbm: float
    freq_mhz: int  # of the primary channel
    elements: bytes = b""

    def reading(self) -> Reading:
        return Reading(self.time_s, self.bssid, self.rss_dbm, freq_mhz=self.freq_mhz or None)


class Channel(NamedTuple):
    freq_mhz: int
    width_mhz: int
    centre_mhz: int


def address_text(raw: bytes) -> str:
    return ":".join(f"{octet:02x}" for octet in raw)


def _elements(blob: bytes) -> Dict[int, bytes]:
    found: Dict[int, bytes] = {}
    at = 0
    while at + 2 <= len(blob) and at + 2 + blob[at + 1] <= len(blob):
        found.setdefault(blob[at], blob[at + 2 : at + 2 + blob[at + 1]])
        at += 2 + blob[at + 1]
    return found


def advertises_ftm(bss: Bss) -> bool:
    capabilities = _elements(bss.elements).get(_EXTENDED_CAPABILITIES, b"")
    return bool(int.from_bytes(capabilities, "little") >> _FTM_RESPONDER_BIT & 1)


def own_freq_mhz(bss: Bss) -> Optional[int]:
    """The 2.4 GHz channel that the AP says it is on. Its frames leak into those beside it."""
    channel = _elements(bss.elements).get(_DS_PARAMETERS, b"")
    if len(channel) != 1 or not 1 <= channel[0] <= 14:
        return None
    return 2484 if channel[0] == 14 else 2407 + 5 * channel[0]


def channels(bss: Bss) -> List[Channel]:
    """Every width at which the AP can be reached, widest first."""
    elements, freq_mhz = _elements(bss.elements), bss.freq_mhz
    found = [Channel(freq_mhz, 20, freq_mhz)]
    ht, vht = elements.get(_HT_OPERATION, b""), elements.get(_VHT_OPERATION, b"")
    # Two bits say on which side the secondary channel is, and a third that it may be used.
    side = {0b101: 1, 0b111: -1}.get(ht[1] & 0b111) if len(ht) > 1 else None
    if not side:
        return found
    found.append(Channel(freq_mhz, 40, freq_mhz + 10 * side))
    if len(vht) >= 3 and vht[0] and freq_mhz > 5000:
        first_mhz, second_mhz = 5000 + 5 * vht[1], 5000 + 5 * vht[2]
        if vht[0] == 2:  # the older way to say 160 MHz, with its centre in the first field
            first_mhz, second_mhz = first_mhz + (40 if freq_mhz > first_mhz else -40), first_mhz
        if abs(first_mhz - found[-1].centre_mhz) == 20:
            found.append(Channel(freq_mhz, 80, first_mhz))
            if abs(second_mhz - first_mhz) == 40:
                found.append(Channel(freq_mhz, 160, second_mhz))
    return found[::-1]
