"""What every logger's file is parsed into, and the pieces that their parsers share."""

import collections
import functools
import math
from typing import Dict, Iterable, Iterator, List, NamedTuple, Set, Tuple

from edge.errors import InputError
from edge.logs.limits import check_text_size, opened
from edge.motion.samples import InertialSample
from edge.site import Place

NOWHERE = Place()


class Heard(NamedTuple):
    line: int
    delivered_s: float  # when the app got the scan; shared by the scan's readings
    seen_s: float
    bssid: str
    rss_dbm: float
    freq_mhz: float = math.nan
    place: Place = NOWHERE


class Waypoint(NamedTuple):
    line: int
    time_s: float
    place: Place


class Recording(NamedTuple):
    """One run, with its own clock. Several share a file only if they were pasted together."""

    run: str
    device: str
    heard: List[Heard]
    waypoints: List[Waypoint]
    samples: Iterable[InertialSample] = ()  # in time order; they can be read once


class Line(NamedTuple):
    number: int
    fields: List[str]

    def numbers(self, path: str, *positions: int) -> List[float]:
        fields = self.fields
        try:
            return [_number(fields[at]) for at in positions]
        except (ValueError, IndexError):
            raise self.error(path, "a number is missing or damaged") from None
        except OverflowError:
            raise self.error(path, "a number is not finite") from None

    def error(self, path: str, cause: str) -> InputError:
        return InputError(f"{path}, line {self.number}: {cause}")


@functools.lru_cache(maxsize=4096)  # times, levels and channels repeat
def _number(text: str) -> float:
    value = float(text.replace("_", "?"))
    if not math.isfinite(value):
        raise OverflowError
    return value


def numbered_lines(path: str) -> Iterator[Tuple[int, str]]:
    check_text_size(path)
    with opened(path) as stream:
        yield from enumerate(stream, 1)


def whole_lines(lines: Iterable[Line], tag_at: int) -> Iterator[Line]:
    """Strips the line breaks, and leaves out a last line that a dying phone cut short.

    Such a line has no break, and fewer fields or a shorter last one than all others with its tag.
    """
    seen: Dict[str, Set[Tuple[int, int]]] = collections.defaultdict(set)
    for line in lines:
        fields = line.fields
        ended = fields[-1].endswith(("\n", "\r"))
        fields[-1] = fields[-1].strip()
        while len(fields) > 1 and not fields[-1]:
            fields.pop()
        tag = fields[tag_at] if 0 <= tag_at < len(fields) else ""
        size = (len(fields), len(fields[-1]))
        sizes = seen[tag]
        if ended or all(size[at] >= min((one[at] for one in sizes), default=0) for at in (0, 1)):
            sizes.add(size)
            yield line


def label(path: str, line: Line, text: str) -> str:
    """A floor's, a building's or an AP's name. Only an SSID, which is not read, may be damaged."""
    name = text.strip()
    if not name.isprintable():
        raise line.error(path, "a name is damaged, or is not UTF-8 text")
    return name
