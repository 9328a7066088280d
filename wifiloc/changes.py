"""The few fixes that belong in a system log."""

from typing import Iterable, Iterator, Optional

from edge.fix import NO_FIX, Fix

# Ranging pauses for each scan, so fixes are often stale for a tick or two.
_LASTING_S = 2.0


def changes(fixes: Iterable[Fix], rate_hz: float) -> Iterator[Fix]:
    """The first fix, and one whenever the status or the floor has differed from it for a while."""
    shown, differing_ticks = None, 0
    for fix in fixes:
        # Why there is no fix is a state of its own: a missing card is not an unknown place.
        state = (fix.status, fix.building, fix.floor, fix.status == NO_FIX and _words(fix.reason))
        differing_ticks = 0 if state == shown else differing_ticks + 1
        if shown is None or differing_ticks >= _LASTING_S * rate_hz:
            shown, differing_ticks = state, 0
            yield fix


def _words(reason: Optional[str]) -> str:
    """Without its figures, such as an age, which change at every tick."""
    return "".join(filter(str.isalpha, reason or ""))
