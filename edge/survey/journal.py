"""A write-ahead journal beside the survey log, so that a crash neither loses nor repeats an action.

An action's answer and its edit are committed here first, and the log is edited afterwards. Opening
the journal finishes an interrupted edit. Training needs only the log.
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
    """An edit that replaces the log's bytes from `offset` on."""

    offset: int
    content: bytes


class Journal:
    """An SQLite database of the answers given, the steps undone, and any edit in progress."""

    def __init__(self, log: LogWriter, on_disk: bool) -> None:
        """Unless `on_disk`, it is in memory. That suits the console, which never retries."""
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
            self.launch: int = (self.get("start") or 0) + 1
            self.set(survey=self.survey, start=self.launch)
        self._finish_edit()
        self._finish_replacement()

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def writing(self, new_end: Optional[NewEnd] = None) -> Iterator[None]:
        """One transaction. `new_end` is committed with it, and then applied to the log."""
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
            # Any other content means that the edit was finished, or another program has written.
            unfinished = found == old or new.startswith(found.rstrip(b"\n"))
            if unfinished and offset <= self._log.size_bytes:
                self._log.replace_from(offset, new)
            with self.writing():
                self._db.execute("DELETE FROM new_end")

    @contextlib.contextmanager
    def replacing(self, path: str, action_id: str, answer: Answer) -> Iterator[None]:
        """Keeps the answer if the block replaces the file at `path`, even across a crash."""
        with self.writing():
            self.set(replacement=[take_snapshot(path), action_id, answer])
        try:
            yield
        finally:
            self._finish_replacement()

    def _finish_replacement(self) -> None:
        if self.get("replacement"):
            snapshot_fields, action_id, answer = self.get("replacement")
            snapshot = Snapshot(*snapshot_fields)
            with self.writing():
                if snapshot.was_replaced():
                    self.keep_answer(action_id, Answer(*answer))
                self.set(replacement=None)
            remove_unfinished(snapshot.path)

    def _select_json(self, query: str, *arguments: object) -> Any:
        row = self._db.execute(query, arguments).fetchone()
        return row and json.loads(row[0])

    def get(self, name: str) -> Any:
        return self._select_json("SELECT json FROM facts WHERE name = ?", name)

    def set(self, **facts: Any) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self._db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)

    def answer(self, action_id: str) -> Optional[Answer]:
        fields = self._select_json("SELECT json FROM answers WHERE id = ?", action_id)
        return fields and Answer(*fields)

    def keep_answer(self, action_id: str, answer: Answer) -> None:
        self._db.execute("REPLACE INTO answers VALUES (?, ?)", (action_id, json.dumps(answer)))

    def last_undone(self) -> Optional[Json]:
        return self._select_json("SELECT json FROM undone ORDER BY number DESC")

    def last_undone_rows(self) -> bytes:
        return bytes(self._db.execute("SELECT rows FROM undone ORDER BY number DESC").fetchone()[0])

    def push_undone(self, facts: Json, rows: bytes) -> None:
        self._db.execute("INSERT INTO undone VALUES (NULL, ?, ?)", (json.dumps(facts), rows))

    def pop_undone(self) -> None:
        self._db.execute("DELETE FROM undone WHERE number = (SELECT max(number) FROM undone)")

    def clear_undone(self) -> None:
        self._db.execute("DELETE FROM undone")
