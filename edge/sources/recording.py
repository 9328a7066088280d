"""Saves what a radio hears, and the motion beside it, for replay."""

import functools
import threading
from typing import Callable, Iterator, Optional, Union

from edge.errors import InputError, Say
from edge.logs.writer import LogWriter
from edge.scan import Event, Motion
from edge.sources.parking import Parking
from edge.sources.radio import Outage, Radio
from edge.sources.rotation import RotatingLog


class Recorder:
    """Called on the threads that capture, so the disk delays no tick. A context manager.

    A full disk ends only the log.
    """

    def __init__(
        self, log: Union[LogWriter, RotatingLog], say: Say, parked_s: Optional[float] = None
    ) -> None:
        """With `parked_s`, a device that stands still has a scan written only that often."""
        self._parking = Parking(parked_s) if parked_s else None
        self._log, self._say = log, say
        self._lock, self._recording = threading.Lock(), True

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._recording = False

    def expect_motion(self) -> None:
        """Call it before capturing: a long log is slow to gain the columns."""
        self._attempt(self._log.add_motion_columns)

    def write(self, event: Event) -> None:
        self._attempt(functools.partial(self._write, event))

    def _write(self, event: Event) -> None:
        for kept in self._parking.thin(event) if self._parking else [event]:
            if isinstance(kept, Motion):
                self._log.write_motion(kept)
            else:
                self._log.write(kept, {})

    def _attempt(self, change: Callable[[], None]) -> None:
        with self._lock:
            try:
                if self._recording:
                    self._log.check_labels({})  # so that not even motion is added to a survey
                    change()
            except InputError as error:
                self._recording = False
                self._say(f"recording stopped: {error}")


class RecordedRadio(Radio):
    def __init__(self, radio: Radio, recorder: Recorder) -> None:
        self._radio, self._recorder = radio, recorder

    def scans(self) -> Iterator[Union[Event, Outage]]:
        for event in self._radio.scans():
            if not isinstance(event, Outage):
                self._recorder.write(event)
            yield event

    def close(self) -> None:
        self._radio.close()
