"""The interface that every source of Wi-Fi scans implements."""

import abc
from typing import Iterator, Optional, Union

from edge.scan import Event


class Outage(str):
    """A message that says why a radio cannot scan for now. The next scan ends the outage."""


class Radio(abc.ABC):
    """A source of scans: Wi-Fi hardware, or a recording."""

    run: Optional[str] = None  # in a replay, the name of the run that the newest event is from

    @abc.abstractmethod
    def scans(self) -> Iterator[Union[Event, Outage]]:
        """Yields whole scans and any motion, oldest first. It may block for seconds.

        A live radio stamps readings with `SystemClock`. It yields an Outage for a temporary
        failure and carries on, and raises InputError for a permanent one.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Makes `scans` end soon. It is called from another thread."""
