"""Reads an update's logs: labelled ones as a survey, and all of them as stretches of scans."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibration.cleaning.clean import MIN_PLACES
from calibration.evaluation.scores import sequence_events
from calibration.survey.log import Tables
from calibration.survey.model import Survey, floor_order, scan_places
from calibration.survey.read import read_survey
from calibration.survey.tables import TableReader
from edge.bundle.archive import Bundle
from edge.errors import InputError, NoScansError
from edge.evidence.runs import Run, Skipped, Splitter, labelled_fix
from edge.report_text import shortened
from edge.site import Floor
from maintenance.extent import Extent


def read_logs(
    bundle: Bundle,
    paths: Sequence[str],
    scale_m: float = 1.0,
    reader: TableReader | None = None,
    dropped: Sequence[str] = (),
) -> tuple[list[Run], Extent]:
    """A file that has any position counts as labelled. `dropped` names floors to remove.

    The runs are in the order given, and on the floors that are kept. Labelled ones have fixes.
    """
    reader, splitter, kept = reader or TableReader(), Splitter(), _kept_floors(bundle, dropped)
    runs, labelled, skipped = dict[str, list[Run]](), list[str](), Skipped()
    for path in dict.fromkeys(map(str, paths)):
        tables, runs[path] = [], []
        with skipped.if_unusable(path):
            tables = _tables(reader, path)
        if any(scans["x_m"].notna().any() for _, scans, _, _ in tables):
            labelled.append(path)
            continue
        for aps, scans, readings, motion in tables:
            survey = Survey(aps, (), scans.assign(own_run=scans["run"]), readings, motion=motion)
            runs[path] += _stretches(splitter, path, survey)
    reader.check_chosen()
    whole, floors = None, kept
    if labelled:
        whole = read_survey(list(map(Path, labelled)), scale_m, reader, frame=bundle.georeference)
        whole, floors = _on_site_floors(whole, bundle, kept, shortened(labelled))
        whole = _add_labelled(runs, labelled, splitter, whole, kept)
    skipped.note(runs, splitter.repeated_scans, reader.say)
    if not floors:
        raise InputError("--drop-floor: no floor would be left")
    return [run for own in runs.values() for run in own], Extent(floors, kept, whole)


def _tables(reader: TableReader, path: str) -> list[Tables]:
    tables = [one for _, one in reader.read(Path(path)) if len(one[1])]
    if not tables:
        raise NoScansError(f"{path}: has no Wi-Fi scans")
    return tables


def _stretches(splitter: Splitter, log: str, survey: Survey) -> Iterator[Run]:
    first = survey.scans.drop_duplicates("sequence").set_index("sequence")
    for sequence, events in sequence_events(survey):
        # A table without runs may hold several sequences, which its devices tell apart.
        name, device = first.loc[sequence, ["own_run", "device"]]
        name = name or str(sequence)
        named = ((name, event) for event in events)
        for source, own in splitter.stretches(log, named, {name: device}):
            run = Run(source, list(own), [])
            if run.scans:
                yield run


def _add_labelled(
    runs: dict[str, list[Run]],
    paths: Sequence[str],
    splitter: Splitter,
    survey: Survey,
    kept: Sequence[Floor],
) -> Survey:
    """Gives each file its runs on the `kept` floors, and returns the survey less its repeats."""
    scans, used = survey.scans, np.zeros(len(survey.scans), bool)
    floors, xy_m = [survey.floors[at] for at in scans["floor"]], survey.xy_m.tolist()
    for sequence, rows in scans.groupby("sequence").indices.items():
        file = scans["file"].iloc[rows[0]]
        log = max((path for path in paths if file.startswith(str(Path(path)))), key=len)
        times_s = scans["time_s"].to_numpy()[rows]
        one = survey.select((scans["sequence"] == sequence).to_numpy())
        for run in _stretches(splitter, log, one):
            own = run.scans
            at = rows[np.searchsorted(times_s, [scan.time_s for scan in own])]
            used[rows[np.isin(times_s, [scan.time_s for scan in own])]] = True
            pairs = [(scan, n) for scan, n in zip(own, at, strict=True) if floors[n] in kept]
            fixes = [labelled_fix(scan.time_s, floors[n], *xy_m[n]) for scan, n in pairs]
            runs[log] += [Run(run.source, [scan for scan, _ in pairs], fixes)] * bool(pairs)
    return survey.select(used) if used.any() else survey


def _kept_floors(bundle: Bundle, dropped: Sequence[str]) -> list[Floor]:
    gone = set()
    for name in dropped:
        found = [
            floor
            for floor in bundle.floors
            if name in (floor.floor, str(floor), "/".join(filter(None, floor)))
        ]
        if len(found) != 1:
            floors = shortened(found or bundle.floors, separator="; ", most=8)
            cause = "could be {}; give BUILDING/FLOOR" if found else "is not among the floors: {}"
            raise InputError(f"--drop-floor {name}: " + cause.format(floors))
        gone.add(found[0])
    return [floor for floor in bundle.floors if floor not in gone]


def _on_site_floors(
    survey: Survey, bundle: Bundle, kept: Sequence[Floor], source: str
) -> tuple[Survey, list[Floor]]:
    """A label that means none of the site's floors is a new one."""
    if survey.georeference and not bundle.georeference:
        raise InputError(f"{source}: is in degrees, but the site's survey was not")
    own = [_site_floor(label, kept, source) for label in survey.floors]
    if len(set(own)) < len(own):
        twice = next(floor for floor in own if own.count(floor) > 1)
        labels = [label for label, floor in zip(survey.floors, own, strict=True) if floor == twice]
        raise InputError(
            f"{source}: {shortened(labels, separator=' and ')} would both be {twice}, since its "
            "survey did not name as much; train it again with floor and building columns"
        )
    places = np.bincount(survey.scans["floor"].groupby(scan_places(survey)).first(), None, len(own))
    for floor, count in zip(own, places, strict=True):
        if floor not in kept and count < MIN_PLACES:
            raise InputError(
                f"{source}: {floor} is new, and has {count} places; it needs {MIN_PLACES}"
            )
    floors = sorted({*kept, *own}, key=floor_order)
    number = np.array([floors.index(floor) for floor in own])
    scans, waypoints = (
        table.assign(floor=number[table["floor"].to_numpy(int)])
        for table in (survey.scans, survey.waypoints)
    )
    return replace(survey, floors=tuple(floors), scans=scans, waypoints=waypoints), floors


def _site_floor(label: Floor, floors: Sequence[Floor], source: str) -> Floor:
    found = [floor for floor in floors if floor.matches(label)]
    if len(found) == 1 or not floors:
        return found[0] if found else label
    # A new floor is named as the others are.
    new = Floor(*[part if usual else None for part, usual in zip(label, floors[0], strict=True)])
    if found or any(usual and not part for part, usual in zip(label, floors[0], strict=True)):
        raise InputError(
            f"{source}: '{label}' does not name one floor, as the site's do "
            f"({shortened(floors, separator='; ')}); give its floor and building"
        )
    for floor in floors:
        if str(floor).lower() == str(new).lower():
            raise InputError(f"{source}: '{new}' and the site's '{floor}' differ only in case")
    return new
