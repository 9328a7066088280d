"""Writes a survey as a scan log, which a device can replay."""

import csv
import gzip
import io
import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np

from calibration.survey.frame import points_to_degrees
from calibration.survey.model import XY, Survey
from edge.files import replacing
from edge.logs.encoding import COLUMNS, ODOMETRY, Labels, log_rows, motion_row, waypoint_cells
from edge.scan import Motion, Reading


def write_scan_log(survey: Survey, path: str) -> None:
    """Each sequence becomes a run, so that a replay resets the filter where `evaluate` does.

    A survey in degrees is written in degrees, since a log cannot hold a georeference.
    """
    renamed, decimals = {}, 6
    if survey.georeference:
        renamed, decimals = {"x_m": "longitude", "y_m": "latitude"}, 11
        survey = survey.moved(partial(points_to_degrees, frame=survey.georeference))
    with (
        replacing(path) as file,
        gzip.open(file, "wb") if path.lower().endswith(".gz") else nullcontext(file) as stream,
    ):
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        columns = COLUMNS + ODOMETRY if len(survey.motion) else COLUMNS
        writer.writerow([renamed.get(name, name) for name in columns])
        writer.writerows(
            row + [None] * (len(columns) - len(row)) for row in _rows(survey, decimals)
        )
        text.detach()


def _rows(survey: Survey, decimals: int) -> Iterator[list[object]]:
    runs, walks = _run_names(survey), dict(list(survey.waypoints.groupby("sequence")))
    bounds = np.searchsorted(survey.readings["scan"], np.arange(len(survey.scans) + 1))
    readings_xy = survey.readings[XY].to_numpy(float)

    def position(x: float, y: float) -> Labels:
        return {} if math.isnan(x) else {"x_m": round(x, decimals), "y_m": round(y, decimals)}

    ends_sequence = (survey.scans["sequence"].diff(-1) != 0).tolist()
    motion = deque[Motion]()
    labelled = zip(survey.radio_scans(), survey.scans.itertuples(), strict=True)
    for number, (scan, row) in enumerate(labelled):
        run = {"run": runs[row.sequence], "device": row.device}
        if number == 0 or ends_sequence[number - 1]:
            motion = deque(survey.motion_of(row.sequence))
            for mark in walks[row.sequence].itertuples() if row.sequence in walks else ():
                place = {**survey.floors[mark.floor]._asdict(), **position(mark.x_m, mark.y_m)}
                yield waypoint_cells(mark.time_s, run | place)
        while motion and motion[0].time_s <= scan.time_s:
            yield motion_row(motion.popleft(), run)
        own_xy = readings_xy[bounds[number] : bounds[number + 1]].tolist()
        by_time = {r.time_s: position(*xy) for r, xy in zip(scan.readings, own_xy, strict=True)}
        by_time[scan.time_s] = position(row.x_m, row.y_m)
        if scan.readings and scan.readings[-1].time_s < scan.time_s:
            # A row without a BSSID records the scan's own time.
            scan = scan._replace(readings=[*scan.readings, Reading(scan.time_s, "")])
        yield from log_rows(scan, number, run | survey.floors[row.floor]._asdict(), by_time)
        if ends_sequence[number]:
            yield from (motion_row(pose, run) for pose in motion)


def _run_names(survey: Survey) -> dict[int, str]:
    """A unique name for each sequence. It keeps any date, by which `train` tells the newest."""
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
