"""Formats the commands' results as text for people."""

from typing import Any, Dict, List, Optional, Sequence

from edge.constants import OK_WITHIN_M, OK_WITHIN_RANGING_M
from edge.report_text import SEE_INFO, counts_section, number, section_text, shortened, table
from edge.site import FIELD_LOGS, GEOMETRY, Floor
from edge.tools.doctor import Diagnostic
from edge.tools.fit_profile import Calibration

_MAX_FLOORS_SHOWN = 16
_SEE_JSON = "--json lists all"
_UNSURVEYED_WORDS = {
    GEOMETRY: "never; it knows only its APs' positions, so devices must range",
    FIELD_LOGS: "never; it was learned from its APs' positions and from logs",
}
_UPDATE_WORDS = {
    "added_floors": "floors added",
    "dropped_floors": "floors dropped",
    "retired": "APs retired",
    "replaced": "APs replaced on the same spot",
    "moved": "moved APs mapped again",
    "new": "new APs mapped",
    "waiting": "new or moved APs that need logs from more places, and not along one line",
    "unheard": "APs kept though unheard, since the radio may lack their band",
}


def info_text(info: Dict[str, Any]) -> str:
    floors = [Floor(**floor) for floor in info["floors"]]
    zones = [repr(name) for names in info["zones"] for name in names]
    lines = ["floors: " + shortened(floors, _SEE_JSON, "; ", _MAX_FLOORS_SHOWN), _aps_line(info)]
    if zones:
        lines.append(f"zones: {len(zones):,} ({shortened(zones, _SEE_JSON, '; ')})")
    rows = [["network", "parameters", "stored values", "product FLOPs/step", "other FLOPs/step"]]
    rows[0] += [f"{precision} bytes" for precision in info["precisions"]]
    for name, network in info["networks"].items():
        counts = [network["parameters"], *info["graphs"][name].values()]
        rows.append([name, *(f"{n:,}" for n in [*counts, *network["graph_bytes"].values()])])
    lines += [
        *_history_lines(info["provenance"], info["basis"]),
        "validation: " + _validation_text(info["validation"], len(floors) > 1),
        "ok means within: " + _promise_text(info["ok_within_m"]),
        "precisions: " + ", ".join(info["precisions"]),
        f"bundle: {info['bytes']:,} bytes",
        _network_table(rows),
        section_text(counts_section(info)),
    ]
    return "\n".join(lines)


def _aps_line(info: Dict[str, Any]) -> str:
    aps, retired = info["aps"], info["retired_aps"]
    ranging, addressed = sum(ap["ranging"] for ap in aps), sum(bool(ap["address"]) for ap in aps)
    line = f"APs: {len(aps)}, of which {ranging} range and {addressed} have an address"
    return f"{line}; {len(retired)} more are retired" if retired else line


def _promise_text(within_m: Optional[float]) -> str:
    usual = f"{OK_WITHIN_RANGING_M:g} m with ranges, otherwise {OK_WITHIN_M:g} m"
    return f"{within_m:g} m" if within_m else usual


def _history_lines(provenance: Dict[str, Any], basis: str) -> List[str]:
    dates, updates = provenance.get("surveyed"), provenance.get("updated", [])
    surveyed = _UNSURVEYED_WORDS.get(basis, "not recorded")
    if dates:
        days = " to ".join(sorted({dates["first"], dates["last"]}))
        surveyed = f"{days} (from the survey's {dates['source']})"
    updated = f"{updates[-1]} ({len(updates):,} in all)" if updates else "never"
    return [f"surveyed: {surveyed}", f"updated: {updated}"]


def _validation_text(scores: Optional[Dict[str, Any]], has_floors: bool) -> str:
    if not scores:
        return "not recorded"
    patterns = {"floor_accuracy": "floor right {:.1%}"} if has_floors else {}
    patterns.update(mean_m="mean error {:.2f} m", rmse_m="RMSE {:.2f} m", ok_share="ok {:.0%}")
    found = [
        text.format(scores[key]) for key, text in patterns.items() if scores.get(key) is not None
    ]
    return f"{', '.join(found)}. {scores['method']}"


def _network_table(rows: Sequence[Sequence[object]]) -> str:
    """A table with a row for each network, cut short if it would not fit a screen."""
    more = len(rows) - 1 - _MAX_FLOORS_SHOWN
    if more <= 1:
        return table(rows)
    return f"{table(rows[:-more])}\nand {more:,} more networks ({SEE_INFO})"


def scores_text(scores: Dict[str, Any]) -> str:
    shares = {"with a fix": "fix_share", "ok": "ok_share", "in the 95% ellipse": "ellipse_share"}
    errors = {"2-D RMSE": "rmse_m", "mean": "mean_m", "median": "median_m"}
    errors.update(p90="p90_m", p95="p95_m")
    rows = [["scans", f"{scores['scans']:,}"]]
    rows += [[name, number(scores[key], "{:.1%}")] for name, key in shares.items()]
    rows += [[name, number(scores[key], "{:.3f} m")] for name, key in errors.items()]
    if len(scores.get("floors", [])) < 2:
        return table(rows)
    rows.append(["building right", number(scores["building_accuracy"], "{:.1%}")])
    rows.append(["building and floor right", f"{scores['floor_accuracy']:.1%}"])
    if len(scores["floors"]) > _MAX_FLOORS_SHOWN:
        return f"{table(rows)}\n\n--json and --report score each of {len(scores['floors'])} floors"
    floors = [["truth", "scans", "precision", "recall", "F1"]]
    floors[0] += [f"as {at + 1}" for at in range(len(scores["floors"]))] + ["no fix"]
    for at, (floor, counts) in enumerate(zip(scores["floors"], scores["confusion"])):
        name = f"{at + 1}: {Floor(floor['building'], floor['floor'])}"
        rates = [number(floor[key], "{:.3f}") for key in ("precision", "recall", "f1")]
        floors.append([name, floor["scans"], *rates, *counts])
    return f"{table(rows)}\n\n{table(floors)}"


def export_text(info: Dict[str, Any], precision: str, trials: Sequence[Any]) -> str:
    sizes = [["network", "parameters", "FLOPs/step", "fp32 bytes", f"{precision} bytes", "share"]]
    for name, network in info["networks"].items():
        before, after = (network["graph_bytes"][key] for key in ("fp32", precision))
        counts = (network["parameters"], network["flops_per_step"], before, after)
        sizes.append([name, *(f"{count:,}" for count in counts), f"{after / before:.0%}"])
    errors = [["survey scans", "count", "fp32 RMSE", f"{precision} RMSE"]]
    errors[0] += ["fp32 floor", f"{precision} floor"]
    for trial in trials:
        scores = (trial.fp32, trial.variant)
        errors.append([trial.name, trial.scans, *(number(s.rmse_m, "{:.3f} m") for s in scores)])
        errors[-1] += [f"{score.floor_accuracy:.1%}" for score in scores]
    return f"{_network_table(sizes)}\n\n{table(errors)}"


def calibration_text(result: Calibration) -> str:
    lines = []
    for name, unit, offset in ("range", "m", result.range_m), ("RSS", "dB", result.rss_db):
        if offset:
            size = f"{offset.value:+.2f} +/- {offset.deviation:.2f} {unit}"
            lines.append(f"{name}: {size}, from {offset.comparisons} comparisons")
        else:
            lines.append(f"{name}: too few readings to fit")
    return "\n".join(lines)


def diagnostics_text(checks: Sequence[Diagnostic]) -> str:
    lines = []
    for check in checks:
        lines.append(f"{'FIX' if check.remedy else 'ok':4} {check.topic}: {check.finding}")
        if check.remedy:
            lines.append(f"     -> {check.remedy}")
    return "\n".join(lines)


def update_text(update: Dict[str, Any]) -> str:
    placed = f"{update['placed_scans']:,} of {update['scans']:,} scans were well placed"
    lines = [placed] if update["scans"] else []
    if update["learned"]:
        lines.append("learned the ground that the logs cover")
    if update["new_plans"]:
        lines.append("took the new plans and areas")
    for key, words in _UPDATE_WORDS.items():
        if update[key]:
            names = shortened(update[key], _SEE_JSON, "; ")
            lines.append(f"{words}: {len(update[key]):,} ({names})")
    rows = [["", "old", "new", ""]]
    for figure in update["comparison"]:
        values = [f"{figure[which]:.2f} {figure['unit']}" for which in ("old", "new")]
        rows.append([figure["what"], *values, "worse" if figure["worse"] else ""])
    if update["comparison"]:
        lines += ["", table(rows)]
    elif not any(update[key] for key in [*_UPDATE_WORDS, "learned", "new_plans", "failures"]):
        lines.append("nothing to change")
    return "\n".join(lines)
