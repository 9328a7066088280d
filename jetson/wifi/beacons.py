"""The RSS of beacons and probe responses, from frames with a radiotap header."""

from typing import Optional

from edge.errors import InputError
from edge.scan import MAX_RSS_DBM, MIN_RSS_DBM
from jetson.wifi.bss import Bss, address_text, own_freq_mhz

_BEACON, _PROBE_RESPONSE = b"\x80", b"\x50"
_SENDER, _BSSID, _ELEMENTS_AT = slice(10, 16), slice(16, 22), 36
_HAS_FCS, _BAD_FCS = 0x10, 0x40


class BeaconReader:
    def __init__(self) -> None:
        try:
            from scapy.layers.dot11 import RadioTap
        except ImportError:
            raise InputError("reading Wi-Fi frames needs scapy: pip install scapy") from None
        self._radiotap = RadioTap

    def read(self, packet: bytes, time_s: float) -> Optional[Bss]:
        """None for every other frame, and for a damaged one. An unknown frequency is 0."""
        size = int.from_bytes(packet[2:4], "little")
        frame = packet[size:]
        if packet[:1] != b"\0" or size < 8 or frame[:1] not in (_BEACON, _PROBE_RESPONSE):
            return None
        if len(frame) < _ELEMENTS_AT or frame[_SENDER] != frame[_BSSID]:
            return None
        try:
            # The header alone: scapy takes milliseconds over a beacon's elements.
            header = self._radiotap(packet[:size])
            flags, rss_dbm = int(header.Flags or 0), float(header.dBm_AntSignal or 0)
            freq_mhz = int(header.ChannelFrequency or 0)
        except Exception:  # scapy lets through whatever its field parsers raise
            return None
        if flags & _BAD_FCS or not MIN_RSS_DBM < rss_dbm < MAX_RSS_DBM:
            return None
        elements = frame[_ELEMENTS_AT : -4 if flags & _HAS_FCS else None]
        bss = Bss(time_s, address_text(frame[_BSSID]), rss_dbm, freq_mhz, elements)
        # Heard from the channel beside its own, an AP seems much further away than it is.
        return None if freq_mhz and own_freq_mhz(bss) not in (None, freq_mhz) else bss
