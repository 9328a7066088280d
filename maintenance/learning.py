"""Learns a site that has no survey from its own logs. Their best tracks stand in for labels."""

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
from edge.evidence.runs import Run
from edge.fix import OK
from edge.report_text import shortened
from edge.scan import RANGE, RANGING, RSS, Event, Reading, Scan, ap_key
from edge.site import FIELD_LOGS, Floor, ap_index
from export.pipeline import train_unscored
from maintenance.extent import Extent
from maintenance.hindsight import localizer_without, place_runs
from maintenance.layout import carried_layout
from maintenance.sample import on_floors

_MAX_DEVIATION_M = 1.5  # on each axis; a vaguer fix would only blur the maps
_SPOT_M, _SCANS_AT_A_SPOT = 0.5, 20  # of each kind; so a week at the dock counts for little
_MIN_PLACED_SHARE = 0.5  # of the scans with ranges
_LEFT_OUT_SHARE = 0.1  # of the places; a sound AP is left out at a hundredth of them, or fewer
_SAME_POSITION_M = 0.01
_PLACE_M = 2.0  # a fix that stands still wanders within this
_STRETCH_S = 30.0  # these are held out whole to choose the maps' settings, as a survey's walks are


def place_by_ranges(old: Bundle, runs: Sequence[Run]) -> list[Run]:
    """The unlabelled runs that have ranges, with their fixes.

    Levels take no part, since they fit no map on the ground that is still to be learned.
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


def contradiction(old: Bundle, placed: Sequence[Run]) -> str | None:
    """Why these runs show that the APs are not where the bundle has them, if they do."""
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
    if names := _misplaced_aps(old, placed):
        return f"ranges to {shortened(names)} do not fit, so an AP near there is misplaced; {again}"
    return None


def _misplaced_aps(old: Bundle, runs: Sequence[Run]) -> list[str]:
    """Those that the filter leaves out at many places. A map would only hide their error."""
    localizer, rows = localizer_without(old), []
    for run in runs:
        localizer.reset()
        for event in run.events:
            if not isinstance(event, Scan):
                localizer.add([event], event.time_s)
            elif (fix := localizer.update([event], event.time_s)).cov_m2:
                place = str(fix.floor), (fix.x_m or 0) // _PLACE_M, (fix.y_m or 0) // _PLACE_M
                left_out = localizer.diagnosis.left_out
                rows.append([*place, *(ap.physical_ap in left_out for ap in old.aps)])
    if not rows:
        return []
    by_place = pd.DataFrame(rows).groupby([0, 1, 2]).mean()
    shares = by_place.groupby(level=0).mean().max()  # on the floor where it is worst
    return [ap.name for ap, share in zip(old.aps, shares, strict=True) if share > _LEFT_OUT_SHARE]


def tracked_survey(old: Bundle, runs: Sequence[Run]) -> Survey | None:
    """The scans that ranges have placed on ground that is still to learn, labelled by their fixes.

    `runs` are from `place_by_ranges`. The scans also have `deviation_m`. None if there are none.
    """
    parts = [survey for run in runs if (survey := _labelled(old, run))]
    if not parts:
        return None
    survey = combine(parts)
    scans = survey.scans
    repeats = scans.groupby([scan_places(survey, _SPOT_M), "kind", "device"]).cumcount()
    keep = old.is_unlearned(scans["floor"].to_numpy(), survey.xy_m) & (
        repeats.to_numpy() < _SCANS_AT_A_SPOT
    )
    return survey.select(keep) if keep.any() else None


def _labelled(old: Bundle, run: Run) -> Survey | None:
    rows = [
        (scan, old.floors.index(Floor(fix.building, fix.floor)), fix.x_m, fix.y_m, deviation_m)
        for scan, fix in zip(run.scans, run.fixes, strict=True)
        if fix.cov_m2
        and (deviation_m := np.sqrt((fix.cov_m2[0] + fix.cov_m2[2]) / 2)) <= _MAX_DEVIATION_M
    ]
    if not rows:
        return None
    source, own = run.source, [row[0] for row in rows]
    scans = pd.DataFrame([row[1:] for row in rows], columns=["floor", *XY, "deviation_m"]).assign(
        time_s=[scan.time_s for scan in own],
        kind=[scan.kind for scan in own],
        sequence=pd.factorize(np.array([scan.time_s for scan in own]) // _STRETCH_S)[0],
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


def with_tracks(old: Bundle, extent: Extent, tracked: Survey | None) -> Extent:
    """Its survey gains them. An AP that a log gives by its address takes the site's name for it."""
    tracked = tracked and on_floors(on_floors(tracked, extent.kept), extent.floors)
    names = {key: old.aps[ap].name for key, ap in ap_index(old.aps).items()}
    parts = [
        replace(part, aps=tuple(names.get(ap_key(name), name) for name in part.aps))
        for part in (tracked, extent.survey)
        if part and len(part.scans)
    ]
    return replace(extent, survey=combine(parts)) if parts else extent


def learned_floors(survey: Survey | None) -> list[Floor]:
    """Those on which it has enough places to learn from."""
    if not survey:
        return []
    floors = survey.scans["floor"].groupby(scan_places(survey, _PLACE_M)).first()
    return [survey.floors[at] for at, count in floors.value_counts().items() if count >= MIN_PLACES]


def learned_bundle(old: Bundle, extent: Extent, recipe: Recipe, say: Say) -> Bundle:
    """Trains anew on the extent's survey. Where that did not go, geometry stays the map."""
    learned = learned_floors(extent.survey)
    if missed := [floor for floor in extent.floors if floor not in learned]:
        remedy = ", or give --drop-floor" if learned else ""
        raise InputError(
            f"ranges place the logs at under {MIN_PLACES} places on {shortened(missed)}, which is "
            f"too few to learn from; record a device that ranges as it goes round{remedy}"
        )
    assert extent.survey
    ap_file = _given_aps(old, extent)
    cleaned = _with_unheard(clean_survey(extent.survey, ap_file, (), say), old)
    survey, numbers = cleaned.survey, ap_index(cleaned.aps)
    specs = {old.floors[spec.floor]: spec for spec in old.gtcns.values()}

    def plan_floor(floor: int, held: np.ndarray) -> GtcnPlan | None:
        plan = plan_gtcn(survey, cleaned.aps, floor, held, ap_file, lambda text: None)
        if survey.floors[floor] not in extent.kept:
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

    layout = carried_layout(old, extent, survey, None, say)
    # The maps are only as well placed as the tracks were. Labels count as exact.
    deviations_m = survey.scans.reindex(columns=["deviation_m"])["deviation_m"].fillna(0)
    facts = {"basis": FIELD_LOGS, "map_error_m": max(float(deviations_m.median()), old.map_error_m)}
    cleaned = cleaned._replace(survey=replace(survey, georeference=old.georeference))
    return train_unscored(SiteTraining(cleaned, plan_floor, recipe), layout, recipe, facts)


def _given_aps(old: Bundle, extent: Extent) -> ApFile:
    """The AP file that the bundle was trained on, and any that came with the update."""
    given = ApFile(address={ap_key(ap.name): ap.address for ap in old.aps if ap.address})
    for spec in old.gtcns.values():
        for ap, (x_m, y_m) in zip(spec.aps, spec.ap_xy_m, strict=True):
            given.xy_m.setdefault(ap_key(old.aps[ap].name), {})[old.floors[spec.floor]] = x_m, y_m
    for key in extent.ap_file.xy_m.keys() & given.xy_m.keys():
        for floor, xy_m in given.xy_m[key].items():
            if math.dist(xy_m, extent.ap_file.position_m(key, floor)) > _SAME_POSITION_M:
                raise InputError(
                    f"--aps: {key!r} has another position in the bundle; to move it, run "
                    "`train --aps` again, and update that bundle"
                )
    return ApFile(extent.ap_file.xy_m | given.xy_m, given.address | extent.ap_file.address)


def _with_unheard(cleaned: Cleaned, old: Bundle) -> Cleaned:
    """The site's ranging APs stay, and still range, wherever the logs went."""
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
