"""A disk cache for TensorRT's serialized engines, which are slow to build, and their timings."""

import hashlib
import os
from typing import Optional

from edge.errors import InputError
from edge.files import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def engine_key(graph: bytes, *conditions: str) -> str:
    return hashlib.sha256("\0".join([*conditions, ""]).encode() + graph).hexdigest()


def _checksum(key: str, content: bytes) -> bytes:
    """TensorRT may crash on a damaged engine. Including the key also detects a renamed file."""
    return hashlib.sha256(key.encode() + content).digest()


class EngineCache:
    """Keeps each entry in a file of the user's cache folder, preceded by a checksum."""

    def __init__(self, suffix: str = ".engine") -> None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._folder, self._suffix = os.path.join(home, "wifiloc", "engines"), suffix

    def _path(self, key: str) -> str:
        return os.path.join(self._folder, key + self._suffix)

    def read(self, key: str) -> Optional[bytes]:
        """Returns None if the entry is missing or damaged."""
        try:
            with open(self._path(key), "rb") as stream:
                checksum, content = stream.read(_CHECKSUM_BYTES), stream.read()
        except OSError:
            return None
        return content if checksum == _checksum(key, content) else None

    def write(self, key: str, content: bytes) -> None:
        try:
            os.makedirs(self._folder, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self._folder}: cannot be created: {error.strerror}") from None
        with replacing(self._path(key)) as stream:
            stream.write(_checksum(key, content) + content)
