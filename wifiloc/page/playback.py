"""Lets the page pause a replay, and start it again."""

import threading
from typing import Optional

from edge.clock import Clock
from edge.errors import InputError
from edge.survey.actions import Json

PLAYING, PAUSED, ENDED = "playing", "paused", "ended"


class Playback:
    """Whether a replay is playing, paused or ended. The server's threads and the loop share it."""

    def __init__(self, repeatable: bool) -> None:
        self.phase, self._repeatable = PLAYING, repeatable
        self._changed = threading.Condition()

    def state(self) -> Json:
        return {"phase": self.phase, "repeatable": self._repeatable}

    def press(self, button: str) -> None:
        """The button is `pause` or `play`. Playing an ended replay starts it again."""
        with self._changed:
            if button == "pause" and self.phase == PLAYING:
                self.phase = PAUSED
            elif button == "play" and (self.phase == PAUSED or self._repeatable):
                self.phase = PLAYING
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self.phase = ENDED

    def wait(self) -> None:
        """Blocks until the replay is playing."""
        with self._changed:
            self._changed.wait_for(lambda: self.phase == PLAYING)


def press_button(playback: Optional[Playback], action: str) -> Json:
    if not playback or action not in ("pause", "play"):
        raise InputError("this page cannot do that")
    playback.press(action)
    return {}


class PausingClock(Clock):
    """A clock that stops during a pause, so that no tick is missed and no reading goes stale."""

    def __init__(self, clock: Clock, playback: Playback) -> None:
        self._clock, self._playback = clock, playback
        self._paused_s = 0.0
        self._stopped_at_s: Optional[float] = None
        self._lock = threading.Lock()

    def now_s(self) -> float:
        with self._lock:
            stopped_s = self._stopped_at_s
            return (self._clock.now_s() if stopped_s is None else stopped_s) - self._paused_s

    def sleep_until(self, deadline_s: float) -> None:
        if self._playback.phase == PAUSED:
            with self._lock:
                self._stopped_at_s = stopped_s = self._clock.now_s()
            self._playback.wait()
            with self._lock:
                self._paused_s += self._clock.now_s() - stopped_s
                self._stopped_at_s = None
        self._clock.sleep_until(deadline_s + self._paused_s)
