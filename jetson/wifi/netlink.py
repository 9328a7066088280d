"""A generic netlink client. An attribute that is truncated or malformed reads as absent."""

import collections
import errno
import os
import socket
import struct
from typing import Deque, Dict, Iterator, List, Optional, Tuple

_HEADER = struct.Struct("=IHHII")  # length, type, flags, sequence number, port
_ATTRIBUTE = struct.Struct("=HH")  # length, type
# From linux/netlink.h and linux/genetlink.h.
_NESTED, _TYPE_MASK = 0x8000, 0x3FFF
_REQUEST, _ACK, _DUMP = 0x1, 0x4, 0x300
_ERROR, _DONE, _CONTROLLER = 2, 3, 16
_GET_FAMILY, _FAMILY_ID, _FAMILY_NAME, _GROUPS, _GROUP_NAME, _GROUP_ID = 3, 1, 2, 7, 1, 2
_NETLINK_GENERIC, _SOL_NETLINK, _ADD_MEMBERSHIP = 16, 270, 1
_MAX_ERRNO = 4095
_REPLY_TIMEOUT_S = 5.0


def os_error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def pack_bytes(kind: int, body: bytes = b"") -> bytes:
    return _ATTRIBUTE.pack(len(body) + 4, kind) + body + bytes(-len(body) % 4)


def pack_int(kind: int, value: int, layout: str = "I") -> bytes:
    return pack_bytes(kind, struct.pack("=" + layout, value))


def pack_nested(kind: int, *parts: bytes) -> bytes:
    return pack_bytes(kind | _NESTED, b"".join(parts))


def split_attributes(blob: bytes) -> Iterator[Tuple[int, bytes]]:
    """Yields the type and the body of each attribute. Attributes are padded to 4 bytes."""
    at = 0
    while at + 4 <= len(blob):
        size, kind = _ATTRIBUTE.unpack_from(blob, at)
        if size < 4 or at + size > len(blob):
            return
        yield kind & _TYPE_MASK, blob[at + 4 : at + size]
        at += size + -size % 4


def _unpack_int(body: bytes, layout: str = "I") -> Optional[int]:
    if len(body) != struct.calcsize("=" + layout):
        return None
    return int(struct.unpack("=" + layout, body)[0])


class Attributes(Dict[int, bytes]):
    """The bodies of a message's attributes, by type."""

    def __init__(self, blob: bytes = b"") -> None:
        super().__init__(split_attributes(blob))

    def integer(self, kind: int, layout: str = "I") -> Optional[int]:
        return _unpack_int(self.get(kind, b""), layout)

    def text(self, kind: int) -> str:
        return os.fsdecode(self.get(kind, b"").partition(b"\0")[0])

    def nested(self, kind: int) -> "Attributes":
        return Attributes(self.get(kind, b""))

    def integers(self, kind: int) -> List[int]:
        """The entries of a nested list of 32-bit numbers."""
        return [_unpack_int(body) or 0 for _, body in split_attributes(self.get(kind, b""))]

    def entries(self, kind: int) -> List["Attributes"]:
        """The entries of a nested list. Their attribute types are arbitrary, and may repeat."""
        return [Attributes(body) for _, body in split_attributes(self.get(kind, b""))]


Message = Tuple[int, Attributes]  # the command, and its attributes


def open_socket() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_GENERIC)


class Netlink:
    """A socket to one netlink family, and optionally one multicast group. It raises OSError."""

    def __init__(self, family: str, group: Optional[str] = None) -> None:
        self.socket = open_socket()
        self._events: Deque[Message] = collections.deque()
        self._family, self._sequence = _CONTROLLER, 0
        try:
            self._join(family, group)
        except OSError:
            self.socket.close()
            raise

    def __enter__(self) -> "Netlink":
        return self

    def __exit__(self, *exception: object) -> None:
        self.socket.close()

    def _join(self, family: str, group: Optional[str]) -> None:
        replies = self.call(_GET_FAMILY, pack_bytes(_FAMILY_NAME, family.encode() + b"\0"))
        family_info = replies[0] if replies else Attributes()
        self._family = family_info.integer(_FAMILY_ID, "H") or 0
        groups = {g.text(_GROUP_NAME): g.integer(_GROUP_ID) for g in family_info.entries(_GROUPS)}
        if not self._family or (group and not groups.get(group)):
            raise os_error(errno.EBADMSG)
        if group:
            member = struct.pack("=I", groups[group])
            self.socket.setsockopt(_SOL_NETLINK, _ADD_MEMBERSHIP, member)

    def send(self, command: int, *parts: bytes, flags: int = 0) -> None:
        body = struct.pack("=BBH", command, 1, 0) + b"".join(parts)
        self._sequence += 1
        header = _HEADER.pack(len(body) + 16, self._family, _REQUEST | flags, self._sequence, 0)
        self.socket.send(header + body)

    def call(self, command: int, *parts: bytes, dump: bool = False) -> List[Attributes]:
        """Sends a request and returns its replies. Events that come meanwhile are queued."""
        self.send(command, *parts, flags=_DUMP if dump else _ACK)
        bodies: List[bytes] = []
        while True:
            received = self._receive(_REPLY_TIMEOUT_S)
            if received is None:
                raise os_error(errno.ETIMEDOUT)
            for kind, body in received:
                if kind in (_ERROR, _DONE):
                    code = _unpack_int(body[:4], "i")
                    if code is None or not -_MAX_ERRNO <= code <= 0:
                        raise os_error(errno.EBADMSG)
                    if code:
                        raise os_error(-code)
                    # Parsing earlier would slow the dump, and so skew the ages in its entries.
                    return [Attributes(body[4:]) for body in bodies]
                bodies.append(body)

    def event(self, wait_s: float) -> Optional[Message]:
        if not self._events:
            self._receive(wait_s)
        return self._events.popleft() if self._events else None

    def _receive(self, wait_s: float) -> Optional[List[Tuple[int, bytes]]]:
        """Queues a datagram's events, and returns its replies' types and bodies, if one came."""
        self.socket.settimeout(max(wait_s, 1e-3))
        try:
            data = self.socket.recv(65536)
        except socket.timeout:
            return None
        replies, at = [], 0
        while at < len(data):
            size = _unpack_int(data[at : at + 4]) or 0
            if size < _HEADER.size or at + size > len(data):
                # Skipping a damaged message would make a dump look complete with APs missing.
                raise os_error(errno.EBADMSG)
            _, kind, _, sequence, _ = _HEADER.unpack_from(data, at)
            body = data[at + _HEADER.size : at + size]
            if sequence == self._sequence:
                replies.append((kind, body))
            elif kind == self._family and body:
                self._events.append((body[0], Attributes(body[4:])))
            at += size + -size % 4
        return replies
