"""What a survey must remember beside its log, so that a kill neither loses nor doubles an action.

An action's answer and its edit are written here first, and the log is edited afterwards. Opening
the journal finishes an edit that a kill interrupted. The log is complete without it.
"""

import contextlib
import json
import os
import sqlite3
import uuid
from typing import Any, Iterator, NamedTuple, Optional

from edge.errors import DiskError, InputError
from edge.files import Snapshot, remove_unfinished, take_snapshot
from edge.logs.writer import LogWriter
from edge.survey.actions import Answer, Json

_TABLES = """
PRAGMA synchronous = EXTRA;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS answers (id TEXT PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS undone (number INTEGER PRIMARY KEY, json TEXT, rows BLOB);
CREATE TABLE IF NOT EXISTS new_end (offset INTEGER, old BLOB, new BLOB);
"""


class NewEnd(NamedTuple):
    """What the log is to hold from `offset` on."""

    offset: int
    content: bytes


class Journal:
    def __init__(self, log: LogWriter, on_disk: bool) -> None:
        """The console retries nothing, so it needs no journal `on_disk`."""
        self._log = log
        folder, name = os.path.split(os.path.realpath(log.path))
        self._path = os.path.join(folder, f".{name}.journal") if on_disk else ":memory:"
        if on_disk:
            log.create_beside(self._path, anew=log.is_new)
        try:
            self._db = sqlite3.connect(self._path, check_same_thread=False)
            self._db.executescript(_TABLES)
        except sqlite3.Error as error:
            raise InputError(
                f"{self._path}: cannot be used ({error}); delete it, since the log is complete"
            ) from None
        with self.writing():
            self.survey: str = self.get("survey") or uuid.uuid4().hex
            self.start: int = (self.get("start") or 0) + 1
            self.set(survey=self.survey, start=self.start)
        self._finish_edit()
        self._finish_replacement()

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def writing(self, new_end: Optional[NewEnd] = None) -> Iterator[None]:
        """All that is written within takes effect together, and with the log's new end."""
        try:
            with self._db:
                yield
                if new_end:
                    edit = new_end.offset, self._log.read_from(new_end.offset), new_end.content
                    self._db.execute("INSERT INTO new_end VALUES (?, ?, ?)", edit)
        except sqlite3.Error as error:
            raise DiskError(f"{self._path}: {error}; the log is safe") from None
        if new_end:
            self._finish_edit()

    def _finish_edit(self) -> None:
        for offset, old, new in self._db.execute("SELECT * FROM new_end").fetchall():
            found = self._log.read_from(offset)
            # Anything else was finished, or written by another program since.
            unfinished = found == old or new.startswith(found.rstrip(b"\n"))
            if unfinished and offset <= self._log.size_bytes:
                self._log.replace_from(offset, new)
            with self.writing():
                self._db.execute("DELETE FROM new_end")

    @contextlib.contextmanager
    def replacing(self, path: str, identity: str, answer: Answer) -> Iterator[None]:
        """For an action that takes effect when this file is replaced, and only then."""
        with self.writing():
            self.set(replacement=[take_snapshot(path), identity, answer])
        try:
            yield
        finally:
            self._finish_replacement()

    def _finish_replacement(self) -> None:
        if self.get("replacement"):
            snapshot, identity, answer = self.get("replacement")
            with self.writing():
                if Snapshot(*snapshot).was_replaced():
                    self.keep_answer(identity, Answer(*answer))
                self.set(replacement=None)
            remove_unfinished(snapshot[0])

    def _one(self, query: str, *arguments: object) -> Any:
        row = self._db.execute(query, arguments).fetchone()
        return row and json.loads(row[0])

    def get(self, name: str) -> Any:
        return self._one("SELECT json FROM facts WHERE name = ?", name)

    def set(self, **facts: Any) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self._db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)

    def answer(self, identity: str) -> Optional[Answer]:
        fields = self._one("SELECT json FROM answers WHERE id = ?", identity)
        return fields and Answer(*fields)

    def keep_answer(self, identity: str, answer: Answer) -> None:
        self._db.execute("REPLACE INTO answers VALUES (?, ?)", (identity, json.dumps(answer)))

    def last_undone(self) -> Optional[Json]:
        return self._one("SELECT json FROM undone ORDER BY number DESC")

    def last_undone_rows(self) -> bytes:
        return bytes(self._db.execute("SELECT rows FROM undone ORDER BY number DESC").fetchone()[0])

    def push_undone(self, facts: Json, rows: bytes) -> None:
        self._db.execute("INSERT INTO undone VALUES (NULL, ?, ?)", (json.dumps(facts), rows))

    def pop_undone(self) -> None:
        self._db.execute("DELETE FROM undone WHERE number = (SELECT max(number) FROM undone)")

    def clear_undone(self) -> None:
        self._db.execute("DELETE FROM undone")
