"""The radio that plays a recording."""

import itertools
from typing import Iterable, Iterator

from edge.radio import Radio
from edge.scan import Scan
from edge.scan_log import read_scan_log


class ReplayRadio(Radio):
    """Yields one run's scans at once; `feeds.Replay` gives them their pace."""

    def __init__(self, scans: Iterable[Scan]) -> None:
        self._scans = scans
        self._open = True

    def scans(self) -> Iterator[Scan]:
        return itertools.takewhile(lambda _: self._open, self._scans)

    def close(self) -> None:
        self._open = False


def replay_radios(path: str) -> Iterator[Radio]:
    """A radio for each run of a scan log. Finish one before taking the next."""
    runs = itertools.groupby(read_scan_log(path), key=lambda item: item[0])
    return (ReplayRadio(scan for _, scan in run) for _, run in runs)
