"""Reads each text file or workbook of a survey, as a scan log or as a wide table."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey.ap_columns import ap_columns, named_aps, suggests_ap
from calibration.survey.filler import find_filler
from calibration.survey.frame import are_degrees
from calibration.survey.hidden_floors import UnusedColumns, are_storeys, heights_m, is_height
from calibration.survey.log import SurveyTables, infer_scans, log_tables
from calibration.survey.model import XY
from calibration.survey.wide import WIDE_LABELS, wide_tables
from calibration.survey.workbook import sheet_layouts
from edge.errors import InputError, Say
from edge.logs import headers
from edge.logs.advice import guess_columns, unknown_table
from edge.logs.chosen import DEGREES, UNITS, ChosenColumns, column_reference
from edge.logs.encoding import COLUMNS, ODOMETRY
from edge.logs.headers import column_unit, quoted_list
from edge.logs.loggers.read import logger_of, logger_rows
from edge.logs.rows import parse_rows
from edge.logs.table import (
    Cells,
    ColumnIndex,
    Layouts,
    Table,
    find_table,
    is_number,
    layouts_by_width,
)
from edge.scan import FULL, RANGE, RSS

_EXPECTED = (
    "a header with x and y or floor, and with either bssid and rssi or a column for each AP. "
    "docs/formats.md says how --columns names others"
)
_MIN_ROWS_TO_JUDGE = 10
_TYPICAL_LATITUDE_DEG = 40
NO_LABELS = "has readings, but no positions or floors, so it is not a survey"


class TableReader:
    """Reads all of one command's files, so that checks span them and each note is said once."""

    def __init__(self, chosen: ChosenColumns | None = None, say: Say = lambda text: None) -> None:
        self._chosen, self.say = chosen or ChosenColumns(), say
        self._seen_columns = {""}  # by header and by number, as --columns may refer to them
        self._noted: set[object] = set()  # unused headers and fillers
        self._notes: list[str] = []  # held back, so that a refusal is the only line
        self._unused_values: dict[str, set[str]] = {}
        self._unitless_places = np.empty((0, 2))

    def read(
        self, path: Path, needs_labels: bool = False, scale_m: float = 1.0
    ) -> Iterator[tuple[str, SurveyTables]]:
        """Yields a name for messages, and the tables, of the file or of each sheet in it."""
        if logger := logger_of(str(path)):
            yield str(path), log_tables(str(path), logger_rows(logger, str(path), labels=True))
            return
        for table, layouts in self._find_tables(path):
            self._seen_columns.update(map(str.lower, table.header))
            self._seen_columns.update(str(at + 1) for at in range(len(table.header)))
            columns = headers.find_columns(table, self._chosen)
            if needs_labels and not (_has_place(columns) or "building" in columns):
                raise self._no_labels_error(table, layouts)
            is_log = headers.is_log_header(table.header, self._chosen)
            tables = self._read_log(table, columns) if is_log else self._read_wide(table, columns)
            if len(tables.scans):
                header_of = {name: table.header[at] for name, at in columns.items()}
                tables.scans["named_degrees"] = headers.named_degrees(header_of, self._chosen)
                self._check_not_degrees(table, columns, tables.scans)
                self._check_floors(table.name, header_of, tables.scans)
                if scale_m == 1:  # otherwise --scale overrides a header's unit
                    self._convert_to_metres(header_of, tables)
            while self._notes:
                self.say(self._notes.pop(0))
            yield table.name, tables

    @property
    def user_chose_degrees(self) -> bool:
        return any(choice.unit == DEGREES for choice in self._chosen.values())

    def check_chosen(self) -> None:
        """Call this after the last file. Refuses a --columns header that none of the files had."""
        for choice in self._chosen.values():
            if choice.column.lower() not in self._seen_columns:
                raise InputError(f"--columns {choice.text}: no file has a column {choice.column!r}")

    def _no_labels_error(self, table: Table, layouts: Layouts) -> InputError:
        lines = layouts_by_width(layouts())
        rows = [line.header for line in lines if line.header_line > table.header_line]
        if guess := guess_columns(table, rows, self._chosen):
            advice = f"give {self._chosen.remedy(guess)} if those are the right columns"
        else:
            advice = "add the columns x and y, or floor, or name them with --columns"
        return InputError(f"{table.name}: {NO_LABELS}; {advice}")

    def _find_tables(self, path: Path) -> list[tuple[Table, Layouts]]:
        """Tries the lax test only if the strict one finds nothing, since notes can pass it."""
        sheets = sheet_layouts(path)
        for test in self._is_header, self._may_be_header:
            tables = [(find_table(layouts, self._chosen, test), layouts) for layouts in sheets]
            if found := [(table, layouts) for table, layouts in tables if table]:
                return found
        largest = max((list(layouts()) for layouts in sheets), key=len, default=[])
        raise unknown_table(str(path), largest, self._chosen, _EXPECTED)

    def _is_header(self, names: list[str]) -> bool:
        if headers.is_log_header(names, self._chosen):
            return True
        has_place = _has_place(headers.candidate_columns(names, self._chosen))
        return has_place and bool(named_aps(names) or any(map(suggests_ap, names)))

    def _may_be_header(self, names: list[str]) -> bool:
        """Accepts APs without a place, or a place and other columns that may be networks' names."""
        known = headers.candidate_columns(names, self._chosen)
        if "bssid" in known or RSS in known:
            return False
        if _has_place(known):
            return sum(map(bool, names)) - len(known) > 2 or set(known) <= set(self._chosen)
        return len(named_aps(names)) > 1 and not any(map(is_number, names))

    def _read_log(self, table: Table, columns: ColumnIndex) -> SurveyTables:
        used = {name: at for name, at in columns.items() if name in COLUMNS + ODOMETRY}
        unused = self._unused_columns(table, columns, used.values())

        def parsed(cells: Iterable[Cells]) -> SurveyTables:
            return log_tables(table.name, parse_rows(table.name, cells, True, self._chosen))

        cells = unused.watch(table.blocks(used, unused.columns))
        tables = parsed(cells if "time_s" in used else infer_scans(table.name, cells))
        if tables.scans.empty:
            return tables
        if _has_a_time_per_reading(table, used, tables):
            self._confirm_inferring_scans(table, used["time_s"])
            tables = parsed(infer_scans(table.name, table.blocks(used)))
        # A log can have a filler only if it lists every AP in every scan.
        if len(tables.readings) == len(tables.scans) * len(tables.aps):
            tables = self._without_filler(table.name, tables, unheard=0, rare_too=False)
        unused.check(tables.scans, tables.readings, self._chosen)
        return tables

    def _confirm_inferring_scans(self, table: Table, time_at: int) -> None:
        """The user confirms by naming the time column in --columns."""
        seen = f"{table.name}: nearly every row has a time of its own"
        rule = "a scan ends where the place changes or an AP comes again"
        if "time_s" not in self._chosen:
            remedy = self._chosen.remedy(f"time={column_reference(table.header[time_at], time_at)}")
            raise InputError(f"{seen}; give {remedy} if {rule}, or add a column named scan")
        self._notes.append(f"{seen}, so {rule}")

    def _read_wide(self, table: Table, columns: ColumnIndex) -> SurveyTables:
        labels = {name: at for name, at in columns.items() if name in WIDE_LABELS}
        aps = ap_columns(table, labels.values(), self._chosen)
        if not aps:
            rest = [name for at, name in enumerate(table.header) if at not in labels.values()]
            raise InputError(
                f"{table.name}: no column holds dBm, which is negative; saw {quoted_list(rest)}"
            )
        grid = [column.at for column in aps]
        unused = self._unused_columns(table, columns, [*labels.values(), *grid])
        blocks = unused.watch(table.blocks(labels, unused.columns, grid))
        tables = wide_tables(table.name, blocks, aps, self._chosen)
        level_cells = len(tables.scans) * sum(column.quantity == RSS for column in aps)
        unheard = level_cells - int(tables.readings[RSS].count())
        tables = self._without_filler(table.name, tables, unheard, rare_too=True)
        unused.check(tables.scans, tables.readings, self._chosen)
        return tables

    def _unused_columns(
        self, table: Table, columns: ColumnIndex, used: Collection[int]
    ) -> UnusedColumns:
        """Notes the columns that are not used, and watches them if one could be the floor."""
        unused = sorted(set(range(len(table.header))) - set(used))
        names = [table.header[at] for at in unused if table.header[at]]
        if new := [name for name in names if name.lower() not in self._noted]:
            self._noted.update(map(str.lower, new))
            self._notes.append(f"{table.name}: columns not used: {quoted_list(new)}")
        may_hide_floors = "floor" not in self._chosen and set(XY) <= set(columns)
        return UnusedColumns(table, unused if may_hide_floors else [], self._unused_values)

    def _without_filler(
        self, source: str, tables: SurveyTables, unheard: int, rare_too: bool
    ) -> SurveyTables:
        readings = tables.readings
        filler = find_filler(readings[RSS].dropna().to_numpy(), unheard, rare_too)
        if filler is None:
            return tables
        if filler not in self._noted:
            self._noted.add(filler)
            self._notes.append(f'{source}: {filler:g} is the filler for "not heard"')
        is_filler = readings[RSS] == filler
        readings[RSS] = readings[RSS].mask(is_filler)
        kept = readings[~is_filler | readings[RANGE].notna()]
        return tables._replace(readings=kept.reset_index(drop=True))

    def _check_floors(self, source: str, header_of: dict[str, str], scans: pd.DataFrame) -> None:
        header = header_of.get("floor", "")
        if is_height(header) and not are_storeys(heights_m(header, scans["floor"].unique())):
            raise InputError(
                f"{source}: the heights in {header!r:.40} are too close together to be floors; "
                f"add a column that names the floor, or give {self._chosen.remedy('floor=')} if "
                "there is only one"
            )
        for name in "building", "floor":  # a spreadsheet counts up a cell that is dragged down
            if name in header_of and len(scans) >= _MIN_ROWS_TO_JUDGE and scans[name].is_unique:
                raise InputError(
                    f"{source}: the {name} differs on every row "
                    f"({quoted_list(list(scans[name][:3]))}...), as if a cell was dragged down; "
                    f"mend it, or give {self._chosen.remedy(f'{name}=')} if there is only one"
                )

    def _convert_to_metres(self, header_of: dict[str, str], tables: SurveyTables) -> None:
        for axis in set(XY) & set(header_of):
            unit = column_unit(axis, header_of[axis], self._chosen)
            for frame in tables.scans, tables.readings:
                if axis in frame and unit not in (None, "m", DEGREES):
                    frame[axis] /= UNITS[axis][unit]

    def _check_not_degrees(self, table: Table, columns: ColumnIndex, scans: pd.DataFrame) -> None:
        """Refuses x and y that state no unit, if they look like degrees over all files so far."""
        header_of = {axis: table.header[columns[axis]] for axis in XY if axis in columns}
        units = [column_unit(axis, header, self._chosen) for axis, header in header_of.items()]
        if len(units) < 2 or all(units):
            return
        places = scans[XY].drop_duplicates().to_numpy(float)
        places = np.vstack([self._unitless_places, places[np.isfinite(places).all(axis=1)]])
        self._unitless_places = places = np.unique(places, axis=0)
        if len(places) < 2 or not are_degrees(places):
            return
        x, y = (column_reference(header_of[axis], columns[axis]) for axis in XY)
        middle_x, middle_y = np.median(places, axis=0)
        latitudes = {f"lon={x},lat={y}": middle_y, f"lat={x},lon={y}": middle_x}
        remedies = [
            f"{self._chosen.remedy(option)} if the latitude is {latitudes[option]:.4g}"
            for option in sorted(latitudes, key=lambda o: abs(latitudes[o] - _TYPICAL_LATITUDE_DEG))
            if abs(latitudes[option]) <= 90
        ]
        remedies.append(f"{self._chosen.remedy(f'x={x}:m,y={y}:m')} if they are not degrees")
        names = quoted_list(list(header_of.values()))
        raise InputError(f"{table.name}: {names} look like degrees; give {', or '.join(remedies)}")


def _has_place(names: Collection[str]) -> bool:
    return set(XY) <= set(names) or "floor" in names


def _has_a_time_per_reading(table: Table, used: ColumnIndex, tables: SurveyTables) -> bool:
    """Whether another program's RSS log fell apart into scans of about one reading each."""
    is_foreign = "time_s" in used and table.header[used["time_s"]].lower() != "time_s"
    if not is_foreign or "scan" in used or RANGE in used or len(tables.aps) <= 2:
        return False
    return len(tables.readings) < 1.2 * len(tables.scans) and (tables.scans["kind"] == FULL).all()
