"""The largest survey that is accepted. Each limit is far above real use."""

import gzip
import zipfile
from pathlib import Path

import numpy as np

from calibration.survey.model import Survey
from edge.errors import InputError

MAX_ROWS = 20_000_000
MAX_FILE_BYTES = 4 * 2**30  # unpacked
MAX_WORKBOOK_BYTES = 2**30
MAX_APS = 20_000
MAX_FLOORS = 200
MAX_EXTENT_M = 5000.0  # of one building
_BLOCK_BYTES = 2**24


def check_file_size(path: Path) -> None:
    """Counts lines, which is some hundred times quicker than parsing them."""
    if path.suffix.lower() == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(f"{path}: unpacks to over {MAX_WORKBOOK_BYTES >> 20} MiB; use CSV")
        return
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a plain file")
    rows, size = 0, 0
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            rows, size = rows + block.count(b"\n"), size + len(block)
            if rows > MAX_ROWS or size > MAX_FILE_BYTES:
                limit = f"{MAX_ROWS:,} rows or {MAX_FILE_BYTES >> 30} GiB"
                raise InputError(f"{path}: is over the limit of {limit}")


def check_count(source: object, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{source}: has {count:,} {what}; the limit is {limit:,}")


def check_survey(survey: Survey, source: str) -> None:
    check_count(source, len(survey.aps), MAX_APS, "APs")
    check_count(source, len(survey.floors), MAX_FLOORS, "floors")
    if survey.has_positions:
        building = np.array([floor.building or "" for floor in survey.floors])[
            survey.scans["floor"]
        ]
        extent_m = max(np.ptp(survey.xy_m[building == b], axis=0).max() for b in set(building))
        if not extent_m <= MAX_EXTENT_M:
            raise InputError(
                f"{source}: a building spans {extent_m:,.0f} m, over the {MAX_EXTENT_M:g} m limit. "
                "Check --scale, and look for a mistyped position"
            )
