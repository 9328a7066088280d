"""How often a fix is `ok` when it should not be, and how often it is not when it should be."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.accuracy import Figures, bad_share, figures, fix_outcomes
from benchmarks.damage import carried_about, renamed, swapped
from benchmarks.scenarios import new_localizer
from benchmarks.sites import FAR_M, MALL, NEAR_M, ROOMS, UJI, DataSet, distance_from_walks_m
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import fixes_and_truths
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey
from calibration.train import Recipe
from edge.bundle.archive import Bundle
from edge.estimator.parameters import DEFAULTS, Parameters
from edge.scan import RANGE, RSS
from edge.site import Floor
from export.pipeline import train_site

_LEFT_OUT = [Floor(*labels) for labels in ("03", "00", "11", "22", "24")]  # building, floor
_LEFT_OUT_UPDATES = 1500  # a third of the usual, since there are five bundles


def _outcomes(bundle: Bundle, test: Survey) -> pd.DataFrame:
    return fix_outcomes(*fixes_and_truths(new_localizer(bundle), test), test.floors)


def _with_readings(test: Survey, readings: pd.DataFrame) -> Survey:
    ordered = readings.drop_duplicates(["scan", "ap"]).sort_values("scan", kind="stable")
    return replace(test, readings=ordered.reset_index(drop=True))


def _random_aps(test: Survey, rng: np.random.Generator) -> Survey:
    scan = np.repeat(np.arange(len(test.scans)), 20)
    drawn = {
        "ap": rng.integers(len(test.aps), size=len(scan)),
        RSS: rng.uniform(-95, -35, len(scan)),
    }
    readings = pd.DataFrame(
        {"scan": scan, "time_s": test.scans["time_s"].to_numpy()[scan], **drawn}
    )
    return _with_readings(test, readings.reindex(columns=test.readings.columns))


def _shuffled(test: Survey, rng: np.random.Generator) -> Survey:
    return renamed(test, rng.permutation(len(test.aps)))


def _merged(test: Survey, rng: np.random.Generator) -> Survey:
    """Adds another place's readings to each scan, as a stale cache would."""
    scan = rng.permutation(len(test.scans))[test.readings["scan"]]
    other = test.readings.assign(scan=scan, time_s=test.scans["time_s"].to_numpy()[scan])
    return _with_readings(test, pd.concat([test.readings, other]))


def _loudest_dead(test: Survey, rng: np.random.Generator) -> Survey:
    return _with_readings(test, test.readings.drop(test.readings.groupby("scan")[RSS].idxmax()))


def uji_figures(bundle: Bundle) -> dict[str, float]:
    def damaged(damage: Callable[[Survey, np.random.Generator], Survey]) -> pd.DataFrame:
        return _outcomes(bundle, damage(UJI.test, np.random.default_rng(0)))

    return {
        "clean": _outcomes(bundle, UJI.test)["ok"].mean(),
        "random": damaged(_random_aps)["ok"].mean(),
        "shuffled": damaged(_shuffled)["ok"].mean(),
        "merged": bad_share(damaged(_merged), 30),
        "dead": bad_share(damaged(_loudest_dead), np.inf),
    }


def _left_out(floor: Floor) -> list[bool]:
    survey, index = UJI.survey, UJI.survey.floors.index(floor)
    rest = survey.select((survey.scans["floor"] != index).to_numpy())
    renumbered = rest.scans["floor"] - (rest.scans["floor"] > index)
    floors = tuple(other for other in survey.floors if other != floor)
    rest = replace(rest, floors=floors, scans=rest.scans.assign(floor=renumbered))
    recipe = Recipe(updates=_LEFT_OUT_UPDATES, ok_within_m=UJI.ok_within_m)
    bundle = train_site(rest, ApFile(), recipe, lambda _: None).bundle
    there = UJI.test.select((UJI.test.scans["floor"] == UJI.test.floors.index(floor)).to_numpy())
    return _outcomes(bundle, there)["ok"].tolist()


def mall_figures(test: Survey, parameters: Parameters = DEFAULTS) -> Figures:
    """The usual figures within 3 m of the survey, and three shares of `ok` beyond it."""
    fixes, truths = fixes_and_truths(new_localizer(MALL.bundle(), None, parameters), test)
    rows = fix_outcomes(fixes, truths, test.floors)
    apart_m = distance_from_walks_m(MALL.survey, truths, test.floors)
    return figures(fixes, truths, test.floors, MALL.wrong_m, apart_m <= NEAR_M) | {
        "far": rows["ok"][apart_m > FAR_M].mean(),
        "wrong_floor": bad_share(rows, np.inf),
        "bad_anywhere": bad_share(rows, MALL.wrong_m),
    }


def room_figures(site: DataSet, bundle: Bundle) -> dict[str, float]:
    test, swaps = site.test, []
    heard = np.unique(test.readings["ap"])
    for pair in ([one, other] for one in heard for other in heard if one < other):
        swaps.append(bad_share(_outcomes(bundle, swapped(test, *pair)), site.wrong_m))
    # The driver sticks on its first answer, in one run through the whole room.
    first = test.readings[test.readings["scan"] == 0].set_index("ap")[RANGE]
    stuck = test.readings.assign(**{RANGE: first.reindex(test.readings["ap"]).to_numpy()})
    frozen = carried_about(replace(test, readings=stuck))
    return {"swapped": max(swaps), "frozen": bad_share(_outcomes(bundle, frozen), site.wrong_m)}


def lost() -> str:
    uji: dict[str, Any] = kept("lost-uji", lambda: uji_figures(UJI.bundle()))
    left_out = [ok for f in _LEFT_OUT for ok in kept(f"lost-{f.building}{f.floor}", _left_out, f)]
    mall = kept("lost-mall", lambda: mall_figures(MALL.test.without_motion()))
    rooms = [kept(f"lost-{s.name}", lambda s: room_figures(s, s.bundle()), s) for s in ROOMS]
    rows = [
        ("UJIIndoorLoc, clean", "`ok`", "85% or more", [uji["clean"]]),
        ("Random APs; shuffled APs", "`ok`", "1%", [uji["random"], uji["shuffled"]]),
        ("Five floors, each left out of training", "`ok`", "15%", [np.mean(left_out)]),
        (
            "Merged with another place's scan",
            "`ok` and over 30 units wrong",
            "12%",
            [uji["merged"]],
        ),
        ("The loudest AP is dead", "`ok` on a wrong floor", "6%", [uji["dead"]]),
        ("Mall, within 3 m of the survey", "`ok`", "85% or more", [mall["ok_share"]]),
        ("Mall, over 10 m outside it", "`ok`", "25%", [mall["far"]]),
        ("Mall, everywhere", "`ok` on a wrong floor", "1%", [mall["wrong_floor"]]),
        (
            "Rooms, the worst pair of APs swapped",
            "`ok` and wrong",
            "3%",
            [r["swapped"] for r in rooms],
        ),
        ("Rooms, frozen ranges", "`ok` and wrong", "2%", [room["frozen"] for room in rooms]),
    ]
    cells = [[*row[:3], "; ".join(f"{share:.1%}" for share in row[3])] for row in rows]
    return markdown(["Case", "Share that is", "Aim", "Measured"], cells)
