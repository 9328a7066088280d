"""Decides which APs go, which take over another's map, and which are mapped from the logs."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from calibration.cleaning.access_points import access_points
from calibration.cleaning.hotspots import carried
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, spots_m
from calibration.update.levels import Mapper, changed_places, with_labelled
from calibration.update.likeness import compare_maps, match_replaced
from calibration.update.spots import Spots, pool_spots
from edge.bundle.archive import Bundle
from edge.bundle.level_map import PlaceLevels
from edge.health.expectation import SiteMaps
from edge.health.findings import MIN_PLACES, Findings, judge
from edge.health.runs import Run
from edge.health.visits import Visit, Visits, group_places
from edge.scan import ap_key, is_address
from edge.site import AccessPoint

_MIN_COVERED = 0.6  # of where an AP is heard, before it is mapped from the logs
_MIN_MISSED = 1.5  # spots that should have heard an AP, before another may take over its map
_INSIDE_M = 6.0  # farther from the survey, its maps say nothing of what should be heard


@dataclass
class Changes:
    """APs are numbered as in the old bundle, with the new ones after those."""

    aps: list[AccessPoint]
    retired: set[int] = field(default_factory=set)
    replaced: dict[int, float] = field(default_factory=dict)  # by another, so many dB louder
    # Moved and new APs, each with the surveyed AP that is most like it.
    mapped: dict[int, int] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)  # moved or new, but too little was covered
    places: PlaceLevels | None = None  # with the new numbers
    labelled: bool = False  # `places` has more than the survey's
    spots: Spots | None = None
    found: Findings | None = None
    columns: dict[int, int] = field(default_factory=dict)  # of the replaced and the mapped

    @property
    def any(self) -> bool:
        return bool(self.retired or self.replaced or self.mapped or self.labelled)

    @property
    def kept(self) -> list[int]:
        return [ap for ap in range(len(self.aps)) if ap not in self.retired]

    @property
    def number(self) -> np.ndarray:
        """In the new bundle, or -1."""
        number = np.full(len(self.aps), -1)
        number[self.kept] = np.arange(len(self.kept))
        return number

    @property
    def surveyed_number(self) -> np.ndarray:
        """The same, but -1 also where the survey's readings no longer hold."""
        return np.where(np.isin(np.arange(len(self.aps)), list(self.mapped)), -1, self.number)

    @property
    def gain_db(self) -> np.ndarray:
        return np.array([self.replaced.get(ap, 0.0) for ap in range(len(self.aps))])

    def site_aps(self) -> list[AccessPoint]:
        first: dict[int, int] = {}
        aps = enumerate(self.aps[ap] for ap in self.kept)
        return [ap._replace(physical_ap=first.setdefault(ap.physical_ap, at)) for at, ap in aps]


def decide(
    bundle: Bundle,
    runs: Sequence[Run],
    survey: Survey | None,
    freq_mhz: dict[str, float],
    whole: Changes | None = None,
) -> Changes:
    """`survey` is the labelled runs. With `whole`, its findings are mapped from fewer runs."""
    maps, visits, known = SiteMaps(bundle), Visits(bundle, runs), len(bundle.aps)
    changes, places = Changes(list(bundle.aps)), group_places(visits.all)
    if len(places) < MIN_PLACES:
        return changes
    changes.found = found = (whole and whole.found) or _judge(bundle, maps, visits.names, places)
    changes.retired = {one.ap for one in found.vanished if one.ap is not None}
    number = {name: at for at, name in enumerate(visits.names)}
    spells = _spells(places)
    to_map = [number[one.name] for one in found.moved + found.new if number.get(one.name) in spells]
    dropped = bundle.manifest["provenance"]["dropped_aps"]
    excluded = set(map(ap_key, dropped.get("excluded", [])))
    lasting = (ap for ap in spells if ap >= known and len(spells[ap]) > 1)
    wanted = sorted({*to_map, *(ap for ap in lasting if ap_key(visits.names[ap]) not in excluded)})
    column_of = np.full(len(visits.names), -1)
    column_of[wanted] = np.arange(len(wanted))
    names = [visits.names[ap] for ap in wanted]
    each_mhz = np.array([freq_mhz.get(ap_key(name), np.nan) for name in names])
    changes.spots = spots = pool_spots(maps, places, column_of, names, each_mhz)
    table = with_labelled(bundle, survey) if bundle.levels else None
    changes.labelled = bool(table and survey)

    expected = spots.expected(maps)
    likeness = compare_maps(spots, expected)
    missed = spots.weight @ expected.heard_share
    silent = [ap for ap in range(known) if ap not in spells and missed[ap] >= _MIN_MISSED]
    unknown = np.flatnonzero(np.greater_equal(wanted, known))
    matches = match_replaced(likeness, unknown, np.array(sorted({*silent, *changes.retired}), int))
    for column, ap in matches.items():
        name = names[column]
        changes.aps[ap] = changes.aps[ap]._replace(
            name=name,
            address=ap_key(name) if is_address(name) else None,
            freq_mhz=freq_mhz.get(ap_key(name)),
        )
        changes.retired.discard(ap)
        changes.replaced[ap], changes.columns[ap] = float(likeness.gain_db[column, ap]), column

    columns = [column_of[ap] for ap in to_map if column_of[ap] not in matches]
    mapper, levels = Mapper(table, spots, maps) if table and columns else None, {}
    for column, entry in _fixed_aps(spots.as_survey(bundle, columns, each_mhz), columns).items():
        ap = wanted[column] if wanted[column] < known else len(changes.aps)
        stand_in = int(likeness.evidence[column].argmax())
        if mapper:
            share, level_dbm, covered = mapper.map(
                column, stand_in, likeness.gain_db[column, stand_in]
            )
            waits = entry.name in whole.waiting if whole else covered < _MIN_COVERED
            if waits:
                changes.waiting.append(entry.name)
                continue
            levels[ap] = share, level_dbm
        if ap >= known:
            changes.aps.append(entry._replace(physical_ap=known + entry.physical_ap))
        changes.mapped[ap], changes.columns[ap] = stand_in, column
    if table:
        mapped = dict(zip(changes.number[list(levels)], levels.values(), strict=True))
        changes.places = changed_places(table, changes.surveyed_number, changes.gain_db, mapped)
    return changes


def _judge(
    bundle: Bundle, maps: SiteMaps, names: Sequence[str], places: Sequence[Sequence[Visit]]
) -> Findings:
    """A labelled log may go beyond the survey, and find new APs there."""
    centres = np.array([(place[0].floor, *place[0].xy_m) for place in places])
    apart_m = KDTree(spots_m(maps.floor, maps.xy_m)).query(spots_m(centres[:, 0], centres[:, 1:]))[
        0
    ]
    inside = [place for place, m in zip(places, apart_m, strict=True) if m <= _INSIDE_M]
    found = judge(bundle, maps, names, inside)
    if len(inside) == len(places):
        return found
    return found._replace(new=judge(bundle, maps, names, places).new)


def _spells(places: Sequence[Sequence[Visit]]) -> dict[int, set[int]]:
    """Those in which each AP was heard."""
    spells = collections.defaultdict(set)
    for visit in (visit for place in places for visit in place):
        for ap in visit.aps[visit.heard > 0].tolist():
            spells[ap].add(visit.spell)
    return dict(spells)


def _fixed_aps(survey: Survey, columns: Sequence[int]) -> dict[int, AccessPoint]:
    """By column, those that did not travel with the device."""
    if not columns:
        return {}
    entries = zip(columns, access_points(survey, ApFile()), carried(survey), strict=True)
    return {column: entry for column, entry, travelled in entries if not travelled}
