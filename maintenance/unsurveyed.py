"""Learns a site that has no survey from its own logs. Their smoothed tracks stand in for labels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibration.cleaning.clean import MIN_PLACES, Cleaned, clean_survey
from calibration.gtcn.stages import GtcnPlan, usable_aps
from calibration.radio_map.geometry import learned_map
from calibration.survey.ap_file import ApFile
from calibration.survey.model import MEASUREMENTS, XY, Survey, combine, scan_places
from calibration.train import Recipe, SiteTraining, plan_gtcn
from edge.bundle.archive import Bundle
from edge.errors import InputError, Say
from edge.evidence.runs import Run, follow_runs, variance_m2
from edge.fix import OK
from edge.health.misplaced import MisplacedAps, misplaced_text
from edge.report_text import shortened
from edge.scan import RANGE, RANGING, RSS, Event, Reading, Scan, ap_key
from edge.site import FIELD_LOGS, Floor, ap_index
from export.pipeline import train_unscored
from maintenance.hindsight import localizer_without, place_runs
from maintenance.layout import carried_layout
from maintenance.logs import UpdateRequest

_MAX_DEVIATION_M = 1.5  # on each axis; a vaguer fix would only blur the maps
# A spot keeps only this many scans of each kind and device, so a week at the dock counts little.
_SPOT_M, _MAX_SPOT_SCANS = 0.5, 20
_MIN_PLACED_SHARE = 0.5  # of the scans with ranges
_SAME_POSITION_M = 0.01
_PLACE_M = 2.0  # the fixes of a standing device wander within this
_SEQUENCE_S = 30.0  # training holds out whole sequences, so a long run is cut into short ones


def place_by_ranges(old: Bundle, runs: Sequence[Run]) -> list[Run]:
    """Returns the unlabelled runs that have ranges, with fixes from their ranges and motion.

    Levels take no part, since the ground that is still to be learned has no map of them.
    """
    runs = [run for run in runs if not run.fixes and any(map(_has_ranges, run.scans))]
    ranged = [run._replace(events=list(map(_ranges_alone, run.events))) for run in runs]
    placed = place_runs(old, ranged)
    return [run._replace(fixes=own.fixes) for run, own in zip(runs, placed, strict=True)]


def _has_ranges(scan: Scan) -> bool:
    return any(reading.range_m is not None for reading in scan.readings)


def _ranges_alone(event: Event) -> Event:
    if not isinstance(event, Scan):
        return event
    readings = [one._replace(rss_dbm=None) for one in event.readings if one.range_m is not None]
    return Scan(event.time_s, RANGING, readings)


def ap_file_problem(old: Bundle, placed: Sequence[Run]) -> str | None:
    """Returns a message if the runs show that the APs are not where the bundle has them.

    A map that was learned from such runs would only hide the error.
    """
    again = "check the AP file, and run `train --aps` again"
    fixes = [
        fix
        for run in placed
        for scan, fix in zip(run.scans, run.fixes, strict=True)
        if _has_ranges(scan)
    ]
    share = float(np.mean([fix.status == OK for fix in fixes])) if fixes else 1.0
    if share < _MIN_PLACED_SHARE:
        return (
            f"only {share:.0%} of the logs' ranges fit this site's APs at their positions; {again}"
        )
    misplaced = MisplacedAps(old)
    for run in follow_runs(localizer_without(old), ((run.source, run.events) for run in placed)):
        misplaced.count(run)
    names = list(dict.fromkeys(name for floor in old.floors for name in misplaced.on(floor)))
    return f"{misplaced_text(names)}; {again}" if names else None


def tracked_survey(old: Bundle, runs: Sequence[Run]) -> Survey | None:
    """Returns the scans on unlearned ground as a survey, labelled by their fixes, or None.

    `runs` come from `place_by_ranges`. The scans get an extra column, `deviation_m`.
    """
    parts = [survey for run in runs if (survey := _as_survey(old, run))]
    if not parts:
        return None
    survey = combine(parts)
    scans = survey.scans
    repeats = scans.groupby([scan_places(survey, _SPOT_M), "kind", "device"]).cumcount()
    unlearned = old.is_unlearned(scans["floor"].to_numpy(), survey.xy_m)
    keep = unlearned & (repeats.to_numpy() < _MAX_SPOT_SCANS)
    return survey.select(keep) if keep.any() else None


def _as_survey(old: Bundle, run: Run) -> Survey | None:
    """Labels a run's scans with their fixes, leaving out those whose fix is vague."""
    own, rows, source = [], [], run.source
    for scan, fix in zip(run.scans, run.fixes, strict=True):
        deviation_m = math.sqrt(variance_m2(fix) / 2)
        if deviation_m <= _MAX_DEVIATION_M:
            floor = old.floors.index(Floor(fix.building, fix.floor))
            own.append(scan)
            rows.append((floor, fix.x_m, fix.y_m, deviation_m))
    if not own:
        return None
    sequence, _ = pd.factorize(np.array([scan.time_s for scan in own]) // _SEQUENCE_S)
    scans = pd.DataFrame(rows, columns=["floor", *XY, "deviation_m"]).assign(
        time_s=[scan.time_s for scan in own],
        kind=[scan.kind for scan in own],
        sequence=sequence,
        location="",
        device=source.device,
        run=f"{source.log} {source.run}",
    )
    readings = pd.DataFrame([r for scan in own for r in scan.readings], columns=Reading._fields)
    ap, aps = pd.factorize(readings["bssid"])
    readings = readings[["time_s", *MEASUREMENTS]].astype(float)
    readings = readings.assign(
        scan=np.repeat(np.arange(len(own)), [len(scan.readings) for scan in own]),
        ap=ap,
        **{axis: np.interp(readings["time_s"], scans["time_s"], scans[axis]) for axis in XY},
    )
    return Survey(tuple(aps), tuple(old.floors), scans, readings, georeference=old.georeference)


def with_tracks(old: Bundle, request: UpdateRequest, tracked: Survey | None) -> UpdateRequest:
    """Adds the tracked scans to the request's survey, with the site's names for its APs."""
    tracked = tracked and request.carried(tracked)
    names = {key: old.aps[ap].name for key, ap in ap_index(old.aps).items()}
    parts = [
        replace(part, aps=tuple(names.get(ap_key(name), name) for name in part.aps))
        for part in (tracked, request.survey)
        if part and len(part.scans)
    ]
    return replace(request, survey=combine(parts)) if parts else request


def learned_floors(survey: Survey | None) -> list[Floor]:
    """Returns the floors on which the survey has enough places to learn from."""
    if not survey:
        return []
    floors = survey.scans["floor"].groupby(scan_places(survey, _PLACE_M)).first()
    return [survey.floors[at] for at, count in floors.value_counts().items() if count >= MIN_PLACES]


def learned_bundle(old: Bundle, request: UpdateRequest, recipe: Recipe, say: Say) -> Bundle:
    """Trains a new bundle on the request's survey. Beyond that, ranges still go by geometry."""
    learned = learned_floors(request.survey)
    if missed := [floor for floor in request.floors if floor not in learned]:
        remedy = ", or give --drop-floor" if learned else ""
        raise InputError(
            f"ranges place the logs at under {MIN_PLACES} places on {shortened(missed)}, which is "
            f"too few to learn from; record a ranging device as it moves about{remedy}"
        )
    assert request.survey
    ap_file = _ap_file(old, request)
    cleaned = _with_old_aps(clean_survey(request.survey, ap_file, (), say), old)
    survey, numbers = cleaned.survey, ap_index(cleaned.aps)
    specs = {old.floors[spec.floor]: spec for spec in old.gtcns.values()}

    def plan_floor(floor: int, held: np.ndarray) -> GtcnPlan | None:
        plan = plan_gtcn(survey, cleaned.aps, floor, held, ap_file, lambda text: None)
        if survey.floors[floor] not in request.kept:
            return plan
        if not plan or plan.quantities[0] != RANGE:
            raise InputError(f"the logs hold too few ranges on {survey.floors[floor]} to learn it")
        spec = specs[survey.floors[floor]]
        nodes = np.array([numbers[ap_key(old.aps[ap].name)] for ap in spec.aps])
        with_rss = np.isin(nodes, usable_aps(plan.survey, RSS)).any()
        quantities = [RANGE, RSS] if with_rss else [RANGE]
        return GtcnPlan(
            plan.survey, plan.held, nodes, quantities, np.array(spec.ap_xy_m), learned_map
        )

    layout = carried_layout(old, request, survey, None, say)
    # The maps are only as accurate as the tracks were. Real labels count as exact.
    deviations_m = survey.scans.reindex(columns=["deviation_m"])["deviation_m"].fillna(0)
    facts = {"basis": FIELD_LOGS, "map_error_m": max(float(deviations_m.median()), old.map_error_m)}
    cleaned = cleaned._replace(survey=replace(survey, georeference=old.georeference))
    return train_unscored(SiteTraining(cleaned, plan_floor, recipe), layout, recipe, facts)


def _ap_file(old: Bundle, request: UpdateRequest) -> ApFile:
    """Rebuilds the AP file that the bundle was trained on, and adds any given to the update."""
    given = ApFile(address={ap_key(ap.name): ap.address for ap in old.aps if ap.address})
    for spec in old.gtcns.values():
        for ap, (x_m, y_m) in zip(spec.aps, spec.ap_xy_m, strict=True):
            given.xy_m.setdefault(ap_key(old.aps[ap].name), {})[old.floors[spec.floor]] = x_m, y_m
    for key in request.ap_file.xy_m.keys() & given.xy_m.keys():
        for floor, xy_m in given.xy_m[key].items():
            if math.dist(xy_m, request.ap_file.position_m(key, floor)) > _SAME_POSITION_M:
                raise InputError(
                    f"--aps: {key!r} has another position in the bundle; to move it, run "
                    "`train --aps` again, and update that bundle"
                )
    return ApFile(request.ap_file.xy_m | given.xy_m, given.address | request.ap_file.address)


def _with_old_aps(cleaned: Cleaned, old: Bundle) -> Cleaned:
    """Keeps all of the old bundle's APs as ranging APs, even those that the logs never heard."""
    before, heard = ap_index(old.aps), ap_index(cleaned.aps)
    aps = [ap._replace(ranging=ap.ranging or ap_key(ap.name) in before) for ap in cleaned.aps]
    for ap in old.aps:
        if ap_key(ap.name) not in heard:
            aps.append(ap._replace(physical_ap=len(aps)))
    dropped = {
        reason: [name for name in names if ap_key(name) not in before]
        for reason, names in cleaned.dropped.items()
    }
    survey = replace(cleaned.survey, aps=tuple(ap.name for ap in aps))
    return Cleaned(survey, aps, {why: own for why, own in dropped.items() if own}, cleaned.notes)
