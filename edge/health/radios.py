"""Which APs each device could have heard. Its silence says nothing of the others."""

import numpy as np

from edge.evidence.expected import UNHEARD_DBM
from edge.evidence.observed import BANDS, bands
from edge.evidence.table import VisitTable
from edge.evidence.visits import ApRows, chosen

CANNOT, MAY, CAN = range(3)

_LEVEL_BIN_DB, _LEVEL_BINS = 4.0, 31
# A device that never hears so much of what it should, with nothing new in its place, may lack a
# band. The second share is for one whose readings are known to be all of one band.
_NARROW_SHARE, _ONE_BAND_SHARE = 0.35, 0.05
_MANY_APS, _MANY_APS_SHARE = 8, 0.15  # and this one, if it never hears so many
_DEAF_SHARE = 0.5  # of the readings that the survey's radio would have had of the same APs
_MISSED_VISITS = 3  # that should have heard an AP, before it counts among those
_MIN_FLOOR_SHARE = 0.15  # of a device's readings, before a floor can show what its radio covers


def loudness(level_dbm: np.ndarray) -> np.ndarray:
    """An AP's weight in a share. Faint ones, as from the next floor, add little to a fix."""
    return np.fmax(level_dbm - UNHEARD_DBM, 0)


class Radios:
    def __init__(self, table: VisitTable) -> None:
        self._table, self._band = table, bands(table.freq_mhz)
        visits, devices, floors = table.visits, table.devices, len(table.bundle.floors)
        self._has_band = np.zeros((devices, BANDS + 1), bool)  # the last is the unknown band
        heard, due = np.zeros((2, devices, _LEVEL_BINS))
        # By device and floor: all that is due, what of it is never heard, and what is unknown.
        total, missed, unknown = np.zeros((3, devices, floors))
        missed_aps = np.zeros(devices)
        for ap in range(len(table.names)):
            rows = table.of_ap(ap)
            hears = self._hearers(rows)
            self._has_band[hears, self._band[ap]] = True
            rows = chosen(rows, visits.well_placed[rows.visit] & (rows.scans > 0))
            device, share = table.device[rows.visit], rows.heard / rows.scans
            where = device, visits.floor[rows.visit]
            if ap >= len(table.bundle.aps):
                np.add.at(unknown, where, share * loudness(rows.rss_dbm))
            elif ap not in table.bundle.retired:
                alive, weight = hears[device], rows.expected_share * loudness(rows.expected_dbm)
                np.add.at(total, where, weight)
                np.add.at(missed, where, weight * ~alive)
                missed_aps += (
                    np.bincount(device, rows.expected_share * ~alive, devices) >= _MISSED_VISITS
                )
                level = device, _level_bin(rows)
                np.add.at(heard, level, alive * np.minimum(share, 2 * rows.expected_share))
                np.add.at(due, level, alive * rows.expected_share)
        # A fainter AP is never the easier one to hear, even where no living one shows it.
        self._sensitivity = np.minimum.accumulate(np.minimum((heard + 1) / (due + 1), 1), axis=1)
        self.deaf = heard.sum(axis=1) < _DEAF_SHARE * due.sum(axis=1)  # by device
        # A band is missing on every floor, and APs that have failed are seldom so.
        told = total > _MIN_FLOOR_SHARE * total.sum(axis=1, keepdims=True)
        lacks = np.where(told, (missed - unknown) / np.maximum(total, 1e-9), np.inf).min(axis=1)
        self._has_band[:, -1] = False
        known_bands = self._has_band.sum(axis=1)
        limit = np.where(missed_aps >= _MANY_APS, _MANY_APS_SHARE, _NARROW_SHARE)
        limit = np.choose(np.minimum(known_bands, 2), [limit, _ONE_BAND_SHARE, np.inf])
        self.narrow = (lacks > limit) & told.any(axis=1)  # by device; it may lack a band

    def _hearers(self, rows: ApRows) -> np.ndarray:
        """A mask over the devices."""
        device = self._table.device[rows.visit]
        return np.bincount(device, rows.heard, self._table.devices) > 0

    def could_hear(self, ap: int, rows: ApRows) -> np.ndarray:
        """CAN, MAY or CANNOT, for each device. `rows` are all of that AP's."""
        could = np.where(self.narrow, MAY, CAN)
        if self._band[ap] >= 0:
            could = np.where(self._has_band.any(axis=1), CANNOT, could)
            could[self._has_band[:, self._band[ap]]] = CAN
        return np.where(self._hearers(rows), CAN, could)

    def due_share(self, rows: ApRows) -> np.ndarray:
        """The share of scans that should hear it, from a radio as sensitive as that row's."""
        device = self._table.device[rows.visit]
        return np.minimum(rows.expected_share * self._sensitivity[device, _level_bin(rows)], 1)


def _level_bin(rows: ApRows) -> np.ndarray:
    return (-rows.expected_dbm / _LEVEL_BIN_DB).astype(int).clip(0, _LEVEL_BINS - 1)
