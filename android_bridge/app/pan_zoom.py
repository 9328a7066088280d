"""The map's gestures: drag to pan, pinch or scroll to zoom, and tap."""

from typing import Any, Dict, Optional, Sequence

import numpy as np
from kivy.metrics import dp
from kivy.properties import BooleanProperty
from kivy.uix.stencilview import StencilView

from android_bridge.app.geometry import View, fitted_view

_TAP_SLOP_DP = 12  # a walker's finger slides a little
_ZOOM_LIMITS = 0.5, 200.0  # relative to the view that fits everything
_BUTTONS_DP = 52  # buttons cover this much of the top and of the bottom
_MAX_OFF_CENTRE = 0.3  # of the widget's size; `scroll_to` centres what is further from the centre
_WHEEL = {"scrolldown": 1.25, "scrollup": 0.8}


class PanZoom(StencilView):
    """Fires `on_touch` when a finger lands, and `on_tap(xy_m)` if it lifts without moving."""

    __events__ = ("on_touch", "on_tap")
    following = BooleanProperty(True)  # the map follows the fix until a finger pans it

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.extent_m: Optional[np.ndarray] = None  # [point, 2], all of which `show_all` fits
        self._moved_view: Optional[View] = None  # None while the whole extent is shown
        self._fingers_px: Dict[int, Sequence[float]] = {}
        self._may_be_tap = self._may_be_pan = False
        self._landed_m = np.zeros(2)  # the view may change before the finger lifts
        self.bind(pos=self.draw, size=self.draw)

    def draw(self, *_: object) -> None:
        """Called whenever the view changes."""

    def on_touch(self) -> None:
        pass

    def on_tap(self, xy_m: np.ndarray) -> None:
        pass

    @property
    def view(self) -> View:
        return (self._moved_view or self._fitted_view)._replace(centre_px=tuple(self.center))

    @property
    def _fitted_view(self) -> View:
        extent_m = np.zeros((1, 2)) if self.extent_m is None else self.extent_m
        clear_px = self.width - dp(16), max(self.height - 2 * dp(_BUTTONS_DP), self.height / 2)
        return fitted_view(extent_m, tuple(self.center), clear_px)

    def show_all(self) -> None:
        self._moved_view = None
        self.draw()

    def scroll_to(self, xy_m: np.ndarray) -> None:
        """Centres the view on a place that is near the edge or beyond it."""
        off_px = np.abs(self.view.to_px(xy_m) - self.center)
        reach = _MAX_OFF_CENTRE if self._moved_view else 0.5
        if (off_px > np.multiply(reach, self.size)).any() and not self._fingers_px:
            self._moved_view = self.view._replace(centre_m=xy_m)
            self.draw()

    def _drag(self, from_px: Sequence[float], to_px: Sequence[float], zoom: float = 1.0) -> None:
        limits = np.multiply(_ZOOM_LIMITS, self._fitted_view.px_per_m)
        px_per_m = float(np.clip(self.view.px_per_m * zoom, *limits))
        self._moved_view = self.view.dragged(from_px, to_px, px_per_m)
        self.draw()

    def on_touch_down(self, touch: Any) -> bool:
        if self.extent_m is None or not self.collide_point(*touch.pos):
            return False
        if touch.is_mouse_scrolling:
            self._drag(touch.pos, touch.pos, _WHEEL.get(touch.button, 1.0))
            return True
        touch.grab(self)
        self._may_be_tap = self._may_be_pan = not self._fingers_px
        self._fingers_px[touch.uid], self._landed_m = touch.pos, self.view.to_m(touch.pos)
        self.dispatch("on_touch")
        return True

    def on_touch_move(self, touch: Any) -> bool:
        if touch.grab_current is not self:
            return False
        before_px = np.array(list(self._fingers_px.values()))
        if self._may_be_tap and np.hypot(*(before_px[0] - touch.pos)) < dp(_TAP_SLOP_DP):
            return True
        self._may_be_tap, self._fingers_px[touch.uid] = False, touch.pos
        self.following = self.following and not self._may_be_pan
        after_px = np.array(list(self._fingers_px.values()))
        zoom = _spread_px(after_px) / _spread_px(before_px)
        self._drag(before_px.mean(axis=0), after_px.mean(axis=0), zoom)
        return True

    def on_touch_up(self, touch: Any) -> bool:
        if touch.grab_current is not self:
            return False
        touch.ungrab(self)
        del self._fingers_px[touch.uid]
        if self._may_be_tap:
            self.dispatch("on_tap", self._landed_m)
        return True


def _spread_px(fingers_px: np.ndarray) -> float:
    """Returns the distance between the fingers, or 1 for a single finger."""
    return max(1.0, float(np.hypot(*np.ptp(fingers_px, axis=0))))
