"""Lays out a Buildozer project: the runtime, the bridge, the shim, the service and the app."""

import argparse
import shutil
import sys
from pathlib import Path

import edge

_HERE = Path(__file__).resolve().parent
_ENTRY_POINTS = {
    "main.py": "from android_bridge.app.launch import run_on_phone\n\nrun_on_phone()\n",
    "wifiloc_service.py": "from android_bridge.service import main\n\nmain()\n",
}


def stage(folder: Path) -> None:
    """Copies wifiloc's packages into `folder`. Existing entry points and specs are kept."""
    unwanted = shutil.ignore_patterns("__pycache__", "java", "*.spec")
    sources = [Path(edge.__file__).resolve().parent, _HERE, _HERE / "java"]
    folder = folder.resolve()
    if folder == _HERE.parent or any(folder.is_relative_to(source) for source in sources):
        raise OSError(f"{folder}: is wifiloc's own source; choose another folder")
    for source in sources:
        shutil.copytree(source, folder / source.name, ignore=unwanted, dirs_exist_ok=True)
    files = {**_ENTRY_POINTS, "buildozer.spec": (_HERE / "app" / "buildozer.spec").read_text()}
    for name, text in files.items():
        if not (folder / name).exists():
            (folder / name).write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m android_bridge.stage", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, or your own app's")
    try:
        stage(parser.parse_args().folder)
    except OSError as error:
        print(error, file=sys.stderr)
        raise SystemExit(2) from None
