"""Access control for the page, since any website that the user opens can send requests to it."""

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
    """Checks a request's Host and Origin headers, and the token in its path."""

    def __init__(self, host: str, address: str) -> None:
        """`host` is what the user gave, and `address` is the IP address that it resolved to."""
        listens_on, own_name = ipaddress.ip_address(address), socket.gethostname().lower()
        self._local = listens_on.is_loopback
        self._names = {"localhost", host.lower()}
        if not self._local:
            self._names |= {own_name, own_name.split(".")[0] + ".local"}
        # Links use addresses, since a phone may be unable to resolve this device's name.
        self._link_hosts = _own_addresses() if listens_on.is_unspecified else [host]
        needs_token = not self._local or os.environ.get(TOKEN_VARIABLE)
        self.prefix = f"/{_token()}/" if needs_token else "/"

    def link(self, port: int) -> str:
        """The page's URL. If the device is on several networks, their URLs are joined by "or"."""
        hosts = (f"[{host}]" if ":" in host else host for host in self._link_hosts)
        return " or ".join(f"http://{host}:{port}{self.prefix}" for host in hosts)

    def allows(self, host: str, origin: Optional[str]) -> bool:
        """Refuses other origins, and unknown host names, which may be DNS rebinding."""
        match = _HOST_HEADER.fullmatch(host.lower())
        if not match or (origin is not None and origin.lower() != f"http://{host.lower()}"):
            return False
        name = match.group(1) or match.group(2)
        try:
            return ipaddress.ip_address(name).is_loopback or not self._local
        except ValueError:
            return name in self._names

    def route(self, path: str) -> Optional[str]:
        """The part of the path after the token, or None if the token is wrong."""
        start, rest = (path + "/")[: len(self.prefix)], path[len(self.prefix) :]
        return rest if hmac.compare_digest(start.encode(), self.prefix.encode()) else None


def _own_addresses() -> List[str]:
    """The IPv4 addresses of this device's interfaces, with wireless ones first."""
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
