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


class Storage:
    """One site's."""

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

    def import_bundle(self, copy_to: Callable[[str], object]) -> Bundle:
        """The present bundle is replaced only by one that loads."""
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

    def kept_actions(self) -> List[Tuple[str, Json]]:
        try:
            return [(kind, action) for kind, action in json.loads(_read(self.folder, _PENDING))]
        except ValueError:  # there are none, or the power was cut
            return []

    def keep_actions(self, actions: List[Tuple[str, Json]]) -> None:
        """Against a kill only: waiting for the disk would delay the timing of the next tap."""
        new = Path(self.folder, _PENDING + ".new")
        with contextlib.suppress(OSError):  # they can still be sent
            new.write_text(json.dumps(actions))
            new.replace(Path(self.folder, _PENDING))

    def share_text(self, text: str, copy_from: Callable[[str], object]) -> None:
        with tempfile.NamedTemporaryFile(dir=self.folder) as written:
            Path(written.name).write_bytes(text.encode())
            copy_from(written.name)

    def share_survey(self, copy_from: Callable[[str], object]) -> None:
        """One ZIP file, because the plans file is of no use without its images."""
        plans, log_name = glob.escape(os.path.dirname(self.plans_file)), glob.escape(self.log)
        others = glob.glob(os.path.join(plans, "*")) + glob.glob(log_name + ".removed-*")
        with tempfile.NamedTemporaryFile(dir=self.folder) as packed:
            with zipfile.ZipFile(packed.name, "w", zipfile.ZIP_DEFLATED) as archive:
                with open(self.log, "rb") as log, archive.open("survey.csv", "w") as copy:
                    copy.writelines(row for row in log if row.endswith(b"\n"))  # it may be growing
                for path in sorted(others):
                    archive.write(path, os.path.basename(path))
            copy_from(packed.name)


class Sites:
    """The first site is the folder itself, as when the app held only one. Others are below it."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        chosen = _read(folder, "chosen.txt")
        self.chosen = next((s for s in self.all() if self._key(s) == chosen), Storage(folder))

    def _key(self, site: Storage) -> str:
        return os.path.relpath(site.folder, self._folder)

    def all(self) -> List[Storage]:
        others = [Storage(str(path.parent)) for path in Path(self._folder).glob("sites/*/name.txt")]
        return [Storage(self._folder), *sorted(others, key=lambda site: site.name.casefold())]

    def choose(self, site: Storage) -> None:
        _write(self._folder, "chosen.txt", self._key(site))
        self.chosen = site

    def add(self, name: str) -> Storage:
        name = self._free(name, self.all())
        site = Storage(os.path.join(self._folder, "sites", uuid.uuid4().hex[:8]))
        _write(site.folder, "name.txt", name)
        return site

    def rename(self, name: str) -> None:
        others = [site for site in self.all() if site.folder != self.chosen.folder]
        _write(self.chosen.folder, "name.txt", self._free(name, others))

    def _free(self, name: str, others: List[Storage]) -> str:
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
