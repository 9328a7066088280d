"""Stops a survey with no floor column, if a column that it does not use could be the floor."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.model import XY
from edge.errors import InputError
from edge.logs.cells import numbered, plain_number
from edge.logs.chosen import Chosen, column_text
from edge.logs.headers import HEIGHT, bare
from edge.logs.table import Cells, Table
from edge.scan import RANGE, RSS, rss_from_range_dbm

_FLOOR = re.compile(
    r"flo*r|stor(e?y|ies)|lvl|level$|deck|[eé]tage|stock|geschoss|piso|planta|andar"
)
_MAX_FLAT = 1.0  # metres, or floors
_MIN_PLACES = 4
_UNHEARD_DBM = -100.0
# At one place, levels differ by 2 to 4 dB between scans, and by 14 or more between floors. Other
# phones and other years give up to 10, and so are asked about too.
_MAX_SAME_FLOOR_DB = 7.0


class SpareColumns:
    """Keeps their values by line, for as long as they are few enough to be floors."""

    def __init__(self, table: Table, columns: Iterable[int]) -> None:
        self._table = table
        self.found = {f"spare {at}": at for at in columns}
        self._values: dict[str, dict[str, int]] = {name: {} for name in self.found}
        self._codes: dict[str, list[np.ndarray]] = {name: [] for name in self.found}
        self._lines: list[np.ndarray] = []

    def watch(self, blocks: Iterable[Cells]) -> Iterator[Cells]:
        for cells in blocks:
            self._decimal_comma = cells.decimal_comma
            self._lines.append(cells.lines)
            for name, values in self._values.items():
                if len(values) <= limits.MAX_FLOORS or self._is_height(name):
                    codes, texts = numbered(cells.columns[name])
                    known = [values.setdefault(text.strip(), len(values)) for text in texts]
                    self._codes[name].append(np.array(known, np.int32)[codes])
            yield cells

    def _is_height(self, name: str) -> bool:
        return bool(re.fullmatch(HEIGHT, bare(self._table.header[self.found[name]])))

    def check(self, scans: pd.DataFrame, readings: pd.DataFrame, chosen: Chosen) -> None:
        for name, at in self.found.items():
            if sign := self._sign(name, scans, readings):
                header = self._table.header[at]
                raise InputError(
                    f"{self._table.name}: has no floor column, but {header!r:.40} {sign}; give "
                    f"{chosen.remedy(f'floor={column_text(header, at)}')} if that is the floor, "
                    f"or {chosen.remedy('floor=')} if there is only one"
                )

    def _sign(self, name: str, scans: pd.DataFrame, readings: pd.DataFrame) -> str:
        """Why the column could be the floor; empty if it could not."""
        values = [text for text in self._values[name] if text]
        if self._is_height(name):
            with suppress(ValueError):
                heights = pd.Series([plain_number(text, self._decimal_comma) for text in values])
                low, high = heights.min(), heights.max()
                return f"runs from {low:g} to {high:g}" * bool(high - low >= _MAX_FLAT)
        if not 1 < len(values) <= limits.MAX_FLOORS:
            return ""
        if _FLOOR.search(bare(self._table.header[self.found[name]])):
            return f"has {len(values)} values"
        rows = np.searchsorted(np.concatenate(self._lines), scans["line"])
        apart_db = _apart_db(scans, readings, np.concatenate(self._codes[name])[rows])
        sign = f"parts scans from one place whose levels differ by {apart_db:.0f} dB"
        return sign * (apart_db > _MAX_SAME_FLOOR_DB)


def _apart_db(scans: pd.DataFrame, readings: pd.DataFrame, group: np.ndarray) -> float:
    """How much a loud AP's level typically differs between groups, where they overlap."""
    cell = scans[XY].floordiv(_cell_size(scans)).groupby(XY, dropna=False).ngroup().to_numpy()
    visits = pd.DataFrame({"cell": cell, "group": group})
    shared = (visits.groupby("cell")["group"].transform("nunique") > 1).to_numpy()
    # A floor lies over most of another. A name for a room or a point does not.
    if shared.mean() < 0.25:
        return 0.0
    heard = readings[shared[readings["scan"]]]
    dbm = heard[RSS].fillna(pd.Series(rss_from_range_dbm(heard[RANGE].to_numpy()), heard.index))
    visit = visits.groupby(["cell", "group"]).ngroup().to_numpy()
    means = dbm.groupby([cell[heard["scan"]], visit[heard["scan"]], heard["ap"]]).mean()
    differences = []
    for _, own in means.groupby(level=0):
        levels = own.droplevel(0).unstack().fillna(_UNHEARD_DBM).to_numpy()
        for one, other in itertools.pairwise(levels):
            loud = np.maximum(one, other) >= np.median(np.maximum(one, other))
            differences.append(np.median(np.abs(one - other)[loud]))
    return float(np.median(differences)) if len(differences) >= _MIN_PLACES else 0.0


def _cell_size(scans: pd.DataFrame) -> float:
    """About half the way between two places, in the file's unit, which may not be metres."""
    places = scans[XY].dropna().drop_duplicates()
    return float((places.max() - places.min()).max() / np.sqrt(len(places))) / 2 or 1.0
