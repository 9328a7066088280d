"""Trials on parts held out of the public surveys. No test file is read here."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.accuracy import Figures, bad_share, figures, fix_outcomes
from benchmarks.damage import (
    carried_about,
    loudest,
    shifted,
    swapped,
    throttled,
    with_turned_steps,
    with_wheels,
)
from benchmarks.scenarios import new_localizer
from benchmarks.sites import (
    CETC,
    LIBRARY,
    MALL,
    NEAR_M,
    PLAZA,
    RSSI_WRONG_M,
    RTT_SITES,
    UJI,
    WALKS,
    DataSet,
    distance_from_walks_m,
)
from benchmarks.store import FOLDER
from calibration.evaluation.held_out import hold_out
from calibration.evaluation.scores import Sequences, fixes_and_truths, sequence_events
from calibration.plans import survey_plans
from calibration.survey.model import Survey, scan_places
from calibration.train import Recipe
from edge.bundle.archive import Bundle, load_bundle, save_bundle
from edge.estimator.parameters import Parameters
from edge.scan import RANGE
from export.pipeline import train_site

_PARTS, _SCANS_AT_A_PLACE = 4, 20
_PLAZA_KEPT_SHARE = 0.65


@dataclass(frozen=True)
class Split:
    """A survey in two: a bundle is trained on one part, and tried on the other."""

    site: DataSet
    part: int = 0

    @functools.cached_property
    def parts(self) -> tuple[Survey, Survey]:
        survey = self.site.survey
        sequence, place = survey.scans["sequence"].to_numpy(), scan_places(survey)
        if self.site is UJI:  # other areas, on other phones
            fold = hold_out(survey, 1)[self.part]
            return survey.select(~fold.held), survey.select(fold.tried)
        if self.site is PLAZA:  # the end of its one run; and in part 1, the loop's east end too
            held = np.arange(len(sequence)) > _PLAZA_KEPT_SHARE * len(sequence)
            east = survey.xy_m[:, 0] > np.quantile(survey.xy_m[:, 0], _PLAZA_KEPT_SHARE)
            return survey.select(~held & ~(east & bool(self.part))), survey.select(held)
        if self.site in (WALKS, MALL):  # whole walks
            held = sequence % _PARTS == (2, 0, 1, 3)[self.part]
        else:  # whole places, of which the first scans are enough
            held = (
                np.random.default_rng(1).permutation(place.max() + 1)[place] % _PARTS == self.part
            )
            first = survey.scans.groupby(place).cumcount().to_numpy() < _SCANS_AT_A_PLACE
            return survey.select(~held), survey.select(held & first)
        return survey.select(~held), survey.select(held)

    @functools.cached_property
    def bundle(self) -> Bundle:
        site, kept = self.site, self.parts[0]
        path = FOLDER / f"held-out-{site.name}-{self.part}.wifiloc"
        if not path.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            plans = survey_plans(str(site.plans_file), kept, print) if site.plans_file else None
            recipe = Recipe(ok_within_m=site.ok_within_m)
            save_bundle(train_site(kept, site.ap_file, recipe, print, plans).bundle, str(path))
        return load_bundle(str(path))


@dataclass(frozen=True)
class Trial:
    """One held-out part, the damage done to it, and its weights in the cost of a fit."""

    name: str
    split: Split
    change: Callable[[Survey], Survey] = lambda test: test
    alarm_weight: float = 1.0  # less where the readings are damaged, or too few to be sure
    error_weight: float = 1.0

    @functools.cached_property
    def _test(self) -> tuple[Survey, Sequences]:
        test = self.change(self.split.parts[1])
        return test, list(sequence_events(test))

    def run(self, parameters: Parameters) -> Figures:
        """Walks count within 3 m of the survey, except in `bad_anywhere`."""
        test, sequences = self._test
        localizer = new_localizer(self.split.bundle, None, parameters)
        fixes, truths = fixes_and_truths(localizer, test, sequences)
        wrong_m = (
            self.split.site.wrong_m
            if test.has(RANGE)
            else max(self.split.site.wrong_m, RSSI_WRONG_M)
        )
        near = None
        if len(test.waypoints):
            near = distance_from_walks_m(self.split.parts[0], truths, test.floors) <= NEAR_M
        found = figures(fixes, truths, test.floors, wrong_m, near)
        del found["errors_m"]
        return found | {
            "bad_anywhere": bad_share(fix_outcomes(fixes, truths, test.floors), wrong_m)
        }


_LECTURE, _OFFICE, _CORRIDOR, _BUILDING = _ROOMS = [Split(site) for site in RTT_SITES]
_PLAZA, _WALKS, _MALLS = Split(PLAZA), Split(WALKS), [Split(MALL, part) for part in range(_PARTS)]

RANGING_TRIALS = (
    Trial("plaza", _PLAZA, error_weight=2.0),
    Trial("plaza, no wheels", _PLAZA, Survey.without_motion, 0.3),
    Trial("plaza, beyond its survey", Split(PLAZA, 1)),
    Trial("plaza, beyond it with no wheels", Split(PLAZA, 1), Survey.without_motion, 0.3),
    Trial("office-walks, wheels", _WALKS, with_wheels, error_weight=2.0),
    Trial("office-walks", _WALKS),
    *(Trial(split.site.name, split) for split in _ROOMS),
    Trial("building_quarter, carried about", _BUILDING, carried_about, 0.3, 0.3),
    Trial("office, an AP dead", _OFFICE, lambda test: shifted(test, np.nan, np.nan, 2)),
    Trial("lecture_theatre, +1 m and -5 dB", _LECTURE, lambda test: shifted(test, 1, -5), 0.3),
    Trial("corridor, +5 m", _CORRIDOR, lambda test: shifted(test, 5, 0), 0.0, 0.3),
    Trial("lecture_theatre, an AP +8 m", _LECTURE, lambda test: shifted(test, 8, 0, 2), 0.0, 0.3),
    Trial("office, two APs swapped", _OFFICE, lambda test: swapped(test, 1, 2), 0.0, 0.0),
)
RSSI_TRIALS = (
    *(
        Trial(f"mall{name}", split, change, alarm_weight)
        for name, change, alarm_weight in (
            ("", lambda test: test, 1.0),
            (", no steps", Survey.without_motion, 0.5),
            (", one scan in 30 s", throttled, 0.1),
            (", 30 loudest", loudest, 0.5),
        )
        for split in _MALLS
    ),
    Trial("mall, on a cart", _MALLS[1], lambda test: with_turned_steps(test, 0), 0.3, 0.5),
    Trial(
        "mall, one scan in 30 s, backwards",
        _MALLS[1],
        lambda t: with_turned_steps(throttled(t), -1),
        0,
        0.2,
    ),
    Trial(
        "mall, one scan in 30 s, on a cart",
        _MALLS[0],
        lambda t: with_turned_steps(throttled(t), 0),
        0,
        0.2,
    ),
    Trial(UJI.name, Split(UJI)),
    *(Trial(site.name, Split(site)) for site in (CETC, LIBRARY)),
    Trial("office, no ranges", _OFFICE, lambda test: test.without(RANGE)),
    Trial("office, no ranges, carried about", _OFFICE, lambda t: carried_about(t.without(RANGE))),
)
