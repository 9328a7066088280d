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
        documentable = isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef))
        if documentable and ast.get_docstring(node):
            del node.body[0]
    return ast.dump(tree)


def trained_folder():
    parent = ROOT / "build" / "trained" / f"seed-{SEED}"
    if sys.version_info < (3, 11):  # it cannot even parse the source, so it takes what is there
        (folder,) = parent.iterdir()
        return folder
    sources = [p for name in ("edge", "calibration", "export") for p in (ROOT / name).rglob("*.py")]
    own = [ROOT / name for name in ("tests/training.py", "tests/yard.py", "benchmarks/office.py")]
    code = "".join(code_of(path.read_bytes()) for path in [*own, *sorted(sources)])
    folder = parent / hashlib.sha256(code.encode()).hexdigest()[:16]
    if not folder.exists():
        from tests.training import train_all

        shutil.rmtree(str(folder.parent), ignore_errors=True)
        unfinished = folder.with_name("unfinished")
        unfinished.mkdir(parents=True)
        train_all(unfinished)
        unfinished.rename(folder)
    return folder


if __name__ == "__main__":
    print(trained_folder())
