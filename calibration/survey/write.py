"""Writes a survey as a scan log, which a device can replay."""

import csv
import gzip
import io
import math
import re
from contextlib import nullcontext
from pathlib import Path

from calibration.survey.model import Survey
from edge.files import replacing
from edge.logs.encoding import COLUMNS, log_rows
from edge.scan import Reading


def write_scan_log(survey: Survey, path: str) -> None:
    """Each sequence becomes a run, so that a replay resets where `evaluate` does."""
    runs = _run_names(survey)
    with (
        replacing(path) as file,
        gzip.open(file, "wb") if path.lower().endswith(".gz") else nullcontext(file) as stream,
    ):
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(COLUMNS)
        labelled = zip(survey.radio_scans(), survey.scans.itertuples(), strict=True)
        for number, (scan, row) in enumerate(labelled):
            labels = {
                "run": runs[row.sequence],
                "device": row.device,
                **survey.floors[row.floor]._asdict(),
            }
            if not math.isnan(row.x_m):
                labels.update(x_m=round(row.x_m, 6), y_m=round(row.y_m, 6))
            if scan.readings and scan.readings[-1].time_s < scan.time_s:
                # A row without an AP keeps the scan's time.
                scan = scan._replace(readings=[*scan.readings, Reading(scan.time_s, "")])
            writer.writerows(log_rows(scan, number, labels))
        text.detach()


def _run_names(survey: Survey) -> dict[int, str]:
    """A different name for each sequence. Dates stay: `train` tells the newest run by them."""
    names = {}
    for row in survey.scans.drop_duplicates("sequence").itertuples():
        file_date = re.search(r"\d{8}T\d{6}Z", Path(row.file).name)
        name = row.own_run
        if file_date and not re.search(r"\d{8}", name):
            name = f"{file_date[0]} {name}".strip()
        names[row.sequence] = name or str(row.sequence)
    if len(set(names.values())) < len(names):
        return {sequence: f"{sequence}/{name}" for sequence, name in names.items()}
    return names
