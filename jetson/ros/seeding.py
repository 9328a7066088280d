"""Calls of `relocalize`. Each waits for new readings, since old ones may be of another place."""

from .bridge import Refusal

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Callable, List, Optional  # noqa: F401

    from .bridge import Pose, RosBridge  # noqa: F401

    Answer = Callable[[bool, str], None]

_SCANS = 3  # in a row that give `ok` fixes; any one may be wild
_POOLED_S = 3.5  # for so long, a fix holds earlier readings too


class _SeedRequest(object):
    def __init__(self, answer, now_s, since_s):
        # type: (Answer, float, Optional[float]) -> None
        self.answer, self.made_s = answer, now_s
        self.since_s = since_s  # on the readings' clock, once that is known
        self.read_s, self.scans = -float("inf"), 0


class Seeding(object):
    """It has no I/O or clock. `now_s` is boot time."""

    def __init__(self, bridge, wait_s, publish):
        # type: (RosBridge, float, Callable[[Pose], None]) -> None
        """`publish` may raise Refusal."""
        self._bridge, self._wait_s, self._publish = bridge, wait_s, publish
        self.waiting = []  # type: List[_SeedRequest]
        self._closed = ""

    def begin(self, answer, now_s):
        # type: (Answer, float) -> None
        if self._closed:
            answer(False, self._closed)
        else:
            self.waiting.append(_SeedRequest(answer, now_s, None if self._bridge.replay else now_s))

    def advance(self, now_s):
        # type: (float) -> None
        """After each fix, and during silence."""
        self.waiting = [call for call in self.waiting if not self._answered(call, now_s)]

    def close(self, cause):
        # type: (str) -> None
        waiting, self.waiting, self._closed = self.waiting, [], cause
        for call in waiting:
            call.answer(False, cause)

    def _has_enough(self, call):
        # type: (_SeedRequest) -> bool
        reading = self._bridge.reading()
        if not reading:
            return False
        if call.since_s is None:
            call.since_s = reading.tick_s
        if reading.time_s <= max(call.since_s, call.read_s):
            return False
        call.read_s, call.scans = reading.time_s, call.scans + 1 if reading.ok else 0
        return call.scans >= _SCANS and reading.time_s - call.since_s > _POOLED_S

    def _answered(self, call, now_s):
        # type: (_SeedRequest, float) -> bool
        enough = self._has_enough(call)
        if not enough and now_s - call.made_s < self._wait_s:
            return False
        try:
            pose = self._bridge.seed(now_s)
            if not enough:
                raise Refusal("too few new scans have given an ok fix")
            self._publish(pose)
        except Refusal as error:
            waited = "" if enough else "after {:g} s (relocalize_s), ".format(self._wait_s)
            call.answer(False, waited + error.args[0])
            return True
        heading = "an unknown heading" if pose.yaw_rad is None else "its heading"
        call.answer(True, "published ({:.2f}, {:.2f}) with {}".format(pose.x_m, pose.y_m, heading))
        return True
