"""Decides which APs go, which take over another's map, and which are mapped from the logs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from calibration.cleaning.access_points import access_points
from calibration.cleaning.hotspots import carried
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.evidence.table import VisitTable
from edge.evidence.visits import chosen
from edge.health.findings import MIN_PLACES, MOVED, NEW, UNHEARD, VANISHED, Findings
from edge.health.radios import CAN
from edge.scan import ap_key, is_address
from edge.site import AccessPoint
from maintenance.levels import Mapped, Mapper, changed_places
from maintenance.likeness import compare_maps, match_replaced
from maintenance.placing import is_located
from maintenance.spots import Spots, pool_spots

_MIN_COVERED = 0.6  # of where an AP is heard, before it is mapped from the logs
_MIN_MISSED = 1.5  # spots that should have heard an AP, before another may take over its map


@dataclass
class Changes:
    """APs are numbered as in the old bundle, with the new ones after those."""

    aps: list[AccessPoint]
    retired: set[int]  # now or before
    replaced: dict[int, float] = field(default_factory=dict)  # by another, so many dB louder
    # Moved and new APs, each with the surveyed AP that is most like it.
    mapped: dict[int, int] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)  # moved or new, but the logs cannot place them
    places: PlaceLevels | None = None
    spots: Spots | None = None
    columns: dict[int, int] = field(default_factory=dict)  # of the replaced and the mapped

    @property
    def gain_db(self) -> np.ndarray:
        return np.array([self.replaced.get(ap, 0.0) for ap in range(len(self.aps))])


class Decision:
    def __init__(self, table: VisitTable, found: Findings, barred: Collection[str] = ()) -> None:
        """The APs whose names are `barred` wait, whatever the logs show."""
        self._barred = barred
        self._table, self._found, bundle = table, found, table.bundle
        self._places = bundle.arrays(PLACES, PlaceLevels) if bundle.levels else None
        self.usable = table.visits.well_placed & table.visits.surveyed
        self.changes = changes = Changes(list(bundle.aps), set(bundle.retired))
        self.since: dict[int, int] = {}  # by the table's AP, for each column of the spots
        if len(set(table.place[self.usable])) >= MIN_PLACES:
            # An AP that was retired is back, unless the newest logs miss it again.
            silent = {one.ap for one in found.all if one.kind in (VANISHED, UNHEARD)}
            changes.retired -= {ap for ap in bundle.retired - silent if found.last_heard[ap] >= 0}
            changes.retired |= {one.ap for one in found.of_kind(VANISHED)}
            self._choose_columns()
        if self.since:
            changes.spots = pool_spots(table, found.radios, self.usable, self.since)
            self._decide(changes.spots)
        changes.places = self._changed_places(changes)

    def without(self, held: np.ndarray) -> Changes:
        """The same changes, mapped without the visits that are marked."""
        spots = pool_spots(self._table, self._found.radios, self.usable & ~held, self.since)
        changes = replace(self.changes, spots=spots)
        return replace(changes, places=self._changed_places(changes))

    def _choose_columns(self) -> None:
        """The APs that changed, and unknown ones that may have taken a silent one's place."""
        table, known = self._table, len(self._table.bundle.aps)
        dropped = table.bundle.manifest["provenance"]["dropped_aps"]
        excluded = set(map(ap_key, dropped.get("excluded", [])))
        self.since = {one.ap: one.first for one in self._found.of_kind(MOVED)}
        for ap in range(known, len(table.names)):
            rows = table.of_ap(ap)
            visit = rows.visit[(rows.heard > 0) & self.usable[rows.visit]]
            if len(set(table.visits.minute[visit])) > 1 and ap_key(table.names[ap]) not in excluded:
                self.since[ap] = int(visit[0])

    def _decide(self, spots: Spots) -> None:
        table, changes, wanted = self._table, self.changes, np.array(list(self.since))
        known, unknown = len(changes.aps), np.flatnonzero(wanted >= len(changes.aps))
        self._likeness = likeness = compare_maps(spots, table.maps.at_each(spots.floor, spots.xy_m))
        silent = np.array(self._silent(), int)
        # A successor is heard after the last time that the other was.
        later = self._found.last_heard[wanted[unknown], None] > self._found.last_heard[silent]
        matches = match_replaced(likeness, unknown, silent, later)
        for column, ap in matches.items():
            name, freq_mhz = spots.names[column], spots.freq_mhz[column]
            if not self._is_placed(spots, column):
                changes.waiting.append(name)
                continue
            changes.aps[ap] = changes.aps[ap]._replace(
                name=name,
                address=ap_key(name) if is_address(name) else None,
                freq_mhz=None if np.isnan(freq_mhz) else float(freq_mhz),
            )
            changes.retired.discard(ap)
            changes.replaced[ap], changes.columns[ap] = float(likeness.gain_db[column, ap]), column

        to_map = {one.ap for one in self._found.of_kind(MOVED, NEW)}
        columns = [at for at, ap in enumerate(wanted) if ap in to_map and at not in matches]
        mapper = Mapper(self._places, spots, table.maps) if self._places and columns else None
        first: dict[int, int] = {}  # the new BSSID by which each new physical AP is known
        for column, entry in _fixed_aps(spots.as_survey(table.bundle, columns), columns).items():
            stand_in = int(likeness.evidence[column].argmax())
            covered = self._map(mapper, column, stand_in)[1] if mapper else 1.0
            if covered < _MIN_COVERED or not self._is_placed(spots, column):
                changes.waiting.append(entry.name)
                continue
            ap = int(wanted[column])
            if ap >= known:
                ap = len(changes.aps)
                changes.aps.append(
                    entry._replace(physical_ap=first.setdefault(entry.physical_ap, ap))
                )
            changes.mapped[ap], changes.columns[ap] = stand_in, column

    def _is_placed(self, spots: Spots, column: int) -> bool:
        return spots.names[column] not in self._barred and is_located(
            spots, column, self._table.maps
        )

    def _silent(self) -> list[int]:
        """The APs whose maps are free: those that have gone, or were never heard where due."""
        table, found, silent = self._table, self._found, set(self.changes.retired)
        for ap in np.flatnonzero(found.last_heard[: len(table.bundle.aps)] < 0).tolist():
            rows = table.of_ap(ap)
            can = found.radios.could_hear(ap, rows)[table.device[rows.visit]] == CAN
            rows = chosen(rows, can & self.usable[rows.visit])
            if rows.expected_share.sum() >= _MIN_MISSED:
                silent.add(ap)
        return sorted(silent)

    def _map(self, mapper: Mapper, column: int, stand_in: int) -> tuple[Mapped, float]:
        return mapper.map(column, stand_in, self._likeness.gain_db[column, stand_in])

    def _changed_places(self, changes: Changes) -> PlaceLevels | None:
        if not (self._places and changes.spots):
            return self._places
        mapper = Mapper(self._places, changes.spots, self._table.maps) if changes.mapped else None
        mapped = {
            ap: self._map(mapper, changes.columns[ap], stand_in)[0]
            for ap, stand_in in changes.mapped.items()
            if mapper
        }
        return changed_places(self._places, changes.gain_db, mapped)


def _fixed_aps(survey: Survey, columns: Sequence[int]) -> dict[int, AccessPoint]:
    """By column, those that did not travel with the device."""
    if not columns:
        return {}
    entries = zip(columns, access_points(survey, ApFile()), carried(survey), strict=True)
    return {column: entry for column, entry, travelled in entries if not travelled}
