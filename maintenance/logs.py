"""Reads an update's inputs: every log as runs of scans, and the labelled ones as a survey too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from calibration.cleaning.clean import MIN_PLACES
from calibration.evaluation.scores import sequence_events
from calibration.plans import SitePlans
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, combine, floor_order, scan_places
from calibration.survey.read import read_survey
from calibration.survey.tables import TableReader
from edge.bundle.archive import Bundle
from edge.errors import InputError, NoScansError
from edge.evidence.runs import Run, Skipped, Splitter, labelled_fix
from edge.report_text import shortened
from edge.site import Floor
from maintenance.sample import on_floors


@dataclass(frozen=True)
class UpdateRequest:
    """The floors that a site is to have after an update, and the files given for them."""

    floors: list[Floor]
    kept: list[Floor]  # those that carry over; a floor that is dropped and surveyed again does not
    survey: Survey | None = None  # the labelled logs, numbered by `floors`
    ap_file: ApFile = field(default_factory=ApFile)
    plans: SitePlans = field(default_factory=SitePlans)

    def old_numbers(self, old: Bundle) -> list[int]:
        """Returns each floor's number in the old bundle, or -1 if the floor is new."""
        return [old.floors.index(one) if one in self.kept else -1 for one in self.floors]

    def carried(self, survey: Survey) -> Survey:
        """Returns an old bundle's scans on the kept floors, numbered by `floors`."""
        return on_floors(on_floors(survey, self.kept), self.floors)

    def with_sample(self, sample: Survey, survey: Survey | None) -> Survey:
        """Combines what is kept of a bundle's sample with a new survey."""
        return combine(
            [part for part in (self.carried(sample), survey) if part and len(part.scans)]
        )


def read_logs(
    bundle: Bundle,
    paths: Sequence[str],
    scale_m: float = 1.0,
    reader: TableReader | None = None,
    dropped: Sequence[str] = (),
) -> tuple[list[Run], UpdateRequest]:
    """A file that has any position counts as labelled. `dropped` names floors to remove.

    The runs keep the order given. A labelled file's runs have their labels as fixes, and hold only
    the scans on floors that are kept.
    """
    reader, splitter, kept = reader or TableReader(), Splitter(), _kept_floors(bundle, dropped)
    runs, labelled, skipped = dict[str, list[Run]](), list[str](), Skipped()
    for path in dict.fromkeys(map(str, paths)):
        parts, runs[path] = [], []
        with skipped.if_unusable(path):
            parts = _read_parts(reader, path)
        if any(part.has_positions for part in parts):
            labelled.append(path)
        else:
            runs[path] = [run for part in parts for run in _stretches(splitter, path, part)]
    reader.check_chosen()
    survey = None
    if labelled:
        survey = read_survey(list(map(Path, labelled)), scale_m, reader, frame=bundle.georeference)
        survey = _on_site_floors(survey, bundle, kept, shortened(labelled))
        survey = _add_labelled_runs(runs, labelled, splitter, survey, kept)
    skipped.note(runs, splitter.repeated_scans, reader.say)
    floors = list(survey.floors) if survey else kept
    if not floors:
        raise InputError("--drop-floor: no floor would be left")
    return [run for own in runs.values() for run in own], UpdateRequest(floors, kept, survey)


def _read_parts(reader: TableReader, path: str) -> list[Survey]:
    """Reads a file's tables as they are, without interpreting any labels."""
    parts = [
        Survey(aps, (), scans.assign(own_run=scans["run"]), readings, motion=motion)
        for _, (aps, scans, readings, motion) in reader.read(Path(path))
        if len(scans)
    ]
    if not parts:
        raise NoScansError(f"{path}: has no Wi-Fi scans")
    return parts


def _stretches(splitter: Splitter, log: str, survey: Survey) -> Iterator[Run]:
    first = survey.scans.drop_duplicates("sequence").set_index("sequence")
    for sequence, events in sequence_events(survey):
        # A table without a run column may still hold several sequences, one for each device.
        name, device = first.loc[sequence, ["own_run", "device"]]
        name = name or str(sequence)
        named = ((name, event) for event in events)
        for source, own in splitter.stretches(log, named, {name: device}):
            run = Run(source, list(own), [])
            if run.scans:
                yield run


def _add_labelled_runs(
    runs: dict[str, list[Run]],
    paths: Sequence[str],
    splitter: Splitter,
    survey: Survey,
    kept: Sequence[Floor],
) -> Survey:
    """Adds each labelled file's runs to `runs`, and returns the survey without repeated scans."""
    scans, used = survey.scans, np.zeros(len(survey.scans), bool)
    floors, xy_m = [survey.floors[at] for at in scans["floor"]], survey.xy_m.tolist()
    for sequence, rows in scans.groupby("sequence").indices.items():
        file = scans["file"].iloc[rows[0]]
        log = max((path for path in paths if file.startswith(str(Path(path)))), key=len)
        times_s = scans["time_s"].to_numpy()[rows]
        one = survey.select((scans["sequence"] == sequence).to_numpy())
        for run in _stretches(splitter, log, one):
            run_times_s = [scan.time_s for scan in run.scans]
            used[rows[np.isin(times_s, run_times_s)]] = True
            labelled = Run(run.source, [], [])
            for scan, row in zip(run.scans, rows[times_s.searchsorted(run_times_s)], strict=True):
                if floors[row] in kept:
                    labelled.events.append(scan)
                    labelled.fixes.append(labelled_fix(scan.time_s, floors[row], *xy_m[row]))
            if labelled.events:
                runs[log].append(labelled)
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


def _on_site_floors(survey: Survey, bundle: Bundle, kept: Sequence[Floor], source: str) -> Survey:
    """Renumbers the survey by the site's floors: the kept ones, and any that the survey adds."""
    if survey.georeference and not bundle.georeference:
        raise InputError(f"{source}: is in degrees, but the site's survey was not")
    own = [_site_floor(label, kept, source) for label in survey.floors]
    if len(set(own)) < len(own):
        twice = next(floor for floor in own if own.count(floor) > 1)
        labels = [label for label, floor in zip(survey.floors, own, strict=True) if floor == twice]
        raise InputError(
            f"{source}: {shortened(labels, separator=' and ')} would both be {twice}, since the "
            "site's floors lack such labels; train it again with floor and building columns"
        )
    place_floors = survey.scans["floor"].groupby(scan_places(survey)).first()
    for floor, count in zip(own, np.bincount(place_floors, minlength=len(own)), strict=True):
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
    return replace(survey, floors=tuple(floors), scans=scans, waypoints=waypoints)


def _site_floor(label: Floor, floors: Sequence[Floor], source: str) -> Floor:
    """Returns the site's floor that a label means, or else a new floor."""
    if not floors:
        return label
    found = [floor for floor in floors if floor.matches(label)]
    if len(found) == 1:
        return found[0]
    # A new floor has a building or a floor label only if the site's floors do.
    parts = list(zip(label, floors[0], strict=True))
    new = Floor(*[part if usual else None for part, usual in parts])
    if found or any(usual and not part for part, usual in parts):
        raise InputError(
            f"{source}: '{label}' does not name one floor, as the site's do "
            f"({shortened(floors, separator='; ')}); give its floor and building"
        )
    for floor in floors:
        if str(floor).lower() == str(new).lower():
            raise InputError(f"{source}: '{new}' and the site's '{floor}' differ only in case")
    return new
