"""The Latency tab: the last check's record, laid out for a narrow screen."""

import json
import os
from typing import Any, Optional

from kivy.factory import Factory
from kivy.uix.boxlayout import BoxLayout

from android_bridge.app.colours import GREEN, INK, RED
from android_bridge.app.forms import section_rows
from android_bridge.state import CHECK, State
from edge.display.words import sentence
from edge.report_text import bench_sections, checks_text

_ABOUT = "The check times this phone on the live radio, so run it on the site."


class LatencyPage(BoxLayout):
    def set_site(self, record_path: str) -> None:
        self._record: Any = None
        self._path = record_path
        self._read_ns: Optional[int] = -1

    def read_record(self) -> Any:
        """None if the site has none."""
        changed_ns = os.stat(self._path).st_mtime_ns if os.path.exists(self._path) else None
        if changed_ns != self._read_ns:
            self._read_ns = changed_ns
            self._read()
        return self._record

    def refresh(self, state: State, message: str) -> None:
        """`message` is the service's, if its last job was this tab's."""
        ids, checking, record = self.ids, state.job == CHECK, self.read_record()
        ids.run.disabled, verdict = checking, checks_text(record) if record else ""
        if record and not checking and message in ("", verdict):
            ids.headline.text = "Passed" if record["passed"] else "Failed"
            ids.headline.color = GREEN if record["passed"] else RED
            ids.message.text = sentence(verdict.partition(": ")[2])
        else:
            ids.headline.text, ids.headline.color = "Checking" if checking else "Latency check", INK
            ids.message.text = sentence(message) or _ABOUT

    def _read(self) -> None:
        self.ids.cards.clear_widgets()
        try:
            with open(self._path, encoding="utf-8") as stream:
                self._record = json.load(stream)
            facts, counts, *timings, checks = bench_sections(self._record)
        except (OSError, ValueError, LookupError):  # there is none, or an earlier release's
            self._record = None
            return
        for section in [checks, *timings, counts, facts]:
            card = Factory.Card()
            card.title, card.notes = section.title, "\n".join(section.notes)
            for name, text in section_rows(section):
                row = Factory.Figures() if len(section.header) > 2 else Factory.Fact()
                row.name, row.text = name, text
                card.add_widget(row)
            self.ids.cards.add_widget(card)
