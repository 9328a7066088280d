"""Answers calls of `relocalize` from new readings, since older ones may be from another place."""

from .bridge import Refusal

MYPY = False
if MYPY:
    from typing import Callable, List, Optional  # noqa: F401

    from .bridge import MapPose, RosBridge  # noqa: F401

    Respond = Callable[[bool, str], None]  # takes the `success` and `message` of a Trigger

_MIN_OK_SCANS = 3  # consecutive scans must give `ok` fixes, since a single one may be an outlier
_SETTLE_S = 3.5  # the localizer pools readings, so earlier ones affect its fixes for this long


class _SeedRequest(object):
    """One call of the service that has not been answered yet."""

    def __init__(self, respond, now_s, since_s):
        # type: (Respond, float, Optional[float]) -> None
        self.respond, self.made_s = respond, now_s
        self.since_s = since_s  # the call's time on the readings' clock, once that is known
        self.last_reading_s = -float("inf")
        self.ok_scans = 0


class Seeding(object):
    """Holds each call until it can publish a seed, or times out. `now_s` is boot time."""

    def __init__(self, bridge, timeout_s, publish):
        # type: (RosBridge, float, Callable[[MapPose], None]) -> None
        """`publish` may raise Refusal."""
        self._bridge, self._timeout_s, self._publish = bridge, timeout_s, publish
        self.waiting = []  # type: List[_SeedRequest]
        self._closed_because = ""

    def begin(self, respond, now_s):
        # type: (Respond, float) -> None
        if self._closed_because:
            respond(False, self._closed_because)
        else:
            since_s = None if self._bridge.replay else now_s
            self.waiting.append(_SeedRequest(respond, now_s, since_s))

    def advance(self, now_s):
        # type: (float) -> None
        """Must be called after each fix, and regularly while none comes."""
        for request in list(self.waiting):
            has_enough = self._count_scan(request)
            if has_enough or now_s - request.made_s >= self._timeout_s:
                self.waiting.remove(request)
                self._answer(request, has_enough, now_s)

    def close(self, cause):
        # type: (str) -> None
        """Refuses every waiting call, and all later ones."""
        waiting, self.waiting, self._closed_because = self.waiting, [], cause
        for request in waiting:
            request.respond(False, cause)

    def _count_scan(self, request):
        # type: (_SeedRequest) -> bool
        """Counts the newest fix if it has a new reading. Returns whether enough have come."""
        fix = self._bridge.fix
        if fix.tick_s is None:
            return False
        if request.since_s is None:
            request.since_s = fix.tick_s
        if fix.time_s <= max(request.since_s, request.last_reading_s):
            return False
        request.last_reading_s = fix.time_s
        request.ok_scans = request.ok_scans + 1 if fix.status == "ok" else 0
        return request.ok_scans >= _MIN_OK_SCANS and fix.time_s - request.since_s > _SETTLE_S

    def _answer(self, request, has_enough, now_s):
        # type: (_SeedRequest, bool, float) -> None
        try:
            seed = self._bridge.seed(now_s)  # first, since its refusals are more specific
            if not has_enough:
                raise Refusal("too few new scans have given an ok fix")
            self._publish(seed)
        except Refusal as error:
            waited = "" if has_enough else "after {:g} s (relocalize_s), ".format(self._timeout_s)
            request.respond(False, waited + error.args[0])
            return
        x_m, y_m, yaw_rad = seed.base
        heading = "an unknown heading" if yaw_rad is None else "its heading"
        request.respond(True, "published ({:.2f}, {:.2f}) with {}".format(x_m, y_m, heading))
