"""The app's controls and dialogs. widgets.kv styles them."""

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
    """A label that wraps, and is as tall as its text."""


class FlatButton(ButtonBehavior, Label):
    """A rounded button. A `main` one is filled with its accent colour."""

    fill = ColorProperty(WHITE)
    ink = ColorProperty(INK)
    accent = ColorProperty(BLUE)
    main = BooleanProperty(False)


class Field(BoxLayout):
    """A one-line text input under a caption."""

    caption = StringProperty()
    text = StringProperty()
    keyboard = StringProperty("text")
    focused = BooleanProperty(False)


class Collapsible(BoxLayout):
    """Removes its children while it is not `shown`, because hidden ones would take touches."""

    shown = BooleanProperty(True)

    def on_kv_post(self, _: object) -> None:
        self._held = self.children[::-1]
        self.bind(shown=self._fill)
        self._fill()

    def _fill(self, *_: object) -> None:
        self.clear_widgets()
        if self.shown:
            for child in self._held:
                self.add_widget(child)


class Choice(NamedTuple):
    """One button of a dialog."""

    text: str
    action: Callable[[], object]
    main: bool = False  # it is highlighted
    drastic: bool = False  # it is red, and a double tap cannot trigger it


class BottomSheet(ModalView):
    """A dialog at the foot of the screen. It scrolls if it must."""

    title = StringProperty()
    text = StringProperty()
    close_text = StringProperty("Cancel")

    def show(self, *widgets: Any) -> None:
        for widget in widgets:
            self.ids.body.add_widget(widget)
        App.get_running_app().notice = ""
        self.open(animation=False)

    def close(self) -> None:
        self.dismiss(animation=False)


def choose(title: str, choices: Sequence[Choice], text: str = "") -> None:
    sheet = BottomSheet(title=title, text=text)

    def button_for(choice: Choice) -> FlatButton:
        def chosen(_: FlatButton) -> None:
            sheet.close()
            App.get_running_app().attempt(choice.action)

        button = FlatButton(text=choice.text, main=choice.main or choice.drastic, on_release=chosen)
        if choice.drastic:  # it may appear under the second half of a double tap
            button.accent, button.disabled = RED, True
            Clock.schedule_once(lambda _: setattr(button, "disabled", False), DOUBLE_TAP_S)
        return button

    sheet.show(*map(button_for, choices))


def confirm(title: str, text: str, verb: str, action: Callable[[], object]) -> None:
    choose(title, [Choice(verb, action, drastic=True)], text)


def prompt(title: str, text: str, then: Callable[[str], object]) -> None:
    """Asks for a line of text. If `then` refuses it, the dialog reopens with the reason."""
    sheet, field, app = BottomSheet(title=title), Field(text=text), App.get_running_app()

    def accept(_: object) -> None:
        sheet.close()
        if not app.attempt(then, field.text):
            sheet.text = app.notice
            sheet.show()

    field.ids.input.bind(on_text_validate=accept)
    sheet.show(field, FlatButton(text="OK", main=True, on_release=accept))


def load_kv_file(name: str) -> Any:
    return Builder.load_file(os.path.join(os.path.dirname(__file__), name))
