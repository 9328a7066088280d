"""Regenerates the figures in docs/results.md and the README, each between its two marker comments.

python -m benchmarks.run [SECTION...]
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from benchmarks import (
    gtcn_paper,
    headline,
    health,
    heterognn_paper,
    integrity,
    mechanisms,
    motion,
    parts,
    release,
    track,
    training,
    unsurveyed,
    updating,
    users,
    zones,
)
from benchmarks.baselines.table import baselines, losses
from benchmarks.sites import DATA, MALL, ROOMS, DataSet
from benchmarks.store import kept
from edge.device_facts import device_facts

_PAGES = Path("docs/results.md"), Path("README.md")


def _printed(module: str, *arguments: object) -> str:
    return f"```\n{_kept_output(module, *arguments)}```"


def _kept_output(module: str, *arguments: object) -> str:
    """Runs it in a process of its own, so that PyTorch does not add to its memory."""
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    name = "-".join([module, *(Path(str(argument)).stem for argument in arguments[:2])])
    return str(kept(name, _output, command))


def _output(command: list[str]) -> str:
    # A missed aim exits with 1 too, but its figures must still be published.
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    if not text:
        raise SystemExit(f"no figures came from {' '.join(command[1:])}")
    return text


def _loop(measure: str, site: DataSet = ROOMS[1], walks: Sequence[Path] = ()) -> str:
    return _printed("loop", measure, site.bundle_path(), *walks)


def _bench() -> str:
    """The report for the bundle that the README trains, under the name that it has there."""
    with tempfile.TemporaryDirectory() as folder:
        bundle = shutil.copy(ROOMS[1].bundle_path(), Path(folder, "office.wifiloc"))
        report = kept("bench", _output, [sys.executable, "-m", "wifiloc", "bench", str(bundle)])
    return f"```\n{report}```"


SECTIONS: dict[str, Callable[[], str]] = {
    "hardware": lambda: "{model}, {cores} cores, Python {python}.".format(**device_facts()),
    "users": users.users,
    "ranging": headline.ranging,
    "rssi": headline.rssi,
    "baselines": baselines,
    "parts": parts.parts,
    "mechanisms": mechanisms.mechanisms,
    "losses": losses,
    "lost": integrity.lost,
    "motion": motion.motion,
    "field": headline.field,
    "few-aps": headline.few_aps,
    "moving": headline.moving,
    "health": health.health,
    "updating": updating.updating,
    "track": track.track_tables,
    "zones": zones.zones,
    "unsurveyed": unsurveyed.unsurveyed,
    "quantization": headline.quantization,
    "variants": gtcn_paper.variants,
    "ap-counts": gtcn_paper.ap_counts,
    "cdfs": gtcn_paper.error_cdfs,
    "floors": heterognn_paper.floors,
    "sweeps": heterognn_paper.sweeps,
    "airwaves": heterognn_paper.airwaves,
    "growth": heterognn_paper.growth,
    "release": release.release,
    "training": training.training,
    "bench": _bench,
    "speed": lambda: _printed("speed"),
    "latency": lambda: _loop("latency"),
    "latency-mall": lambda: _loop("latency", MALL),
    "costliest": lambda: _loop("costliest", MALL),
    "tight": lambda: _loop("tight", MALL, MALL.test_files),
    "busy": lambda: _loop("busy", MALL, MALL.test_files),
    "memory": lambda: _loop("memory"),
    "bridge": lambda: _printed("bridge"),
    "undo": lambda: _printed("undo"),
    "reading": lambda: _printed("reading"),
    "interfaces": lambda: _kept_output("interfaces").strip(),
}


def _rewrite(page: Path, section: str, text: str) -> None:
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    marked = re.compile(f"{start}.*{end}", re.DOTALL)
    page.write_text(marked.sub(lambda _: f"{start}\n{text}\n{end}", page.read_text()))


def main(names: list[str]) -> None:
    if not (DATA / "rtt-rooms").is_dir():
        raise SystemExit("set WIFILOC_DATA to the folder of public data; see docs/results.md")
    if not set(names) <= set(SECTIONS):
        raise SystemExit(f"the sections are: {' '.join(SECTIONS)}")
    torch.set_num_threads(1)
    for name in names or SECTIONS:
        with threadpool_limits(1):
            text = SECTIONS[name]()
        print(text, end="\n\n")
        for page in _PAGES:
            _rewrite(page, name, text)


if __name__ == "__main__":
    main(sys.argv[1:])
