"""Parses what an AP broadcasts: its beacons, and the 802.11 information elements in them."""

from typing import Dict, List, NamedTuple, Optional

from edge.errors import InputError
from edge.scan import MAX_RSS_DBM, MIN_RSS_DBM, Reading

# Element IDs.
_DS_PARAMETERS, _HT_OPERATION, _EXTENDED_CAPABILITIES, _VHT_OPERATION = 3, 61, 127, 192
_FTM_RESPONDER_BIT = 70  # of the extended capabilities
_BEACON, _PROBE_RESPONSE = b"\x80", b"\x50"  # a frame's first byte
_SENDER, _BSSID, _ELEMENTS_AT = slice(10, 16), slice(16, 22), 36  # byte offsets in such a frame
_HAS_FCS, _BAD_FCS = 0x10, 0x40  # radiotap's flags for the frame's 4-byte checksum


class Bss(NamedTuple):
    """One observation of one network (basic service set), from a scan or a beacon."""

    time_s: float
    bssid: str
    rss_dbm: float
    freq_mhz: int  # of the primary channel
    elements: bytes = b""

    def reading(self) -> Reading:
        return Reading(self.time_s, self.bssid, self.rss_dbm, freq_mhz=self.freq_mhz or None)


class Channel(NamedTuple):
    """A primary channel, with the width and the centre of the band that is used around it."""

    freq_mhz: int
    width_mhz: int
    centre_mhz: int


def address_text(raw: bytes) -> str:
    return ":".join(f"{octet:02x}" for octet in raw)


def _elements(blob: bytes) -> Dict[int, bytes]:
    """The body of each element, by ID. An element is an ID byte, a length byte and a body."""
    found: Dict[int, bytes] = {}
    at = 0
    while at + 2 <= len(blob) and at + 2 + blob[at + 1] <= len(blob):
        found.setdefault(blob[at], blob[at + 2 : at + 2 + blob[at + 1]])
        at += 2 + blob[at + 1]
    return found


def advertises_ftm(bss: Bss) -> bool:
    capabilities = _elements(bss.elements).get(_EXTENDED_CAPABILITIES, b"")
    return bool(int.from_bytes(capabilities, "little") >> _FTM_RESPONDER_BIT & 1)


def _advertised_freq_mhz(bss: Bss) -> Optional[int]:
    """The frequency of the 2.4 GHz channel that the AP says it is on, if it names one."""
    channel = _elements(bss.elements).get(_DS_PARAMETERS, b"")
    if len(channel) != 1 or not 1 <= channel[0] <= 14:
        return None
    return 2484 if channel[0] == 14 else 2407 + 5 * channel[0]


def ranging_channels(bss: Bss) -> List[Channel]:
    """A channel for each width that the AP operates at, widest first."""
    elements, freq_mhz = _elements(bss.elements), bss.freq_mhz
    found = [Channel(freq_mhz, 20, freq_mhz)]
    ht, vht = elements.get(_HT_OPERATION, b""), elements.get(_VHT_OPERATION, b"")
    # Two bits say on which side the secondary channel is, and a third that it may be used.
    side = {0b101: 1, 0b111: -1}.get(ht[1] & 0b111) if len(ht) > 1 else None
    if not side:
        return found
    found.append(Channel(freq_mhz, 40, freq_mhz + 10 * side))
    if len(vht) >= 3 and vht[0] and freq_mhz > 5000:
        width_code, segment_0, segment_1 = vht[:3]
        centre_80_mhz, centre_160_mhz = 5000 + 5 * segment_0, 5000 + 5 * segment_1
        if width_code == 2:  # the older encoding of 160 MHz, whose centre is in segment 0
            centre_160_mhz = centre_80_mhz
            centre_80_mhz += 40 if freq_mhz > centre_80_mhz else -40
        if abs(centre_80_mhz - found[-1].centre_mhz) == 20:
            found.append(Channel(freq_mhz, 80, centre_80_mhz))
            if abs(centre_160_mhz - centre_80_mhz) == 40:
                found.append(Channel(freq_mhz, 160, centre_160_mhz))
    return found[::-1]


class BeaconReader:
    """Reads beacons and probe responses from packets that have a radiotap header."""

    def __init__(self) -> None:
        try:
            from scapy.layers.dot11 import RadioTap
        except ImportError:
            raise InputError("reading Wi-Fi frames needs scapy: pip install scapy") from None
        self._radiotap = RadioTap

    def read(self, packet: bytes, time_s: float) -> Optional[Bss]:
        """Returns None for other frames and for damaged ones. An unknown frequency is 0."""
        header_bytes = int.from_bytes(packet[2:4], "little")
        frame = packet[header_bytes:]
        if packet[:1] != b"\0" or header_bytes < 8 or frame[:1] not in (_BEACON, _PROBE_RESPONSE):
            return None
        if len(frame) < _ELEMENTS_AT or frame[_SENDER] != frame[_BSSID]:
            return None
        try:
            # Only the header is parsed, since scapy takes milliseconds over a beacon's elements.
            header = self._radiotap(packet[:header_bytes])
            flags, rss_dbm = int(header.Flags or 0), float(header.dBm_AntSignal or 0)
            freq_mhz = int(header.ChannelFrequency or 0)
        except Exception:  # scapy lets through whatever its field parsers raise
            return None
        if flags & _BAD_FCS or not MIN_RSS_DBM < rss_dbm < MAX_RSS_DBM:
            return None
        elements = frame[_ELEMENTS_AT : -4 if flags & _HAS_FCS else None]
        bss = Bss(time_s, address_text(frame[_BSSID]), rss_dbm, freq_mhz, elements)
        # Frames leak into adjacent channels, where they are much weaker, so those are dropped.
        return None if freq_mhz and _advertised_freq_mhz(bss) not in (None, freq_mhz) else bss
