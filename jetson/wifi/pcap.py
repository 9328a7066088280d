"""Turns a pcap or pcapng capture of beacons into scans."""

import collections
import contextlib
import gzip
import logging
import math
import os
import zlib
from typing import Any, Dict, Iterator, List, Sequence, Set, Tuple

from edge.errors import InputError
from edge.logs.limits import MAX_LINE_BYTES, unpacked_blocks
from edge.scan import FULL, PARTIAL, Reading, Scan
from edge.site import AccessPoint
from jetson.wifi.bss import BeaconReader
from jetson.wifi.channel_plan import site_addresses

# pcap in microseconds and in nanoseconds, each in both byte orders, and pcapng.
_MAGIC = {"a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1", "0a0d0d0a"}
_RADIOTAP = 127  # the link type
_SCAN_S = 1.0


def _open(path: str) -> Any:
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    return opener(path, "rb")


def is_capture(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with _open(path) as stream:
            return stream.read(4).hex() in _MAGIC
    except (OSError, EOFError, zlib.error):
        return False  # the scan log's reader says what is wrong


def read_capture(path: str, aps: Sequence[AccessPoint]) -> List[Scan]:
    """Makes a scan of each second of the capture, from the last beacon of each site AP."""
    with contextlib.suppress(OSError, EOFError, zlib.error):  # damage only ends the capture
        for _ in unpacked_blocks(path):  # refuses a gzip file that unpacks beyond the limit
            pass
    site_mhz = {address: ap.freq_mhz for address, ap in site_addresses(aps).items()}
    beacons = BeaconReader()
    readings: Dict[int, Dict[str, Reading]] = collections.defaultdict(dict)
    visited_mhz: Dict[int, Set[int]] = collections.defaultdict(set)
    for packet, time_s in _packets(path):
        bss = beacons.read(packet, time_s)
        if bss:
            window = math.floor(time_s / _SCAN_S)
            visited_mhz[window].add(bss.freq_mhz)
            if bss.bssid in site_mhz:
                readings[window][bss.bssid] = bss.reading()
    if not visited_mhz:
        raise InputError(f"{path}: holds no beacon with a signal level; capture in monitor mode")
    if not readings:
        raise InputError(f"{path}: none of its beacons is from an AP of this site")
    scans = []
    for window, heard in sorted(readings.items()):
        site_mhz.update((r.bssid, r.freq_mhz) for r in heard.values() if r.freq_mhz)
        # A capture does not list the channels, so one counts as covered only if it had a beacon.
        kind = FULL if set(site_mhz.values()) <= visited_mhz[window] else PARTIAL
        scans.append(Scan(max(r.time_s for r in heard.values()), kind, list(heard.values())))
    return scans


class _BoundedStream:
    """Limits the size of each read, since scapy trusts the length that a packet claims."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.exceeded = False

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_LINE_BYTES:
            self.exceeded = size > 0
            raise EOFError
        return bytes(self._stream.read(size))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _packets(path: str) -> Iterator[Tuple[bytes, float]]:
    """Yields each radiotap packet with its time, up to any damage, such as a truncated end."""
    from scapy.utils import RawPcapReader

    logging.getLogger("scapy.runtime").setLevel(logging.ERROR)
    # On damage, scapy lets through whatever its parsers raise.
    with _open(path) as stream, contextlib.suppress(Exception):
        bounded: Any = _BoundedStream(stream)
        reader: Any = RawPcapReader(bounded)
        for packet, metadata in reader:
            if not packet:  # zeros, as a power cut leaves them
                break
            if hasattr(metadata, "tsresol"):  # pcapng
                if metadata.linktype == _RADIOTAP and metadata.tshigh is not None:
                    yield packet, ((metadata.tshigh << 32) + metadata.tslow) / metadata.tsresol
            elif reader.linktype == _RADIOTAP:
                yield packet, metadata.sec + metadata.usec / (1e9 if reader.nano else 1e6)
    if bounded.exceeded:
        raise InputError(f"{path}: holds a packet over the limit of {MAX_LINE_BYTES >> 20} MiB")
