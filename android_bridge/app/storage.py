"""The app's private files: one bundle and one survey log."""

import contextlib
import os
from typing import Callable

from edge.bundle.archive import Bundle, load_bundle
from edge.errors import InputError


class Storage:
    def __init__(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        self.bundle = os.path.join(folder, "site.wifiloc")
        self.log = os.path.join(folder, "survey.csv")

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
