"""Works out which APs each device could have heard, so that a poor radio is not read as a fault."""

import numpy as np

from edge.evidence.expected import UNHEARD_DBM
from edge.evidence.observed import BANDS, bands
from edge.evidence.table import VisitTable
from edge.evidence.visits import ApRows

CANNOT, MAY, CAN = range(3)

_LEVEL_BIN_DB, _LEVEL_BINS = 4.0, 31
# A device may lack a band if it never hears this share of what it should, with no new APs instead.
_MISSED_SHARE = 0.35
_MISSED_SHARE_ONE_BAND = 0.05  # the limit if all that it hears is known to be in one band
_MISSED_SHARE_MANY_APS, _MANY_APS = 0.15, 8  # the limit if it misses at least this many APs
_MISSED_VISITS = 3  # an AP is missed once this many visits should have heard it
_INSENSITIVE_SHARE = 0.5  # of the readings that the survey's radio would have had of the same APs
_MIN_FLOOR_SHARE = 0.15  # a floor with less of a device's readings says nothing of its bands


def loudness(level_dbm: np.ndarray) -> np.ndarray:
    """Returns an AP's weight in a share. Faint APs weigh little, as they add little to a fix."""
    return np.fmax(level_dbm - UNHEARD_DBM, 0)


class Radios:
    """The bands and the sensitivity of each device's radio, as the logs show them.

    `insensitive` and `may_lack_band` are masks over the devices.
    """

    def __init__(self, table: VisitTable) -> None:
        self._table, self._band = table, bands(table.freq_mhz)
        visits, devices, floors = table.visits, table.devices, len(table.bundle.floors)
        self._has_band = np.zeros((devices, BANDS), bool)
        # [device, level]: how often the APs that a device knows were heard, and should have been.
        heard, due = np.zeros((2, devices, _LEVEL_BINS))
        # [device, floor]: the loudness of all mapped APs, of those never heard, and of new ones.
        mapped, missed, unknown = np.zeros((3, devices, floors))
        missed_aps = np.zeros(devices)
        for ap in range(len(table.names)):
            rows = table.of_ap(ap)
            hearers = self._hearers(rows)
            if self._band[ap] >= 0:
                self._has_band[hearers, self._band[ap]] = True
            rows = rows.select(visits.well_placed[rows.visit] & (rows.scans > 0))
            device, share = table.device[rows.visit], rows.heard / rows.scans
            by_floor = device, visits.floor[rows.visit]
            if ap >= len(table.bundle.aps):
                np.add.at(unknown, by_floor, share * loudness(rows.rss_dbm))
            elif ap not in table.bundle.retired:
                ever_heard = hearers[device]
                weight = rows.expected_share * loudness(rows.expected_dbm)
                np.add.at(mapped, by_floor, weight)
                np.add.at(missed, by_floor, weight * ~ever_heard)
                misses = np.bincount(device, rows.expected_share * ~ever_heard, devices)
                missed_aps += misses >= _MISSED_VISITS
                by_level = device, _level_bin(rows)
                np.add.at(heard, by_level, ever_heard * np.minimum(share, 2 * rows.expected_share))
                np.add.at(due, by_level, ever_heard * rows.expected_share)
        # Sensitivity cannot rise as levels fall, which also fills the bins that have no readings.
        self._sensitivity = np.minimum.accumulate(np.minimum((heard + 1) / (due + 1), 1), axis=1)
        self.insensitive = heard.sum(axis=1) < _INSENSITIVE_SHARE * due.sum(axis=1)

        # A band is missing on every floor, and failed APs seldom are, so the best floor decides.
        telling = mapped > _MIN_FLOOR_SHARE * mapped.sum(axis=1, keepdims=True)
        missed_share = np.where(telling, (missed - unknown) / np.maximum(mapped, 1e-9), np.inf)
        known_bands = self._has_band.sum(axis=1)
        limit = np.where(missed_aps >= _MANY_APS, _MISSED_SHARE_MANY_APS, _MISSED_SHARE)
        limit[known_bands == 1] = _MISSED_SHARE_ONE_BAND
        limit[known_bands > 1] = np.inf
        self.may_lack_band = (missed_share.min(axis=1) > limit) & telling.any(axis=1)

    def _hearers(self, rows: ApRows) -> np.ndarray:
        """Marks the devices that heard the AP in any of these rows."""
        device = self._table.device[rows.visit]
        return np.bincount(device, rows.heard, self._table.devices) > 0

    def could_hear(self, ap: int, rows: ApRows) -> np.ndarray:
        """Returns CAN, MAY or CANNOT for each device. `rows` must be all of the AP's rows."""
        could = np.where(self.may_lack_band, MAY, CAN)
        if self._band[ap] >= 0:
            could = np.where(self._has_band.any(axis=1), CANNOT, could)
            could[self._has_band[:, self._band[ap]]] = CAN
        return np.where(self._hearers(rows), CAN, could)

    def due_share(self, rows: ApRows) -> np.ndarray:
        """Returns the share of each row's scans that should hear its AP, given the radio used."""
        device = self._table.device[rows.visit]
        return np.minimum(rows.expected_share * self._sensitivity[device, _level_bin(rows)], 1)


def _level_bin(rows: ApRows) -> np.ndarray:
    return (-rows.expected_dbm / _LEVEL_BIN_DB).astype(int).clip(0, _LEVEL_BINS - 1)
