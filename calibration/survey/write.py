"""Writes a survey as a scan log, which a device can replay."""

import csv
import gzip
import io
import math
from contextlib import nullcontext

from calibration.survey.model import Survey
from edge.files import replacing
from edge.logs.reader import COLUMNS, log_rows


def write_scan_log(survey: Survey, path: str) -> None:
    """Each sequence becomes a run, so that a replay resets where `evaluate` does."""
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
                "run": row.sequence,
                "device": row.device,
                **survey.floors[row.floor]._asdict(),
            }
            if not math.isnan(row.x_m):
                labels.update(x_m=round(row.x_m, 6), y_m=round(row.y_m, 6))
            writer.writerows(log_rows(scan, number, labels))
        text.detach()
