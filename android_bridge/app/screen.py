"""The app's window: it switches tabs and sites, starts the service's jobs, and shares files."""

import functools
import os
from typing import Any, Callable, Dict, Optional

from kivy.app import App
from kivy.clock import Clock
from kivy.core.window import Window
from kivy.properties import BooleanProperty, StringProperty

from android_bridge.app.colours import WHITE
from android_bridge.app.latency_page import LatencyPage
from android_bridge.app.map_page import MapPage
from android_bridge.app.storage import SiteFiles, Sites
from android_bridge.app.survey_link import SurveyLink
from android_bridge.app.survey_page import CoordinatesPage, SurveyPage
from android_bridge.app.system import Copy, System
from android_bridge.app.widgets import Choice, choose, confirm, load_kv_file, prompt
from android_bridge.remote import Remote
from android_bridge.state import CHECK, LOCATE, STOP, SURVEY
from android_bridge.wifi.radio import NO_PERMISSION
from edge.bundle.archive import Bundle, load_bundle
from edge.display.words import sentence
from edge.errors import InputError
from edge.report_text import bench_text
from edge.survey.actions import counted

_REFRESH_S = 0.1


def later(action: Callable[[], object]) -> None:
    """Runs the action on Kivy's thread. Any thread may call this."""
    Clock.schedule_once(lambda _: action())


class WifilocApp(App):
    """Polls the service on a timer, and hands its state to the tab that is shown."""

    title = "wifiloc"
    check_duration_s: Optional[float] = None  # None lets the latency check run to its end
    tab = StringProperty("Map")
    notice = StringProperty()  # the app's own message, shown until the user acts again
    site_name, scan_warning = StringProperty(), StringProperty()
    notice_is_error, busy, has_bundle = (BooleanProperty(False) for _ in range(3))

    def __init__(self, remote: Remote, system: System, sites: Sites) -> None:
        super().__init__()
        self._remote, self.system, self.sites = remote, system, sites
        self.bundle: Optional[Bundle] = None
        self._job: Optional[str] = None  # the last job, whose tab shows the service's message

    def build(self) -> Any:
        Window.clearcolor, Window.softinput_mode = (*WHITE, 1), "below_target"
        load_kv_file("widgets.kv")
        root = load_kv_file("screen.kv")
        self.pages: Dict[str, Any] = {
            "Map": MapPage(),
            "Survey": SurveyPage(),
            "Coordinates": CoordinatesPage(),
            "Latency": LatencyPage(),
        }
        root.ids.page.add_widget(self.pages[self.tab])
        return root

    def on_start(self) -> None:
        self.attempt(self._open_site)
        self.on_resume()
        Clock.schedule_interval(self.refresh, _REFRESH_S)

    def on_pause(self) -> bool:
        return True  # the service carries on

    def on_resume(self) -> None:
        self.scan_warning = self.system.scan_warning() or ""
        self.refresh()

    def on_tab(self, *_: object) -> None:
        self.root.ids.page.clear_widgets()
        self.root.ids.page.add_widget(self.pages[self.tab])
        self.notice = ""
        self.refresh()

    def refresh(self, _: float = 0.0) -> None:
        state, page = self._remote.state(), self.pages[self.tab]
        self._job = state.job or self._job
        try:
            self.link.refresh(state)
            if self.tab in ("Survey", "Coordinates"):
                page.refresh(self.link)
            else:
                own = self._job == (LOCATE if self.tab == "Map" else CHECK)
                page.refresh(state, self.sites.chosen.without_folder(state.message) if own else "")
        except InputError as error:  # a plan that cannot be read
            self.show_error(str(error))
        self.busy = bool(state.job) or self.link.active or self._remote.has_service
        self.system.keep_awake(state.job == SURVEY)  # the surveyor may not tap for minutes

    def attempt(self, action: Callable[..., object], *arguments: Any) -> bool:
        """Runs a user's action, and shows any error as a notice. Returns whether it succeeded."""
        self.notice = ""
        try:
            action(*arguments)
        except (InputError, OSError) as error:
            self.show_error(str(error))
            return False
        return True

    def show_error(self, message: str) -> None:
        self.notice = sentence(self.sites.chosen.without_folder(message))
        self.notice_is_error = True

    def _show_notice(self, message: str) -> None:
        self.notice, self.notice_is_error = message, False

    def permitted(self, action: Callable[[], object]) -> None:
        """Runs the action once location is permitted. Starting the service requires that."""

        def answered(granted: bool) -> None:
            if not granted:
                raise InputError(NO_PERMISSION)
            action()

        self.system.ask_permission(functools.partial(self.attempt, answered))

    def leave_survey(self, then: Callable[[], object]) -> None:
        """Ends the survey and calls `then`. Asks first if a recording or an action is at stake."""

        def leave() -> None:
            self.link.detach()
            then()

        if self.link.pending:
            lost = f"{counted(len(self.link.pending), 'action')} would be lost."
            confirm("Not everything is saved yet", lost, "Leave the survey", leave)
        elif self.link.state.get("doing"):
            text = "A walk ends at its last tap, and a point keeps the scans that it has."
            confirm("The survey is recording", text, "End the recording", leave)
        else:
            leave()

    def _start_job(self, job: str, **arguments: Any) -> None:
        def send() -> None:
            self._job = job
            self._remote.send(job, bundle=self.sites.chosen.bundle, **arguments)

        if not self.bundle:
            raise InputError("import a bundle first, on the Map tab")
        self.permitted(lambda: self.leave_survey(send))

    def locate(self) -> None:
        self._start_job(LOCATE)

    def check(self) -> None:
        record_path = self.sites.chosen.latency_record
        self._start_job(CHECK, duration_s=self.check_duration_s, save_to=record_path)

    def stop_service(self, then: Callable[[], object] = lambda: None) -> None:
        def stop() -> None:
            self._remote.send(STOP)
            self._job = None
            then()

        self.leave_survey(stop)

    def _open_site(self) -> None:
        site = self.sites.chosen
        self.link, self.site_name = SurveyLink(self._remote, self.system.clock, site), site.name
        self.pages["Survey"].set_site()
        self.pages["Latency"].set_site(site.latency_record)
        self._set_bundle(None)
        if os.path.exists(site.bundle):
            self._set_bundle(load_bundle(site.bundle))

    def _set_bundle(self, bundle: Optional[Bundle]) -> None:
        self.bundle, self.has_bundle = bundle, bool(bundle)
        self.pages["Map"].set_site(bundle)

    def pick_site(self) -> None:
        def open_site(site: SiteFiles) -> None:
            self.sites.choose(site)
            self._open_site()

        def switch(site: SiteFiles) -> None:
            if site.folder != self.sites.chosen.folder:
                self.stop_service(functools.partial(open_site, site))

        def rename(name: str) -> None:
            self.sites.rename(name)
            self.site_name = self.sites.chosen.name

        def add(name: str) -> None:
            switch(self.sites.add(name))

        choices = [
            Choice(site.name, functools.partial(switch, site), site.name == self.site_name)
            for site in self.sites.all()
        ]
        choices += [
            Choice("New site…", lambda: prompt("Name the new site", "", add)),
            Choice("Rename this site…", lambda: prompt("Rename this site", self.site_name, rename)),
            Choice("Import a bundle…", self.import_bundle),
        ]
        choose("Sites", choices, "Each site keeps its own survey, plans and bundle.")

    def import_bundle(self) -> None:
        pick = functools.partial(self.system.pick_source, lambda c: self.attempt(self._import, c))
        if os.path.exists(self.sites.chosen.bundle):
            text = "The survey stays. For another building, make a new site instead."
            confirm("Replace this site's bundle?", text, "Choose a file", pick)
        else:
            pick()

    def _import(self, copy: Copy) -> None:
        bundle = self.sites.chosen.import_bundle(copy)
        if self._job == LOCATE:
            self.stop_service()  # its fixes are in the old bundle's frame
        floors, aps = counted(len(bundle.floors), "floor"), counted(len(bundle.live_aps), "AP")
        self._show_notice(f"Imported {floors} and {aps}.")
        self._set_bundle(bundle)

    def share(self) -> None:
        site, record = self.sites.chosen, self.pages["Latency"].read_record()
        choices = []

        def offer(text: str, name: str, save: Callable[[Copy], object]) -> None:
            def picked(copy: Copy) -> None:
                save(copy)
                self._show_notice(f"Saved a copy of {name}.")

            then = functools.partial(self.attempt, picked)
            choices.append(Choice(text, lambda: self.system.pick_destination(name, then)))

        if os.path.exists(site.log):
            offer("The survey with its plans", "survey.zip", site.share_survey)
            offer("The survey's log alone", "survey.csv", lambda copy: copy(site.log))
        if record:
            report = functools.partial(site.share_text, bench_text(record))
            offer("The latency report, as text", "latency.txt", report)
            offer("The latency record, as JSON", "latency.json", lambda c: c(site.latency_record))
        if not choices:
            raise InputError("there is nothing to share yet; survey, or run the latency check")
        choose("Save a copy of", choices)
