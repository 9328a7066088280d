"""A simulated RSSI-only building with real airwaves: four BSSIDs to an AP, and a hotspot."""

from collections.abc import Iterator

import numpy as np

from calibration.demo_site import Labelled
from edge.scan import FULL, Reading, Scan

HOTSPOT = "da:a1:19:00:00:01"
_BANDS_MHZ = np.array([2437.0, 2437.0, 5180.0, 5180.0])
_M2_PER_AP = 80.0
_WAVES = 12


class Campus:
    def __init__(self, aps: int = 375, floors: int = 5, seed: int = 0) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.floors = floors
        self.size_m = np.sqrt(aps / floors * _M2_PER_AP) * np.array([1.5, 1 / 1.5])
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
        self.gain_db = 0.0

    def scan(self, time_s: float, xy_m: np.ndarray, floor: int, hotspot: bool = False) -> Labelled:
        storeys = np.abs(self._floor - floor)
        distance_m = np.hypot(np.linalg.norm(self._xy_m - xy_m, axis=1), 1.5 + 3.5 * storeys)
        waves = np.cos(self._waves_per_m @ xy_m + self._phases[floor]).sum(axis=1)
        shadow_db = 4 * np.sqrt(2 / _WAVES) * waves
        level_dbm = np.repeat(-36 - 33 * np.log10(distance_m) - 11 * storeys + shadow_db, 4)
        level_dbm += self.gain_db - 6 * (self.freq_mhz > 4000)
        level_dbm += self.rng.normal(0, 3, len(level_dbm))
        heard = self.audible & (level_dbm > -88) & (self.rng.random(len(level_dbm)) > 0.1)
        readings = [
            Reading(time_s, self.bssids[at], round(level_dbm[at]), None, None, self.freq_mhz[at])
            for at in np.flatnonzero(heard)
        ]
        if hotspot:
            readings.append(Reading(time_s, HOTSPOT, round(self.rng.normal(-38, 3))))
        return Labelled(Scan(time_s, FULL, readings), xy_m, floor)

    def anywhere(self) -> tuple[np.ndarray, int]:
        return self.rng.random(2) * self.size_m, int(self.rng.integers(self.floors)) + 1

    def survey(self, places: int, scans_per_place: int) -> Iterator[Labelled]:
        """The surveyor carries the hotspot."""
        for place in range(places):
            xy_m, floor = self.anywhere()
            for index in range(scans_per_place):
                yield self.scan(4.0 * (place * (scans_per_place + 5) + index), xy_m, floor, True)

    def walk(self, floors: list[int], interval_s: float) -> list[Labelled]:
        """One scan on each of `floors` in turn, circling at 1 m/s."""
        radius_m = 0.4 * self.size_m.min()
        angles_rad = np.arange(len(floors)) * interval_s / radius_m
        path_m = self.size_m / 2 + radius_m * np.column_stack(
            [np.cos(angles_rad), np.sin(angles_rad)]
        )
        return [self.scan(at * interval_s, path_m[at], floor) for at, floor in enumerate(floors)]
