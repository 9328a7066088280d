"""The Map tab: the fix, on its floor or beside the floor that the user is looking at."""

import functools
from typing import Any, Dict, Optional

from kivy.app import App
from kivy.properties import BooleanProperty
from kivy.uix.boxlayout import BoxLayout

from android_bridge.app.colours import FAINT, GREY, RED, STATUS
from android_bridge.app.forms import fix_labels, font_for, zone_text
from android_bridge.app.widgets import Choice, choose
from android_bridge.state import LOCATE, State
from edge.bundle.archive import Bundle
from edge.display.shapes import surveyed_m
from edge.display.words import STATUS_WORDS, floor_words, sentence
from edge.errors import InputError
from edge.fix import NO_FIX, Fix
from edge.site import Floor


class MapPage(BoxLayout):
    has_zones = BooleanProperty(False)

    def set_site(self, bundle: Optional[Bundle]) -> None:
        self._bundle, self._map = bundle, self.ids.area.map
        self._places_m: Dict[Floor, Any] = surveyed_m(bundle) if bundle else {}
        self.has_zones = bool(bundle and any(bundle.zones))
        self.floor: Optional[Floor] = None
        self._map.set_floor(None)
        self._map.following, self.ids.area.floor = True, ""
        if bundle:
            self._show_floor(bundle.floors[0])

    def _show_floor(self, floor: Floor) -> None:
        if self._bundle and floor != self.floor and floor in self._bundle.floors:
            self.floor, at = floor, self._bundle.floors.index(floor)
            self.ids.area.floor = floor_words(floor) or "The site"
            try:
                areas, places_m = self._bundle.areas(at), self._places_m.get(floor, ())
                self._map.set_floor(self._bundle.plans[at], areas, places_m)
            except InputError as error:
                App.get_running_app().complain(f"the plan of {floor}: {error}")

    def pick_floor(self) -> None:
        def look_at(floor: Floor) -> None:
            self._map.following = self._map.following and floor == self.floor
            self._show_floor(floor)

        floors = self._bundle.floors if self._bundle else []
        choices = [
            Choice(floor_words(f) or "The site", functools.partial(look_at, f), f == self.floor)
            for f in floors
        ]
        choose("Floors", choices)

    def refresh(self, state: State, message: str) -> None:
        """`message` is the service's, if its last job was this tab's."""
        ids, fix, locating = self.ids, state.fix, state.job == LOCATE
        idle = "Start locating to see where you are." if self._bundle else ""
        idle = idle or "Import a bundle that was trained for this site, or survey the site first."
        ids.status.text = (
            STATUS_WORDS[fix.status if fix else NO_FIX] if locating else "Not locating"
        )
        ids.status.color = STATUS[fix.status] if fix else GREY
        ids.zone.text = zone_text(fix) if fix else ""
        ids.zone.font_name = font_for(ids.zone.text)
        # While there are fixes, the message is a note on the backends, for the Latency tab.
        ids.advice.text, ids.where.text = (
            fix_labels(fix) if fix else (sentence(message) or idle, "")
        )
        budget = state.budget if fix else None
        ids.budget.text = f"Time budget {budget.text[0].lower()}{budget.text[1:]}" if budget else ""
        ids.budget.color = RED if budget and not budget.held else FAINT
        ids.idle.shown = not locating
        self.show(fix)

    def show(self, fix: Optional[Fix]) -> None:
        floor = Floor(fix.building, fix.floor) if fix and fix.status != NO_FIX else None
        if floor is not None and self._map.following:
            self._show_floor(floor)
        self._map.show(fix if floor == self.floor else None)
