"""Scans without CAP_NET_ADMIN, by asking wpa_supplicant through pywifi to start each scan.

The results are read from the kernel, which any user may do. pywifi's own results are cached,
have no ages and are truncated at 4096 bytes.
"""

import errno
import logging
import os
import socket
from typing import Sequence

from edge.clock import Clock
from edge.errors import InputError
from jetson.wifi.card import Card
from jetson.wifi.interfaces import Interface
from jetson.wifi.netlink import Netlink, os_error

_REPLY_TIMEOUT_S = 5.0


class SupplicantCard(Card):
    """A card whose scans are started by wpa_supplicant."""

    _may_range = False

    def __init__(self, interface: Interface, clock: Clock) -> None:
        super().__init__(interface, clock)
        root = logging.getLogger()
        handlers = root.handlers[:]
        try:
            from pywifi import _wifiutil_linux
        except ImportError:
            raise InputError("--radio pywifi needs pywifi: pip install pywifi==1.1.12") from None
        root.handlers[:] = handlers  # undoes the logging setup that pywifi does on import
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

    def _ask(self, command: str) -> str:
        # pywifi's own socket has no timeout, and a fixed path that only one process can bind.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as control:
            control.settimeout(_REPLY_TIMEOUT_S)
            control.bind("")
            control.connect(self._path)
            name = self.interface.name
            self._pywifi._connections = {name: {"sock": control}}
            return str(self._pywifi._send_cmd_to_wpas(name, command, True)).strip()

    def _trigger(self, link: Netlink, freqs_mhz: Sequence[int]) -> None:
        try:
            # TYPE=ONLY stops wpa_supplicant from roaming to another AP because of the results.
            reply = self._ask("SCAN TYPE=ONLY freq=" + ",".join(map(str, freqs_mhz)))
        except (OSError, UnicodeError):
            raise OSError(errno.EIO, "wpa_supplicant does not answer") from None
        if reply == "FAIL-BUSY":
            raise os_error(errno.EBUSY)
        if reply != "OK":
            raise OSError(errno.EIO, "wpa_supplicant will not scan; is the interface up?")
