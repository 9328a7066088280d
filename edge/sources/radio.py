"""The seam behind which Wi-Fi hardware differs."""

import abc
from typing import Iterator, Optional, Union

from edge.scan import Event


class Outage(str):
    """Why a radio hears nothing for now, in words for the user. The next scan ends it."""


class Radio(abc.ABC):
    run: Optional[str] = None  # in a replay, that of the newest event

    @abc.abstractmethod
    def scans(self) -> Iterator[Union[Event, Outage]]:
        """Whole scans, oldest first, and any motion. May block for seconds, on its own thread.

        A live radio stamps readings with `SystemClock`. It reports trouble that can pass as an
        Outage and carries on; it raises InputError for trouble that cannot.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Makes `scans` end soon. Called from another thread."""
