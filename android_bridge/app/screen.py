"""The screen: turns taps into the service's jobs, and shows the service's state."""

import contextlib
import functools
import os
from typing import Any, Callable, Dict, Optional

from kivy.app import App
from kivy.clock import Clock
from kivy.lang import Builder

from android_bridge.app.forms import fix_text, read_count, read_place
from android_bridge.app.map_view import COLOURS, MapView
from android_bridge.app.storage import Storage
from android_bridge.app.survey_page import SurveyPage
from android_bridge.app.system import Copy, System
from android_bridge.remote import Remote
from android_bridge.state import CHECK, LOCATE, RECORD, STOP, SURVEY, UNDO
from android_bridge.wifi.radio import NO_PERMISSION
from edge.bundle.archive import Bundle, load_bundle
from edge.display.shapes import surveyed_m
from edge.errors import InputError
from edge.fix import NO_FIX, Fix
from edge.plans.plan import Plan
from edge.site import Floor

_REFRESH_S = 0.1


def later(action: Callable[[], None]) -> None:
    Clock.schedule_once(lambda _: action())


class WifilocApp(App):
    title = "wifiloc"
    check_duration_s: Optional[float] = None  # without one, as long as the check needs

    def __init__(self, remote: Remote, system: System, storage: Storage) -> None:
        super().__init__()
        self._remote, self._system, self._storage = remote, system, storage
        self.notice: Optional[str] = None  # the screen's own message, until the next tap
        self._plans: Dict[Floor, Optional[Plan]] = {}
        self._areas_m: Dict[Floor, Any] = {}
        self._floor: Optional[Floor] = None

    def build(self) -> Any:
        return Builder.load_file(os.path.join(os.path.dirname(__file__), "screen.kv"))

    @property
    def _map(self) -> MapView:
        return self.root.ids.area.map

    @property
    def _survey(self) -> SurveyPage:
        return self.root.ids.survey

    def on_start(self) -> None:
        self.attempt(self._open_files)
        self.on_resume()
        Clock.schedule_interval(self.refresh, _REFRESH_S)

    def _open_files(self) -> None:
        try:
            self._survey.connect(self, self._remote, self._system, self._storage)
        finally:
            if os.path.exists(self._storage.bundle):
                self._set_site(load_bundle(self._storage.bundle))
            else:
                self.notice = "Import a bundle, or survey the site."

    def on_pause(self) -> bool:
        return True  # the service carries on

    def on_resume(self) -> None:
        self.root.ids.warning.text = self._system.scan_warning() or ""
        self.refresh()

    def refresh(self, _: float = 0.0) -> None:
        state, ids = self._remote.state(), self.root.ids
        fix = state.fix
        ids.headline.text, ids.detail.text = fix_text(fix) if fix else ("Not locating", "")
        ids.headline.color = COLOURS[fix.status] if fix else (1, 1, 1)
        ids.message.text = self.notice or state.message
        ids.report.text = state.report or ids.report.text
        self._system.keep_awake(state.job == SURVEY)  # the next tap may be a long corridor away
        self.show(fix)
        with contextlib.suppress(InputError):  # the survey has just ended; the next state says why
            self._survey.refresh(state)

    def show(self, fix: Optional[Fix]) -> None:
        if fix and fix.status != NO_FIX:
            self._show_floor(Floor(fix.building, fix.floor))
        self._map.show(fix)

    def _set_site(self, bundle: Bundle) -> None:
        self._plans, self._areas_m = dict(zip(bundle.floors, bundle.plans)), surveyed_m(bundle)
        self._floor = None
        self._show_floor(bundle.floors[0])

    def _show_floor(self, floor: Floor) -> None:
        if floor != self._floor:
            self._floor = floor
            try:
                self._map.set_floor(self._plans.get(floor), self._areas_m.get(floor, ()))
            except InputError as error:
                self.notice = f"the plan of {floor}: {error}"

    def attempt(self, action: Callable[..., None], *arguments: Any) -> None:
        self.notice = None
        try:
            action(*arguments)
        except (InputError, OSError) as error:
            self.notice = str(error)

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
        self._send(LOCATE, bundle=self._bundle_path())

    def check(self) -> None:
        bundle, record = self._bundle_path(), self._storage.latency_record
        self.root.ids.report.text = ""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(record)  # or a check that is stopped would share the one before
        self._send(CHECK, bundle=bundle, duration_s=self.check_duration_s, save_to=record)

    def survey(self) -> None:
        self._send(SURVEY, log=self._storage.log)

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
        self.notice = f"imported: {len(bundle.floors)} floor(s), {len(bundle.live_aps)} APs"
        self._set_site(bundle)

    def share_log(self) -> None:
        self._need_log()
        self._share("survey.csv", lambda copy: copy(self._storage.log))

    def share_survey(self) -> None:
        self._need_log()
        self._share("survey.zip", self._storage.share_survey)

    def share_record(self) -> None:
        if not os.path.exists(self._storage.latency_record):
            raise InputError("run the check to its end first")
        self._share("latency.json", lambda copy: copy(self._storage.latency_record))

    def _need_log(self) -> None:
        if not os.path.exists(self._storage.log):
            raise InputError("record a walk or a point first")

    def _share(self, name: str, save: Callable[[Copy], object]) -> None:
        def picked(copy: Copy) -> None:
            save(copy)
            self.notice = f"saved a copy of {name}"

        self._system.pick_destination(name, functools.partial(self.attempt, picked))
