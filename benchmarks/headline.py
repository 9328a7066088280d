"""The default model on the public data: accuracy, cost, quantization and the field scenarios."""

import itertools
from typing import Any

import numpy as np

from benchmarks.integrity import NEAR_M
from benchmarks.scenarios import (
    SCENARIOS,
    jump_recovery_s,
    motion_rmse_m,
    new_localizer,
    run_scenarios,
)
from benchmarks.sites import CETC, MALL, ROOMS, RTT_SITES, UJI, WALKS, Site, distance_from_walks_m
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import fixes_and_truths, localize, score, score_truths
from calibration.simulated_office import DemoSite, simulated_survey
from calibration.survey.ap_file import ApFile
from calibration.survey.model import XY, Survey
from calibration.train import Recipe
from edge.bundle.archive import Bundle, describe
from edge.constants import MAP_SHARE
from edge.scan import RANGE
from export.gate import export_bundle
from export.pipeline import train_bundle
from wifiloc.wiring import open_site

_PARTS = 0.0, 1.0  # the map's share: networks alone, and maps alone


def scores(site: Site, map_share: float = MAP_SHARE) -> dict[str, Any]:
    """Without motion. The mall's are at the waypoints within 3 m of its survey."""

    def measure() -> dict[str, Any]:
        test = site.test.without_motion()
        fixes, truths = fixes_and_truths(new_localizer(site.bundle(), None, map_share), test)
        if site is MALL:
            near = distance_from_walks_m(site.survey, truths, test.floors) <= NEAR_M
            fixes, truths = list(itertools.compress(fixes, near)), truths[near]
        found_m = np.array([(fix.x_m, fix.y_m) for fix in fixes], float)
        errors_m = np.hypot(*(found_m - truths[XY].to_numpy(float)).T)
        cdf_m = np.nanpercentile(errors_m, range(100)).tolist()
        return score_truths(fixes, truths, test.floors) | {"cdf_m": cdf_m}

    return kept(f"score-{site.name}-{map_share:g}", measure)


def _cost(site: Site) -> str:
    cost = site.training_cost(0)
    return f"{cost['cpu_s']:.0f} s, {cost['peak_mb']:.0f} MB"


def _without_ranges_m(site: Site) -> float:
    return score(localize(new_localizer(site.bundle()), site.test.without(RANGE)), site.test)[
        "rmse_m"
    ]


def ranging() -> str:
    header = ["Site", "2-D RMSE, m", "Network alone", "Map alone", "p95, m", "`ok`"]
    rows = [
        [
            site.name,
            *(f"{scores(site, share)['rmse_m']:.3f}" for share in (MAP_SHARE, *_PARTS)),
            f"{scores(site)['p95_m']:.2f}",
            *(f"{scores(site)[key]:.1%}" for key in ("ok_share", "ellipse_share")),
            "" if site is WALKS else f"{kept(f'rss-{site.name}', _without_ranges_m, site):.2f}",
            _cost(site),
        ]
        for site in (*RTT_SITES, WALKS)
    ]
    table = markdown([*header, "In the 95% ellipse", "RMSE without ranges", "Training"], rows)
    shares, counts = ([scores(site)[key] for site in ROOMS] for key in ("ellipse_share", "scans"))
    return f"{table}\n\nOver the first three, {np.average(shares, weights=counts):.1%} are in it."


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
            site.name,
            *(
                "{mean_m:.2f}; {floor_accuracy:.1%}".format(**scores(site, share))
                for share in (MAP_SHARE, *_PARTS)
            ),
            *(f"{scores(site)[key]:.1%}" for key in ("ok_share", "ellipse_share")),
            f"{describe(site.bundle())['parameters']:,}",
            _cost(site),
        ]
        for site in (UJI, CETC, MALL)
    ]
    header = ["Site", "Mean error; floor right", "Network alone", "Map alone", "`ok`"]
    table = markdown([*header, "In the 95% ellipse", "Parameters", "Training"], rows)
    alone = kept(f"located-{UJI.name}", lambda: located_floor_accuracy(UJI.bundle(), UJI.test))
    return f"{table}\n\n{UJI.name}, shuffled, through `site.locate`: {alone:.1%} right."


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

    rmse_m, recovery_s = kept("moving", measure)
    rows = [
        [name, f"{standing_m:.2f}", f"{walking_m:.2f} (x{walking_m / standing_m:.2f})"]
        for name, (standing_m, walking_m) in zip(radios, rmse_m, strict=True)
    ]
    text = markdown(["RMSE on the simulated office, m", "Standing", "At 1.4 m/s"], rows)
    return f"{text}\n\nAfter a 20 m jump the fix is back within 2 m in {recovery_s:.1f} s."
