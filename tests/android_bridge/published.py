"""Declarations that others publish, fetched once into .tools/."""

import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests.support import need
from tests.trained import ROOT

ANDROID_TYPES = "@nativescript/types-android@9.1.1"
ORT_VERSION = "1.24.2"  # as in buildozer.spec


def _cached(name, tool, arguments, pick):
    path = ROOT / ".tools" / name
    if not path.exists():
        need(shutil.which(tool), f"{tool}, to fetch {name}")
        path.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            command = [tool, *(argument.format(folder) for argument in arguments)]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            need(done.returncode == 0, f"{name}, which {tool} could not fetch: {done.stderr}")
            pick(Path(folder)).rename(path)
    return path


def android_declarations():
    def pick(folder):
        with tarfile.open(next(folder.glob("*.tgz"))) as archive:
            member = "package/lib/android/android-platform-21-37-merged.d.ts"
            (folder / "api").write_bytes(archive.extractfile(member).read())
        return folder / "api"

    return _cached("android-api-9.1.1.d.ts", "npm", ["pack", ANDROID_TYPES], pick).read_text()


def ort_headers():
    arguments = ["create", "-qy", "-p", "{}/env", "-c", "conda-forge", "--no-deps"]
    return _cached(
        f"onnxruntime-{ORT_VERSION}-include",
        "micromamba",
        [*arguments, f"onnxruntime-cpp={ORT_VERSION}=*cpu"],
        lambda folder: folder / "env/include/onnxruntime/core",
    )
