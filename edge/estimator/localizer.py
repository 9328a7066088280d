"""Scans in, a fix out. No I/O, threads or clock: evaluation and every device run this class."""

import math
from typing import Optional, Sequence

import numpy as np

from edge.bundle.archive import HETEROGNN, Bundle
from edge.bundle.fingerprint_map import read_place_map
from edge.bundle.grid_map import read_floor_map
from edge.cached import Fresh
from edge.estimator.cadence import RANGING_INTERVAL_S, SWEEP_INTERVAL_S
from edge.estimator.floor_filter import FloorFilter
from edge.estimator.gtcn import Tracker
from edge.estimator.heterognn import Fingerprinter
from edge.estimator.intake import Intake
from edge.estimator.integrity import Integrity
from edge.estimator.offsets import DeviceOffsets
from edge.estimator.profile import Profile
from edge.estimator.scan_pool import Picture, RssiPictures
from edge.estimator.track import Track
from edge.fix import (
    DEGRADED,
    FAINT_APS,
    FEW_APS,
    FLOOR_UNCERTAIN,
    NO_FIX,
    NO_KNOWN_AP,
    NO_READINGS,
    OK,
    POSITION_UNCERTAIN,
    SILENCE,
    STALE,
    UNSUPPORTED_READINGS,
    Fix,
    Reason,
)
from edge.inference.backend import NetworkLoader
from edge.scan import FULL, RANGING, Scan

MIN_APS = 3
_FAINT_DBM = -88.0
_FORGET_S = 180.0
_VAGUE_M = 30.0


def _too_few(aps: int) -> Optional[Reason]:
    if aps >= MIN_APS:
        return None
    return Reason(FEW_APS, f"only {aps} known AP{'s' * (aps != 1)} heard")


def _silence(age_s: float) -> Reason:
    return Reason(SILENCE, f"no new readings for {age_s:.1f} s")


class Localizer:
    """The HeteroGNN picks the floor. That floor's GTCN gives the position where it can."""

    def __init__(
        self,
        bundle: Bundle,
        load: NetworkLoader,
        profile: Optional[Profile] = None,
        refine: bool = True,
    ) -> None:
        """Without `refine`, the radio maps check fixes but do not move them."""
        self._floors = bundle.floors
        units = [ap.unit for ap in bundle.aps]
        self._intake = Intake(bundle.aps)
        self.offsets = DeviceOffsets(profile or Profile())
        self._trackers = {}
        self._integrities = []
        for name, spec in bundle.gtcns.items():
            floor_map = read_floor_map(bundle, name)
            integrity = Integrity(spec, bundle.aps, floor_map, self.offsets, refine)
            self._integrities.append(integrity)
            self._trackers[spec.floor] = Tracker(spec, units, load(name), integrity)
        self._rssi = rssi = bundle.heterognn
        self._fingerprinter = rssi and Fingerprinter(
            rssi, bundle.aps, load(HETEROGNN), read_place_map(bundle), refine
        )
        self.reset()

    def start_over(self) -> None:
        """Becomes as new, without reading the maps again: all that it has learned is forgotten."""
        self.offsets.forget()
        for integrity in self._integrities:
            integrity.forget()
        if self._fingerprinter:
            self._fingerprinter.offset.forget()
        self.reset()

    def reset(self) -> None:
        """Starts afresh, on a clock that may be a new one. The device's offsets are kept."""
        self._intake.reset()
        self._forget(Reason(NO_READINGS, "no readings yet"))

    def _forget(self, reason: Reason) -> None:
        self._floor = FloorFilter(len(self._floors))
        self._swept_floor: Optional[int] = None
        self._pictures, self._bursts = RssiPictures(), RssiPictures()
        self._tracked, self._pictured = Track(), Track()
        self._newest_s = math.inf
        self._forget_position(reason)

    def _forget_position(self, reason: Reason) -> None:
        for tracker in self._trackers.values():
            tracker.reset()
        self._tracked.clear()
        self._pictured.clear()
        self._reason = reason

    def update(self, scans: Sequence[Scan], now_s: float) -> Fix:
        """`scans` are those since the last call, if any. `now_s` is on the readings' clock."""
        if now_s - self._newest_s > _FORGET_S:
            self._forget(Reason(SILENCE, f"no readings for over {_FORGET_S:g} s"))
        heard, swept, known = [], False, False
        for scan in scans:
            fresh = self._intake.accept(scan, now_s)
            swept, known = swept or scan.kind == FULL, known or fresh.known
            if fresh.ranges_m or fresh.rss_dbm:
                heard.append(fresh)
                self._newest_s = fresh.time_s
        if swept and not known:
            self._forget_position(Reason(NO_KNOWN_AP, "no known AP was heard"))
            return Fix(scans[-1].time_s, NO_FIX).because(self._reason)
        if heard:
            self._locate(heard)
        return self._fix(now_s)

    def _locate(self, heard: Sequence[Fresh]) -> None:
        # On one floor the HeteroGNN is only needed where the GTCN fails.
        several = len(self._floors) > 1
        picture = self._look(heard) if several else None
        tracker = None if self._floor.floor is None else self._trackers.get(self._floor.floor)
        if tracker and self._follow(tracker, heard) and tracker.aps >= MIN_APS:
            return
        picture = picture if several else self._look(heard)
        if picture and not (tracker and picture.kind == RANGING):
            self._place(picture)
        self._reason = Reason(
            UNSUPPORTED_READINGS, "the survey has no readings of the kind that this radio gives"
        )

    def _look(self, heard: Sequence[Fresh]) -> Optional[Picture]:
        fingerprinter, picture = self._fingerprinter, self._pictures.add(heard)
        if not fingerprinter:
            return None
        if not picture:
            self._appeal(heard, fingerprinter)
            return None
        sweep = picture.kind != RANGING
        chance = fingerprinter.classify(picture.rss_dbm, float(self.offsets.values[1]), sweep)
        if sweep:
            self._swept_floor = int(chance.argmax())
        if picture.votes:
            self._vote(chance)
        return picture

    def _appeal(self, heard: Sequence[Fresh], fingerprinter: Fingerprinter) -> None:
        """Lets bursts vote when their ranges do not fit this floor: a sweep may be 30 s away.

        A burst hears only the APs that it asks, so its levels must fit a surveyed place, and it
        may not outvote a sweep that names a third floor.
        """
        ranging = len(self._floors) > 1 and self._floor.floor in self._trackers
        if not ranging or self._tracked.sound(heard[-1].time_s):
            return
        burst = self._bursts.add([fresh for fresh in heard if fresh.kind == RANGING])
        if burst and burst.votes:
            chance = fingerprinter.classify(burst.rss_dbm, float(self.offsets.values[1]))
            fits = not fingerprinter.doubt and fingerprinter.aps >= MIN_APS
            if fits and self._swept_floor in (self._floor.floor, chance.argmax()):
                self._vote(chance)

    def _vote(self, chance: np.ndarray) -> None:
        before = self._floor.floor
        self._floor.vote(chance)
        if self._floor.floor != before:
            self._forget_position(Reason(FLOOR_UNCERTAIN, "the floor has just changed"))

    def _follow(self, tracker: Tracker, heard: Sequence[Fresh]) -> bool:
        followed = False
        for fresh in heard:
            position = tracker.update(fresh)
            if position:
                followed = True
                expected_s = RANGING_INTERVAL_S if fresh.ranges_m else SWEEP_INTERVAL_S
                doubt = tracker.doubt or _too_few(tracker.aps)
                self._tracked.put(fresh.time_s, position, tracker.aps, doubt, expected_s)
        return followed

    def _place(self, picture: Picture) -> None:
        assert self._rssi and self._fingerprinter and self._floor.floor is not None
        position = None
        if self._rssi.cells_m:
            if not self._rssi.positions:
                return
            position = self._fingerprinter.position(self._floor.floor)
            # A scan that disputes the floor must not drag the next ones with it.
            if self._floor.sure and not self._pictured.doubt:
                position = self._pictured.smoothed(picture.time_s, position)
        aps = self._fingerprinter.aps
        doubt = _too_few(aps) or self._fingerprinter.doubt or self._floor_doubt()
        if max(picture.rss_dbm.values()) < _FAINT_DBM:
            doubt = doubt or Reason(FAINT_APS, f"every known AP is below {_FAINT_DBM:g} dBm")
        elif picture.kind == RANGING and position:
            doubt = doubt or Reason(
                POSITION_UNCERTAIN, "placed by the RSS of a ranging burst alone"
            )
        if position and max(position.xx_m2, position.yy_m2) > _VAGUE_M**2:
            doubt = doubt or Reason(
                POSITION_UNCERTAIN, "the readings fit places that are far apart"
            )
        self._pictured.put(picture.time_s, position, aps, doubt, SWEEP_INTERVAL_S)

    def _floor_doubt(self) -> Optional[Reason]:
        return None if self._floor.sure else Reason(FLOOR_UNCERTAIN, "the floor is uncertain")

    def _fix(self, now_s: float) -> Fix:
        track, other = self._tracked, self._pictured
        if not other.lost(now_s) and not track.leads(other, now_s):
            track = other
        if track.lost(now_s):
            time_s = max(track.time_s, other.time_s)
            if time_s == -math.inf:
                return Fix(None, NO_FIX).because(self._reason)
            age_s = now_s - time_s
            return Fix(time_s, NO_FIX, age_s=age_s).because(_silence(age_s))

        age_s = max(0.0, now_s - track.time_s)
        reason = track.doubt or self._floor_doubt()
        status = DEGRADED if reason else OK
        if track.stale(now_s):
            status, reason = STALE, _silence(age_s)
        x_m = y_m = cov_m2 = None
        if track.position:
            x_m, y_m, xx_m2, xy_m2, yy_m2 = track.position
            drift_m2 = track.drift_m2(now_s)
            cov_m2 = (xx_m2 + drift_m2, xy_m2, yy_m2 + drift_m2)
        building, floor = self._floors[self._floor.floor or 0]
        chance = self._floor.probability if building or floor else None
        return Fix(
            track.time_s,
            status,
            None,
            x_m,
            y_m,
            cov_m2,
            building,
            floor,
            chance,
            track.aps,
            age_s,
        ).because(reason)
