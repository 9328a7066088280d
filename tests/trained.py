"""Bundles trained on the simulated site, kept until the code changes.

Python 3.6 cannot train, so `python -m tests.trained` builds them for it beforehand.
Training differs a little between machines, so no test may depend on its seed.
"""

import ast
import hashlib
import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SEED = int(os.environ.get("WIFILOC_TEST_SEED", 0))


def code_of(source):
    """Without its comments, docstrings and layout, which cannot change what is trained."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return ast.dump(tree)


def trained_folder():
    parent = ROOT / "build" / "trained" / f"seed-{SEED}"
    if sys.version_info < (3, 11):  # it cannot even parse the source, so it takes what is there
        (folder,) = parent.iterdir()
        return folder
    sources = [p for name in ("edge", "calibration", "export") for p in (ROOT / name).rglob("*.py")]
    own = [Path(__file__), ROOT / "tests/yard.py", ROOT / "benchmarks/office.py"]
    code = "".join(code_of(path.read_bytes()) for path in [*own, *sorted(sources)])
    folder = parent / hashlib.sha256(code.encode()).hexdigest()[:16]
    if not folder.exists():
        shutil.rmtree(str(folder.parent), ignore_errors=True)
        unfinished = folder.with_name("unfinished")
        unfinished.mkdir(parents=True)
        _train(unfinished)
        unfinished.rename(folder)
    return folder


def _train(folder):
    from benchmarks.office import write_ap_file
    from calibration.simulated_office import DemoSite, write_labelled_log
    from calibration.survey.ap_file import ApFile, read_ap_file, read_aps_alone
    from calibration.survey.read import read_survey
    from calibration.train import Recipe
    from calibration.unsurveyed import Unsurveyed
    from edge.bundle.archive import save_bundle
    from export.gate import add_variant
    from export.pipeline import train_from_aps, train_site
    from export.targets import TARGETS
    from tests import yard

    for name, floors in ("room", 1), ("office", 2):
        site = DemoSite(floors)
        write_labelled_log(folder / f"{name}_survey.csv", site.survey(2.0, 12))
        write_labelled_log(folder / f"{name}_walk.csv", site.walk())
        survey = read_survey([folder / f"{name}_survey.csv"])
        bundle = train_site(survey, ApFile(), Recipe(SEED, 300), print).bundle
        for target in TARGETS.values():
            bundle = add_variant(bundle, target)
        save_bundle(bundle, str(folder / f"{name}.wifiloc"))
    bundle = train_site(
        read_survey([folder / "room_survey.csv"]), ApFile(), Recipe(SEED, 5), print
    ).bundle
    save_bundle(bundle, str(folder / "untrained.wifiloc"))

    write_ap_file(folder / "room_aps.csv", DemoSite())
    aps, ap_file = read_aps_alone(folder / "room_aps.csv", 1.0, print)
    site = Unsurveyed(aps, ap_file, "room_aps.csv", SEED, print)
    bundle = train_from_aps(site, Recipe(SEED, 200), print, None)
    save_bundle(bundle, str(folder / "unsurveyed.wifiloc"))

    yard.write_survey(folder / "yard_survey.csv", folder / "yard_aps.csv")
    survey = read_survey([folder / "yard_survey.csv"])
    ap_file = read_ap_file(folder / "yard_aps.csv", survey, 1.0)
    save_bundle(
        train_site(survey, ap_file, Recipe(SEED, 300), print).bundle, str(folder / "yard.wifiloc")
    )


if __name__ == "__main__":
    print(trained_folder())
