"""Tables, lists and latency reports as plain text, for a terminal or a phone's screen."""

from typing import Any, Dict, List, Optional, Sequence

EXAMPLES = 3
SEE_INFO = "`wifiloc info SITE --json` lists all"
_BAR_WIDTH = 40
_TIMES = ("p50", "p90", "p99", "max")


def table(rows: Sequence[Sequence[object]]) -> str:
    """The first column to the left, the others to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )


def shortened(
    items: Sequence[object], rest: str = "", separator: str = ", ", most: int = EXAMPLES + 1
) -> str:
    """Up to `most` items in full. Of more: a few, their count, and where to see the `rest`."""
    if len(items) <= most:
        return separator.join(map(str, items))
    text = f"{separator.join(map(str, items[:EXAMPLES]))} and {len(items) - EXAMPLES:,} more"
    return f"{text} ({rest})" if rest else text


def number(value: Optional[float], pattern: str) -> str:
    return "-" if value is None else pattern.format(value)


def timing_table(timings: Dict[str, Dict[str, Any]]) -> str:
    rows: List[List[object]] = [["ms", *_TIMES, "samples"]]
    for name, timing in timings.items():
        times = [number(timing[f"{key}_ms"], "{:.3f}") for key in _TIMES]
        rows.append([name, *times, timing["samples"]])
    return table(rows)


def loop_text(loop: Dict[str, Any]) -> str:
    """From `LoopStatistics.summary`."""
    names = ("tick_to_fix", "fix_age", "scan_interval", "ranging_interval", "ranging_time")
    return (
        f"{loop['ticks']:,} ticks, {loop['skipped_ticks']:,} skipped, "
        f"{loop['missed_deadlines']:,} over the {loop['budget_ms']:g} ms budget\n"
        + timing_table({name.replace("_", " "): loop[name] for name in names})
    )


def _backend_text(row: Dict[str, Any]) -> str:
    if row["error"]:
        return f"{row['backend']}, {row['precision']}: not usable: {row['error']}"
    timings = {
        f"{name} step ({step['parameters']:,} parameters, {step['flops_per_step']:,} FLOPs)": step
        for name, step in row["steps"].items()
    }
    timings["scan to fix"] = row["scan_to_fix"]
    return (
        f"{row['backend']} {row['version']}, {row['precision']}: load {row['load_ms']:.1f} ms, "
        f"first inference {row['first_inference_ms']:.2f} ms, "
        f"peak memory so far {number(row['peak_memory_mb'], '{:.0f} MB')}\n{timing_table(timings)}"
    )


def bench_text(result: Dict[str, Any]) -> str:
    device, loop = result["device"], result["loop"]
    facts = [device["model"], device["system"], f"Python {device['python']}"]
    facts += [f"power mode {device['power_mode']}"] * bool(device["power_mode"])
    facts += [f"{name} {value:.0f} C" for name, value in device["temperatures_c"].items()]
    most = max((row["ticks"] for row in loop["histogram"]), default=1)
    bars = [
        f"<= {row['up_to_ms']:9.3f} ms {row['ticks']:6} "
        + "#" * -(-_BAR_WIDTH * row["ticks"] // most)
        for row in loop["histogram"]
    ]
    return "\n\n".join(
        [
            "; ".join(facts),
            *map(_backend_text, result["backends"]),
            f"Loop: {loop['backend']}, {loop['precision']}, {loop['rate_hz']:g} Hz, "
            f"on {loop['source']}\n{loop_text(loop)}",
            "\n".join(["Scheduled tick to fix", *bars]),
            f"{'PASS' if result['passed'] else 'FAIL'}: p99 is {result['p99_ms']:.3f} ms, "
            f"against a budget of {result['budget_ms']:g} ms",
        ]
    )
