"""The records that every app's file is parsed into, and the helpers that the parsers share."""

import collections
import functools
import itertools
import math
import operator
from array import array
from typing import Dict, Iterable, Iterator, List, Mapping, NamedTuple, Optional, Sequence

import numpy as np

from edge.errors import InputError
from edge.logs.limits import check_text_size, text_stream
from edge.motion.samples import InertialSample
from edge.site import Place

NOWHERE = Place()
_BLOCK_SAMPLES = 256  # small blocks are freed before they trigger the garbage collector


class AppReading(NamedTuple):
    """One AP's level, as an app logged it."""

    line: int
    delivered_s: float  # when the app got the scan; all of the scan's readings share it
    seen_s: float  # when the AP was measured
    bssid: str = ""
    rss_dbm: float = math.nan
    freq_mhz: float = math.nan
    place: Place = NOWHERE


class AppWaypoint(NamedTuple):
    """A place that the walker marked in the app."""

    line: int
    time_s: float
    place: Place


class Recording(NamedTuple):
    """One run, with its own clock. A file has several only if they were pasted together."""

    run: str
    device: str
    readings: List[AppReading]
    waypoints: List[AppWaypoint]
    samples: Iterable[InertialSample] = ()  # in time order; they can be iterated only once


class Line(NamedTuple):
    """One line of an app's file, split into fields."""

    path: str
    number: int
    fields: List[str]

    def numbers(self, *positions: int) -> List[float]:
        try:
            return [_finite_number(self.fields[at]) for at in positions]
        except (ValueError, IndexError):
            raise self.error("a number is missing or damaged") from None
        except OverflowError:
            raise self.error("a number is not finite") from None

    def name(self, text: str) -> str:
        """Checks the name of a floor, a building, a phone or an AP that is on this line."""
        if not text.strip().isprintable():
            raise self.error("a name is damaged, or is not UTF-8 text")
        return text.strip()

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {cause}")


@functools.lru_cache(maxsize=4096)  # times, levels and channels repeat
def _finite_number(text: str) -> float:
    value = float(text.replace("_", "?"))  # Python would read 1_0 as ten
    if not math.isfinite(value):
        raise OverflowError
    return value


def text_lines(path: str) -> Iterator[str]:
    check_text_size(path)
    with text_stream(path) as stream:
        yield from stream


def whole_lines(lines: Iterable[Line], tag_at: Optional[int] = None) -> Iterator[Line]:
    """Strips the line breaks, and drops a last line that was cut off.

    Such a line has no break, and has fewer fields, or a shorter last field, than every other line
    with the same tag. The tag is the field at `tag_at`.
    """
    earlier: Dict[str, List[List[str]]] = collections.defaultdict(list)
    for line in lines:
        fields = line.fields
        has_break = fields[-1].endswith(("\n", "\r"))
        fields[-1] = fields[-1].strip()
        while len(fields) > 1 and not fields[-1]:
            fields.pop()
        others = earlier[fields[tag_at] if tag_at is not None and tag_at < len(fields) else ""]
        if has_break or not _is_shortest(fields, others):
            others.append(fields)
            yield line


def _is_shortest(fields: List[str], others: List[List[str]]) -> bool:
    fewest_fields = min(map(len, others), default=0)
    shortest_last = min((len(other[-1]) for other in others), default=0)
    return len(fields) < fewest_fields or len(fields[-1]) < shortest_last


class SensorLines:
    """Stores some fields of one sensor's lines compactly, since these far outnumber the others."""

    def __init__(self, *positions: int) -> None:
        self._pick, self._width = operator.itemgetter(*positions), len(positions)
        self._numbers = array("d")

    def add(self, fields: Sequence[str]) -> None:
        """Skips a damaged line, since one lost sample does no harm."""
        try:
            self._numbers.fromlist(list(map(float, self._pick(fields))))
        except (ValueError, IndexError):
            return

    def table(self) -> np.ndarray:
        table = np.array(self._numbers).reshape(-1, self._width)
        finite: np.ndarray = table[np.isfinite(table).all(axis=1)]
        return finite


def merged_samples(run: str, tables: Mapping[str, np.ndarray]) -> Iterator[InertialSample]:
    """Merges each sensor's table of time_s, x, y and z into one stream, in time order."""
    table = np.vstack(list(tables.values()))
    sensors = np.repeat(np.array(list(tables), object), [len(one) for one in tables.values()])
    order = np.argsort(table[:, 0], kind="stable")
    for start in range(0, len(order), _BLOCK_SAMPLES):
        at = order[start : start + _BLOCK_SAMPLES]
        columns = table[at, 0].tolist(), sensors[at].tolist(), table[at, 1:].tolist()
        yield from map(InertialSample, itertools.repeat(run), *columns)
