"""Records scans and motion to a scan log while the device localizes."""

import contextlib
import math
import threading
from typing import Callable, Iterator, Optional, Union

from edge.errors import DiskError, InputError, Say
from edge.logs.writer import LogWriter
from edge.scan import Event, Motion
from edge.sources.parking import Parking
from edge.sources.radio import Outage, Radio
from edge.sources.rotation import RotatingLog

RETRY_S = 10.0

Log = Union[LogWriter, RotatingLog]


class Recorder:
    """Writes events on the threads that capture them, so that the disk delays no tick.

    If writing fails, it says so once and keeps retrying. It is a context manager.
    """

    def __init__(
        self,
        open_log: Callable[[], Log],
        say: Say,
        parked_s: Optional[float] = None,
        with_motion: bool = False,
    ) -> None:
        """With `parked_s`, a device that stands still has a scan written only that often.

        Pass `with_motion` if poses will come, since adding their columns to a long log is slow.
        Raises InputError only if the path is unusable, rather than the disk full or failing.
        """
        self._open_log, self._say, self._with_motion = open_log, say, with_motion
        self._parking = Parking(parked_s) if parked_s else None
        self._lock, self._files = threading.Lock(), contextlib.ExitStack()
        self._log: Optional[Log] = None
        self._failing, self._closed, self._tried_s = False, False, -math.inf
        try:
            self._open()
        except (InputError, OSError) as error:
            if self._log is None and not isinstance(error, (DiskError, OSError)):
                raise
            self._fail(error)

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._closed = True
            self._close()

    def write(self, event: Event) -> None:
        with self._lock:
            too_soon_to_retry = self._log is None and abs(event.time_s - self._tried_s) < RETRY_S
            if self._closed or too_soon_to_retry:
                return
            self._tried_s = event.time_s
            try:
                self._write(self._log or self._open(), event)
            except (InputError, OSError) as error:
                self._fail(error)

    def _open(self) -> Log:
        self._log = log = self._open_log()
        self._files.push(log)
        log.check_labels({})  # refuses a survey's log before any motion row is added to it
        if self._with_motion:
            log.add_motion_columns()
        return log

    def _write(self, log: Log, event: Event) -> None:
        for kept in self._parking.thin(event) if self._parking else [event]:
            if isinstance(kept, Motion):
                log.write_motion(kept)
                continue
            log.write(kept, {})
            if self._failing:
                self._failing = False
                self._say("recording again")

    def _fail(self, error: Exception) -> None:
        self._close()
        if not self._failing:
            cause = str(error)
            if isinstance(error, OSError):
                cause = f"{error.filename or 'the log'}: {error.strerror}"
            self._say(
                f"not recording: {cause}. The fixes go on, and it tries again every {RETRY_S:g} s"
            )
        self._failing = True

    def _close(self) -> None:
        self._log = None
        with contextlib.suppress(OSError):
            self._files.close()


class RecordedRadio(Radio):
    """Passes on another radio's events, and records them."""

    def __init__(self, radio: Radio, recorder: Recorder) -> None:
        self._radio, self._recorder, self.run = radio, recorder, radio.run

    def scans(self) -> Iterator[Union[Event, Outage]]:
        for event in self._radio.scans():
            if not isinstance(event, Outage):
                self._recorder.write(event)
            yield event

    def close(self) -> None:
        self._radio.close()
