"""The app's colours, controls and dialogs. widgets.kv gives them their look."""

import os
from typing import Any, Callable, NamedTuple, Sequence

from kivy.app import App
from kivy.clock import Clock
from kivy.lang import Builder
from kivy.properties import BooleanProperty, ColorProperty, StringProperty
from kivy.uix.behaviors import ButtonBehavior
from kivy.uix.boxlayout import BoxLayout
from kivy.uix.label import Label
from kivy.uix.modalview import ModalView

from android_bridge.app.colours import BLUE, INK, RED, WHITE
from android_bridge.app.survey_link import DOUBLE_TAP_S


class Text(Label):
    """As tall as its words need."""


class Key(ButtonBehavior, Label):
    """A button."""

    fill = ColorProperty(WHITE)
    ink = ColorProperty(INK)
    accent = ColorProperty(BLUE)
    main = BooleanProperty(False)


class Field(BoxLayout):
    caption = StringProperty()
    text = StringProperty()
    keyboard = StringProperty("text")
    focused = BooleanProperty(False)


class Slot(BoxLayout):
    """Takes its children out while it is not `shown`: a hidden widget would still take touches."""

    shown = BooleanProperty(True)

    def on_kv_post(self, _: object) -> None:
        self._held = self.children[::-1]
        self.bind(shown=self._fill)
        self._fill()

    def _fill(self, *_: object) -> None:
        self.clear_widgets()
        for child in self._held * self.shown:
            self.add_widget(child)


class Choice(NamedTuple):
    text: str
    action: Callable[[], object]
    main: bool = False
    drastic: bool = False


class Sheet(ModalView):
    """A dialog at the foot of the screen. It scrolls if it must."""

    title = StringProperty()
    text = StringProperty()
    closing = StringProperty("Cancel")

    def show(self, *widgets: Any) -> None:
        for widget in widgets:
            self.ids.body.add_widget(widget)
        App.get_running_app().notice = ""
        self.open(animation=False)

    def close(self) -> None:
        self.dismiss(animation=False)


def choose(title: str, choices: Sequence[Choice], text: str = "") -> None:
    sheet = Sheet(title=title, text=text)

    def key(choice: Choice) -> Key:
        def chosen(_: Key) -> None:
            sheet.close()
            App.get_running_app().attempt(choice.action)

        main, accent = choice.main or choice.drastic, RED if choice.drastic else BLUE
        made = Key(text=choice.text, main=main, accent=accent, on_release=chosen)
        made.disabled = choice.drastic  # it may appear under the second half of a double tap
        Clock.schedule_once(lambda _: setattr(made, "disabled", False), DOUBLE_TAP_S)
        return made

    sheet.show(*map(key, choices))


def confirm(title: str, text: str, verb: str, action: Callable[[], object]) -> None:
    choose(title, [Choice(verb, action, drastic=True)], text)


def prompt(title: str, text: str, then: Callable[[str], object]) -> None:
    """It comes back with the reason if `then` refuses the text."""
    sheet, field, app = Sheet(title=title), Field(text=text), App.get_running_app()

    def accept(_: object) -> None:
        sheet.close()
        if not app.attempt(then, field.text):
            sheet.text = app.notice
            sheet.show()

    field.ids.input.bind(on_text_validate=accept)
    sheet.show(field, Key(text="OK", main=True, on_release=accept))


def load_look(name: str) -> Any:
    return Builder.load_file(os.path.join(os.path.dirname(__file__), name))
