"""Refuses a survey that has no floor column, if one of its unused columns could be the floor."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.model import XY, reading_levels_dbm
from edge.errors import InputError
from edge.logs.cells import factorize, parse_number
from edge.logs.chosen import UNITS, ChosenColumns, column_reference
from edge.logs.headers import header_words, squashed, stated_unit
from edge.logs.table import Cells, Table
from edge.places import group_places

_FLOORS = {"floor", "floors", "flr", "fl", "storey", "story", "level", "lvl", "deck", "etage"}
_FLOORS |= {"étage", "niveau", "ebene", "stock", "stockwerk", "geschoss", "piso", "planta", "andar"}
_NOT_FLOORS = {"battery", "noise", "signal", "light", "sound", "api", "power", "temp"}
_HEIGHTS = {"z", "h", "height", "hoehe", "höhe", "alt", "altitude", "elev", "elevation"}
# A height's header may have only these other words. That rules out a header such as acc_z.
_BESIDE_HEIGHTS = re.compile(
    r"pos(e|ition)?|coord(inate)?|loc(ation)?|rp|ref|true|gt|map|gps|[cm]?m|ft|met(er|re)s"
)
_MIN_STOREY = 1.0  # in metres, or in floors
_MIN_PLACES = 4
_UNHEARD_DBM = -100.0
# At one place, levels differ by 2 to 4 dB between scans, and by 14 or more between floors. Other
# phones and other years give up to 10, so the user is asked about those too.
_MAX_SAME_FLOOR_DB = 7.0


def is_height(header: str) -> bool:
    words = set(header_words(header))
    return bool(words & _HEIGHTS) and all(map(_BESIDE_HEIGHTS.fullmatch, words - _HEIGHTS))


def _is_named_floor(header: str) -> bool:
    words = set(header_words(header))
    return bool(words & _FLOORS) and not words & _NOT_FLOORS


def heights_m(header: str, texts: Iterable[str]) -> np.ndarray:
    """The distinct heights, sorted. The result is empty unless all of the texts are numbers."""
    with suppress(ValueError):
        heights = np.unique([parse_number(text, decimal_comma=True) for text in texts])
        return heights[~np.isnan(heights)] / UNITS["x_m"][stated_unit("x_m", header) or "m"]
    return np.empty(0)


def are_storeys(heights: np.ndarray) -> bool:
    """Whether the heights are far enough apart to name floors, unlike measured heights."""
    return bool((np.diff(heights) >= _MIN_STOREY).all())


class UnusedColumns:
    """Records the values in a table's unused columns, while they are few enough to be floors."""

    def __init__(self, table: Table, columns: Iterable[int], earlier: dict[str, set[str]]) -> None:
        """`earlier` collects each header's values over all of the command's tables."""
        self._table, self._earlier = table, earlier
        self.columns = {f"unused {at}": at for at in columns}
        self._code_of: dict[str, dict[str, int]] = {name: {} for name in self.columns}
        self._codes: dict[str, list[np.ndarray]] = {name: [] for name in self.columns}
        self._lines: list[np.ndarray] = []

    def watch(self, blocks: Iterable[Cells]) -> Iterator[Cells]:
        """Passes the blocks on unchanged."""
        for cells in blocks:
            self._lines.append(cells.lines)
            for name, code_of in self._code_of.items():
                if len(code_of) <= limits.MAX_FLOORS or is_height(cells.headers[name]):
                    codes, texts = factorize(cells.columns[name])
                    known = [code_of.setdefault(text.strip(), len(code_of)) for text in texts]
                    self._codes[name].append(np.array(known, np.int32)[codes])
            yield cells

    def check(self, scans: pd.DataFrame, readings: pd.DataFrame, chosen: ChosenColumns) -> None:
        if not self.columns or (scans["floor"] != "").any():
            return
        for name, at in self.columns.items():
            header = self._table.header[at]
            values = self._earlier.setdefault(squashed(header), set())
            values.update(filter(None, self._code_of[name]))
            heights = heights_m(header, values if is_height(header) else ())
            if len(heights) and np.ptp(heights) < _MIN_STOREY:
                continue
            if len(heights):
                evidence = f"runs from {heights[0]:g} to {heights[-1]:g}"
            elif _is_named_floor(header) and 1 < len(values) <= limits.MAX_FLOORS:
                evidence = f"has {len(values)} values"
            elif (gap_db := self._level_gap_db(name, scans, readings)) > _MAX_SAME_FLOOR_DB:
                evidence = f"splits one place's scans into groups that are {gap_db:.0f} dB apart"
            else:
                continue
            option = chosen.remedy(f"floor={column_reference(header, at)}")
            remedy = f"give {option} if that is the floor"
            if not are_storeys(heights):
                remedy = "add a column that names the floor"
            raise InputError(
                f"{self._table.name}: has no floors, but {header!r:.40} {evidence}; {remedy}, "
                f"or give {chosen.remedy('floor=')} if there is only one"
            )

    def _level_gap_db(self, name: str, scans: pd.DataFrame, readings: pd.DataFrame) -> float:
        """How much levels at one place typically differ between the values of this column."""
        if not 1 < len(self._code_of[name]) <= limits.MAX_FLOORS:
            return 0.0
        rows = np.searchsorted(np.concatenate(self._lines), scans["line"])
        group = pd.Series(np.concatenate(self._codes[name])[rows])
        place = _places(scans[XY].to_numpy(float))
        shared = (group.groupby(place).transform("nunique") > 1).to_numpy()
        if shared.mean() < 0.25:  # floors overlap in x and y, but rooms and points do not
            return 0.0
        heard = readings[shared[readings["scan"]]]
        keys = [place[heard["scan"]], group.to_numpy()[heard["scan"]], heard["ap"]]
        gaps_db = []
        for _, means_dbm in reading_levels_dbm(heard).groupby(keys).mean().groupby(level=0):
            by_group = means_dbm.droplevel(0).unstack().fillna(_UNHEARD_DBM).to_numpy()
            for one, other in itertools.pairwise(by_group):
                loud = np.maximum(one, other) >= np.median(np.maximum(one, other))
                gaps_db.append(np.median(np.abs(one - other)[loud]))
        return float(np.median(gaps_db)) if len(gaps_db) >= _MIN_PLACES else 0.0


def _places(xy: np.ndarray) -> np.ndarray:
    """Groups positions within half of their usual spacing, since their unit is not known."""
    points = np.unique(xy[np.isfinite(xy).all(axis=1)], axis=0)
    spacing = np.ptp(points, axis=0).max() / np.sqrt(len(points)) if len(points) else 0.0
    return group_places(np.zeros(len(xy)), xy, spacing / 2)
