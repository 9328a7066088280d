"""Reads text files and workbooks: scan logs, and tables with one scan per row."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey.ap_columns import ap_columns, named_aps, suggests_ap
from calibration.survey.degrees import are_degrees
from calibration.survey.filler import find_filler
from calibration.survey.hidden_floors import SpareColumns, are_storeys, heights_m, is_height
from calibration.survey.log import Tables, log_tables
from calibration.survey.model import XY, no_motion
from calibration.survey.untimed import with_scans
from calibration.survey.wide import LABELS, read_wide
from calibration.survey.workbook import Ways, sheets_of
from edge.errors import InputError, Say
from edge.logs import headers
from edge.logs.advice import guess_columns, unknown_table
from edge.logs.chosen import DEGREES, UNITS, Chosen, column_text
from edge.logs.encoding import COLUMNS, ODOMETRY
from edge.logs.headers import listed
from edge.logs.loggers.read import logger_of
from edge.logs.reader import read_rows
from edge.logs.rows import parse_rows
from edge.logs.table import Cells, Found, Table, by_shape, find_table, is_number
from edge.scan import FULL, RANGE, RSS

_EXPECTED = (
    "a header with x and y or floor, and with either bssid and rssi or a column for each AP. "
    "docs/formats.md says how --columns names others"
)
_MIN_ROWS_TO_JUDGE = 10
NO_LABELS = "has readings, but no positions or floors, so it is not a survey"


class TableReader:
    """Reads the files of one command, so that each remark is made once."""

    def __init__(self, chosen: Chosen | None = None, say: Say = lambda text: None) -> None:
        self._chosen, self.say = chosen or Chosen(), say
        self._seen, self._said = {""}, set[object]()
        self._spare_values: dict[str, set[str]] = {}
        self._places = np.empty((0, 2))  # of the tables that do not say their unit
        self._notes: list[str] = []  # held back, so that a refusal is the only line

    def read(
        self, path: Path, needs_labels: bool = False, scale_m: float = 1.0
    ) -> Iterator[tuple[str, Tables]]:
        """The tables of the file, or of each sheet in it, with a name for messages."""
        if logger_of(str(path)):
            yield str(path), log_tables(str(path), read_rows(str(path), labels=True))
            return
        for table, ways in self._tables(path):
            self._seen.update(map(str.lower, table.header))
            self._seen.update(str(at + 1) for at in range(len(table.header)))
            found = headers.find_columns(table, self._chosen)
            if needs_labels and not (_is_placed(found) or "building" in found):
                raise self._unlabelled(table, ways)
            is_log = headers.is_log_header(table.header, self._chosen)
            aps, scans, readings, motion = (self._log if is_log else self._wide)(table, found)
            if len(scans):
                self._check_labels(table, found, scans)
                self._to_metres(table, found, (scans, readings), scale_m)
            while self._notes:
                self.say(self._notes.pop(0))
            yield table.name, (aps, scans, readings, motion)

    @property
    def says_degrees(self) -> bool:
        """The user does, which settles it."""
        return any(choice.unit == DEGREES for choice in self._chosen.values())

    def check_chosen(self) -> None:
        """Each of several files may lack a chosen header, but not all of them."""
        for choice in self._chosen.values():
            if choice.column.lower() not in self._seen:
                raise InputError(f"--columns {choice.text}: no file has a column {choice.column!r}")

    def _unlabelled(self, table: Table, ways: Ways) -> InputError:
        below = [way.header for way in by_shape(ways()) if way.header_line > table.header_line]
        if guess := guess_columns(table, below, self._chosen):
            advice = f"give {self._chosen.remedy(guess)} if those are the right columns"
        else:
            advice = "add the columns x and y, or floor, or name them with --columns"
        return InputError(f"{table.name}: {NO_LABELS}; {advice}")

    def _tables(self, path: Path) -> list[tuple[Table, Ways]]:
        """A sheet of notes may look like a poor table, so those count only if there is no other."""
        sheets = sheets_of(path)
        for test in self._is_header, self._may_be_header:
            tables = [(find_table(ways, self._chosen, test), ways) for ways in sheets]
            if found := [(table, ways) for table, ways in tables if table]:
                return found
        largest = max((list(ways()) for ways in sheets), key=len, default=[])
        raise unknown_table(str(path), largest, self._chosen, _EXPECTED)

    def _is_header(self, names: list[str]) -> bool:
        if headers.is_log_header(names, self._chosen):
            return True
        placed = _is_placed(headers.candidate_columns(names, self._chosen))
        return placed and bool(named_aps(names) or any(map(suggests_ap, names)))

    def _may_be_header(self, names: list[str]) -> bool:
        """Of APs without a place, or of a place and columns that may be named after networks."""
        claims = headers.candidate_columns(names, self._chosen)
        if {"bssid", RSS} & set(claims):
            return False
        if _is_placed(claims):
            return sum(map(bool, names)) - len(claims) > 2 or set(claims) <= set(self._chosen)
        return len(named_aps(names)) > 1 and not any(map(is_number, names))

    def _log(self, table: Table, found: Found) -> Tables:
        used = {name: at for name, at in found.items() if name in COLUMNS + ODOMETRY}
        spare = self._spare(table, found, used.values())

        def tables(cells: Iterable[Cells]) -> Tables:
            return log_tables(table.name, parse_rows(table.name, cells, True, self._chosen))

        cells = spare.watch(table.blocks(used, spare.found))
        if "time_s" not in used:
            cells = with_scans(table.name, cells)
        aps, scans, readings, motion = tables(cells)
        if scans.empty:
            return aps, scans, readings, motion
        lone = len(aps) > 2 and len(readings) < 1.2 * len(scans) and (scans["kind"] == FULL).all()
        foreign = "time_s" in used and table.header[used["time_s"]].lower() != "time_s"
        if lone and foreign and not {"scan", RANGE} & set(used):
            self._ask_about_lone_rows(table, used["time_s"])
            aps, scans, readings, motion = tables(with_scans(table.name, table.blocks(used)))
        if len(readings) == len(scans) * len(aps):  # only a filled table lists every AP every time
            readings = self._without_filler(table, readings, unheard=0, rare_too=False)
        spare.check(scans, readings, self._chosen)
        return aps, scans, readings, motion

    def _ask_about_lone_rows(self, table: Table, at: int) -> None:
        seen = f"{table.name}: nearly every row has a time of its own"
        rule = "a scan ends where the place changes or an AP comes again"
        if "time_s" not in self._chosen:
            remedy = self._chosen.remedy(f"time={column_text(table.header[at], at)}")
            raise InputError(f"{seen}; give {remedy} if {rule}, or add a column named scan")
        self._notes.append(f"{seen}, so {rule}")

    def _wide(self, table: Table, found: Found) -> Tables:
        labels = {name: at for name, at in found.items() if name in LABELS}
        channels = ap_columns(table, labels.values(), self._chosen)
        if not channels:
            rest = [name for at, name in enumerate(table.header) if at not in labels.values()]
            raise InputError(
                f"{table.name}: no column holds dBm, which is negative; saw {listed(rest)}"
            )
        grid = [one.at for one in channels]
        spare = self._spare(table, found, [*labels.values(), *grid])
        blocks = spare.watch(table.blocks(labels, spare.found, grid))
        aps, scans, readings = read_wide(table.name, blocks, channels, self._chosen)
        cells = len(scans) * sum(one.quantity == RSS for one in channels)
        unheard = cells - int(readings[RSS].count())
        readings = self._without_filler(table, readings, unheard, rare_too=True)
        spare.check(scans, readings, self._chosen)
        return aps, scans, readings, no_motion()

    def _spare(self, table: Table, found: Found, used: Collection[int]) -> SpareColumns:
        """Names the columns that are not used, once, and watches them if they may hide floors."""
        unused = sorted(set(range(len(table.header))) - set(used))
        names = [table.header[at] for at in unused if table.header[at]]
        if new := [name for name in names if name.lower() not in self._said]:
            self._said.update(map(str.lower, new))
            self._notes.append(f"{table.name}: columns not used: {listed(new)}")
        settled = "floor" in self._chosen or not set(XY) <= set(found)
        return SpareColumns(table, [] if settled else unused, self._spare_values)

    def _without_filler(
        self, table: Table, readings: pd.DataFrame, unheard: int, rare_too: bool
    ) -> pd.DataFrame:
        filler = find_filler(readings[RSS].dropna().to_numpy(), unheard, rare_too)
        if filler is None:
            return readings
        if filler not in self._said:
            self._said.add(filler)
            self._notes.append(f'{table.name}: {filler:g} is the filler for "not heard"')
        filled = readings[RSS] == filler
        readings[RSS] = readings[RSS].mask(filled)
        return readings[~filled | readings[RANGE].notna()].reset_index(drop=True)

    def _check_labels(self, table: Table, found: Found, scans: pd.DataFrame) -> None:
        theirs = {name: table.header[at] for name, at in found.items()}
        scans["named_degrees"] = headers.named_degrees(theirs, self._chosen)
        if set(XY) <= set(found) and not all(
            headers.unit_of(a, theirs[a], self._chosen) for a in XY
        ):
            self._check_not_degrees(table, found, scans[XY].drop_duplicates().to_numpy(float))
        if is_height(height := theirs.get("floor", "")) and not are_storeys(
            heights_m(height, scans["floor"].unique())
        ):
            raise InputError(
                f"{table.name}: the heights in {height!r:.40} are too close together to be floors; "
                f"add a column that names the floor, or give {self._chosen.remedy('floor=')} if "
                "there is only one"
            )
        for name in "building", "floor":  # dragging a cell down a spreadsheet counts it up
            if name in found and len(scans) >= _MIN_ROWS_TO_JUDGE and scans[name].is_unique:
                raise InputError(
                    f"{table.name}: the {name} differs on every row "
                    f"({listed(list(scans[name][:3]))}...), as if a cell was dragged down; mend "
                    f"it, or give {self._chosen.remedy(f'{name}=')} if there is only one"
                )

    def _to_metres(
        self, table: Table, found: Found, parts: Iterable[pd.DataFrame], scale_m: float
    ) -> None:
        """--scale takes the place of a header's unit."""
        for part, axis in itertools.product(parts, set(XY) & set(found) if scale_m == 1 else ()):
            unit = headers.unit_of(axis, table.header[found[axis]], self._chosen)
            if axis in part and unit not in (None, "m", DEGREES):
                part[axis] /= UNITS[axis][unit]

    def _check_not_degrees(self, table: Table, found: Found, places: np.ndarray) -> None:
        places = np.vstack([self._places, places[np.isfinite(places).all(axis=1)]])
        self._places = places = np.unique(places, axis=0)
        if len(places) < 2 or not are_degrees(places):
            return
        x, y = (column_text(table.header[found[axis]], found[axis]) for axis in XY)
        middle = np.median(places, axis=0)
        ways = [(f"lon={x},lat={y}", middle[1]), (f"lat={x},lon={y}", middle[0])]
        # Where either could be the latitude, the one that is nearer to most cities' comes first.
        ways = sorted((way for way in ways if abs(way[1]) <= 90), key=lambda way: abs(way[1] - 40))
        remedies = [f"{self._chosen.remedy(way)} if the latitude is {lat:.4g}" for way, lat in ways]
        remedies.append(f"{self._chosen.remedy(f'x={x}:m,y={y}:m')} if they are not degrees")
        columns = listed([table.header[found[axis]] for axis in XY])
        raise InputError(
            f"{table.name}: {columns} look like degrees; give {', or '.join(remedies)}"
        )


def _is_placed(names: Collection[str]) -> bool:
    return set(XY) <= set(names) or "floor" in names
