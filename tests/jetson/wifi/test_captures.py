import gzip
import json
import math
import struct
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.errors import InputError
from edge.scan import FULL, MAX_RSS_DBM, MIN_RSS_DBM, PARTIAL
from jetson.wifi.bss import BeaconReader
from jetson.wifi.pcap import is_capture, read_capture
from tests.jetson.wifi.fake_card import address, site_aps
from tests.jetson.wifi.frames import ap_elements, beacon, radiotap
from tests.support import ROOT, refusal, run

EPOCH_S = 1_700_000_000


def packet(bssid, rss_dbm=-50, freq_mhz=2412, flags=0):
    return radiotap(beacon(bssid, ap_elements(freq_mhz)), rss_dbm, freq_mhz, flags)


def pcap(packets, link=127):
    data = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link)
    for time_s, body in packets:
        times = divmod(round((EPOCH_S + time_s) * 1e6), 10**6)
        data += struct.pack("<IIII", *times, len(body), len(body)) + body
    return data


def pcapng(packets):
    def block(kind, body):
        size = struct.pack("<I", len(body) + -len(body) % 4 + 12)
        return struct.pack("<I", kind) + size + body + bytes(-len(body) % 4) + size

    data = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    data += block(1, struct.pack("<HHI", 127, 0, 65535))
    for time_s, body in packets:
        times = divmod(round((EPOCH_S + time_s) * 1e6), 2**32)
        data += block(6, struct.pack("<IIIII", 0, *times, len(body), len(body)) + body)
    return data


PACKETS = [
    (0.1, packet(address(0), -70)),
    (0.2, packet(address(0), -41)),
    (0.3, packet(address(1), -52, 2437)),
    (0.4, packet(address(9))),
    (1.5, packet(address(0), -43)),
]


@pytest.mark.parametrize("name", ["a.pcap", "a.pcapng", "a.pcap.gz"])
def test_a_capture_becomes_scans(tmp_path, name):
    data = (pcapng if name.endswith("ng") else pcap)(PACKETS)
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    assert is_capture(str(tmp_path / name))
    both, one = read_capture(str(tmp_path / name), site_aps(2))
    assert (both.kind, one.kind) == (FULL, PARTIAL)
    assert [(r.rss_dbm, r.freq_mhz) for r in both.readings] == [(-41, 2412), (-52, 2437)]
    assert both.time_s - EPOCH_S == pytest.approx(0.3, abs=1e-5)


def test_frames_that_would_mislead_are_passed_over():
    read = BeaconReader().read
    assert read(packet(address(0)), 1.0)[:4] == (1.0, address(0), -50, 2412)
    assert read(packet(address(0), flags=0x40), 1.0) is None  # a bad checksum
    assert read(packet(address(0), rss_dbm=0), 1.0) is None
    assert read(radiotap(beacon(address(0), ap_elements(2412)), -80, 2417), 1.0) is None
    assert read(radiotap(b"\x08" + beacon(address(0), b"")[1:], -50, 2412), 1.0) is None


def damaged(data):
    hits = st.dictionaries(st.integers(0, len(data) - 1), st.integers(0, 255), max_size=4)
    return st.builds(
        lambda hit, cut: bytes(hit.get(at, b) for at, b in enumerate(data))[: len(data) - cut],
        hits,
        st.integers(0, len(data)),
    )


@settings(max_examples=300)
@given(damaged(packet(address(0))[:60]) | st.binary(max_size=80))
def test_a_damaged_frame_gives_a_sane_reading_or_none(frame):
    bss = BeaconReader().read(frame, 1.0)
    assert bss is None or (MIN_RSS_DBM < bss.rss_dbm < MAX_RSS_DBM and len(bss.bssid) == 17)


@settings(max_examples=150)
@given(damaged(pcap(PACKETS)) | damaged(pcapng(PACKETS)))
def test_a_damaged_capture_gives_ordered_scans_or_one_refusal(tmp_path, data):
    (tmp_path / "a.pcap").write_bytes(data)
    try:
        times_s = [scan.time_s for scan in read_capture(str(tmp_path / "a.pcap"), site_aps(2))]
    except InputError as error:
        assert "a.pcap" in str(error)
    else:
        assert times_s and times_s == sorted(times_s)


def test_the_launcher_replays_a_capture_from_any_folder(tmp_path, trained, walk):
    heard = [(s.time_s, packet(r.bssid, int(r.rss_dbm))) for s in walk for r in s.readings]
    (tmp_path / "walk.pcapng").write_bytes(pcapng(heard)[:-9])
    launcher = [sys.executable, "-I", str(ROOT / "jetson" / "run_localizer.py")]
    replay = ["--replay", tmp_path / "walk.pcapng", "--fast"]
    last = json.loads(run(trained / "room.wifiloc", *replay, command=launcher).splitlines()[-1])
    assert last["status"] == "ok" and math.hypot(last["x_m"] - 18, last["y_m"] - 9) < 4


def test_useless_captures_are_refused(capsys, tmp_path, trained):
    locate = ["locate", trained / "room.wifiloc", "--replay", tmp_path / "a.pcap"]
    locate[-1].write_bytes(pcap(PACKETS, link=1))
    assert "monitor mode" in refusal(capsys, *locate)
    locate[-1].write_bytes(pcap(PACKETS))
    assert "none of its beacons" in refusal(capsys, *locate)
