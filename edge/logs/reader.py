"""Scan logs on the device: CSV with one reading per row, read as a stream."""

import csv
import io
import itertools
import math
import os
import re
import zlib
from typing import (
    IO,
    Callable,
    Dict,
    Iterator,
    List,
    Mapping,
    NamedTuple,
    Optional,
    Set,
    Tuple,
    TypeVar,
    Union,
)

from edge.errors import InputError
from edge.files import open_text
from edge.scan import FULL, KINDS, MAX_RANGE_M, RANGING, Reading, Scan
from edge.site import Place

COLUMNS = (
    "time_s", "scan", "kind", "bssid", "rss_dbm", "range_m", "range_std_m", "freq_mhz",
    "x_m", "y_m", "building", "floor", "run", "device",
)  # fmt: skip
HEADER = (",".join(COLUMNS) + "\n").encode()
NOT_MEASURED = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
MAX_TITLE_LINES = 30
_MEASUREMENTS = Reading._fields[2:]
REUSED_S = 5.0  # one scan does not measure an AP twice, this far apart
_MIN_UNIT_EVIDENCE = 10  # different values
_MAX_COORDINATE = 1e10
MAX_TIME_S = 1e11  # beyond this, the column holds milliseconds or worse

_WRONG_UNITS = {
    "range_m": (MAX_RANGE_M, 1000 * MAX_RANGE_M, "seems to be in cm or mm; expected metres"),
    "rss_dbm": (1, 120, "is positive; expected dBm, which is negative"),
}
Labels = Mapping[str, object]
_Parsed = TypeVar("_Parsed", "_Row", Tuple[Place, Reading])


class _Row(NamedTuple):
    run: str
    scan: Union[str, float]  # its label, or else its time
    kind: str
    reading: Reading


def is_log_header(names: List[str]) -> bool:
    return "time_s" in names and "bssid" in names and ("rss_dbm" in names or "range_m" in names)


def reused_label(scan: object) -> str:
    return (
        f"scan {scan!r} names two different scans; give each recording its own run, "
        "or remove the scan column"
    )


def open_log(path: str) -> IO[str]:
    """As `open_text`, less the torn last row that a power cut can leave in a recorded log."""
    with open(path, "rb") as stream:
        if stream.read(len(HEADER)) == HEADER:
            stream.seek(-1, os.SEEK_END)
            if stream.read() != b"\n":
                stream.seek(0)
                whole, _, last = stream.read().rpartition(b"\n")
                if last.count(b",") < len(COLUMNS) - 1 or b"\0" in last:
                    return io.StringIO(whole.decode() + "\n", newline="")
    return open_text(path)


def read_scan_log(path: str) -> Iterator[Tuple[str, Scan]]:
    """(run, scan), run after run and in time order within each.

    The whole file is checked before this returns. A log that is in order is then read in constant
    memory; any other is sorted in memory.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: a scan log must be a plain file")
    if _in_order(path):
        return _scans(_rows(path))
    rows = list(_rows(path))
    runs: Dict[str, int] = {}
    ends_s: Dict[Tuple[str, Union[str, float]], float] = {}
    heard_s: Dict[Tuple[object, ...], float] = {}
    for row in rows:
        time_s = row.reading.time_s
        if abs(heard_s.setdefault((*row[:2], row.reading.bssid), time_s) - time_s) > REUSED_S:
            raise InputError(f"{path}: {reused_label(row.scan)}")
        runs.setdefault(row.run, len(runs))
        ends_s[row[:2]] = max(ends_s.get(row[:2], -math.inf), row.reading.time_s)
    rows.sort(key=lambda row: (runs[row.run], ends_s[row[:2]], str(row.scan)))
    return _scans(iter(rows))


def _in_order(path: str) -> bool:
    runs: Set[str] = set()
    last_run, last_s, last_label = None, -math.inf, (0, "")
    for (run, label), rows in itertools.groupby(_rows(path), key=lambda row: row[:2]):
        time_s = max(row.reading.time_s for row in rows)
        # Labels that only count up cannot have been seen before.
        order = (len(label), label) if isinstance(label, str) else last_label
        if run in runs and (run != last_run or time_s < last_s or order < last_label):
            return False
        runs.add(run)
        last_run, last_s, last_label = run, time_s, order
    if not runs:
        raise InputError(f"{path}: no rows below the header")
    return True


def _scans(rows: Iterator[_Row]) -> Iterator[Tuple[str, Scan]]:
    for (run, _), group in itertools.groupby(rows, key=lambda row: row[:2]):
        members = list(group)
        readings = [row.reading for row in members if row.reading.bssid]
        implied = FULL if any(reading.rss_dbm is not None for reading in readings) else RANGING
        kind = next((row.kind for row in members if row.kind), implied)
        yield run, Scan(max(row.reading.time_s for row in members), kind, readings)


def read_labelled(path: str, scale_m: float = 1.0) -> Iterator[Tuple[Place, Reading]]:
    """Each reading of a survey log with its place, in the file's order."""

    def parse(cells: Dict[str, str], delimiter: str) -> Tuple[Place, Reading]:
        x_m, y_m = (_number(cells, name, delimiter) for name in ("x_m", "y_m"))
        if x_m is None or y_m is None or not abs(x_m) + abs(y_m) < _MAX_COORDINATE:
            raise ValueError("x_m and y_m must say where the reading was taken")
        floor, building = (whole_label(cells.get(name, "")) for name in ("floor", "building"))
        place = Place(x_m * scale_m, y_m * scale_m, floor or None, building or None)
        return place, _parse(cells, delimiter).reading

    return _with_unit_check(path, _parsed(path, parse))


def whole_label(text: str) -> str:
    """Spreadsheets save floor 2 as 2.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def _rows(path: str) -> Iterator[_Row]:
    return _with_unit_check(path, _parsed(path, _parse))


def _with_unit_check(path: str, rows: Iterator[_Parsed]) -> Iterator[_Parsed]:
    """A few absurd readings are missing ones. Nearly all, and of every size, is a wrong unit."""
    counts = {name: [0, 0] for name in _WRONG_UNITS}
    values: Dict[str, Set[float]] = {name: set() for name in _WRONG_UNITS}
    for row in rows:
        for name, (low, high, _) in _WRONG_UNITS.items():
            value = getattr(row[-1], name)
            if value is not None:
                counts[name][low <= value < high] += 1
                if low <= value < high and len(values[name]) < _MIN_UNIT_EVIDENCE:
                    values[name].add(value)
        yield row
    for name, (right, wrong) in counts.items():
        if wrong > 4 * right and len(values[name]) == _MIN_UNIT_EVIDENCE:
            raise InputError(f"{path}: {name} {_WRONG_UNITS[name][2]}")


def _parsed(path: str, parse: Callable[[Dict[str, str], str], _Parsed]) -> Iterator[_Parsed]:
    try:
        with open_log(path) as stream:
            header_line, delimiter, names = _find_header(path, stream)
            reader = csv.reader(stream, delimiter=delimiter)
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                try:
                    if any(cells[len(names) :]):
                        raise ValueError("more cells than the header has")
                    if any(cells):
                        yield parse(dict(zip(names, cells)), delimiter)
                except ValueError as error:
                    line = header_line + reader.line_num
                    raise InputError(f"{path}, line {line}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _find_header(path: str, lines: Iterator[str]) -> Tuple[int, str, List[str]]:
    for line, text in enumerate(itertools.islice(lines, MAX_TITLE_LINES), 1):
        for delimiter in ",;\t":
            cells = next(csv.reader([text], delimiter=delimiter), [])
            names = [cell.strip().lower() for cell in cells]
            if is_log_header(names):
                for name in COLUMNS:
                    if names.count(name) > 1:
                        raise InputError(f"{path}, line {line}: two columns are named {name!r}")
                return line, delimiter, names
    raise InputError(
        f"{path}: not a scan log: no header has time_s, bssid, and rss_dbm or range_m "
        "(`wifiloc convert` makes a log from a survey table)"
    )


def _parse(cells: Dict[str, str], delimiter: str) -> _Row:
    time_s = _number(cells, "time_s", delimiter)
    if time_s is None or not abs(time_s) < MAX_TIME_S:
        raise ValueError("time_s needs a number of seconds")
    kind, bssid = cells.get("kind", "").lower(), cells.get("bssid", "")
    if kind and kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}")
    reading = Reading(time_s, bssid, *[_number(cells, name, delimiter) for name in _MEASUREMENTS])
    if not bssid and (reading.rss_dbm is not None or reading.range_m is not None):
        raise ValueError("bssid is missing")
    return _Row(cells.get("run", ""), cells.get("scan") or time_s, kind, reading)


def _number(cells: Dict[str, str], name: str, delimiter: str) -> Optional[float]:
    text = cells.get(name, "")
    if text.lower() in NOT_MEASURED:
        return None
    try:
        return float((text.replace(",", ".") if delimiter == ";" else text).replace("\u2212", "-"))
    except ValueError:
        raise ValueError(f"{name} is {text!r:.40}, not a plain number") from None


def log_rows(
    scan: Scan, number: int, labels: Labels, by_time: Optional[Mapping[float, Labels]] = None
) -> Iterator[List[object]]:
    """A scan as rows under COLUMNS. Labels fill the last six: for all, or by reading's time."""
    # A scan that heard nothing is still a scan.
    for reading in scan.readings or [Reading(scan.time_s, "")]:
        own = {**labels, **by_time[reading.time_s]} if by_time else labels
        yield [reading.time_s, number, scan.kind, *reading[1:], *map(own.get, COLUMNS[8:])]
