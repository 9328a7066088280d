"""Scans without CAP_NET_ADMIN: pywifi asks wpa_supplicant to start them.

pywifi's own results are cached, carry no age and stop at 4096 bytes. Any user may read the
kernel's, which have none of these faults, so those are used.
"""

import errno
import logging
import os
import socket
from typing import Optional, Sequence

from edge.clock import Clock
from edge.errors import InputError
from jetson.wifi.card import Card
from jetson.wifi.ftm import Initiator
from jetson.wifi.interfaces import Interface
from jetson.wifi.netlink import Netlink, failure

_REPLY_S = 5.0


class SupplicantCard(Card):
    def __init__(self, interface: Interface, clock: Clock) -> None:
        super().__init__(interface, clock)
        root = logging.getLogger()
        handlers = root.handlers[:]
        try:
            from pywifi import _wifiutil_linux
        except ImportError:
            raise InputError("--radio pywifi needs pywifi: pip install pywifi==1.1.12") from None
        root.handlers[:] = handlers  # importing it configures the whole process's logging
        self._pywifi = _wifiutil_linux.WifiUtil()
        self._path = os.path.join(_wifiutil_linux.CTRL_IFACE_DIR, interface.name)
        try:
            self._ask("PING")
        except PermissionError:
            raise InputError(
                f"{self._path}: permission denied; run sudo adduser $USER netdev, and give "
                'wpa_supplicant GROUP=netdev, as in "Without sudo" in docs/linux-radios.md'
            ) from None
        except OSError as error:
            raise InputError(
                f"{self._path}: wpa_supplicant does not answer ({error.strerror or error}); "
                "start it with ctrl_interface=DIR=/var/run/wpa_supplicant GROUP=netdev"
            ) from None

    @property
    def initiator(self) -> Optional[Initiator]:
        return None  # wpa_supplicant cannot range

    def _ask(self, command: str) -> str:
        # pywifi's own socket has no timeout, and one name that every process would fight over.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as control:
            control.settimeout(_REPLY_S)
            control.bind("")
            control.connect(self._path)
            name = self.interface.name
            self._pywifi._connections = {name: {"sock": control}}
            return str(self._pywifi._send_cmd_to_wpas(name, command, True)).strip()

    def _trigger(self, link: Netlink, freqs_mhz: Sequence[int]) -> None:
        try:
            # TYPE=ONLY keeps the results from making it roam.
            reply = self._ask("SCAN TYPE=ONLY freq=" + ",".join(map(str, freqs_mhz)))
        except (OSError, UnicodeError):
            raise OSError(errno.EIO, "wpa_supplicant does not answer") from None
        if reply == "FAIL-BUSY":
            raise failure(errno.EBUSY)
        if reply != "OK":
            raise OSError(errno.EIO, "wpa_supplicant will not scan; is the interface up?")
