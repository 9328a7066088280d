"""The phone's Python and the tools that package it, installed once into .tools/."""

import hashlib
import shutil
import subprocess
import sys

from tests.android_bridge.published import ORT_VERSION
from tests.support import need
from tests.trained import ROOT

BUILDOZER = "buildozer==1.6.0"
# The release that buildozer.spec pins by its commit.
PYTHON_FOR_ANDROID = "python-for-android==2026.5.9"
# What that release builds for the phone.
PHONE_VERSIONS = {"python": "3.14", "numpy": "2.3", "pyjnius": "1.7"}


def _installed(name, *commands):
    """The environment's folder. `{}` stands for it in the commands, and new commands rebuild it."""
    folder = ROOT / ".tools" / name
    stamp = folder / f".installed-{hashlib.sha256(repr(commands).encode()).hexdigest()[:16]}"
    if not stamp.exists():
        need(shutil.which(commands[0][0]), f"{commands[0][0]}, to install {name}")
        shutil.rmtree(folder, ignore_errors=True)
        for command in commands:
            arguments = [argument.format(folder) for argument in command]
            done = subprocess.run(arguments, capture_output=True, text=True)
            need(done.returncode == 0, f"{name}, which could not be installed: {done.stderr}")
        stamp.touch()
    return folder


def phone_python():
    """With ONNX Runtime's library but not its Python package, as in the APK, and with a JVM."""
    packages = [f"{name}={version}" for name, version in PHONE_VERSIONS.items()]
    packages.append(f"onnxruntime-cpp={ORT_VERSION}=*cpu")
    create = ["micromamba", "create", "-qy", "-p", "{}", "-c", "conda-forge"]
    return _installed("phone-python", [*create, *packages])


def buildozer():
    return _installed(
        "buildozer",
        [sys.executable, "-m", "venv", "{}"],
        ["{}/bin/pip", "install", "-q", BUILDOZER, PYTHON_FOR_ANDROID],
    )
