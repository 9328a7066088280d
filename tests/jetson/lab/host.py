"""What a test can do with the guest: change the air, and run commands."""

import itertools
import json
import signal
import sys
import time

import numpy as np

from tests.jetson.lab.machine import boot

PATIENCE_S = 400  # only ends a test that would otherwise hang
# The simulated site's six APs: frequency and width in MHz.
CHANNELS = [(2412, 20), (2437, 20), (2462, 20), (2412, 40), (5180, 80), (5180, 160)]


def simulated_ap(freq_mhz, rss_dbm, range_m=(), **changes):
    """Each frame and each burst draws from the lists of levels and ranges."""
    ap = {"freq_mhz": freq_mhz, "rss_dbm": list(rss_dbm), "range_m": list(range_m)}
    return {"width_mhz": 20, "advertises": False, "beacons": False, "hangs": False, **ap, **changes}


class Job:
    def __init__(self, lab, index, path):
        self._lab, self._index, self._path = lab, index, path
        self._seen = 0

    def output(self, suffix=".out"):
        path = self._path.with_suffix(suffix)
        return path.read_text() if path.exists() else ""

    def errors(self):
        return self.output(".err")

    def wait(self):
        """The exit status."""
        self._lab.await_(lambda: self.output(".done"), self)
        return json.loads(self.output(".done"))

    def stop(self, number=signal.SIGTERM):
        self._lab.submit(stop=self._index, signal=int(number)).wait()
        return self.wait()

    def until(self, wanted):
        """The next line of JSON output that is wanted. Each line is looked at once."""

        def search():
            ended = self.output(".done")
            for line in self.output().split("\n")[self._seen : -1]:
                self._seen += 1
                if wanted(json.loads(line)):
                    return json.loads(line)
            assert not ended, self.errors()

        return self._lab.await_(search, self)


class Lab:
    def __init__(self, scratch):
        from calibration.simulated_office import DemoSite

        self.site = DemoSite()  # that of the `room` bundle
        self.aps = {}
        self.folder = scratch.resolve() / "shared"  # the guest has it at the same path
        self._jobs, self._console = self.folder / "jobs", scratch / "console"
        self._jobs.mkdir(parents=True)
        self._indices, self._running = itertools.count(), []
        self._machine = boot(scratch, self.folder, self._jobs)

    def close(self):
        self._machine.kill()
        self._machine.wait()

    def await_(self, found, job):
        deadline_s = time.monotonic() + PATIENCE_S
        while True:
            result = found()
            if result:
                return result
            alive = self._machine.poll() is None and time.monotonic() < deadline_s
            assert alive, self._console.read_text()[-2000:] + job.output()[-2000:] + job.errors()
            time.sleep(0.05)

    def submit(self, **job):
        index = next(self._indices)
        path = self._jobs / f"{index}.job"
        path.with_suffix(".new").write_text(json.dumps(job))
        path.with_suffix(".new").rename(path)
        return Job(self, index, path)

    def start(self, *command):
        """As root, in the checkout, which is read-only."""
        self._running.append(self.submit(command=[str(word) for word in command]))
        return self._running[-1]

    def run(self, *command):
        """Standard output of a command that must succeed."""
        job = self.start(*command)
        assert job.wait() == 0, job.errors()
        return job.output()

    def shell(self, line):
        return self.run("sh", "-ec", line)

    def wifiloc(self, *arguments):
        return self.run(sys.executable, "-m", "wifiloc", *arguments)

    def stop_all(self):
        while self._running:
            job = self._running.pop()
            if not job.output(".done"):
                job.stop()

    def move_to(self, x_m, y_m):
        """Puts the receiver here, with the site's six APs, and no others, on the air."""
        scans = [self.site.scan(0.0, np.array([x_m, y_m], float), 1).scan for _ in range(40)]
        self.aps = {}
        for bssid, (freq_mhz, width_mhz) in zip(self.site.bssids, CHANNELS):
            readings = [r for scan in scans for r in scan.readings if r.bssid == bssid]
            levels, ranges = [r.rss_dbm for r in readings], [r.range_m for r in readings]
            if readings:
                ap = simulated_ap(freq_mhz, levels, ranges, width_mhz=width_mhz, beacons=True)
                self.aps[bssid] = dict(ap, advertises=freq_mhz != 2437)
        self.update()

    def update(self):
        """Puts `aps` on the air. Returns the width in MHz at which each AP was last ranged."""
        return self.submit(aps=self.aps).wait()
