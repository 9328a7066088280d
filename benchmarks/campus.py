"""A simulated RSSI-only building with real airwaves: four BSSIDs to an AP, and a hotspot."""

from collections.abc import Iterator

import numpy as np

from calibration.simulated_office import LabelledScan
from edge.estimator.localizer import Localizer
from edge.fix import Fix
from edge.scan import FULL, Reading, Scan

HOTSPOT = "da:a1:19:00:00:01"
CHANGES = ("a third of the APs gone, one moved, and the hotspot moved", "a 2.4 GHz device")
_BANDS_MHZ = np.array([2437.0, 2437.0, 5180.0, 5180.0])
_WAVES = 12


class Campus:
    """Simulates scans: path loss, a loss for each storey, smooth shadowing and noise."""

    def __init__(
        self, aps: int = 375, floors: int = 5, seed: int = 0, m2_per_ap: float = 80.0
    ) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.floors = floors
        self.size_m = np.sqrt(aps / floors * m2_per_ap) * np.array([1.5, 1 / 1.5])
        self._xy_m, self._floor = rng.random((aps, 2)) * self.size_m, np.arange(aps) % floors + 1
        self._waves_per_m = rng.normal(0, 0.25, (aps, _WAVES, 2))
        self._phases = rng.uniform(0, 2 * np.pi, (floors + 1, aps, _WAVES))
        self.bssids = [
            f"02:{seed:02x}:00:{ap >> 8:02x}:{ap & 255:02x}:{radio:02x}"
            for ap in range(aps)
            for radio in range(4)
        ]
        self.freq_mhz = np.tile(_BANDS_MHZ, aps)
        self.audible = np.ones(4 * aps, bool)
        self._spot: tuple[float, ...] = ()

    def _mean_dbm(self, xy_m: np.ndarray, floor: int) -> np.ndarray:
        storeys = np.abs(self._floor - floor)
        distance_m = np.hypot(np.linalg.norm(self._xy_m - xy_m, axis=1), 1.5 + 3.5 * storeys)
        waves = np.cos(self._waves_per_m @ xy_m + self._phases[floor]).sum(axis=1)
        shadow_db = 4 * np.sqrt(2 / _WAVES) * waves
        level_dbm = np.repeat(-36 - 33 * np.log10(distance_m) - 11 * storeys + shadow_db, 4)
        return level_dbm - 6 * (self.freq_mhz > 4000)

    def scan(
        self, time_s: float, xy_m: np.ndarray, floor: int, hotspot: bool = False
    ) -> LabelledScan:
        if self._spot != (*xy_m, floor):
            self._spot, self._spot_dbm = (*xy_m, floor), self._mean_dbm(xy_m, floor)
        near = np.flatnonzero(self.audible & (self._spot_dbm > -100))
        levels_dbm = self._spot_dbm[near] + self.rng.normal(0, 3, len(near))
        heard = (levels_dbm > -88) & (self.rng.random(len(near)) > 0.1)
        readings = [
            Reading(time_s, self.bssids[at], round(level_dbm), None, None, self.freq_mhz[at])
            for at, level_dbm in zip(near[heard], levels_dbm[heard], strict=True)
        ]
        if hotspot:
            readings.append(Reading(time_s, HOTSPOT, round(self.rng.normal(-38, 3))))
        return LabelledScan(Scan(time_s, FULL, readings), xy_m, floor)

    def anywhere(self) -> tuple[np.ndarray, int]:
        return self.rng.random(2) * self.size_m, int(self.rng.integers(self.floors)) + 1

    def survey(self, places: int, scans_per_place: int) -> Iterator[LabelledScan]:
        """The surveyor carries the hotspot."""
        for place in range(places):
            xy_m, floor = self.anywhere()
            for index in range(scans_per_place):
                yield self.scan(4.0 * (place * (scans_per_place + 5) + index), xy_m, floor, True)

    def walk(self, floors: list[int], interval_s: float) -> list[LabelledScan]:
        """One scan on each of `floors` in turn, circling at 1 m/s."""
        radius_m = 0.4 * self.size_m.min()
        angles_rad = np.arange(len(floors)) * interval_s / radius_m
        path_m = self.size_m / 2 + radius_m * np.column_stack(
            [np.cos(angles_rad), np.sin(angles_rad)]
        )
        return [self.scan(at * interval_s, path_m[at], floor) for at, floor in enumerate(floors)]


def changed_scans(
    localizer: Localizer, campus: Campus, change: str, scans: int = 500
) -> Iterator[tuple[LabelledScan, Fix]]:
    """Single scans anywhere, after one of CHANGES, each with its fix."""
    one_band = change == CHANGES[1]
    gone = np.repeat(campus.rng.random(len(campus.bssids) // 4) < 1 / 3, 4)
    campus.audible = campus.freq_mhz < 4000 if one_band else ~gone
    moved = [] if one_band else [Reading(0, campus.bssids[0], -45.0)]
    for _ in range(scans):
        item = campus.scan(0, *campus.anywhere(), hotspot=True)
        localizer.reset()
        scan = item.scan._replace(readings=[*item.scan.readings, *moved])
        yield item, localizer.update([scan], 0)


def floor_accuracy(localizer: Localizer, campus: Campus, change: str, scans: int = 500) -> float:
    pairs = changed_scans(localizer, campus, change, scans)
    return sum(fix.floor == str(item.floor) for item, fix in pairs) / scans
