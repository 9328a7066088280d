"""Compares two saved records of the latency check."""

import json
import math
from typing import Any, Dict, List, Sequence, Tuple

from edge.errors import InputError
from edge.report_text import number, table
from edge.tools.bench_stages import STAGES

_MAX_BYTES = 2**20
_SHA256_SHOWN = 12

# Each row's name, and the path of keys to its value. An older record lacks some of them.
_FACTS = {
    "passed": "passed",
    "decided by": "decided_by",
    "date": "date",
    "version": "version",
    "bundle": "bundle",
    "bundle SHA-256": "bundle_sha256",
    "device": "device.model",
    "power mode": "device.power_mode",
    "backend": "loop.backend",
    "precision": "loop.precision",
    "source": "loop.source",
    "bottleneck": "bottleneck",
}
_FIGURES = {
    "rate, Hz": "loop.rate_hz",
    "budget, ms": "budget_ms",
    "ticks": "loop.ticks",
    "ticks with fixes": "loop.ticks_with_fixes.samples",
    "late ticks": "loop.missed_deadlines",
    "skipped ticks": "loop.skipped_ticks",
    "deferred scans": "loop.deferred_scans",
    "dropped scans": "loop.dropped_scans",
    "first fix, ms": "first_fix_ms",
    **{f"tick to fix {at}, ms": f"loop.tick_to_fix.{at}_ms" for at in ("p50", "p99", "max")},
    "fix age p99, ms": "loop.fix_age.p99_ms",
    **{
        f"{stage.replace('_', ' ')} {at}, ms": f"stages.{stage}.{at}_ms"
        for stage in STAGES
        for at in ("p50", "p99")
    },
}


def _value(record: Any, path: str) -> Any:
    for key in path.split("."):
        record = record.get(key) if isinstance(record, dict) else None
    return record


def _read(path: str) -> Dict[str, Any]:
    """Returns the record's value for each row, or None where it has none."""
    refusal = f"{path}: is not a record of bench; save one with `wifiloc bench SITE --json > FILE`"
    with open(path, "rb") as stream:
        content = stream.read(_MAX_BYTES)
    try:
        record = json.loads(content, parse_int=float)
    except (ValueError, RecursionError):
        raise InputError(refusal) from None
    values = {name: _value(record, keys) for name, keys in {**_FACTS, **_FIGURES}.items()}
    if not isinstance(values["passed"], bool) or values["ticks"] is None:
        raise InputError(refusal)
    for name, value in values.items():
        if name in _FIGURES:
            valid = isinstance(value, float) and math.isfinite(value)
        else:
            valid = isinstance(value, (str, bool))
        if value is not None and not valid:
            raise InputError(f"{path}: its {name!r} is {value!r:.40}; save the record again")
    return values


def compare_records(paths: Sequence[str]) -> Dict[str, Any]:
    first, second = map(_read, paths)
    rows = []
    for name in first:
        a, b = first[name], second[name]
        ratio = b / a if name in _FIGURES and a and b is not None else math.nan
        rows.append(
            {"name": name, "a": a, "b": b, "ratio": ratio if math.isfinite(ratio) else None}
        )
    return {"a": paths[0], "b": paths[1], "rows": rows}


def _cells(row: Dict[str, Any]) -> Tuple[str, ...]:
    def cell(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, str):
            return value[:_SHA256_SHOWN] if row["name"] == "bundle SHA-256" else value
        return number(value, "{:,.3f}" if row["name"].endswith(", ms") else "{:,g}")

    change = "" if row["ratio"] is None else f"x{row['ratio']:.2f}"
    if row["name"] in _FACTS and row["a"] != row["b"]:
        change = "differs"
    return row["name"], cell(row["a"]), cell(row["b"]), change


def comparison_text(comparison: Dict[str, Any]) -> str:
    rows: List[Sequence[str]] = [["", f"A: {comparison['a']}", f"B: {comparison['b']}", "B / A"]]
    rows += [_cells(row) for row in comparison["rows"] if (row["a"], row["b"]) != (None, None)]
    return table(rows)
