"""The few fixes that belong in a system log."""

import json
from typing import Iterable, Iterator, Optional

from edge.fix import NO_FIX, Fix

# Ranging pauses for each scan, so fixes are often stale for a tick or two.
_LASTING_S = 2.0


class Change(Fix):
    """A fix, with the zones that it has just left and entered."""

    left: Optional[str] = None
    entered: Optional[str] = None

    def to_json(self) -> str:
        fields = dict(self._asdict(), left=self.left, entered=self.entered)
        return json.dumps(fields, allow_nan=False)


def changes(fixes: Iterable[Fix], rate_hz: float) -> Iterator[Change]:
    """The first fix, and one whenever the status or the floor has differed from it for a while.

    A new zone gives one at once, since the localizer has already waited for evidence.
    """
    shown, differing_ticks, zone = None, 0, None
    for fix in fixes:
        # Why there is no fix is a state of its own: a missing card is not an unknown place.
        state = (fix.status, fix.building, fix.floor, fix.status == NO_FIX and _words(fix.reason))
        differing_ticks = 0 if state == shown else differing_ticks + 1
        # Only readings show a crossing: a lost fix has none, nor has a pose that was just given.
        crossed = fix.status != NO_FIX and fix.time_s is not None and fix.zone != zone
        if crossed or shown is None or differing_ticks >= _LASTING_S * rate_hz:
            shown, differing_ticks, change = state, 0, Change(*fix)
            if crossed:
                change.left, change.entered, zone = zone, fix.zone, fix.zone
            yield change


def _words(reason: Optional[str]) -> str:
    """Without its figures, such as an age, which change at every tick."""
    return "".join(filter(str.isalpha, reason or ""))
