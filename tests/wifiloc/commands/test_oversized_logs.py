"""Logs, tables and captures past a limit, given to each command that reads them."""

import gzip
import os
import resource
import struct
import subprocess

import openpyxl
import pytest

from tests.support import WIFILOC
from tests.trained import ROOT

pytestmark = pytest.mark.slow

SITE = str(ROOT / "tests/released/7fd65a4/simulated.wifiloc")
LOG = b"time_s,bssid,rss_dbm,x_m,y_m\n"
TABLE = b"X,Y,WAP001\n"
PCAP = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 127)
PCAPNG = struct.pack("<IIIHHqI", 0x0A0D0D0A, 28, 0x1A2B3C4D, 1, 0, -1, 28)
DEVICE = {
    "locate": ["locate", SITE, "--fast", "--replay", "FILE"],
    "survey": ["survey", "-o", "out.csv", "--at", "1", "2", "--fast", "--replay", "FILE"],
    "calibrate": ["calibrate", SITE, "FILE", "-o", "out.json"],
}
WORKSTATION = {
    "convert": ["convert", "FILE", "-o", "out.csv"],
    "train": ["train", "FILE", "-o", "out.wifiloc"],
    "evaluate": ["evaluate", SITE, "FILE"],
}


def packed(start, piece, mebibytes):
    """Gzip members follow one another, so one is packed and then repeated."""
    return gzip.compress(start) + gzip.compress(piece * (2**20 // len(piece))) * mebibytes


def far_corner(path):
    book = openpyxl.Workbook()
    book.active.append(["X", "Y", "WAP001"])
    book.active["XFD1048576"] = 1
    book.save(path)


def huge(path):
    path.write_bytes(LOG)
    os.truncate(path, 5 * 2**30)


def content(make):
    return lambda path: path.write_bytes(make())


ALL = [*DEVICE, *WORKSTATION]
FILES = {
    "rows.csv.gz": (content(lambda: packed(LOG, b"1,a,-50,0,0\n", 300)), ALL),
    "line.csv.gz": (content(lambda: packed(LOG, b"1", 5000)), ["locate", "convert"]),
    "bomb.csv.gz": (content(lambda: packed(LOG, b" " * 999 + b"\n", 5000)), ["locate"]),
    "huge.csv": (huge, ["locate"]),
    "scan.csv.gz": (content(lambda: packed(LOG, b"1,a,-50,0,0\n", 200)), ["locate", "convert"]),
    "table.csv.gz": (content(lambda: packed(TABLE, b"0,0,-50\r", 200)), ["convert"]),
    "wide.csv": (content(lambda: b"X,Y" + b",WAP1" * 500_000 + b"\n"), ["convert"]),
    "corner.xlsx": (far_corner, ["convert"]),
    "bomb.pcap.gz": (content(lambda: packed(PCAP, b"\0", 5000)), ["locate"]),
    "packet.pcapng": (content(lambda: PCAPNG + struct.pack("<II", 6, 2**32 - 4)), ["locate"]),
}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize("name, command", [(n, c) for n in FILES for c in FILES[n][1]])
def test_refused_in_one_line_under_a_memory_cap(tmp_path, name, command):
    FILES[name][0](tmp_path / name)
    arguments = [name if word == "FILE" else word for word in {**DEVICE, **WORKSTATION}[command]]
    result = subprocess.run(
        [*WIFILOC, *arguments],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=capped,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert name in result.stderr and "limit" in result.stderr
    assert os.listdir(tmp_path) == [name]
