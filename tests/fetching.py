"""Others' software that tests need, fetched once into .tools/."""

import fcntl
import hashlib
import shutil
import subprocess

from tests.support import need
from tests.trained import ROOT

CONDA_CREATE = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", "{}"]


def fetched(name, *commands):
    """The folder that these commands fill. `{}` stands for it, and other commands fill it anew."""
    folder = ROOT / ".tools" / name
    stamp = folder / f".fetched-{hashlib.sha256(repr(commands).encode()).hexdigest()[:16]}"
    folder.parent.mkdir(exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            for tool in (command[0] for command in commands if "{}" not in command[0]):
                need(shutil.which(tool), f"{tool}, to fetch {name}")
            shutil.rmtree(folder, ignore_errors=True)
            for command in commands:
                words = [word.replace("{}", str(folder)) for word in command]
                done = subprocess.run(words, capture_output=True, text=True)
                need(done.returncode == 0, f"{name}, which could not be fetched: {done.stderr}")
            stamp.touch()
    return folder
