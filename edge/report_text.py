"""Formats tables, lists and latency reports as plain text, for a terminal or a phone's screen."""

import math
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

EXAMPLES = 3  # how many items of a long list are shown
SEE_INFO = "`wifiloc info SITE --json` lists all"
OWN_SCANS = "the bundle's survey scans, with no radio"
_BAR_WIDTH = 30
_TIMES = ("p50", "p90", "p99", "max")
_TIMING_HEADER = ("ms", *_TIMES, "samples")
_MAPS = {
    "rssi_map": "RSSI map",
    "rssi_places": "surveyed levels",
    "range_maps": "range maps",
    "ground": "ground",
}
_STAGE_NOTES = {
    "wake_up": "waiting for the CPU",
    "intake": "taking new readings",
    "motion": "following odometry",
    "networks": "running the backend",
    "filter": "the rest of a scan",
    "fix": "reading the position",
    "output": "writing JSON",
    "cleanup": "collecting garbage",
}


def table(rows: Sequence[Sequence[object]]) -> str:
    """Aligns the first column to the left, and the others to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )


def shortened(
    items: Sequence[object], rest: str = "", separator: str = ", ", most: int = EXAMPLES + 1
) -> str:
    """Lists up to `most` items. A longer list is cut short; `rest` says where to see it all."""
    if len(items) <= most:
        return separator.join(map(str, items))
    text = f"{separator.join(map(str, items[:EXAMPLES]))} and {len(items) - EXAMPLES:,} more"
    return f"{text} ({rest})" if rest else text


def number(value: Optional[float], pattern: str) -> str:
    return "-" if value is None else pattern.format(value)


class Section(NamedTuple):
    """A part of a report, for a terminal, an HTML page or the app."""

    title: str
    notes: Sequence[str] = ()
    header: Sequence[str] = ()  # without a header, each row is a name and its text
    rows: Sequence[Sequence[object]] = ()
    bars: Sequence[float] = ()  # a length from 0 to 1, for each row


def section_text(section: Section) -> str:
    if section.header:
        lines = table([section.header, *section.rows]).split("\n")
    else:
        width = max((len(str(name)) for name, _ in section.rows), default=0)
        lines = [f"{name!s:{width}}  {text}" for name, text in section.rows]
    for row, bar in enumerate(section.bars, 1):
        lines[row] = f"{lines[row]}  {'#' * math.ceil(_BAR_WIDTH * bar)}".rstrip()
    return "\n".join(filter(None, [section.title, *section.notes, *lines]))


def _timing_rows(timings: Dict[str, Dict[str, Any]]) -> List[List[object]]:
    return [
        [name, *(number(timing[f"{key}_ms"], "{:.3f}") for key in _TIMES), timing["samples"]]
        for name, timing in timings.items()
    ]


def timing_table(timings: Dict[str, Dict[str, Any]]) -> str:
    return table([_TIMING_HEADER, *_timing_rows(timings)])


def _loop_section(loop: Dict[str, Any]) -> Section:
    names = ("tick_to_fix", "fix_age", "scan_interval", "ranging_interval", "ranging_time")
    notes = [
        f"{loop['ticks']:,} ticks, {loop['skipped_ticks']:,} skipped, "
        f"{loop['missed_deadlines']:,} over the {loop['budget_ms']:g} ms budget",
        f"{loop['scans']:,} scans, {loop['deferred_scans']:,} deferred until after a fix, "
        f"{loop['dropped_scans']:,} dropped",
    ]
    rows = _timing_rows(
        {name.replace("_", " "): loop[name] for name in names if loop[name]["samples"]}
    )
    return Section("", notes, _TIMING_HEADER, rows)


def loop_text(loop: Dict[str, Any]) -> str:
    """Formats a `LoopStatistics.summary`."""
    return section_text(_loop_section(loop))


def counts_section(counts: Dict[str, Any], title: str = "") -> Section:
    """Formats the result of `site_counts`."""
    maps = [f"{name} {counts['maps'][key]:,}" for key, name in _MAPS.items() if counts["maps"][key]]
    notes = [
        f"trained: {counts['parameters']:,} parameters",
        f"stored in graphs: {counts['graph_values']:,} values",
        f"stored in maps: {counts['map_values']:,} values ({'; '.join(maps)})",
        counts["flops_method"],
    ]
    stages = "graphs", "features", "maps", "filter", "total"
    rows = [
        [f"from {kind}", *(f"{flops[stage]:,}" for stage in stages)]
        for kind, flops in counts["flops_per_fix"].items()
    ]
    return Section(title, notes, ["FLOPs of a fix", "in graphs", *stages[1:]], rows)


def _facts_section(record: Dict[str, Any]) -> Section:
    device = record["device"]
    facts = [device["model"], device["system"], f"Python {device['python']}"]
    if device["power_mode"]:
        facts.append(f"power mode {device['power_mode']}")
    facts += [f"{name} {value:.0f} C" for name, value in device["temperatures_c"].items()]
    rows = [
        ["date", record["date"]],
        ["device", "; ".join(facts)],
        ["wifiloc", record["version"]],
        ["bundle", record["bundle"]],
        ["SHA-256", record["bundle_sha256"]],
        ["first fix", number(record["first_fix_ms"], "{:,.0f} ms after opening the bundle")],
    ]
    return Section("Latency check", rows=rows)


def _run_section(loop: Dict[str, Any]) -> Section:
    title = (
        f"The loop at {loop['rate_hz']:g} Hz on {loop['source']}, "
        f"using {loop['backend']} in {loop['precision']}"
    )
    section = _loop_section(loop)
    legend = [
        "Tick to fix is the latency. Fix age is the age of the newest reading in a fix.",
        "p50 is the median time; 90% and 99% of the samples are within p90 and p99.",
    ]
    return section._replace(title=title, notes=[*section.notes, *legend])


def _histogram_section(histogram: List[Dict[str, Any]]) -> Section:
    most = max((row["ticks"] for row in histogram), default=1)
    rows = [[f"{row['up_to_ms']:.3f}", row["ticks"]] for row in histogram]
    bars = [row["ticks"] / most for row in histogram]
    return Section("Histogram of the latency", (), ["up to, ms", "ticks"], rows, bars)


def _stages_section(record: Dict[str, Any]) -> Section:
    stages = {
        f"{name.replace('_', ' ')}: {_STAGE_NOTES[name]}": stage
        for name, stage in record["stages"].items()
        if stage["samples"]
    }
    shares = [stage["share"] for stage in stages.values()]
    rows = [[*row, f"{share:.0%}"] for row, share in zip(_timing_rows(stages), shares)]
    name = record["bottleneck"]
    share = record["stages"][name]["share"]
    note = f"The bottleneck is {name.replace('_', ' ')}, with {share:.0%} of the time."
    return Section("Stages of a tick", [note], [*_TIMING_HEADER, "share"], rows, shares)


def _backend_sections(backends: List[Dict[str, Any]]) -> List[Section]:
    sections = [_backend_section(row) for row in backends if not row["error"]]
    errors = [
        f"{row['backend']}, {row['precision']}: not usable ({row['error']})"
        for row in backends
        if row["error"]
    ]
    if errors:
        sections.append(Section("Other backends", errors))
    return sections


def _backend_section(row: Dict[str, Any]) -> Section:
    timings = {
        f"{name} ({step['parameters']:,} parameters, {step['flops_per_step']:,} FLOPs)": step
        for name, step in row["steps"].items()
    }
    timings["a whole scan, to its fix"] = row["scan_to_fix"]
    note = (
        f"load {row['load_ms']:.1f} ms, first inference {row['first_inference_ms']:.2f} ms, "
        f"peak memory so far {number(row['peak_memory_mb'], '{:.0f} MB')}"
    )
    title = f"Timed alone: {row['backend']} {row['version']} in {row['precision']}"
    return Section(title, [note], _TIMING_HEADER, _timing_rows(timings))


def bench_sections(record: Dict[str, Any]) -> List[Section]:
    """Lays out a record of `run_bench`: the facts, the counts, the timings, and the checks."""
    checks = [["met" if row["passed"] else "NOT MET", row["text"]] for row in record["checks"]]
    return [
        _facts_section(record),
        counts_section(record["counts"], "Parameters and FLOPs"),
        _run_section(record["loop"]),
        _histogram_section(record["loop"]["histogram"]),
        _stages_section(record),
        *_backend_sections(record["backends"]),
        Section("Checks", rows=checks),
    ]


def checks_text(record: Dict[str, Any]) -> str:
    """Gives the verdict in one line, with the check that decided it."""
    decider = next(row for row in record["checks"] if row["name"] == record["decided_by"])
    text = f"{'PASS' if record['passed'] else 'FAIL'}: {decider['text']}"
    return f"{text} (on {OWN_SCANS})" if record["loop"]["source"] == OWN_SCANS else text


def bench_text(record: Dict[str, Any]) -> str:
    return "\n\n".join([*map(section_text, bench_sections(record)), checks_text(record)])
