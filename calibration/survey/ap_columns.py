"""Which columns of a table hold an AP's readings: by their names, or else by their values."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.survey.sheets import Sheet
from edge.logs.headers import NOT_UTF8, candidates
from edge.logs.rows import NOT_MEASURED
from edge.scan import ADDRESS_PATTERN, RANGE, RSS, ap_key

_NAMED = (
    (RANGE, re.compile(r"(.+?)[ _]*RTT *\(mm\)", re.I)),
    (RSS, re.compile(r"(.+?)[ _]*RSSI? *\(dBm\)", re.I)),
    (RSS, re.compile(rf"((?:WAP|MAC|AP)[ _-]?\d+|{ADDRESS_PATTERN})", re.I)),
)
_ADDRESS = re.compile(r"(?<![0-9a-f])(?:[0-9a-f]{2}[:._-]){5}[0-9a-f]{2}(?![:-]?[0-9a-f])", re.I)
_RSS_WORD = re.compile(r"(?<![a-z])(rssi?|dbm)(?![a-z])", re.I)
_RTT_WORD = re.compile(r"(?<![a-z])rtt(?![a-z])", re.I)
# Other things that a survey records, some of which can look like dBm.
_NO_AP = re.compile(
    r"^(mag|acc(el)?[^a-z]|gyr|ori|odom|grav|gps|los |sample|noise|temp|unnamed|column )|"
    r"azimuth|heading|yaw|pitch|angle|position|coord|^(roll|alt|altitude|lat|lon|lng|long)$|"
    r"itude$|level$|floor$|(^|[^a-z])[xyz]([^a-z]|$)|^.[xyz]$|(space|user|scene|phone)_?id$"
)
_SUMMARY = re.compile(
    r"(mean|avg|average|max|min|best|median|strongest)?[ _]?rssi?[ _]?(?(1)|(mean|avg|max|min))"
)
_LOUDEST_DBM, _FAINTEST_DBM = -10, -120


class ApColumn(NamedTuple):
    column: str  # as the sheet addresses it
    ap: str
    quantity: str


def named_aps(header: list[str]) -> list[ApColumn]:
    found = []
    for name in header:
        for quantity, pattern in _NAMED:
            if match := pattern.fullmatch(name):
                found.append(ApColumn(name.lower(), match[1], quantity))
                break
    return found


def suggests_ap(name: str) -> bool:
    """Such as `RSSI_3`, or `Lobby 02:00:00:00:00:01`; but `rssi` alone is a log's column."""
    hinted = _ADDRESS.search(name) or _RSS_WORD.search(name)
    return bool(hinted) and not _SUMMARY.fullmatch(name.lower()) and RSS not in candidates([name])


def ap_columns(sheet: Sheet, labels: Collection[str]) -> list[ApColumn]:
    """`labels` are the columns that are known to hold something else."""
    found = [one for one in named_aps(sheet.header) if one.column not in labels]
    taken = {*labels, *(one.column for one in found)}
    rest = {c: name for c, name in zip(sheet.columns, sheet.header, strict=True) if c not in taken}
    for name in rest.values():
        if _RTT_WORD.search(name):
            cause = f"{name!r} is not understood; such columns are 'AP RTT(mm)' and 'AP RSS(dBm)'"
            raise sheet.error(sheet.header_line, cause)
    hinted = {column for column, name in rest.items() if suggests_ap(name)}
    plain = {c for c in rest if not _NO_AP.search(c) and not _RSS_WORD.search(c)} - hinted
    # Beside named APs, a column of fractions is more likely some other sensor's.
    in_dbm = _in_dbm(sheet, hinted | plain, whole=plain if found or hinted else set())
    found += [ApColumn(c, _ap_name(name), RSS) for c, name in rest.items() if c in in_dbm]
    seen: dict[tuple[str, str], str] = {}
    for column, ap, quantity in found:
        if "\ufffd" in ap:
            raise sheet.error(sheet.header_line, f"{ap!r} is {NOT_UTF8}")
        if (other := seen.setdefault((ap_key(ap), quantity), column)) != column:
            raise sheet.error(sheet.header_line, f"{other!r} and {column!r} are the same AP")
    return found


def _ap_name(header: str) -> str:
    """An address, where there is one, because that is what a live radio reports."""
    if match := _ADDRESS.search(header):
        return match[0].replace("_", ":")
    return re.sub(r"(?<=\w)[ _-]+rssi?$", "", header, flags=re.I)


def _in_dbm(sheet: Sheet, columns: set[str], whole: set[str]) -> set[str]:
    """Those in which nearly every cell is a level or a filler."""
    levels, others = dict.fromkeys(columns, 0), dict.fromkeys(columns, 0)
    for chunk in sheet.chunks() if columns else ():
        for column in columns:
            cells = chunk[column].dropna()
            if not pd.api.types.is_numeric_dtype(cells):
                cells = sheet.plain_numbers(cells[~cells.str.lower().isin(NOT_MEASURED)])
            values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
            level = (values > _FAINTEST_DBM) & (values <= _LOUDEST_DBM)
            if column in whole:
                level &= values == np.rint(values)
            filler = (values == 0) | (values == 100) | (values <= _FAINTEST_DBM)
            levels[column] += int(level.sum())
            others[column] += int((~level & ~filler).sum())
    return {column for column in columns if levels[column] > 4 * others[column]}
