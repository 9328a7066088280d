"""One finding of `wifiloc doctor`."""

from typing import NamedTuple, Optional


class Check(NamedTuple):
    topic: str
    finding: str
    remedy: Optional[str] = None  # what the user can do; None if all is well
