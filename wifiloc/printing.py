"""Results as text for people. Results go to standard output, messages to standard error."""

import itertools
import json
import math
import shutil
import sys
import unicodedata
from typing import IO, Any, Dict, List, Optional, Sequence

from edge.constants import OK_WITHIN_M, OK_WITHIN_RANGING_M
from edge.fix import CHI2_95, Fix
from edge.report_text import SEE_INFO, counts_section, number, section_text, shortened, table
from edge.site import FIELD_LOGS, GEOMETRY, Floor
from edge.tools.doctor import Diagnostic
from edge.tools.fit_profile import Calibration
from wifiloc.changes import Change

_MAX_FLOORS_SHOWN = 16
_MAX_ZONE_COLUMNS = 30  # so that a long name leaves room for the reason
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


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)  # before 3.9, a pipe would hold it back


def printable(text: str) -> str:
    """Names come from files and from the air; they must not drive the terminal."""
    text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    # Python 3.6 writes ASCII alone where no locale is set, as under systemd.
    encoding = sys.stdout.encoding or "ascii"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def show(result: Dict[str, Any], as_json: bool, text: str) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else printable(text))


def info_text(info: Dict[str, Any]) -> str:
    aps = info["aps"]
    rows = [["network", "parameters", "stored values", "product FLOPs/step", "other FLOPs/step"]]
    rows[0] += [f"{precision} bytes" for precision in info["precisions"]]
    for name, network in info["networks"].items():
        counts = [network["parameters"], *info["graphs"][name].values()]
        rows.append([name] + [f"{n:,}" for n in counts + list(network["graph_bytes"].values())])
    floors = [Floor(**floor) for floor in info["floors"]]
    zones = [repr(name) for names in info["zones"] for name in names]
    lines = [
        "floors: " + shortened(floors, "--json lists all", "; ", _MAX_FLOORS_SHOWN),
        f"APs: {len(aps)}, of which {sum(ap['ranging'] for ap in aps)} range "
        f"and {sum(bool(ap['address']) for ap in aps)} have an address"
        + f"; {len(info['retired_aps'])} more are retired"
        * bool(info["retired_aps"]),
        *[f"zones: {len(zones):,} ({shortened(zones, '--json lists all', '; ')})"] * bool(zones),
        *_history_lines(info["provenance"], info["basis"]),
        "validation: " + _validation_text(info["validation"], len(floors) > 1),
        "ok means within: " + _promise_text(info["ok_within_m"]),
        "precisions: " + ", ".join(info["precisions"]),
        f"bundle: {info['bytes']:,} bytes",
        _network_table(rows),
        section_text(counts_section(info)),
    ]
    return "\n".join(lines)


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


def _validation_text(scores: Optional[Dict[str, Any]], floors: bool) -> str:
    if not scores:
        return "not recorded"
    patterns = {"floor_accuracy": "floor right {:.1%}"} if floors else {}
    patterns.update(mean_m="mean error {:.2f} m", rmse_m="RMSE {:.2f} m", ok_share="ok {:.0%}")
    found = [
        text.format(scores[key]) for key, text in patterns.items() if scores.get(key) is not None
    ]
    return f"{', '.join(found)}. {scores['method']}"


def _network_table(rows: Sequence[Sequence[object]]) -> str:
    """As much of it as fits a screen."""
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
    return "\n".join(
        f"{name}: {offset.value:+.2f} +/- {offset.deviation:.2f} {unit}, "
        f"from {offset.comparisons} comparisons"
        if offset
        else f"{name}: too few readings to fit"
        for name, unit, offset in zip(("range", "RSS"), ("m", "dB"), result)
    )


def diagnostics_text(checks: Sequence[Diagnostic]) -> str:
    return "\n".join(
        f"FIX  {check.topic}: {check.finding}\n     -> {check.remedy}"
        if check.remedy
        else f"ok   {check.topic}: {check.finding}"
        for check in checks
    )


def fix_text(fix: Fix) -> str:
    parts = [fix.status.upper()]
    if fix.cov_m2:
        xx, xy, yy = fix.cov_m2
        longest_m2 = (xx + yy) / 2 + math.hypot((xx - yy) / 2, xy)
        parts.append(f"x {fix.x_m:.1f} y {fix.y_m:.1f} +/- {math.sqrt(CHI2_95 * longest_m2):.1f} m")
    if fix.floor_probability is not None:
        parts.append(f"{Floor(fix.building, fix.floor)} ({fix.floor_probability:.0%})")
    if fix.zone:
        name = _fitted(fix.zone, _MAX_ZONE_COLUMNS)
        parts.append(f"in {name}" + "..." * (name != _one_line(fix.zone)))
    return " | ".join([*parts, fix.reason or f"{fix.aps} APs, {fix.latency_ms:.1f} ms"])


def show_fix(fix: Fix, status: "StatusLine") -> None:
    """On a terminal. A change gets a line that stays."""
    if not isinstance(fix, Change):
        status.update(fix_text(fix))
        return
    parts = [] if fix.time_s is None else [f"{fix.time_s + (fix.age_s or 0):.1f} s"]
    parts += [f"left {fix.left}"] if fix.left else []
    parts += [f"entered {fix.entered}"] if fix.entered else []
    parts.append(fix_text(fix._replace(zone=None) if fix.entered else fix))
    print(_one_line(" | ".join(parts)), flush=True)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def _fitted(text: str, columns: int) -> str:
    """As much as fits on one line. A Chinese letter takes two columns."""
    text = _one_line(text)
    ends = itertools.accumulate(1 + (unicodedata.east_asian_width(c) in ("W", "F")) for c in text)
    return text[: sum(end <= columns for end in ends)]


class StatusLine:
    """One line that a terminal rewrites in place. Anywhere else, `update` writes nothing."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._shown = stream, False

    def __enter__(self) -> "StatusLine":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._shown:
            self._stream.write("\n")
        self._shown = False

    def update(self, text: str) -> None:
        if self._stream.isatty():
            width = shutil.get_terminal_size().columns - 1
            self._stream.write("\r\x1b[K" + _fitted(text, width))
            self._stream.flush()
            self._shown = True

    def say(self, message: str) -> None:
        if self._shown:
            self.update("")
        self._shown = False
        say(message)


def update_text(update: Dict[str, Any]) -> str:
    placed = f"{update['placed_scans']:,} of {update['scans']:,} scans were well placed"
    lines = [placed] if update["scans"] else []
    lines += ["learned the ground that the logs cover"] * update["learned"]
    lines += ["took the new plans and areas"] * update["new_plans"]
    for key, words in _UPDATE_WORDS.items():
        if update[key]:
            names = shortened(update[key], "--json lists all", "; ")
            lines.append(f"{words}: {len(update[key]):,} ({names})")
    rows = [["", "old", "new", ""]]
    for figure in update["comparison"]:
        values = [f"{figure[which]:.2f} {figure['unit']}" for which in ("old", "new")]
        rows.append([figure["what"], *values, "worse" * figure["worse"]])
    if update["comparison"]:
        lines += ["", table(rows)]
    elif not any(update[key] for key in [*_UPDATE_WORDS, "learned", "new_plans", "failures"]):
        lines.append("nothing to change")
    return "\n".join(lines)
