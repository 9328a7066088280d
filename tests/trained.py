"""Bundles trained on the simulated site, kept until the source changes.

Python 3.6 cannot train, so `python -m tests.trained` builds them for it beforehand.
"""

import hashlib
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def trained_folder():
    sources = [p for name in ("edge", "calibration", "export") for p in (ROOT / name).rglob("*.py")]
    digest = hashlib.sha256(b"".join(p.read_bytes() for p in [Path(__file__), *sorted(sources)]))
    folder = ROOT / "build" / "trained" / digest.hexdigest()[:16]
    if not folder.exists():
        shutil.rmtree(str(folder.parent), ignore_errors=True)
        unfinished = folder.with_name("unfinished")
        unfinished.mkdir(parents=True)
        _train(unfinished)
        unfinished.rename(folder)
    return folder


def _train(folder):
    from calibration.simulated_office import DemoSite, write_labelled_log
    from calibration.survey.ap_file import ApFile
    from calibration.survey.read import read_survey
    from calibration.train import Recipe
    from edge.bundle.archive import save_bundle
    from export.gate import add_variant
    from export.pipeline import train_bundle
    from export.targets import TARGETS

    for name, floors in ("room", 1), ("office", 2):
        site = DemoSite(floors)
        write_labelled_log(folder / f"{name}_survey.csv", site.survey(2.0, 12))
        write_labelled_log(folder / f"{name}_walk.csv", site.walk())
        survey = read_survey([folder / f"{name}_survey.csv"])
        bundle = train_bundle(survey, ApFile(), Recipe(updates=300), print)
        for target in TARGETS.values():
            bundle = add_variant(bundle, target)
        save_bundle(bundle, str(folder / f"{name}.wifiloc"))


if __name__ == "__main__":
    print(trained_folder())
