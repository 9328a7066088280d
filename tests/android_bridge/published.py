"""Declarations that others publish, fetched once into .tools/."""

import functools
import tarfile

from tests.fetching import CONDA_CREATE, fetched

ANDROID_TYPES = "@nativescript/types-android@9.1.1"
ORT_VERSION = "1.24.2"  # as in buildozer.spec


@functools.lru_cache(maxsize=None)
def android_declarations():
    pack = ["npm", "pack", "--pack-destination", "{}", ANDROID_TYPES]
    folder = fetched("android-api", ["mkdir", "{}"], pack)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        member = "package/lib/android/android-platform-21-37-merged.d.ts"
        return archive.extractfile(member).read().decode()


def ort_headers():
    create = [*CONDA_CREATE, "--no-deps", f"onnxruntime-cpp={ORT_VERSION}=*cpu"]
    return fetched("onnxruntime-headers", create) / "include/onnxruntime/core"
