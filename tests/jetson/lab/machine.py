"""Fetches and boots the guest. It has no network device, and can write to one folder only."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import need
from tests.trained import ROOT

HERE = Path(__file__).resolve().parent


def available():
    version = Path("/etc/debian_version")
    return version.exists() and version.read_text()[:2] == "12" and os.uname()[4] == "x86_64"


def _tools():
    digest = hashlib.sha256((HERE / "fetch.sh").read_bytes()).hexdigest()[:8]
    folder = ROOT / ".tools" / f"wifi-lab-{digest}"
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        shutil.rmtree(str(unfinished), ignore_errors=True)
        unfinished.mkdir(parents=True)
        status = subprocess.call(["bash", str(HERE / "fetch.sh")], cwd=str(unfinished))
        need(status == 0, "QEMU and a kernel for the Wi-Fi lab, which could not be fetched")
        unfinished.rename(folder)
    return folder.resolve()


def boot(scratch, shared, jobs):
    """Folders have the same paths in the guest, so this Python and this checkout run there."""
    tools = _tools()
    root = tools / "root"
    wanted = {Path(p).resolve() for p in ("/usr", sys.prefix, sys.base_prefix, ROOT, root)}
    folders = [folder for folder in sorted(wanted) if not wanted & set(folder.parents)] + [shared]

    image = scratch / "image"
    shutil.copytree(str(tools / "modules"), str(image / "modules"))
    (image / "busybox").mkdir()
    shutil.copy(str(root / "bin" / "busybox"), str(image / "busybox"))
    shutil.copy(str(HERE / "init.sh"), str(image / "init"))
    for path in image, image / "init":
        path.chmod(0o755)
    settings = {"TOOLS": root, "CHECKOUT": ROOT, "PYTHON": sys.executable, "JOBS": jobs}
    lines = [f"export {name}={shlex.quote(str(value))}\n" for name, value in settings.items()]
    (image / "settings").write_text("".join(lines))
    lines = [f"s{at} {'none' if f == shared else 'loose'} {f}\n" for at, f in enumerate(folders)]
    (image / "shares").write_text("".join(lines))
    pack = "find . | busybox/busybox cpio -o -H newc > ../initrd"
    subprocess.run(pack, shell=True, cwd=str(image), check=True, stderr=subprocess.DEVNULL)

    command = [root / "usr/bin/qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-m", 1024]
    # The guest's clock counts its instructions, so a busy host cannot make it miss a frame.
    command += ["-icount", "shift=0,sleep=on"]
    command += ["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio"]
    command += ["-L", root / "usr/share/qemu", "-L", root / "usr/share/seabios"]
    command += ["-kernel", tools / "vmlinuz", "-initrd", scratch / "initrd"]
    command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"]
    for at, folder in enumerate(folders):
        share = f"local,path={folder},mount_tag=s{at},security_model=none,multidevs=remap"
        command += ["-virtfs", share + ("" if folder == shared else ",readonly=on")]
    libraries = [root / prefix / "x86_64-linux-gnu" for prefix in ("usr/lib", "lib")]
    with (scratch / "console").open("w") as console:
        return subprocess.Popen(
            [str(word) for word in command],
            env={
                "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
                "QEMU_MODULE_DIR": str(libraries[0] / "qemu"),
            },
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=subprocess.STDOUT,
        )
