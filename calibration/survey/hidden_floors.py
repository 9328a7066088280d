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
from edge.logs.chosen import UNITS, Chosen, column_text
from edge.logs.headers import bare, stated_unit, words
from edge.logs.table import Cells, Table
from edge.scan import RANGE, RSS, rss_from_range_dbm

_FLOORS = {"floor", "floors", "flr", "fl", "storey", "story", "level", "lvl", "deck", "etage"}
_FLOORS |= {"étage", "niveau", "ebene", "stock", "stockwerk", "geschoss", "piso", "planta", "andar"}
_NOT_FLOORS = {"battery", "noise", "signal", "light", "sound", "api", "power", "temp"}
_HEIGHTS = {"z", "h", "height", "hoehe", "höhe", "alt", "altitude", "elev", "elevation"}
# The z of an acceleration is no height, so a height's other words must be these.
_BESIDE_HEIGHTS = re.compile(
    r"pos(e|ition)?|coord(inate)?|loc(ation)?|rp|ref|true|gt|map|gps|[cm]?m|ft|met(er|re)s"
)
_MAX_FLAT = 1.0  # metres, or floors
_MIN_PLACES = 4
_UNHEARD_DBM = -100.0
# At one place, levels differ by 2 to 4 dB between scans, and by 14 or more between floors. Other
# phones and other years give up to 10, and so are asked about too.
_MAX_SAME_FLOOR_DB = 7.0


def is_height(header: str) -> bool:
    others = [word for word in words(header) if word not in _HEIGHTS]
    return len(others) < len(words(header)) and all(map(_BESIDE_HEIGHTS.fullmatch, others))


def _is_named_floor(header: str) -> bool:
    return bool(_FLOORS & set(words(header))) and not _NOT_FLOORS & set(words(header))


def heights_m(header: str, texts: Iterable[str]) -> np.ndarray:
    """The different ones, in order. None at all if they are not numbers."""
    with suppress(ValueError):
        heights = np.unique([plain_number(text, decimal_comma=True) for text in texts])
        return heights[~np.isnan(heights)] / UNITS["x_m"][stated_unit("x_m", header) or "m"]
    return np.empty(0)


def are_storeys(heights: np.ndarray) -> bool:
    """Whether each could name a floor, as heights that were measured for each scan cannot."""
    return bool((np.diff(heights) >= _MAX_FLAT).all())


class SpareColumns:
    """Keeps their values by line, for as long as they are few enough to be floors."""

    def __init__(self, table: Table, columns: Iterable[int], earlier: dict[str, set[str]]) -> None:
        """`earlier` has the values that the command's other tables had, by header."""
        self._table, self._earlier = table, earlier
        self.found = {f"spare {at}": at for at in columns}
        self._values: dict[str, dict[str, int]] = {name: {} for name in self.found}
        self._codes: dict[str, list[np.ndarray]] = {name: [] for name in self.found}
        self._lines: list[np.ndarray] = []

    def watch(self, blocks: Iterable[Cells]) -> Iterator[Cells]:
        for cells in blocks:
            self._lines.append(cells.lines)
            for name, values in self._values.items():
                if len(values) <= limits.MAX_FLOORS or is_height(self._header(name)):
                    codes, texts = numbered(cells.columns[name])
                    known = [values.setdefault(text.strip(), len(values)) for text in texts]
                    self._codes[name].append(np.array(known, np.int32)[codes])
            yield cells

    def _header(self, name: str) -> str:
        return self._table.header[self.found[name]]

    def check(self, scans: pd.DataFrame, readings: pd.DataFrame, chosen: Chosen) -> None:
        if not self.found or (scans["floor"] != "").any():
            return
        for name, at in self.found.items():
            header = self._header(name)
            values = self._earlier.setdefault(bare(header), set())
            values.update(filter(None, self._values[name]))
            heights = heights_m(header, values if is_height(header) else ())
            if len(heights) and np.ptp(heights) < _MAX_FLAT:
                continue
            if len(heights):
                sign = f"runs from {heights[0]:g} to {heights[-1]:g}"
            elif _is_named_floor(header) and 1 < len(values) <= limits.MAX_FLOORS:
                sign = f"has {len(values)} values"
            else:
                sign = self._parts_levels(name, scans, readings)
            if sign:
                option = chosen.remedy(f"floor={column_text(header, at)}")
                remedy = f"give {option} if that is the floor"
                if not are_storeys(heights):
                    remedy = "add a column that names the floor"
                raise InputError(
                    f"{self._table.name}: has no floors, but {header!r:.40} {sign}; {remedy}, "
                    f"or give {chosen.remedy('floor=')} if there is only one"
                )

    def _parts_levels(self, name: str, scans: pd.DataFrame, readings: pd.DataFrame) -> str:
        """In words, if the column parts the levels as floors would; otherwise empty."""
        if not 1 < len(self._values[name]) <= limits.MAX_FLOORS:
            return ""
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
