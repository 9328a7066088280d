"""What the service and the screen say to each other: one JSON request, one JSON reply."""

import json
from typing import NamedTuple, Optional

from edge.fix import Fix

LOCATE, RECORD, UNDO, CHECK, SURVEY = "locate", "record", "undo", "check", "survey"
# These act on the survey that is running, and do not replace the job.
SURVEY_ACTIONS = TAP, STAND, END, TAKE_BACK, COVERAGE = "tap", "stand", "end", "back", "coverage"
STOP = "stop"  # ends the service
TIMEOUT_S = 1.0


class State(NamedTuple):
    job: Optional[str] = None  # the one that is running
    fix: Optional[Fix] = None  # the present one; never an old one
    message: str = ""
    report: str = ""  # of the latency check
    revision: Optional[str] = None  # of the survey that is running; it changes with the coverage

    def pack(self) -> bytes:
        return json.dumps(self).encode()


def unpack_state(packed: bytes) -> State:
    job, fields, message, report, revision = json.loads(packed)
    fix = Fix(*fields) if fields else None
    if fix and fix.cov_m2:
        fix = fix._replace(cov_m2=tuple(fix.cov_m2))  # type: ignore[arg-type]
    return State(job, fix, message, report, revision)
