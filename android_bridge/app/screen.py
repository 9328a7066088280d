"""The screen: its tabs, its sites and files, and the service's jobs."""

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
from android_bridge.app.storage import Sites, Storage
from android_bridge.app.survey_link import SurveyLink
from android_bridge.app.survey_page import SurveyPage, TypedPage
from android_bridge.app.system import Copy, System
from android_bridge.app.widgets import Choice, choose, confirm, load_look, prompt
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
    Clock.schedule_once(lambda _: action())


class WifilocApp(App):
    title = "wifiloc"
    check_duration_s: Optional[float] = None  # without one, as long as the check needs
    tab = StringProperty("Map")
    notice = StringProperty()  # the screen's own message, until the user acts again
    site_name, scan_warning = StringProperty(), StringProperty()
    complaining, busy, has_bundle = (BooleanProperty(False) for _ in range(3))

    def __init__(self, remote: Remote, system: System, sites: Sites) -> None:
        super().__init__()
        self._remote, self.system, self.sites = remote, system, sites
        self.bundle: Optional[Bundle] = None
        self._job: Optional[str] = None  # the last that ran, whose tab shows the service's message

    def build(self) -> Any:
        Window.clearcolor, Window.softinput_mode = (*WHITE, 1), "below_target"
        load_look("widgets.kv")
        root = load_look("screen.kv")
        self.pages: Dict[str, Any] = {
            "Map": MapPage(),
            "Survey": SurveyPage(),
            "Typed": TypedPage(),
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
            if self.tab in ("Survey", "Typed"):
                page.refresh(self.link)
            else:
                own = self._job == (LOCATE if self.tab == "Map" else CHECK)
                page.refresh(state, self._plain(state.message) if own else "")
        except InputError as error:  # a plan that cannot be read
            self.complain(str(error))
        self.busy = bool(state.job) or self.link.on or self._remote.has_service
        self.system.keep_awake(state.job == SURVEY)  # the next tap may be a long corridor away

    def attempt(self, action: Callable[..., object], *arguments: Any) -> bool:
        self.notice = ""
        try:
            action(*arguments)
        except (InputError, OSError) as error:
            self.complain(str(error))
            return False
        return True

    def complain(self, message: str) -> None:
        self.notice, self.complaining = sentence(self._plain(message)), True

    def _tell(self, message: str) -> None:
        self.notice, self.complaining = message, False

    def _plain(self, message: str) -> str:
        return message.replace(self.sites.chosen.folder + os.sep, "")

    def permitted(self, action: Callable[[], object]) -> None:
        """For all that may start the service, which Android allows only with the permission."""

        def answered(granted: bool) -> None:
            if not granted:
                raise InputError(f"{NO_PERMISSION}; allow it in Android's settings")
            action()

        self.system.ask_permission(functools.partial(self.attempt, answered))

    def leave_survey(self, then: Callable[[], object]) -> None:
        """Asks first, if that would cut a recording short or lose an action."""

        def leave() -> None:
            self.link.let_go()
            then()

        if self.link.pending:
            lost = f"{counted(len(self.link.pending), 'action')} would be lost."
            confirm("Not everything is saved yet", lost, "Leave the survey", leave)
        elif self.link.state.get("doing"):
            text = "A walk ends at its last tap, and a point keeps the scans that it has."
            confirm("The survey is recording", text, "End the recording", leave)
        else:
            leave()

    def _run(self, job: str, **arguments: Any) -> None:
        def send() -> None:
            self._job = job
            self._remote.send(job, bundle=self.sites.chosen.bundle, **arguments)

        if not self.bundle:
            raise InputError("import a bundle first, on the Map tab")
        self.permitted(lambda: self.leave_survey(send))

    def locate(self) -> None:
        self._run(LOCATE)

    def check(self) -> None:
        self._run(CHECK, duration_s=self.check_duration_s, save_to=self.sites.chosen.latency_record)

    def halt(self, then: Callable[[], object] = lambda: None) -> None:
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
        def open_site(site: Storage) -> None:
            self.sites.choose(site)
            self._open_site()

        def switch(site: Storage) -> None:
            if site.folder != self.sites.chosen.folder:
                self.halt(functools.partial(open_site, site))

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
            self.halt()  # its fixes are in the old bundle's frame
        floors, aps = counted(len(bundle.floors), "floor"), counted(len(bundle.live_aps), "AP")
        self._tell(f"Imported {floors} and {aps}.")
        self._set_bundle(bundle)

    def share(self) -> None:
        site, record, choices = self.sites.chosen, self.pages["Latency"].read_record(), []

        def offer(text: str, name: str, save: Callable[[Copy], object]) -> None:
            def picked(copy: Copy) -> None:
                save(copy)
                self._tell(f"Saved a copy of {name}.")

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
