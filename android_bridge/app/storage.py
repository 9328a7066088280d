"""The app's private files. Each site has a bundle, a survey with plans, and a latency record."""

import contextlib
import glob
import json
import os
import tempfile
import uuid
import zipfile
from pathlib import Path
from typing import Callable, List, Tuple

from edge.bundle.archive import Bundle, load_bundle
from edge.errors import InputError
from edge.files import replacing
from edge.plans.file import read_plans
from edge.plans.plan import Plan
from edge.survey.actions import Json

_MAX_NAME = 40
_PENDING = "pending.json"


class SiteFiles:
    """The files in one site's folder."""

    def __init__(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        self.folder = folder
        self.bundle = os.path.join(folder, "site.wifiloc")
        self.log = os.path.join(folder, "survey.csv")
        self.plans_file = os.path.join(folder, "plans", "plans.json")
        self.latency_record = os.path.join(folder, "latency.json")

    @property
    def name(self) -> str:
        return _read(self.folder, "name.txt") or "First site"

    def without_folder(self, message: str) -> str:
        """Removes the private folder from the paths in a message, since users cannot open it."""
        return message.replace(self.folder + os.sep, "")

    def import_bundle(self, copy_to: Callable[[str], object]) -> Bundle:
        """Replaces the site's bundle, but only with a file that loads."""
        arriving = self.bundle + ".new"
        try:
            copy_to(arriving)
            bundle = load_bundle(arriving)
            os.replace(arriving, self.bundle)
        except InputError as error:
            raise InputError(str(error).replace(arriving, "the chosen file")) from None
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(arriving)
        return bundle

    def plans(self) -> List[Plan]:
        return read_plans(self.plans_file) if os.path.exists(self.plans_file) else []

    def saved_actions(self) -> List[Tuple[str, Json]]:
        try:
            return [(kind, action) for kind, action in json.loads(_read(self.folder, _PENDING))]
        except ValueError:  # there are none, or the power was cut
            return []

    def save_actions(self, actions: List[Tuple[str, Json]]) -> None:
        """Survives a kill, but not a power cut: an fsync would delay the next tap's timestamp."""
        new = Path(self.folder, _PENDING + ".new")
        with contextlib.suppress(OSError):  # the actions can still be sent from memory
            new.write_text(json.dumps(actions))
            new.replace(Path(self.folder, _PENDING))

    def share_text(self, text: str, copy_from: Callable[[str], object]) -> None:
        with tempfile.NamedTemporaryFile(dir=self.folder) as written:
            Path(written.name).write_bytes(text.encode())
            copy_from(written.name)

    def share_survey(self, copy_from: Callable[[str], object]) -> None:
        """Shares one ZIP file of the log, the plans with their images, and removed readings."""
        plans, log_name = glob.escape(os.path.dirname(self.plans_file)), glob.escape(self.log)
        others = glob.glob(os.path.join(plans, "*")) + glob.glob(log_name + ".removed-*")
        with tempfile.NamedTemporaryFile(dir=self.folder) as packed:
            with zipfile.ZipFile(packed.name, "w", zipfile.ZIP_DEFLATED) as archive:
                with open(self.log, "rb") as log, archive.open("survey.csv", "w") as copy:
                    # The log may be growing, so an unfinished last row is left out.
                    copy.writelines(row for row in log if row.endswith(b"\n"))
                for path in sorted(others):
                    archive.write(path, os.path.basename(path))
            copy_from(packed.name)


class Sites:
    """The app's sites. The first is the folder itself, as in older releases; others are below."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        chosen = _read(folder, "chosen.txt")
        self.chosen = {self._key(site): site for site in self.all()}.get(chosen, SiteFiles(folder))

    def _key(self, site: SiteFiles) -> str:
        return os.path.relpath(site.folder, self._folder)

    def all(self) -> List[SiteFiles]:
        names = Path(self._folder).glob("sites/*/name.txt")
        others = [SiteFiles(str(path.parent)) for path in names]
        return [SiteFiles(self._folder), *sorted(others, key=lambda site: site.name.casefold())]

    def choose(self, site: SiteFiles) -> None:
        _write(self._folder, "chosen.txt", self._key(site))
        self.chosen = site

    def add(self, name: str) -> SiteFiles:
        name = self._checked_name(name, self.all())
        site = SiteFiles(os.path.join(self._folder, "sites", uuid.uuid4().hex[:8]))
        _write(site.folder, "name.txt", name)
        return site

    def rename(self, name: str) -> None:
        others = [site for site in self.all() if site.folder != self.chosen.folder]
        _write(self.chosen.folder, "name.txt", self._checked_name(name, others))

    def _checked_name(self, name: str, others: List[SiteFiles]) -> str:
        name = name.strip()
        if not (0 < len(name) <= _MAX_NAME and name.isprintable()):
            raise InputError(f"give the site a name, of at most {_MAX_NAME} letters")
        if name.casefold() in (site.name.casefold() for site in others):
            raise InputError("another site has that name")
        return name


def _read(folder: str, name: str) -> str:
    path = Path(folder, name)
    return path.read_text("utf-8", "replace") if path.exists() else ""


def _write(folder: str, name: str, text: str) -> None:
    with replacing(os.path.join(folder, name)) as stream:
        stream.write(text.encode())
