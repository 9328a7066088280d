"""Decides which APs are retired, which take over another's map, and which are mapped anew."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from calibration.cleaning.access_points import access_points
from calibration.cleaning.hotspots import carried_hotspots
from calibration.survey.ap_file import ApFile
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.evidence.table import VisitTable
from edge.health.findings import MIN_PLACES, MOVED, NEW, UNHEARD, VANISHED, Findings
from edge.health.radios import CAN
from edge.scan import ap_key, is_address
from edge.site import AccessPoint
from maintenance.ap_mapping import LevelMapper, is_located
from maintenance.level_table import ApLevels, with_changed_aps
from maintenance.replacements import compare_maps, match_replaced
from maintenance.spots import Spots, pool_spots

_MIN_COVERED_SHARE = 0.6  # the logs must cover this much of where an AP is heard to map it
# An AP may have been replaced if it was never heard, though this many visits should have heard it.
_MIN_MISSED_VISITS = 1.5


@dataclass
class ApChanges:
    """What becomes of a site's APs. They keep their old numbers, and new ones follow those."""

    aps: list[AccessPoint]
    retired: set[int]  # by this update or an earlier one
    replaced: dict[int, float] = field(default_factory=dict)  # with each replacement's gain in dB
    # The moved and new APs, each with the surveyed AP that is most like it.
    mapped: dict[int, int] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)  # changed APs that the logs cannot map yet
    places: PlaceLevels | None = None  # the table of levels, with these changes made
    spots: Spots | None = None  # what the logs heard of the changed APs
    columns: dict[int, int] = field(default_factory=dict)  # each replaced or mapped AP's, in those

    @property
    def gain_db(self) -> np.ndarray:
        return np.array([self.replaced.get(ap, 0.0) for ap in range(len(self.aps))])


class ApDecision:
    """Turns `check`'s findings into `changes`. The APs named in `barred` are left waiting."""

    def __init__(self, table: VisitTable, found: Findings, barred: Collection[str]) -> None:
        self._table, self._found, self._barred = table, found, barred
        bundle = table.bundle
        places = self._places = bundle.arrays(PLACES, PlaceLevels) if bundle.levels else None
        self.usable = table.visits.well_placed & table.visits.surveyed  # a mask over the visits
        self.changes = changes = ApChanges(list(bundle.aps), set(bundle.retired), places=places)
        if len(set(table.place[self.usable])) < MIN_PLACES:
            return
        # A retired AP that is heard again comes back, unless the newest logs miss it once more.
        silent = {one.ap for one in found.all if one.kind in (VANISHED, UNHEARD)}
        changes.retired -= {ap for ap in bundle.retired - silent if found.last_heard[ap] >= 0}
        changes.retired |= {one.ap for one in found.of_kind(VANISHED)}
        self._candidates = self._find_candidates()
        if self._candidates:
            spots = self.spots(self.usable)
            self._similarity = compare_maps(spots, table.maps.at_each(spots.floor, spots.xy_m))
            replacements = self._take_replacements(spots)
            self._take_moved_and_new(spots, replacements)
            self.changes = self.changes_from(spots)

    def spots(self, visits: np.ndarray) -> Spots:
        """Pools what the marked visits heard, with a column for each candidate AP."""
        return pool_spots(self._table, self._found.radios, visits, self._candidates)

    def changes_from(self, spots: Spots) -> ApChanges:
        """Returns the decided changes, with the maps made from these spots."""
        changes = replace(self.changes, spots=spots)
        if self._places:
            levels = self._levels(spots, [changes.columns[ap] for ap in changes.mapped])
            mapped = {ap: levels[changes.columns[ap]] for ap in changes.mapped}
            changes.places = with_changed_aps(self._places, changes.gain_db, mapped)
        return changes

    def _find_candidates(self) -> dict[int, int]:
        """Returns the moved APs and the unknown ones, each with the first visit that shows it."""
        table = self._table
        dropped = table.bundle.manifest["provenance"]["dropped_aps"]
        excluded = set(map(ap_key, dropped.get("excluded", [])))
        candidates = {one.ap: one.first_visit for one in self._found.of_kind(MOVED)}
        for ap in range(len(table.bundle.aps), len(table.names)):
            rows = table.of_ap(ap)
            visit = rows.visit[(rows.heard > 0) & self.usable[rows.visit]]
            if len(set(table.visits.minute[visit])) > 1 and ap_key(table.names[ap]) not in excluded:
                candidates[ap] = int(visit[0])
        return candidates

    def _take_replacements(self, spots: Spots) -> Collection[int]:
        """Gives silent APs' maps to the unknown APs that fit them, and returns those columns."""
        changes, last_heard = self.changes, self._found.last_heard
        candidates, silent = np.array(list(self._candidates)), self._silent_aps()
        unknown = np.flatnonzero(candidates >= len(changes.aps))
        # A replacement must have been heard after its predecessor last was.
        later = last_heard[candidates[unknown], None] > last_heard[silent]
        matches = match_replaced(self._similarity, unknown, silent, later)
        for column, ap in matches.items():
            name, freq_mhz = spots.names[column], spots.freq_mhz[column]
            if not self._may_map(spots, column):
                changes.waiting.append(name)
                continue
            changes.aps[ap] = changes.aps[ap]._replace(
                name=name,
                address=ap_key(name) if is_address(name) else None,
                freq_mhz=None if np.isnan(freq_mhz) else float(freq_mhz),
            )
            changes.retired.discard(ap)
            changes.replaced[ap] = float(self._similarity.gain_db[column, ap])
            changes.columns[ap] = column
        return matches.keys()

    def _take_moved_and_new(self, spots: Spots, replacements: Collection[int]) -> None:
        changes, bundle, candidates = self.changes, self._table.bundle, list(self._candidates)
        wanted = {one.ap for one in self._found.of_kind(MOVED, NEW)}
        columns = [
            at for at, ap in enumerate(candidates) if ap in wanted and at not in replacements
        ]
        if not columns:
            return
        survey, levels = spots.as_survey(bundle, columns), self._levels(spots, columns)
        first_bssid: dict[int, int] = {}  # a physical AP is known by its first BSSID's number
        entries = zip(
            columns, access_points(survey, ApFile()), carried_hotspots(survey), strict=True
        )
        for column, entry, is_hotspot in entries:
            if is_hotspot:
                continue
            covered = not levels or levels[column].covered_share >= _MIN_COVERED_SHARE
            if not (covered and self._may_map(spots, column)):
                changes.waiting.append(entry.name)
                continue
            ap = int(candidates[column])
            if ap >= len(bundle.aps):
                ap = len(changes.aps)
                physical_ap = first_bssid.setdefault(entry.physical_ap, ap)
                changes.aps.append(entry._replace(physical_ap=physical_ap))
            changes.mapped[ap], changes.columns[ap] = self._similarity.most_like(column), column

    def _may_map(self, spots: Spots, column: int) -> bool:
        barred = spots.names[column] in self._barred
        return not barred and is_located(spots, column, self._table.maps)

    def _silent_aps(self) -> np.ndarray:
        """Returns the APs that are retired, or that were never heard where they should be."""
        table, found, silent = self._table, self._found, set(self.changes.retired)
        for ap in np.flatnonzero(found.last_heard[: len(table.bundle.aps)] < 0).tolist():
            rows = table.of_ap(ap)
            can_hear = found.radios.could_hear(ap, rows)[table.device[rows.visit]] == CAN
            if rows.expected_share[can_hear & self.usable[rows.visit]].sum() >= _MIN_MISSED_VISITS:
                silent.add(ap)
        return np.array(sorted(silent), int)

    def _levels(self, spots: Spots, columns: Collection[int]) -> dict[int, ApLevels]:
        """Maps these columns' levels. The result is empty for a site that has no level map."""
        if not (self._places and columns):
            return {}
        mapper, levels = LevelMapper(self._places, spots, self._table.maps), {}
        for column in columns:
            similar = self._similarity.most_like(column)
            levels[column] = mapper.levels(
                column, similar, self._similarity.gain_db[column, similar]
            )
        return levels
