"""The Latency tab: the last check's record, laid out for a narrow screen."""

import json
import os
import re
from typing import Any, Optional

from kivy.factory import Factory
from kivy.uix.boxlayout import BoxLayout

from android_bridge.app.colours import GREEN, INK, RED
from android_bridge.state import CHECK, State
from edge.display.words import sentence
from edge.report_text import Section, bench_sections, checks_text

_ABOUT = "The check times this phone on the live radio, so run it on the site."


class LatencyPage(BoxLayout):
    """Shows the last check's verdict, and a card for each section of its report."""

    def set_site(self, record_path: str) -> None:
        self._record: Any = None
        self._path = record_path
        self._read_ns: Optional[int] = -1  # the file's mtime when it was last read

    def read_record(self) -> Any:
        """Returns the site's record or None. The file is read again whenever it changes."""
        changed_ns = os.stat(self._path).st_mtime_ns if os.path.exists(self._path) else None
        if changed_ns != self._read_ns:
            self._read_ns = changed_ns
            self._read()
        return self._record

    def refresh(self, state: State, message: str) -> None:
        """`message` is the service's message if its last job was a check, and otherwise empty."""
        ids, checking, record = self.ids, state.job == CHECK, self.read_record()
        ids.run.disabled = checking
        verdict = checks_text(record) if record else ""
        if record and not checking and message in ("", verdict):
            ids.headline.text = "Passed" if record["passed"] else "Failed"
            ids.headline.color = GREEN if record["passed"] else RED
            ids.message.text = sentence(re.sub("^(PASS|FAIL): ", "", verdict))
        else:
            ids.headline.text = "Checking" if checking else "Latency check"
            ids.headline.color = INK
            ids.message.text = sentence(message) or _ABOUT

    def _read(self) -> None:
        self.ids.cards.clear_widgets()
        try:
            with open(self._path, encoding="utf-8") as stream:
                self._record = json.load(stream)
            facts, counts, *timings, checks = bench_sections(self._record)
        except (OSError, ValueError, LookupError):  # it is missing, or from an earlier release
            self._record = None
            return
        for section in [checks, *timings, counts, facts]:
            self.ids.cards.add_widget(_card(section))


def _card(section: Section) -> Any:
    """A table of over two columns is too wide for a phone, so each of its rows becomes text."""
    card = Factory.Card()
    card.title, card.notes = section.title, "\n".join(section.notes)
    if len(section.header) > 2:
        unit, *columns = section.header
        for name, *cells in section.rows:
            row = Factory.Figures()
            row.name = f"{name} ({unit})"
            row.text = "   ".join(f"{column}\xa0{cell}" for column, cell in zip(columns, cells))
            card.add_widget(row)
    else:
        for name, text in filter(None, [section.header, *section.rows]):
            row = Factory.Fact()
            row.name, row.text = str(name), str(text)
            card.add_widget(row)
    return card
