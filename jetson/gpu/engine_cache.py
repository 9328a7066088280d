"""Built TensorRT engines on the disk, since building one is slow."""

import hashlib
import os
from typing import Optional

from edge.errors import InputError
from edge.files import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def default_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(home, "wifiloc", "engines")


def engine_key(graph: bytes, *conditions: str) -> str:
    return hashlib.sha256("\0".join([*conditions, ""]).encode() + graph).hexdigest()


def _checksum(key: str, plan: bytes) -> bytes:
    """TensorRT trusts a plan, and may crash on a damaged one. The key catches a renamed file."""
    return hashlib.sha256(key.encode() + plan).digest()


class EngineCache:
    def __init__(self, folder: str, suffix: str = ".engine") -> None:
        self._folder, self._suffix = folder, suffix

    def _path(self, key: str) -> str:
        return os.path.join(self._folder, key + self._suffix)

    def read(self, key: str) -> Optional[bytes]:
        """None if the plan is missing or damaged."""
        try:
            with open(self._path(key), "rb") as stream:
                checksum, plan = stream.read(_CHECKSUM_BYTES), stream.read()
        except OSError:
            return None
        return plan if checksum == _checksum(key, plan) else None

    def write(self, key: str, plan: bytes) -> None:
        try:
            os.makedirs(self._folder, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self._folder}: cannot be made: {error.strerror}") from None
        with replacing(self._path(key)) as stream:
            stream.write(_checksum(key, plan) + plan)
