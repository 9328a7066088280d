"""What the field does to a survey's clean readings, and how the fixes take it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.accuracy import figures
from benchmarks.damage import shifted, spiked
from benchmarks.office import offsets_m, simulated_survey
from calibration.evaluation.scores import localize
from calibration.simulated_office import DemoSite
from calibration.survey.model import Survey
from edge.bundle.archive import FP32, Bundle
from edge.estimator.localizer import Localizer
from edge.estimator.parameters import DEFAULTS, Parameters
from edge.inference.onnx_backend import OnnxBackend
from edge.profile import Profile
from edge.report_text import number, table
from edge.scan import RANGE
from edge.site import Place
from edge.tools.fit_profile import fit_profile

_WRONG_M = 3.0
_CALIBRATION_POINTS = 5
_SHARES = ("ok", "bad", "alarm", "ellipse")


def _each_ap(survey: Survey, damage: Callable[[int], Survey]) -> list[Survey]:
    return [damage(ap) for ap in np.unique(survey.readings["ap"])]


@dataclass(frozen=True)
class Scenario:
    """One kind of damage, and the limits that the fixes should keep under it."""

    name: str
    damage: Callable[[Survey], list[Survey]]  # the figures are pooled over these
    max_rmse_ratio: float = np.inf
    max_ok_and_wrong: float = 1.0
    min_ok: float = 0.0
    calibrated: bool = False


SCENARIOS = (
    Scenario("clean", lambda s: [s], min_ok=0.95),
    Scenario("one AP dead", lambda s: _each_ap(s, lambda ap: shifted(s, np.nan, np.nan, ap)), 1.5),
    Scenario("+1 m, -5 dB", lambda s: [shifted(s, 1, -5)], 1.5),
    Scenario("+5 m, -10 dB, calibrated", lambda s: [shifted(s, 5, -10)], 1.1, calibrated=True),
    Scenario("2% spikes", lambda s: [spiked(s)], 1.1),
    Scenario("one AP +8 m", lambda s: _each_ap(s, lambda ap: shifted(s, 8, 0, ap)), np.inf, 0.05),
    Scenario("+5 m", lambda s: [shifted(s, 5, 0)], np.inf, 0.05),
)


@dataclass(frozen=True)
class Outcome:
    """The figures of one scenario. The ratios are to the clean RMSE."""

    scenario: Scenario
    rmse_m: float
    rmse_ratio: float
    worst_ratio: float  # of the pooled cases
    ok: float
    ok_and_wrong: float
    false_alarms: float
    ellipse: float

    @property
    def passed(self) -> bool:
        return (
            self.rmse_ratio <= self.scenario.max_rmse_ratio
            and self.ok_and_wrong <= self.scenario.max_ok_and_wrong
            and self.ok >= self.scenario.min_ok
        )


def new_localizer(
    bundle: Bundle,
    profile: Profile | None = None,
    parameters: Parameters = DEFAULTS,
    precision: str = FP32,
) -> Localizer:
    return Localizer(bundle, lambda n: OnnxBackend(bundle.graph(n, precision)), profile, parameters)


def profile_from(bundle: Bundle, survey: Survey) -> Profile:
    """From a few of the survey's points, taken at random."""
    spot = np.unique(survey.xy_m, axis=0, return_inverse=True)[1]
    chosen = np.random.default_rng(0).choice(spot.max() + 1, _CALIBRATION_POINTS, replace=False)
    few = survey.select(np.isin(spot, chosen))
    scans = zip(few.xy_m.tolist(), few.radio_scans(), strict=True)
    labelled = [(Place(*xy_m), reading) for xy_m, scan in scans for reading in scan.readings]
    return fit_profile(bundle, labelled, "the survey").profile


def run_scenarios(bundle: Bundle, test: Survey, survey: Survey) -> Iterator[Outcome]:
    clean_m = 0.0
    for scenario in SCENARIOS:
        profile = profile_from(bundle, scenario.damage(survey)[0]) if scenario.calibrated else None
        cases = []
        for damaged in scenario.damage(test):
            fixes = localize(new_localizer(bundle, profile), damaged)
            found = figures(fixes, damaged.scans, damaged.floors, _WRONG_M)
            cases.append([found[f"{key}_share"] for key in _SHARES] + [found["rmse_m"]])
        ok, wrong, alarms, ellipse, rmse_m = np.array(cases, float).T
        pooled_m = float(np.sqrt(np.mean(rmse_m**2)))
        clean_m = clean_m or pooled_m
        ratios = pooled_m / clean_m, rmse_m.max() / clean_m
        yield Outcome(
            scenario,
            pooled_m,
            *ratios,
            ok.mean(),
            wrong.max(),
            float(np.nanmean(alarms)),
            ellipse.mean(),
        )


def outcomes_text(outcomes: list[Outcome]) -> str:
    rows = [["scenario", "RMSE m", "x clean", "worst AP", "ok", "ok, >3 m off", "ellipse", ""]]
    for one in outcomes:
        errors = [f"{value:.2f}" for value in (one.rmse_m, one.rmse_ratio, one.worst_ratio)]
        shares = [number(value, "{:.1%}") for value in (one.ok, one.ok_and_wrong, one.ellipse)]
        rows.append([one.scenario.name, *errors, *shares, "" if one.passed else "MISSED"])
    return table(rows)


def motion_runs(site: DemoSite, interval_s: float, ranges: bool, laps: int) -> list[list[Survey]]:
    """On the simulated site: standing, and at 1.4 m/s."""
    walks = [list(site.walk(1.4, interval_s)) for _ in range(laps)]
    spots_m = [item.xy_m for item in site.walk(1.4, 0.4)]
    stands = [[site.scan(interval_s * n, xy_m, 1) for n in range(30)] for xy_m in spots_m]
    return [
        [one if ranges else one.without(RANGE) for one in map(simulated_survey, runs)]
        for runs in (stands, walks)
    ]


def motion_rmse_m(
    bundle: Bundle, site: DemoSite, interval_s: float = 0.2, ranges: bool = True, laps: int = 6
) -> tuple[float, float]:
    standing_m, walking_m = (
        float(np.sqrt(np.mean(np.concatenate([_errors_m(bundle, run) for run in runs]) ** 2)))
        for runs in motion_runs(site, interval_s, ranges, laps)
    )
    return standing_m, walking_m


def jump_recovery_s(bundle: Bundle, site: DemoSite) -> float:
    """Until the fix is within 2 m again."""
    recovery_s = 0.0
    for ends_m in np.array([[[2, 6], [22, 6]], [[22, 3], [2, 9]], [[3, 2], [21, 10.5]]], float):
        jump = [site.scan(0.2 * n, ends_m[n // 50], 1) for n in range(100)]
        far = np.flatnonzero(_errors_m(bundle, simulated_survey(jump))[50:] > 2.0)
        recovery_s = max(recovery_s, 0.2 * (far.max(initial=-1) + 1))
    return recovery_s


def _errors_m(bundle: Bundle, survey: Survey) -> np.ndarray:
    return np.hypot(*offsets_m(localize(new_localizer(bundle), survey), survey).T)
