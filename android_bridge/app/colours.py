"""The app's colours, which match the web page's."""

from typing import Tuple

from edge.fix import DEGRADED, NO_FIX, OK, STALE


def _rgb(code: str) -> Tuple[float, ...]:
    return tuple(level / 255 for level in bytes.fromhex(code))


INK, FAINT, LINE, GROUND, WHITE = map(_rgb, ("17212b", "5b6876", "d9dfe6", "f3f5f8", "ffffff"))
BLUE, GREEN, AMBER, RED, GREY = map(_rgb, ("1565d8", "12805c", "b25e00", "c62828", "66717d"))
PALE_BLUE, PALE_AMBER, PALE_RED = map(_rgb, ("e6effc", "fdf1dc", "fdeaea"))
COVERED, BLOCKED = (*_rgb("3cc48a"), 0.26), (*GREY, 0.15)
ZONE_EDGE = _rgb("7b3fc4")
ZONE = (*ZONE_EDGE, 0.16)
STATUS = {OK: BLUE, DEGRADED: AMBER, STALE: GREY, NO_FIX: GREY}
