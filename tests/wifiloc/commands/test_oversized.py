"""Bundles, profiles and AP files past a limit get one line, within 1 GB and 5 s of processor."""

import gzip
import hashlib
import io
import json
import os
import resource
import struct
import subprocess
import zipfile

import numpy as np
import pytest

from edge.bundle.archive import load_bundle, save_bundle
from edge.errors import InputError
from tests.support import WIFILOC
from tests.trained import ROOT

pytestmark = pytest.mark.slow

SITE = ROOT / "tests/released/7fd65a4/simulated.wifiloc"
WALK = SITE.with_name("simulated_walk.csv")
MIB = 2**20


def refusal(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    # Each BLAS thread reserves address space, so the cap would otherwise depend on the cores.
    env = dict(os.environ, OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    command = [*WIFILOC, *map(str, arguments)]
    done = subprocess.run(
        command, preexec_fn=cap, env=env, cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    return done.stderr


def with_manifest(path, text):
    archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    archive.writestr("manifest.json", text)
    archive.writestr("manifest.sha256", hashlib.sha256(text).hexdigest())
    return archive


def zeros(path, mib, claimed=None, method=zipfile.ZIP_DEFLATED):
    manifest = dict(load_bundle(str(SITE)).manifest, checksums={"zeros": ""})
    with with_manifest(path, json.dumps(manifest).encode()) as archive:
        archive.compression = method
        with archive.open("zeros", "w") as stream:
            stream.writelines([bytes(MIB)] * mib)
    if claimed:
        claim(path, claimed)


def claim(path, size):
    """Changes the last entry's unpacked size in the zip directory."""
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, size)
    path.write_bytes(content)


def entries(path, count):
    with zipfile.ZipFile(path, "w") as archive:
        for at in range(count):
            archive.writestr(str(at), b"")


def array_claiming(path, shape, values=b"", kind="<f8"):
    bundle, header = load_bundle(str(SITE)), io.BytesIO()
    fields = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    bundle.files["places/xy_m.npy"] = header.getvalue() + values
    save_bundle(bundle, str(path))


BUNDLES = {
    "understated": (lambda path: zeros(path, 1100, claimed=500 * MIB), "damaged"),
    "bzip2": (lambda path: zeros(path, 1, method=zipfile.ZIP_BZIP2), "damaged"),
    "too large": (lambda path: (zeros(path, 1), claim(path, 513 * MIB)), "512 MiB"),
    "entries": (lambda path: entries(path, 10_001), "10,000 entries"),
    "directory": (lambda path: entries(path, 70_000), "10,000 entries, or"),
    "long manifest": (lambda path: with_manifest(path, b" " * 17 * MIB).close(), "16 MiB"),
    "lists": (lambda path: with_manifest(path, b"[[[]]]," * 2 * MIB).close(), "lists or objects"),
    "nesting": (lambda path: with_manifest(path, b"[" * 400_000).close(), "no valid manifest"),
    "huge array": (lambda path: array_claiming(path, (10**6, 10**6), bytes(8)), "not the array"),
    "empty rows": (lambda path: array_claiming(path, (10**12, 0)), "not the array"),
    "empty items": (lambda path: array_claiming(path, (10**12,), kind="|V0"), "not the array"),
    "pipe": (os.mkfifo, "plain file"),
}


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    for name, (make, _) in BUNDLES.items():
        make(folder / name)
    return folder


def commands(site, out):
    return {
        "info": [site],
        "locate": [site, "--replay", WALK],
        "bench": [site, "--replay", WALK],
        "doctor": [site],
        "calibrate": [site, WALK, "-o", out],
        "evaluate": [site, WALK],
        "export": [site, "--target", "jetson", "-o", out],
    }


@pytest.mark.parametrize("name", BUNDLES)
def test_each_kind_of_bundle(bundles, name):
    assert BUNDLES[name][1] in refusal("info", bundles / name)
    with pytest.raises(InputError, match=BUNDLES[name][1]):
        load_bundle(str(bundles / name))


@pytest.mark.parametrize("command", commands(None, None))
def test_each_command_that_opens_a_bundle(bundles, tmp_path, command):
    arguments = commands(bundles / "understated", tmp_path / "out")[command]
    assert "damaged" in refusal(command, *arguments)


@pytest.fixture
def endless(tmp_path):
    """2 GiB when unpacked."""
    path = tmp_path / "endless.gz"
    path.write_bytes(gzip.compress(b"ap,x,y\n") + gzip.compress(b"1" * MIB) * 2048)
    return path


@pytest.mark.parametrize("command", ["locate", "evaluate"])
def test_a_profile(endless, command):
    assert "65,536" in refusal(command, *commands(SITE, None)[command], "--profile", endless)


def test_an_ap_file(endless, tmp_path):
    assert "AP file's limit" in refusal("train", WALK, "--aps", endless, "-o", tmp_path / "out")
