"""Who may use the page. Any site that a browser visits can send requests to a robot."""

import contextlib
import fcntl
import hmac
import ipaddress
import os
import re
import secrets
import socket
from typing import List, Optional

from edge.errors import InputError

TOKEN_VARIABLE = "WIFILOC_TOKEN"
_SIOCGIFADDR, _IFREQ_BYTES, _IFREQ_ADDRESS = 0x8915, 40, slice(20, 24)  # see netdevice(7)
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([0-9a-z._-]+))(?::[0-9]{1,5})?")


class Access:
    """For a server that was asked to listen on `host`, and so listens on the IP `address`."""

    def __init__(self, host: str, address: str) -> None:
        listens_on, own_name = ipaddress.ip_address(address), socket.gethostname().lower()
        self._local = listens_on.is_loopback
        self._names = {"localhost", host.lower()}
        if not self._local:
            self._names |= {own_name, own_name.split(".")[0] + ".local"}
        # A phone may not be able to look this device's name up.
        self._link_hosts = _own_addresses() if listens_on.is_unspecified else [host]
        guarded = not self._local or os.environ.get(TOKEN_VARIABLE)
        self.prefix = f"/{_token()}/" if guarded else "/"

    def link(self, port: int) -> str:
        """One for each of the device's networks."""
        hosts = (f"[{host}]" if ":" in host else host for host in self._link_hosts)
        return " or ".join(f"http://{host}:{port}{self.prefix}" for host in hosts)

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
        start, rest = (path + "/")[: len(self.prefix)], path[len(self.prefix) :]
        return rest if hmac.compare_digest(start.encode(), self.prefix.encode()) else None


def _own_addresses() -> List[str]:
    """IPv4, of each Linux interface that has one, with wireless ones first."""
    addresses = []
    names = sorted((name for _, name in socket.if_nameindex()), key=lambda name: name[0] != "w")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        for name in names:
            with contextlib.suppress(OSError):
                reply = fcntl.ioctl(probe, _SIOCGIFADDR, name.encode().ljust(_IFREQ_BYTES, b"\0"))
                addresses.append(ipaddress.ip_address(reply[_IFREQ_ADDRESS]))
    return [str(one) for one in addresses if not one.is_loopback] or [socket.gethostname().lower()]


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_hex(16)
    if not re.fullmatch(r"[0-9A-Za-z_-]{20,200}", token):
        raise InputError(f"{TOKEN_VARIABLE} needs 20 to 200 letters, digits, - or _")
    return token
