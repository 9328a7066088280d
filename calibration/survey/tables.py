"""Reads CSV files and workbooks: scan logs, and tables with one scan per row."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey.ap_columns import ap_columns, named_aps, suggests_ap
from calibration.survey.filler import find_filler
from calibration.survey.log import Tables, log_tables
from calibration.survey.model import XY, no_motion
from calibration.survey.sheets import Sheet, open_sheets
from calibration.survey.untimed import with_times
from calibration.survey.wide import LABELS, read_wide
from edge.errors import InputError, Say
from edge.logs import headers
from edge.logs.encoding import COLUMNS, ODOMETRY
from edge.logs.headers import Chosen, Found, listed
from edge.logs.loggers.read import logger_of
from edge.logs.reader import read_rows
from edge.logs.rows import parse_rows
from edge.logs.text import Cells, csv_cells
from edge.scan import FULL, RANGE, RSS

_EXPECTED = (
    "a CSV or xlsx header with x and y or floor, and with either bssid and rssi or a column for "
    "each AP. Name other headers with --columns (docs/formats.md)"
)
_MAX_FLAT_Z = 1.0  # metres, or floors
_MIN_ROWS_TO_JUDGE = 10


class TableReader:
    """Reads the files of one command, so that each remark is made once."""

    def __init__(self, chosen: Chosen | None = None, say: Say = lambda text: None) -> None:
        self._chosen, self.say = chosen or {}, say
        self._seen, self._said = {""}, set[object]()

    def read(self, path: Path) -> Iterator[tuple[str, Tables]]:
        """The tables of the file, or of each sheet in it, with a name for messages."""
        if logger_of(str(path)):
            yield str(path), log_tables(str(path), read_rows(str(path), labels=True))
            return
        for sheet in open_sheets(path, self._is_header, _EXPECTED, self._may_be_header):
            self._seen.update(sheet.columns)
            where = f"{sheet.name}, line {sheet.header_line}"
            found = headers.find_columns(where, sheet.header, self._chosen)
            is_log = headers.is_log_header(sheet.header, self._chosen)
            aps, scans, readings, motion = (self._log if is_log else self._wide)(sheet, found)
            _check_not_dragged(sheet.name, scans)
            scans["named_degrees"] = headers.named_degrees(
                {name: sheet.header[at] for name, at in found.items()}
            )
            yield sheet.name, (aps, scans, readings, motion)

    def check_chosen(self) -> None:
        """Each of several files may lack a chosen header, but not all of them."""
        for name, header in self._chosen.items():
            if header.lower() not in self._seen:
                raise InputError(f"--columns {name}={header}: no file has a column {header!r}")

    def _is_header(self, names: list[str]) -> bool:
        if headers.is_log_header(names, self._chosen):
            return True
        placed = _is_placed(headers.candidates(names, self._chosen))
        return placed and bool(named_aps(names) or any(map(suggests_ap, names)))

    def _may_be_header(self, names: list[str]) -> bool:
        """Of APs without a place, or of a place and columns that may be named after networks."""
        claims = headers.candidates(names, self._chosen)
        if {"bssid", RSS} & set(claims):
            return False
        others = sum(not name.startswith("column ") for name in names) - len(claims)
        return len(named_aps(names)) > 1 or (_is_placed(claims) and others > 2)

    def _log(self, sheet: Sheet, found: Found) -> Tables:
        self._name_unused(
            sheet, [sheet.columns[found[n]] for n in COLUMNS + ODOMETRY if n in found]
        )
        if sheet.cells is None:
            cells = csv_cells(str(sheet.path), self._chosen, needs_time=False)
        else:
            cells = sheet.log_cells(found)
        if self._may_hide_floors(found):
            cells = _on_one_floor(sheet, found, cells)
        if "time_s" not in found:
            cells = with_times(sheet.name, cells)
        aps, scans, readings, motion = log_tables(
            sheet.name, parse_rows(sheet.name, cells, labels=True)
        )
        if scans.empty:
            return aps, scans, readings, motion
        ours = "time_s" in found and sheet.columns[found["time_s"]] == "time_s"
        lone = len(aps) > 2 and len(readings) < 1.2 * len(scans) and (scans["kind"] == FULL).all()
        if lone and not ours and not {"scan", RANGE} & set(found):
            raise InputError(
                f"{sheet.name}: nearly every row has a time of its own, so its scans cannot be "
                "told; give --columns scan=HEADER, or --columns time= to go by the rows' order"
            )
        if len(readings) == len(scans) * len(aps):  # only a filled table lists every AP every time
            readings = self._without_filler(sheet, readings, unheard=0, rare_too=False)
        return aps, scans, readings, motion

    def _wide(self, sheet: Sheet, found: Found) -> Tables:
        labels = {ours: sheet.columns[found[ours]] for ours in LABELS if ours in found}
        channels = ap_columns(sheet, set(labels.values()))
        if not channels:
            rest = [name for name in sheet.header if name.lower() not in labels.values()]
            raise InputError(
                f"{sheet.name}: no column holds dBm, which is negative; saw {listed(rest)}"
            )
        self._name_unused(sheet, {*labels.values(), *(one.column for one in channels)})
        if self._may_hide_floors(found):
            z = sheet.columns[found["z"]]
            _check_flat(sheet, found, [sheet.numbers(chunk, z) for chunk in sheet.chunks()])
        aps, scans, readings = read_wide(sheet, labels, channels)
        cells = len(scans) * sum(one.quantity == RSS for one in channels)
        unheard = cells - int(readings[RSS].count())
        return (
            aps,
            scans,
            self._without_filler(sheet, readings, unheard, rare_too=True),
            no_motion(),
        )

    def _may_hide_floors(self, found: Found) -> bool:
        return "z" in found and "floor" not in found and "floor" not in self._chosen

    def _without_filler(
        self, sheet: Sheet, readings: pd.DataFrame, unheard: int, rare_too: bool
    ) -> pd.DataFrame:
        filler = find_filler(readings[RSS].dropna().to_numpy(), unheard, rare_too)
        if filler is None:
            return readings
        if filler not in self._said:
            self._said.add(filler)
            self.say(f'{sheet.name}: {filler:g} is the filler for "not heard"')
        filled = readings[RSS] == filler
        readings[RSS] = readings[RSS].mask(filled)
        return readings[~filled | readings[RANGE].notna()].reset_index(drop=True)

    def _name_unused(self, sheet: Sheet, used: Collection[str]) -> None:
        columns = zip(sheet.columns, sheet.header, strict=True)
        unused = [
            n for column, n in columns if n and column not in used and column not in self._said
        ]
        self._said.update(map(str.lower, unused))
        if unused:
            self.say(f"{sheet.name}: columns not used: {listed(unused)}")


def _is_placed(names: Collection[str]) -> bool:
    return set(XY) <= set(names) or "floor" in names


def _on_one_floor(sheet: Sheet, found: Found, blocks: Iterable[Cells]) -> Iterator[Cells]:
    heights = []
    for cells in blocks:
        texts = sheet.plain_numbers(pd.Series(list(set(cells.columns["z"]))).str.strip())
        heights.append(pd.to_numeric(texts, errors="coerce").to_numpy(float))
        yield cells
    _check_flat(sheet, found, heights)


def _check_flat(sheet: Sheet, found: Found, heights: Sequence[np.ndarray]) -> None:
    z, name = pd.Series(np.concatenate([[], *heights])), sheet.header[found["z"]]
    if z.max() - z.min() >= _MAX_FLAT_Z:
        raise InputError(
            f"{sheet.name}: has no floor column, but {name!r} runs from {z.min():g} to "
            f"{z.max():g}; give --columns 'floor={name}', or --columns floor= if it is one floor"
        )


def _check_not_dragged(source: str, scans: pd.DataFrame) -> None:
    """Dragging a cell down a spreadsheet counts it up."""
    for name in "building", "floor":
        if len(scans) >= _MIN_ROWS_TO_JUDGE and scans[name].is_unique:
            raise InputError(
                f"{source}: the {name} differs on every row ({listed(list(scans[name][:3]))}...); "
                "was a cell dragged down in a spreadsheet?"
            )
