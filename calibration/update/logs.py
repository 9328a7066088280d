"""Reads an update's logs: labelled ones as a survey, and all of them as stretches of scans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from calibration.evaluation.scores import sequence_events
from calibration.survey.model import Survey
from calibration.survey.read import read_survey
from calibration.survey.tables import TableReader
from edge.bundle.archive import Bundle
from edge.constants import FORGET_S
from edge.errors import InputError
from edge.fix import OK, Fix
from edge.health.runs import MAX_RUN_SCANS, Run
from edge.report_text import shortened
from edge.scan import Event, Scan, ap_key


@dataclass(frozen=True)
class Logs:
    unlabelled: list[Run]  # with no fixes yet
    labelled: list[Run]  # with no path, and with their labels as fixes
    survey: Survey | None  # the labelled logs, on the bundle's floors
    freq_mhz: dict[str, float]  # by `ap_key`


def read_logs(
    bundle: Bundle, paths: Sequence[str], scale_m: float = 1.0, reader: TableReader | None = None
) -> Logs:
    """A file that has any position counts as labelled."""
    reader = reader or TableReader()
    runs, labelled, freq_mhz = list[Run](), list[Path](), dict[str, float]()
    for path in paths:
        tables = [one for _, one in reader.read(Path(path)) if len(one[1])]
        for aps, _, readings, _ in tables:
            known_mhz = readings.groupby("ap")["freq_mhz"].last().dropna()
            freq_mhz |= {ap_key(aps[ap]): known_mhz[ap] for ap in known_mhz.index}
        if any(scans["x_m"].notna().any() for _, scans, _, _ in tables):
            labelled.append(Path(path))
            continue
        for aps, scans, readings, motion in tables:
            runs += _stretches(path, Survey(aps, (), scans, readings, motion=motion))
    reader.check_chosen()
    if not labelled:
        if not runs:
            raise InputError(f"{shortened(paths)}: has no Wi-Fi scans")
        return Logs(runs, [], None, freq_mhz)
    survey = read_survey(labelled, scale_m, reader, frame=bundle.georeference)
    survey = _on_site_floors(survey, bundle, shortened(labelled))
    return Logs(runs, list(_labelled_runs(survey, bundle)), survey, freq_mhz)


def labelled_survey(logs: Logs, runs: Sequence[Run]) -> Survey | None:
    """The labelled scans that are among these runs."""
    if logs.survey is None:
        return None
    wanted = {(run.name, fix.time_s) for run in runs if not run.path for fix in run.fixes}
    keys = zip(logs.survey.scans["sequence"].astype(str), logs.survey.scans["time_s"], strict=True)
    keep = np.array([key in wanted for key in keys])
    return logs.survey.select(keep) if keep.any() else None


def _stretches(path: str, survey: Survey) -> Iterator[Run]:
    """Split at runs and at long silences."""
    for sequence, events in sequence_events(survey):
        piece: list[Event] = []
        scans, last_s = 0, 0.0
        for event in events:
            if isinstance(event, Scan):
                if scans >= MAX_RUN_SCANS or (scans and event.time_s - last_s > FORGET_S):
                    yield Run(path, str(sequence), piece, [])
                    piece, scans = [], 0
                scans, last_s = scans + 1, event.time_s
            piece.append(event)
        yield Run(path, str(sequence), piece, [])


def _on_site_floors(survey: Survey, bundle: Bundle, source: str) -> Survey:
    if survey.georeference and not bundle.georeference:
        raise InputError(f"{source}: is in degrees, but the site's survey was not")
    found = [bundle.find_floor(floor) for floor in survey.floors]
    if None in found:
        raise InputError(
            f"{source}: {survey.floors[found.index(None)]} is not one of the site's floors "
            f"({shortened(bundle.floors, separator='; ')}); a new floor needs `wifiloc train`"
        )
    scans = survey.scans.assign(floor=np.array(found)[survey.scans["floor"]])
    return replace(survey, floors=tuple(bundle.floors), scans=scans)


def _labelled_runs(survey: Survey, bundle: Bundle) -> Iterator[Run]:
    labels = zip(survey.scans["floor"], survey.xy_m.tolist(), strict=True)
    for run in _stretches("", survey):
        for scan, (floor, (x_m, y_m)) in zip(run.scans, labels, strict=False):
            fix = Fix(scan.time_s, OK, None, x_m, y_m, (0.0, 0.0, 0.0), *bundle.floors[floor])
            run.fixes.append(fix._replace(aps=len(bundle.aps)))
        yield run
