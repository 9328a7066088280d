"""A Jetson's own software, fetched once into .tools/, and emulated boards that run it."""

import shlex
import shutil
import sys

from tests.fetching import CONDA_CREATE, fetched
from tests.support import need

QEMU = "qemu-aarch64-static"
VERSIONS = (
    "import platform, numpy, onnxruntime; "
    "print(platform.machine(), numpy.__version__, onnxruntime.__version__)"
)


def wheels(platforms, python, *requirements):
    """Packages for another machine or Python, unpacked."""
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", "{}"]
    pip += [f"--platform={name}" for name in platforms]
    pip += [f"--python-version={python}", "--only-binary=:all:", *requirements]
    return fetched("-".join([platforms[0], *requirements]).replace("==", "-"), pip)


def ubuntu_1804():
    """Python 3.6 with the versions of the packages that Ubuntu 18.04 installs."""
    pip = ["{}/bin/python", "-m", "pip", "install"]
    packages = ["setuptools==39.0.1", "wheel==0.30.0", "numpy==1.13.3"]
    return fetched(
        "ubuntu-18.04-packaging", [*CONDA_CREATE, "python=3.6", "pip"], [*pip, *packages]
    )


def nano(folder, online=4):
    return _board(folder, "cortex-a57", "0xd07", 4, online, "numpy==1.19.4", "onnxruntime==1.10.0")


def orin(folder, online=6):
    """QEMU lacks the Orin's Cortex-A78AE; the A76 has the same instructions."""
    return _board(folder, "cortex-a76", "0xd42", 6, online, "numpy==1.26.4", "onnxruntime==1.19.2")


def _board(folder, cpu, part, cores, online, *requirements):
    """A program that acts as the board's `python`. QEMU looks for files in `root` first."""
    need(shutil.which(QEMU), "Debian's qemu-user-static")
    # conda-forge has no Python 3.6 for aarch64.
    system = ["--platform", "linux-aarch64", "python=3.9", "sysroot_linux-aarch64=2.28"]
    prefix = fetched("aarch64-python-3.9", [*CONDA_CREATE, *system])
    packages = wheels(["manylinux2014_aarch64", "manylinux_2_27_aarch64"], "3.9", *requirements)

    root = folder / "root"
    cpus = root / "sys/devices/system/cpu"
    cpus.mkdir(parents=True)
    for name, count in ("possible", cores), ("present", cores), ("online", online):
        (cpus / name).write_text(f"0-{count - 1}\n")
    (cpus / "kernel_max").write_text("255\n")
    (root / "proc").mkdir()
    core = f"CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {part}\n"
    core = f"Features\t: fp asimd\n{core}CPU revision\t: 1\n\n"
    (root / "proc/cpuinfo").write_text("".join(f"processor\t: {n}\n{core}" for n in range(online)))
    for name in "lib", "lib64":
        (root / name).symlink_to(prefix / "aarch64-conda-linux-gnu/sysroot/lib64")

    # -0 makes this script sys.executable, so that the board's Python can start another.
    python = folder / "python"
    command = [QEMU, "-cpu", cpu, "-L", root, "-0", python, "-E", f"PYTHONHOME={prefix}"]
    command += ["-E", f"LD_LIBRARY_PATH={prefix}/lib", "-E", f"PYTHONPATH={packages}"]
    words = shlex.join(map(str, [*command, prefix / "bin/python3.9"]))
    python.write_text(f'#!/bin/sh\nulimit -c 0\nexec {words} "$@"\n')
    python.chmod(0o755)
    return str(python)
