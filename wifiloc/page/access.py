"""Who may use the page. Any site that a browser visits can send requests to a robot."""

import hmac
import ipaddress
import os
import re
import secrets
import socket
from typing import Optional

from edge.errors import InputError

TOKEN_VARIABLE = "WIFILOC_TOKEN"
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([0-9a-z._-]+))(?::[0-9]{1,5})?")


class Access:
    """For a server that was asked to listen on `host`, and so listens on the IP `address`."""

    def __init__(self, host: str, address: str) -> None:
        listens_on, own_name = ipaddress.ip_address(address), socket.gethostname().lower()
        self._local = listens_on.is_loopback
        self._names = {"localhost", host.lower()}
        if not self._local:
            self._names |= {own_name, own_name.split(".")[0] + ".local"}
        self._link_host = own_name if listens_on.is_unspecified else host
        self._prefix = "/" if self._local else f"/{_token()}/"

    def link(self, port: int) -> str:
        host = f"[{self._link_host}]" if ":" in self._link_host else self._link_host
        return f"http://{host}:{port}{self._prefix}"

    def knows(self, host: str, origin: Optional[str]) -> bool:
        """By the request's headers. A stranger's name that resolves to us is DNS rebinding."""
        match = _HOST_HEADER.fullmatch(host.lower())
        if not match or (origin is not None and origin.lower() != f"http://{host.lower()}"):
            return False
        name = match.group(1) or match.group(2)
        try:
            return ipaddress.ip_address(name).is_loopback or not self._local
        except ValueError:
            return name in self._names

    def route(self, path: str) -> Optional[str]:
        """What follows the token, if the path starts with it."""
        start, rest = path[: len(self._prefix)], path[len(self._prefix) :]
        return rest if hmac.compare_digest(start.encode(), self._prefix.encode()) else None


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_hex(16)
    if not re.fullmatch(r"[0-9A-Za-z_-]{20,200}", token):
        raise InputError(f"{TOKEN_VARIABLE} needs 20 to 200 letters, digits, - or _")
    return token
