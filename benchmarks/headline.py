"""The default model on the public data: accuracy, cost, quantization and the field scenarios."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.accuracy import INTEGRITY, Figures, figures, integrity_cells, with_integrity
from benchmarks.damage import hearing
from benchmarks.parts import measured, scores
from benchmarks.scenarios import (
    SCENARIOS,
    jump_recovery_s,
    motion_runs,
    new_localizer,
    run_scenarios,
)
from benchmarks.sites import (
    DATA,
    LIBRARY,
    RANGING_SITES,
    RANGING_WRONG_M,
    ROOMS,
    RSSI_SITES,
    RSSI_WRONG_M,
    RTT_SITES,
    UJI,
    DataSet,
    simulated_office,
)
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import follow, localize, score, sequence_events
from calibration.simulated_office import DemoSite
from calibration.survey.model import Survey
from calibration.survey.read import read_survey
from edge.bundle.archive import Bundle, describe
from edge.constants import MIN_APS
from edge.fix import OK
from edge.scan import RANGE
from export.gate import export_bundle

_LATER_MONTHS = 13, 25
_FEW_SCANS = 20


def _cost(site: DataSet) -> str:
    cost = site.training_cost()
    return f"{cost['cpu_s']:.0f} s, {cost['peak_mb']:.0f} MB"


def _trust(found: Figures) -> list[str]:
    return [*integrity_cells(found), f"{found['ellipse_share']:.1%}"]


def ranging() -> str:
    rows = [
        [
            site.name,
            *(f"{scores(site)[key]:.2f}" for key in ("mean_m", "rmse_m", "p95_m")),
            *_trust(scores(site)),
            _cost(site),
        ]
        for site in RANGING_SITES
    ]
    header = ["Site", "Mean error, m", "RMSE, m", "p95, m", *INTEGRITY, "In the ellipse"]
    shares, counts = ([scores(site)[key] for site in ROOMS] for key in ("ellipse_share", "scans"))
    pooled = f"Over the first three, {np.average(shares, weights=counts):.1%} are in the ellipse."
    return f"{markdown([*header, 'Training'], rows)}\n\n{pooled}"


def _without_ranges(site: DataSet) -> Figures:
    return measured(replace(site, wrong_m=RSSI_WRONG_M), site.test.without(RANGE))


def _library_in(month: int) -> Figures:
    return measured(LIBRARY, read_survey([DATA / f"library/test_{month}.csv.gz"]))


def rssi() -> str:
    cases = [
        (site.name, scores(site), f"{describe(site.bundle())['parameters']:,}", _cost(site))
        for site in RSSI_SITES
    ]
    for month in _LATER_MONTHS:
        found = kept(f"score-library-month-{month}", _library_in, month)
        cases.append((f"library in month {month}, never updated", found, "", ""))
    for site in RTT_SITES:
        found = kept(f"score-{site.name}-rss", _without_ranges, site)
        cases.append((f"{site.name}, without its ranges", found, "", ""))
    rows = [
        [
            name,
            f"{found['mean_m']:.2f}",
            f"{found['floor_accuracy']:.1%}" if "floor_accuracy" in found else "",
            *_trust(found),
            *costs,
        ]
        for name, found, *costs in cases
    ]
    header = ["Site", "Mean error, m", "Floor right", *INTEGRITY, "In the ellipse"]
    return markdown([*header, "Parameters", "Training"], rows)


def _quantized(site: DataSet) -> dict[str, Any]:
    bundle: Bundle = site.bundle()
    result = {}
    for target, precision in ("jetson", "fp16"), ("android", "int8"):
        bundle = export_bundle(bundle, target, lambda *figures: None)
        found = score(localize(new_localizer(bundle, precision=precision), site.test), site.test)
        shares = [
            len(bundle.graph(n, precision)) / len(bundle.graph(n, "fp32")) for n in bundle.networks
        ]
        result[precision] = found | {"bytes_share": max(shares)}
    return result


def quantization() -> str:
    rows = []
    for site in (*RTT_SITES, UJI):
        fp32, row = scores(site), [site.name]
        for variant in kept(f"quantized-{site.name}", _quantized, site).values():
            change = f"{variant['rmse_m'] / fp32['rmse_m'] - 1:+.2%}"
            if "floor_accuracy" in fp32:
                points = 100 * (variant["floor_accuracy"] - fp32["floor_accuracy"])
                change += f"; floor {points:+.2f} points"
            row += [change, f"{variant['bytes_share']:.0%}"]
        rows.append(row)
    return markdown(["Site", "FP16 RMSE", "FP16 bytes", "INT8 RMSE", "INT8 bytes"], rows)


def _outcomes(site: DataSet) -> list[dict[str, Any]]:
    outcomes = run_scenarios(site.bundle(), site.test, site.survey)
    return [vars(one) | {"scenario": one.scenario.name} for one in outcomes]


def field() -> str:
    results = [kept(f"field-{site.name}", _outcomes, site) for site in ROOMS]
    rows = []
    for scenario, outcomes in zip(SCENARIOS, zip(*results, strict=True), strict=True):
        if scenario.min_ok:
            limit, pattern = f"`ok` at least {scenario.min_ok:.0%}", "{ok:.1%} `ok`"
        elif scenario.max_ok_and_wrong < 1:
            limit = f"`ok` and wrong under {scenario.max_ok_and_wrong:.0%}"
            pattern = "x{rmse_ratio:.2f}"
        else:
            limit, pattern = f"RMSE at most x{scenario.max_rmse_ratio}", "x{rmse_ratio:.2f}"
            if "AP" in scenario.name:
                pattern += ", worst AP x{worst_ratio:.2f}"
        pattern += " ({ok_and_wrong:.1%}, {false_alarms:.1%})"
        rows.append([scenario.name, limit, *(pattern.format(**one) for one in outcomes)])
    return markdown(["Scenario", "Aim", *(site.name for site in ROOMS)], rows)


def with_few_aps(site: DataSet, count: int) -> list[dict[str, float]]:
    """Figures for each choice of `count` APs, on the first scans of each place."""

    def measure() -> list[dict[str, float]]:
        test = site.test.select(
            site.test.scans.groupby("sequence").cumcount().to_numpy() < _FEW_SCANS
        )
        localizer, found = new_localizer(site.bundle()), []
        for aps in itertools.combinations(np.unique(test.readings["ap"]), count):
            heard = hearing(test, test.readings["ap"].isin(aps))
            runs, fresh = [events for _, events in sequence_events(heard)], []
            for run in runs:
                localizer.start_over()
                fresh += follow(localizer, [run])
            localizer.start_over()
            fixes = follow(localizer, runs)
            enough = [fix.status == OK for fix in fixes if fix.aps >= MIN_APS]
            run_on_m, fresh_m = (score(one, heard)["rmse_m"] for one in (fixes, fresh))
            found.append(
                {"ok": float(np.mean(enough)), "rmse_m": run_on_m, "ratio": run_on_m / fresh_m}
            )
        return found

    return kept(f"few-aps-{site.name}-{count}", measure)


def few_aps() -> str:
    rows = []
    for site, count in itertools.product(ROOMS, (4, 3)):
        ok, rmse_m, ratio = pd.DataFrame(with_few_aps(site, count)).to_numpy().T
        cells = f"{rmse_m.mean():.2f}", f"{ok.mean():.1%} ({ok.min():.1%})"
        rows.append([site.name, str(count), *cells, f"x{ratio.mean():.3f} (x{ratio.max():.3f})"])
    return markdown(["Site", "APs", "RMSE, m", "`ok`", "RMSE against a fresh tracker's"], rows)


def _of_runs(bundle: Bundle, runs: list[Survey], wrong_m: float) -> Figures:
    fixes = [fix for run in runs for fix in localize(new_localizer(bundle), run)]
    return figures(fixes, pd.concat([run.scans for run in runs]), runs[0].floors, wrong_m)


def moving() -> str:
    radios = {"Ranges, 5 Hz": (0.2, True), "Ranges, 1 Hz": (1, True), "RSSI, every 2 s": (2, False)}

    def measure() -> tuple[list[list[Figures]], float]:
        site, bundle = DemoSite(), simulated_office().bundle()
        list(site.survey())  # so that the tests do not repeat the survey's noise
        found = [
            [
                _of_runs(bundle, runs, RANGING_WRONG_M if ranges else RSSI_WRONG_M)
                for runs in motion_runs(site, interval_s, ranges, laps=20)
            ]
            for interval_s, ranges in radios.values()
        ]
        return found, jump_recovery_s(bundle, site)

    found, recovery_s = kept("moving", measure)
    rows = [
        [name, *(with_integrity(f"{one['rmse_m']:.2f}", one) for one in pair)]
        for name, pair in zip(radios, found, strict=True)
    ]
    text = markdown(["RMSE, m (`ok` and wrong, false alarms)", "Standing", "At 1.4 m/s"], rows)
    return f"{text}\n\nAfter a 20 m jump the fix is back within 2 m in {recovery_s:.1f} s."
