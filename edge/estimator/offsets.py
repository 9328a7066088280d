"""The one owner of how much longer and louder this device reads than the survey's did.

At one place an offset cannot be told from that place's own error, from a moved AP, or from being on
another floor. So evidence is counted by visits to different places, not by scans.
"""

import math
from typing import NamedTuple, Optional, Sequence, Tuple

from edge.constants import (
    DEVICE_DEVIATION,
    HARMLESS_OFFSET,
    MAX_OFFSET,
    NEW_OFFSET_CHANCE,
    NOTICEABLE_CHANGE,
    PLACE_OFFSET,
    SAME_DEVIATION,
    SURE_PROBABILITY,
    VISITS_TO_TRUST,
)
from edge.estimator.profile import Profile

RANGE_M, RSS_DB = 0, 1
_OTHER_DEVICES = 2  # hypotheses that are kept beside the profile's
_MAX_HELD_VISITS = 20
_LEFT_GAIN = 0.25

Spot = Tuple[int, float, float]  # floor, x_m, y_m


Seen = Optional[Tuple[float, float]]  # an offset and its variance


class _Offset(NamedTuple):
    mean: float
    variance: float
    visits: int = 0


class _Device(NamedTuple):
    """A hypothesis: the profile's device, or another that has been used since some visit."""

    weight: float
    offsets: Tuple[_Offset, ...]  # by quantity
    first: Optional[Spot] = None
    spanned_m: float = 0.0


def apart_m(one: Spot, other: Spot) -> float:
    """Infinite between floors, and in a survey without positions."""
    distance_m = math.hypot(one[1] - other[1], one[2] - other[2])
    return distance_m if one[0] == other[0] and distance_m >= 0 else math.inf


def offset_doubt(quantity: int, offset: float, variance: float) -> float:
    """The log ratio for being elsewhere, which never makes signals louder."""
    offset = offset if quantity == RANGE_M else min(offset, 0)
    return max(offset * offset / (variance + HARMLESS_OFFSET[quantity] ** 2) / 2 - 1, 0)


def _revised(device: _Device, seen: Sequence[Seen], spot: Spot) -> _Device:
    weight, offsets = device.weight, list(device.offsets)
    for quantity, (mean, variance, visits) in enumerate(device.offsets):
        shown = seen[quantity]
        if not shown:
            continue
        error, noise = shown[0] - mean, shown[1] + PLACE_OFFSET[quantity] ** 2
        spread = variance + noise
        weight *= math.exp(-min(error * error / spread / 2, 100)) / spread**0.5
        # A first visit is not pulled towards the profile, or a large offset would pass for less.
        gain = variance / spread if visits else 1.0
        rest = gain * noise + (0.1 * SAME_DEVIATION[quantity]) ** 2
        offsets[quantity] = _Offset(mean + gain * error, rest, visits + 1)
    if not device.first:
        return _Device(weight, device.offsets)
    return _Device(
        weight, tuple(offsets), device.first, max(device.spanned_m, apart_m(device.first, spot))
    )


class DeviceOffsets:
    def __init__(self, profile: Profile, span_m: float) -> None:
        """Visits must span `span_m` before what they show is trusted."""
        self._expected, self._span_m = profile, span_m
        same, self._unknown = (
            tuple(_Offset(mean, deviation**2) for mean, deviation in zip(profile, deviations))
            for deviations in (SAME_DEVIATION, DEVICE_DEVIATION)
        )
        self._past = self._present = [_Device(1.0, same)]
        self._last_trusted = self.trusted = profile  # what has held across the site
        self.applied = profile  # what is subtracted from readings
        self._refused = False
        self._left = [0.0, 0.0]  # a running mean of what `applied` leaves
        self._held_visits = 0  # that have borne out the trusted offsets
        self.look_away()

    @property
    def change_chance(self) -> float:
        """Of new offsets at this visit. The longer they have held, the less likely that is."""
        return NEW_OFFSET_CHANCE / (1 + min(self._held_visits, _MAX_HELD_VISITS)) ** 2

    def look_away(self) -> None:
        """What was last seen says nothing of where the receiver is now."""
        self._seen: Sequence[Seen] = (None, None)
        self._max_doubt = math.inf

    def doubt(self) -> float:
        """The log ratio for being elsewhere, from offsets that are not trusted."""
        doubt = sum(
            offset_doubt(quantity, seen[0] - self.trusted[quantity], seen[1])
            for quantity, seen in enumerate(self._seen)
            if seen
        )
        return min(doubt, self._max_doubt)

    def settled(self) -> bool:
        """Nothing that was lately seen hints at other offsets, not even small ones."""
        sure = max([device.weight for device in self._present]) > SURE_PROBABILITY
        small = all(abs(left) < size / 2 for left, size in zip(self._left, NOTICEABLE_CHANGE))
        return sure and small and self.applied == self.trusted and not self.doubt()

    def unproven(self) -> Optional[Profile]:
        """What this visit shows, unless that is too much for any device."""
        shown = (seen[0] if seen else known for seen, known in zip(self._seen, self.trusted))
        return None if self._refused else Profile(*shown)

    def observe(self, left: Sequence[Seen], spot: Spot, log_gain: float = math.inf) -> None:
        """`left` is what remains of each offset after `applied`. It replaces this visit's last.

        `log_gain` is how much likelier the readings are for it. Beyond the last AP, a place further
        out looks much like an offset, so a large one may gain little.
        """
        self._max_doubt = max(log_gain, 0) if self.applied == self.trusted else math.inf
        self._seen = [one and (one[0] + known, one[1]) for one, known in zip(left, self.applied)]
        for quantity, one in enumerate(left):
            self._left[quantity] += _LEFT_GAIN * ((one[0] if one else 0) - self._left[quantity])
        same, *others = self._past
        same = same._replace(weight=same.weight + NEW_OFFSET_CHANCE * (1 - same.weight))
        new = _Device(self.change_chance, self._unknown, spot)
        devices = [_revised(device, self._seen, spot) for device in (same, *others, new)]
        total = sum([device.weight for device in devices])
        self._present = [_Device(device.weight / total, *device[1:]) for device in devices]
        self._choose()

    def leave(self, fitted: bool) -> None:
        """Ends a visit. It teaches nothing if its readings fitted no place whatever the offsets."""
        if fitted:
            same, *others = self._present
            self._past = [same, *sorted(others, key=lambda one: -one.weight)[:_OTHER_DEVICES]]
            self._last_trusted = self.trusted
            self._held_visits = self._held_visits + 1 if self.applied == self.trusted else 0
        self._present = self._past
        self._choose()

    def _choose(self) -> None:
        best = max(self._present, key=lambda device: device.weight)
        means = Profile(*[offset.mean for offset in best.offsets])
        changes = zip(means, self._expected, MAX_OFFSET)
        self._refused = any(abs(mean - expected) > limit for mean, expected, limit in changes)
        visits = [offset.visits >= least for offset, least in zip(best.offsets, VISITS_TO_TRUST)]
        proven = not best.first or (any(visits) and best.spanned_m >= self._span_m)
        self.applied = self._last_trusted if self._refused else means
        self.trusted = self.applied if proven else self._last_trusted
