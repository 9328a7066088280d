"""Saves what a radio hears, for replay."""

from typing import Callable, Iterator, Union

from edge.errors import InputError
from edge.logs.writer import LogWriter
from edge.scan import Event, Scan
from edge.sources.radio import Outage, Radio


class RecordedRadio(Radio):
    """Writes on the capture thread, so the disk delays no tick. A full disk ends only the log."""

    def __init__(self, radio: Radio, log: LogWriter, say: Callable[[str], None]) -> None:
        self._radio, self._log, self._say = radio, log, say

    def scans(self) -> Iterator[Union[Event, Outage]]:
        recording = True
        for event in self._radio.scans():
            if recording and isinstance(event, Scan):
                try:
                    self._log.write(event, {})
                except InputError as error:
                    recording = False
                    self._say(f"recording stopped: {error}")
            yield event

    def close(self) -> None:
        self._radio.close()
