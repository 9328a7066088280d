"""Filters the fixes down to those that `locate --changes` prints."""

import json
from typing import Iterable, Iterator, Optional

from edge.fix import NO_FIX, Fix

# Shorter changes are ignored: ranging pauses for each sweep, which makes a fix or two stale.
_LASTING_S = 2.0


class Change(Fix):
    """A fix, with the zones that it has just left and entered."""

    left: Optional[str] = None
    entered: Optional[str] = None

    def to_json(self) -> str:
        fields = dict(self._asdict(), left=self.left, entered=self.entered)
        return json.dumps(fields, allow_nan=False)


def changes(fixes: Iterable[Fix], rate_hz: float) -> Iterator[Change]:
    """Yields the first fix, and one for each lasting change of status or floor.

    A change of zone is yielded at once, since the localizer has already waited for evidence.
    """
    shown, differing_ticks, zone = None, 0, None
    for fix in fixes:
        # A new reason for `no_fix` is a change too, such as from an unknown place to a lost card.
        cause = _without_numbers(fix.reason) if fix.status == NO_FIX else None
        state = (fix.status, fix.building, fix.floor, cause)
        differing_ticks = 0 if state == shown else differing_ticks + 1
        # A crossing needs readings. A lost fix has none, nor has a pose that the user just set.
        crossed = fix.status != NO_FIX and fix.time_s is not None and fix.zone != zone
        if crossed or shown is None or differing_ticks >= _LASTING_S * rate_hz:
            shown, differing_ticks, change = state, 0, Change(*fix)
            if crossed:
                change.left, change.entered, zone = zone, fix.zone, fix.zone
            yield change


def _without_numbers(reason: Optional[str]) -> str:
    """Keeps only the letters, since a number such as an age changes at every tick."""
    return "".join(filter(str.isalpha, reason or ""))
