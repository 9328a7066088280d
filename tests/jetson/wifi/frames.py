"""802.11 frames as an AP would send them."""

import struct


def element(kind, *octets):
    return bytes([kind, len(octets), *octets])


def ap_elements(freq_mhz, width_mhz=20, ftm=False):
    """A wide channel has its primary at the bottom."""
    channel = (freq_mhz - (2407 if freq_mhz < 5000 else 5000)) // 5
    found = element(0, *b"a-simulated-office-network") + element(1, 0x8C)
    found += element(3, channel) if freq_mhz < 5000 else b""
    found += element(61, channel, 0b101 if width_mhz > 20 else 0, *bytes(20))
    if width_mhz >= 80:
        found += element(192, 1, channel + 6, channel + 14 if width_mhz == 160 else 0, 0, 0)
    return found + (element(127, *bytes(8), 0x40) if ftm else b"")


def beacon(bssid, elements, answering=None):
    """A probe response if it answers a station."""
    address = bytes.fromhex(bssid.replace(":", ""))
    start = b"\x50\0\0\0" + answering if answering else b"\x80\0\0\0" + b"\xff" * 6
    return start + 2 * address + bytes(10) + struct.pack("<HH", 100, 1) + elements


def radiotap(frame, rss_dbm, freq_mhz, flags=0):
    return struct.pack("<BBHIBxHHb", 0, 0, 15, 0b101010, flags, freq_mhz, 0, rss_dbm) + frame
