"""The Map tab, which shows the fix."""

import functools
from typing import Any, Dict, Optional

from kivy.app import App
from kivy.properties import BooleanProperty
from kivy.uix.boxlayout import BoxLayout

from android_bridge.app.colours import FAINT, RED, STATUS
from android_bridge.app.forms import advice_text, floor_text, font_for, where_text, zone_text
from android_bridge.app.widgets import Choice, choose
from android_bridge.state import LOCATE, State
from edge.bundle.archive import Bundle
from edge.display.shapes import surveyed_m
from edge.display.words import STATUS_WORDS, sentence
from edge.errors import InputError
from edge.fix import NO_FIX
from edge.site import Floor

_IDLE = "Start locating to see where you are."
_NO_BUNDLE = "Import a bundle that was trained for this site, or survey the site first."


class MapPage(BoxLayout):
    """Follows the fix across floors, until the user pans the map or picks another floor."""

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
            self.ids.area.floor = floor_text(floor)
            try:
                areas, places_m = self._bundle.areas(at), self._places_m.get(floor, ())
                self._map.set_floor(self._bundle.plans[at], areas, places_m)
            except InputError as error:
                App.get_running_app().show_error(f"the plan of {floor}: {error}")

    def pick_floor(self) -> None:
        def look_at(floor: Floor) -> None:
            self._map.following = self._map.following and floor == self.floor
            self._show_floor(floor)

        floors = self._bundle.floors if self._bundle else []
        choices = [
            Choice(floor_text(f), functools.partial(look_at, f), f == self.floor) for f in floors
        ]
        choose("Floors", choices)

    def refresh(self, state: State, message: str) -> None:
        """`message` is the service's message if its last job was locating, and otherwise empty."""
        ids, fix, locating = self.ids, state.fix, state.job == LOCATE
        status = fix.status if fix else NO_FIX
        ids.status.text = STATUS_WORDS[status] if locating else "Not locating"
        ids.status.color = STATUS[status]
        ids.zone.text = zone_text(fix) if fix else ""
        ids.zone.font_name = font_for(ids.zone.text)
        ids.where.text = where_text(fix) if fix else ""
        # With a fix, the service's message is only a note on the backends, which is not shown.
        idle = _IDLE if self._bundle else _NO_BUNDLE
        ids.advice.text = advice_text(fix) if fix else sentence(message) or idle
        budget = state.budget if fix else None
        ids.budget.text = f"Time budget {budget.text[0].lower()}{budget.text[1:]}" if budget else ""
        ids.budget.color = RED if budget and not budget.held else FAINT
        ids.idle.shown = not locating
        floor = Floor(fix.building, fix.floor) if fix and status != NO_FIX else None
        if floor is not None and self._map.following:
            self._show_floor(floor)
        self._map.set_fix(fix if floor == self.floor else None)
