"""In the guest: does the jobs that the host leaves in a shared folder, in their order."""

import itertools
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from tests.jetson.lab.medium import Medium


def answer(path, result):
    path.with_suffix(".part").write_text(json.dumps(result))
    path.with_suffix(".part").rename(path.with_suffix(".done"))


def main(folder):
    medium, processes = Medium(), {}
    for index in itertools.count():
        path = folder / f"{index}.job"
        while not path.exists():
            time.sleep(0.1)
        job = json.loads(path.read_text())
        if "command" in job:
            with open(f"{folder}/{index}.out", "w") as out, open(
                f"{folder}/{index}.err", "w"
            ) as err:
                processes[index] = subprocess.Popen(
                    job["command"], stdout=out, stderr=err, start_new_session=True
                )
            threading.Thread(target=lambda p=path, i=index: answer(p, processes[i].wait())).start()
            continue
        if "stop" in job and processes[job["stop"]].poll() is None:
            os.killpg(processes[job["stop"]].pid, job["signal"])
        medium.aps = job.get("aps", medium.aps)
        answer(path, dict(medium.widths_mhz))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
