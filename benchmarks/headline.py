"""The default model on the public data: accuracy, cost, quantization and the field scenarios."""

from typing import Any

import numpy as np

from benchmarks.scenarios import (
    SCENARIOS,
    jump_recovery_s,
    motion_rmse_m,
    new_localizer,
    run_scenarios,
)
from benchmarks.sites import CETC, ROOMS, RTT_SITES, SEEDS, UJI, WALKS, Site
from benchmarks.store import kept
from benchmarks.tables import markdown, spread
from calibration.evaluation.scores import localize, offsets_m, score
from calibration.simulated_office import DemoSite, simulated_survey
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey
from calibration.train import Recipe
from edge.bundle.archive import Bundle, describe
from edge.constants import MAP_SHARE
from edge.scan import RANGE
from export.gate import export_bundle
from export.pipeline import train_bundle
from wifiloc.wiring import open_site


def scores(site: Site, seed: int = 0, refine: bool = True) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        fixes = localize(new_localizer(site.bundle(seed), map_share=MAP_SHARE * refine), site.test)
        errors_m = np.hypot(*offsets_m(fixes, site.test).T)
        return score(fixes, site.test) | {"cdf_m": np.nanpercentile(errors_m, range(100)).tolist()}

    return kept(f"score-{site.name}-{seed}-{'refined' if refine else 'network'}", measure)


def over_seeds(site: Site, key: str, pattern: str, refine: bool = True) -> str:
    seeds = SEEDS[:1] if site is WALKS else SEEDS
    return spread([scores(site, seed, refine)[key] for seed in seeds], pattern)


def _cost(site: Site) -> str:
    cost = site.training_cost(0)
    return f"{cost['cpu_s']:.0f} s, {cost['peak_mb']:.0f} MB"


def _without_ranges_m(site: Site) -> float:
    return score(localize(new_localizer(site.bundle()), site.test.without(RANGE)), site.test)[
        "rmse_m"
    ]


def ranging() -> str:
    header = ["Site", "2-D RMSE, m", "Network alone", "p95, m", "`ok`", "In the 95% ellipse"]
    rows = [
        [
            site.name,
            over_seeds(site, "rmse_m", ".3f"),
            over_seeds(site, "rmse_m", ".3f", refine=False),
            over_seeds(site, "p95_m", ".2f").split()[0],
            over_seeds(site, "ok_share", ".1%").split()[0],
            over_seeds(site, "ellipse_share", ".1%"),
            "" if site is WALKS else f"{kept(f'rss-{site.name}', _without_ranges_m, site):.2f}",
            _cost(site),
        ]
        for site in (*RTT_SITES, WALKS)
    ]
    return markdown([*header, "RMSE without ranges", "Training"], rows)


def located_floor_accuracy(bundle: Bundle, test: Survey) -> float:
    """Through `site.locate`, in shuffled order, so that no scan can help the next."""
    scans = list(test.radio_scans())
    with open_site(bundle) as site:
        fixes = {
            at: site.locate({reading.bssid: reading.rss_dbm for reading in scans[at].readings})
            for at in np.random.default_rng(0).permutation(len(scans)).tolist()
        }
    return score([fixes[at] for at in range(len(scans))], test)["floor_accuracy"]


def rssi() -> str:
    rows = [
        [
            site.name + ("" if refine else ", network alone"),
            over_seeds(site, "floor_accuracy", ".1%", refine),
            over_seeds(site, "mean_m", ".2f", refine),
            over_seeds(site, "ellipse_share", ".1%", refine).split()[0],
            f"{describe(site.bundle())['parameters']:,}",
            _cost(site),
        ]
        for site in (UJI, CETC)
        for refine in (True, False)
    ]
    header = ["Site", "Building and floor right", "Mean error", "In the 95% ellipse"]
    table = markdown([*header, "Parameters", "Training"], rows)
    alone = [
        kept(f"located-{UJI.name}-{seed}", located_floor_accuracy, UJI.bundle(seed), UJI.test)
        for seed in SEEDS
    ]
    return f"{table}\n\n{UJI.name}, shuffled, through `site.locate`: {spread(alone, '.1%')} right."


def _quantized(site: Site) -> dict[str, Any]:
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


def _outcomes(site: Site) -> list[dict[str, Any]]:
    outcomes = run_scenarios(site.bundle(), site.test, site.survey)
    return [vars(one) | {"scenario": one.scenario.name} for one in outcomes]


def field() -> str:
    results = [kept(f"field-{site.name}", _outcomes, site) for site in ROOMS]
    rows = []
    for scenario, outcomes in zip(SCENARIOS, zip(*results, strict=True), strict=True):
        if scenario.min_ok:
            limit, pattern = f"`ok` at least {scenario.min_ok:.0%}", "{ok:.1%}"
        elif scenario.max_ok_and_wrong < 1:
            limit = f"`ok` and over 3 m wrong, under {scenario.max_ok_and_wrong:.0%}"
            pattern = "{ok_and_wrong:.1%} (RMSE x{rmse_ratio:.2f})"
        else:
            limit, pattern = f"RMSE at most x{scenario.max_rmse_ratio}", "x{rmse_ratio:.2f}"
            pattern += " (worst AP x{worst_ratio:.2f})" * ("AP" in scenario.name)
        rows.append([scenario.name, limit, *(pattern.format(**one) for one in outcomes)])
    return markdown(["Scenario", "Aim", *(site.name for site in ROOMS)], rows)


def moving() -> str:
    radios = {"Ranges, 5 Hz": (0.2, True), "Ranges, 1 Hz": (1, True), "RSSI, every 2 s": (2, False)}

    def measure() -> tuple[list[tuple[float, float]], float]:
        site = DemoSite()
        bundle = train_bundle(simulated_survey(site.survey()), ApFile(), Recipe(), print)
        rmse_m = [motion_rmse_m(bundle, site, *radio, laps=20) for radio in radios.values()]
        return rmse_m, jump_recovery_s(bundle, site)

    rmse_m, recovery_s = kept("motion", measure)
    rows = [
        [name, f"{standing_m:.2f}", f"{walking_m:.2f} (x{walking_m / standing_m:.2f})"]
        for name, (standing_m, walking_m) in zip(radios, rmse_m, strict=True)
    ]
    text = markdown(["RMSE on the simulated office, m", "Standing", "At 1.4 m/s"], rows)
    return f"{text}\n\nAfter a 20 m jump the fix is back within 2 m in {recovery_s:.1f} s."
