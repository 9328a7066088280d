"""Keeps each finished measurement, so that a run can resume. Delete the folder to redo it."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edge.files import replacing

FOLDER = Path(os.environ.get("WIFILOC_RESULTS", "build/benchmarks"))


def kept(name: str, measure: Callable[..., Any], *arguments: Any) -> Any:
    """What `measure` returned under this name, after a round trip through JSON."""
    path = FOLDER / f"{name}.json"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        content = json.dumps(measure(*arguments)).encode()
        with replacing(str(path)) as stream:
            stream.write(content)
    return json.loads(path.read_text())
