"""The screen: turns taps into the service's jobs, and shows the service's state."""

import functools
import os
from typing import Any, Callable, Optional

from kivy.app import App
from kivy.clock import Clock
from kivy.lang import Builder

from android_bridge.app.forms import fix_text, read_count, read_place
from android_bridge.app.map_view import COLOURS, MapView
from android_bridge.app.plan import surveyed_m
from android_bridge.app.storage import Storage
from android_bridge.app.system import Copy, System
from android_bridge.remote import Remote
from android_bridge.state import CHECK, LOCATE, RECORD, STOP, UNDO
from android_bridge.wifi.radio import NO_PERMISSION
from edge.bundle.archive import load_bundle
from edge.errors import InputError
from edge.tools.bench import BenchPlan

_REFRESH_S = 0.1


def later(action: Callable[[], None]) -> None:
    Clock.schedule_once(lambda _: action())


class WifilocApp(App):
    title = "wifiloc"
    check_duration_s = BenchPlan().duration_s

    def __init__(self, remote: Remote, system: System, storage: Storage) -> None:
        super().__init__()
        self._remote, self._system, self._storage = remote, system, storage
        self._notice: Optional[str] = None  # the screen's own message, until the next tap

    def build(self) -> Any:
        return Builder.load_file(os.path.join(os.path.dirname(__file__), "screen.kv"))

    @property
    def _map(self) -> MapView:
        return self.root.ids.map

    def on_start(self) -> None:
        self.attempt(lambda: self._map.set_site(surveyed_m(load_bundle(self._bundle_path()))))
        Clock.schedule_interval(self.refresh, _REFRESH_S)

    def on_pause(self) -> bool:
        return True  # the service carries on

    def on_resume(self) -> None:
        self.refresh()

    def refresh(self, _: float = 0.0) -> None:
        state, ids = self._remote.state(), self.root.ids
        fix = state.fix
        ids.headline.text, ids.detail.text = fix_text(fix) if fix else ("not locating", "")
        ids.headline.color = COLOURS[fix.status] if fix else (1, 1, 1)
        ids.message.text = self._notice or state.message
        ids.report.text = state.report or ids.report.text
        self._map.show(fix)

    def attempt(self, action: Callable[..., None], *arguments: Any) -> None:
        self._notice = None
        try:
            action(*arguments)
        except (InputError, OSError) as error:
            self._notice = str(error)

    def _bundle_path(self) -> str:
        if not os.path.exists(self._storage.bundle):
            raise InputError("import a bundle first, or survey the site")
        return self._storage.bundle

    def _send(self, job: str, **arguments: Any) -> None:
        def send(permitted: bool) -> None:
            if not permitted:
                raise InputError(NO_PERMISSION)
            self._remote.send(job, **arguments)

        self._system.ask_permission(functools.partial(self.attempt, send))

    def locate(self) -> None:
        self._send(LOCATE, bundle=self._bundle_path(), motion=True)

    def check(self) -> None:
        self.root.ids.report.text = ""
        self._send(CHECK, bundle=self._bundle_path(), duration_s=self.check_duration_s, motion=True)

    def record(self) -> None:
        ids = self.root.ids
        place = read_place(ids.x.text, ids.y.text, ids.floor.text, ids.building.text)
        self._send(RECORD, log=self._storage.log, place=place, scans=read_count(ids.scans.text))

    def undo(self) -> None:
        self._send(UNDO)

    def halt(self) -> None:
        self._remote.send(STOP)

    def import_bundle(self) -> None:
        self._system.pick_source(functools.partial(self.attempt, self._import))

    def _import(self, copy: Copy) -> None:
        bundle = self._storage.import_bundle(copy)
        if self._remote.state().job == LOCATE:
            self.halt()  # its fixes are in the old site's frame
        self._map.set_site(surveyed_m(bundle))
        self._notice = f"imported: {len(bundle.floors)} floor(s), {len(bundle.aps)} APs"

    def share_log(self) -> None:
        if not os.path.exists(self._storage.log):
            raise InputError("record a point first")
        self._system.pick_destination("survey.csv", functools.partial(self.attempt, self._share))

    def _share(self, copy: Copy) -> None:
        copy(self._storage.log)
        self._notice = "saved a copy of the log"
