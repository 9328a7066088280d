"""What the service and the screen say to each other: one JSON request, one JSON reply.

Fields go by name. java/org/wifiloc/Locator.java speaks this too.
"""

import json
from typing import Any, Dict, List, NamedTuple, Optional

from edge.fix import Fix
from edge.loop.budget import Budget
from edge.site import Floor

LOCATE, CHECK, SURVEY = "locate", "check", "survey"
# These go to the survey that is running, and do not replace the job. With none, the reply is null.
QUESTIONS = ACT, COVERAGE = "act", "coverage"
STOP = "stop"  # ends the service
TIMEOUT_S = 1.0


class Request(NamedTuple):
    job: Optional[str] = None  # without one, it only asks for the state
    arguments: Dict[str, Any] = {}  # noqa: RUF012

    def pack(self) -> bytes:
        return json.dumps(self._asdict()).encode() + b"\n"


class State(NamedTuple):
    job: Optional[str] = None  # the one that is running
    fix: Optional[Fix] = None  # the present one; never an old one
    message: str = ""
    budget: Optional[Budget] = None  # of the loop that is locating
    # The controller's state, with its `log`, and how far its clock is `ahead_s` of the host's.
    survey: Optional[Dict[str, Any]] = None

    def pack(self) -> bytes:
        return json.dumps(dict(self._asdict(), fix=self.fix and self.fix._asdict())).encode()


def coverage_key(floor: Floor, survey: Dict[str, Any]) -> List[Any]:
    """A reply to COVERAGE has it, since the survey may have changed by the time that it is read."""
    return [*floor, survey["clock"], survey["area_revision"]]


def unpack_state(packed: bytes) -> State:
    fields = json.loads(packed)
    fix = Fix(**fields["fix"]) if fields["fix"] else None
    if fix and fix.cov_m2:
        fix = fix._replace(cov_m2=tuple(fix.cov_m2))  # type: ignore[arg-type]
    return State(**fields)._replace(fix=fix, budget=fields["budget"] and Budget(*fields["budget"]))
