"""A desktop JVM with the compiled shim and the stand-ins, and a radio on its virtual clock.

In `java/`, the `android` package only declares; `standin` holds the behaviour.
"""

import contextlib
import functools
import hashlib
import subprocess
import tempfile
from pathlib import Path
from typing import AbstractSet, Any, Callable, List, Optional

from android_bridge.phone import java_class
from android_bridge.sensors import StepSensors
from android_bridge.wifi.radio import AndroidRadio, Throttle
from edge.clock import Clock

ROOT = Path(__file__).resolve().parents[2]
ORG_JSON = Path("/usr/share/java/com.android.json.jar")  # Android's own


@functools.lru_cache(maxsize=None)
def classes() -> Path:
    folders = ROOT / "android_bridge" / "java", Path(__file__).parent / "java"
    sources = sorted(path for folder in folders for path in folder.rglob("*.java"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    folder = ROOT / "build" / "java" / digest.hexdigest()[:16]
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=folder.parent))
        options = ["--release", "8", "-Xlint:all,-options", "-Werror", "-d", str(unfinished)]
        subprocess.run(["javac", "-cp", str(ORG_JSON), *options, *map(str, sources)], check=True)
        with contextlib.suppress(OSError):  # another test process finished first
            unfinished.rename(folder)
    return folder


@functools.lru_cache(maxsize=None)
def start_jvm() -> None:
    import jnius_config

    jnius_config.set_classpath(str(classes()), str(ORG_JSON))
    jnius_config.add_options("-Xrs", "-XX:+UseSerialGC", "-Xmx256m")  # -Xrs leaves Ctrl-C alone
    java_class("java.lang.Object")


class JavaClock(Clock):
    def __init__(self, phone: Any) -> None:
        self._timeline = phone.timeline

    def now_s(self) -> float:
        return self._timeline.nowMs() / 1000

    def sleep_until(self, deadline_s: float) -> None:
        while self._timeline.nowMs() < round(1000 * deadline_s):
            self._timeline.advance(round(1000 * deadline_s) - self._timeline.nowMs())


class VirtualShim:
    """The real shim, except that a poll waits on the virtual clock."""

    def __init__(self, phone: Any) -> None:
        self.shim, self._timeline = java_class("org.wifiloc.WifiShim")(phone), phone.timeline
        self.on_poll: Callable[[], None] = lambda: None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.shim, name)

    def poll(self, timeout_ms: int) -> Any:
        self.on_poll()
        record = self.shim.poll(0)
        if record is None:
            self._timeline.advance(timeout_ms)
            record = self.shim.poll(0)
        return record


class VirtualRadio(AndroidRadio):
    def __init__(
        self,
        phone: Any,
        wanted: Optional[AbstractSet[str]] = None,
        throttle: Optional[Throttle] = None,
        **options: Any,
    ) -> None:
        self.shim, self.clock = VirtualShim(phone), JavaClock(phone)
        super().__init__(self.shim, wanted, throttle or Throttle(), self.clock, **options)

    def play(self, duration_s: float, *changes: Any) -> List[Any]:
        """(time, event) until the end. A change is (seconds from now, object, field, value)."""
        start_s, waiting = self.clock.now_s(), list(changes)

        def on_poll() -> None:
            elapsed_s = self.clock.now_s() - start_s
            while waiting and waiting[0][0] <= elapsed_s:
                setattr(*waiting.pop(0)[1:])
            if elapsed_s >= duration_s:
                self.close()

        self.shim.on_poll = on_poll
        return [(self.clock.now_s() - start_s, event) for event in self.scans()]


def steps_of(phone: Any) -> StepSensors:
    return StepSensors(java_class("org.wifiloc.SensorShim")(phone))


def address(number: int) -> str:
    return f"02:00:00:00:ab:{number:02x}"
