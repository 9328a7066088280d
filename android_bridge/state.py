"""The protocol between the screen and the service: one JSON request and reply per connection.

java/org/wifiloc/Locator.java speaks it too.
"""

import json
from typing import Any, Dict, NamedTuple, Optional

from edge.fix import Fix
from edge.loop.budget import Budget
from edge.site import Floor

LOCATE, CHECK, SURVEY = "locate", "check", "survey"
# A question goes to the running survey, and does not replace the job. With no survey, the reply is
# null. Every other request is answered with a State.
QUESTIONS = ACT, COVERAGE = "act", "coverage"
STOP = "stop"  # ends the service
STARTING = "starting"  # a new job's first message
TIMEOUT_S = 1.0


class Request(NamedTuple):
    """A job, a question or STOP. An empty request only asks for the state."""

    job: Optional[str] = None
    arguments: Dict[str, Any] = {}  # noqa: RUF012

    def pack(self) -> bytes:
        return json.dumps(self._asdict()).encode() + b"\n"


class State(NamedTuple):
    """What the service is doing now."""

    job: Optional[str] = None  # None once the job has ended
    fix: Optional[Fix] = None  # never an old one
    message: str = ""
    budget: Optional[Budget] = None
    # The survey controller's state, plus the path of its `log`, and `ahead_s`, which is its clock
    # minus the host's.
    survey: Optional[Dict[str, Any]] = None

    def pack(self) -> bytes:
        return json.dumps(dict(self._asdict(), fix=self.fix and self.fix._asdict())).encode()


def coverage_key(floor: Floor, survey: Dict[str, Any]) -> Dict[str, Any]:
    """Identifies one version of a floor's coverage, so that the screen can tell a stale reply."""
    return {"floor": list(floor), "clock": survey["clock"], "revision": survey["area_revision"]}


def unpack_state(packed: bytes) -> State:
    fields = json.loads(packed)
    fix = Fix(**fields["fix"]) if fields["fix"] else None
    if fix and fix.cov_m2:
        fix = fix._replace(cov_m2=tuple(fix.cov_m2))  # type: ignore[arg-type]
    return State(**fields)._replace(fix=fix, budget=fields["budget"] and Budget(*fields["budget"]))
