"""The page's HTTP server. The browser polls, so a slow one neither blocks nor fills a queue."""

import abc
import json
import os
import socket
import socketserver
import sys
import threading
import uuid
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, Optional

from edge.display.words import sentence
from edge.errors import InputError
from edge.plans.image import MAX_IMAGE_BYTES
from edge.survey.actions import Json, Unavailable
from wifiloc.page.access import Access

_UPLOAD = "upload"

_STATIC = os.path.join(os.path.dirname(__file__), "static")
_TEXT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_MAX_ACTION_BYTES = 4096
_MAX_CONNECTIONS = 64
_IDLE_S = 20.0
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Content(NamedTuple):
    """The body of a response."""

    media_type: str
    body: bytes


_NOTHING = Content("text/plain", b"")


def json_content(value: Json) -> Content:
    text = json.dumps(value, allow_nan=False, separators=(",", ":"))
    return Content("application/json", text.encode())


class Page(abc.ABC):
    """Supplies the page's data and takes its actions. It is called on the server's threads."""

    @abc.abstractmethod
    def state(self) -> Json:
        """The data that the browser polls for."""

    @abc.abstractmethod
    def content(self, route: str) -> Optional[Content]:
        """Serves `floors`, `plan/STAMP`, `area/N` (where floor N is surveyed) and `outlines/N`."""

    @abc.abstractmethod
    def act(self, action: str, arguments: Json) -> Json:
        """Carries out a POST request. Raises InputError with a message for the user."""

    def upload(self, image: bytes) -> Json:
        raise InputError("this page takes no files")


class PageServer(socketserver.ThreadingMixIn, socketserver.TCPServer):
    """Binds its port when it is created, and serves from `start` until its context ends."""

    daemon_threads = allow_reuse_address = True
    block_on_close = False
    request_queue_size = _MAX_CONNECTIONS
    page: Page

    def __init__(self, host: str, port: int) -> None:
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self.address_family = family
            self.access = Access(host, str(address[0]))
            super().__init__(address, _Handler)  # type: ignore[arg-type]
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"cannot serve on {host}, port {port}: {cause}; see --host and --port"
            ) from None
        self.instance = uuid.uuid4().hex  # tells a browser that the program was restarted
        self.static = {name: _static(name) for name in os.listdir(_STATIC)}
        self.static[""] = self.static["index.html"]
        self._slots = threading.BoundedSemaphore(_MAX_CONNECTIONS)
        self._thread = threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True)

    def start(self, page: Page) -> str:
        """Returns the link to open."""
        self.page = page
        self._thread.start()
        return self.access.link(self.server_address[1])

    def __exit__(self, *exception: object) -> None:
        if self._thread.is_alive():
            self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._slots.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # an OSError means that a browser left
            super().handle_error(request, client_address)


def _static(name: str) -> Content:
    with open(os.path.join(_STATIC, name), "rb") as stream:
        media_type = _TEXT_TYPES.get(os.path.splitext(name)[1], "text/plain")
        return Content(media_type + "; charset=utf-8", stream.read())


class _Handler(BaseHTTPRequestHandler):
    """Checks each request of one connection, and passes it to the page."""

    protocol_version = "HTTP/1.1"
    timeout = _IDLE_S
    disable_nagle_algorithm = True
    server: PageServer

    def do_GET(self) -> None:
        route, server = self._route(), self.server
        if route is None:
            return
        if not route and not self.path.partition("?")[0].endswith("/"):
            # The page's URLs are relative, so they need the slash after the token.
            return self._send(_NOTHING, HTTPStatus.FOUND, Location=server.access.prefix)
        try:
            if route == "state":
                return self._send(json_content(dict(server.page.state(), instance=server.instance)))
            content = server.static.get(route) or server.page.content(route)
        except Unavailable as error:
            return self._send_error(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        if content:
            self._send(content)
        else:
            self._send_error(HTTPStatus.NOT_FOUND, "there is nothing at that address")

    def do_POST(self) -> None:
        route, length = self._route(), self.headers.get("Content-Length", "")
        if route is None:
            return
        limit = MAX_IMAGE_BYTES if route == _UPLOAD else _MAX_ACTION_BYTES
        # A form on another site cannot send these types.
        wanted = "application/octet-stream" if route == _UPLOAD else "application/json"
        if self.headers.get_content_type() != wanted:
            self._send_error(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"expected {wanted}")
        elif not (length.isdecimal() and len(length) < 20):
            self._send_error(HTTPStatus.LENGTH_REQUIRED, "expected a Content-Length")
        elif int(length) > limit:
            self._send_error(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"over the limit of {limit:,} bytes"
            )
        else:
            body = self.rfile.read(int(length))
            try:
                if len(body) < int(length):
                    raise Unavailable("the request was cut off")
                self._send(json_content(self._act(route, body)))
            except InputError as error:
                self._send_error(HTTPStatus.BAD_REQUEST, str(error))
            except Unavailable as error:
                self._send_error(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def _act(self, route: str, body: bytes) -> Json:
        if route == _UPLOAD:
            return self.server.page.upload(body)
        try:
            arguments = json.loads(body.decode())
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            raise InputError("expected a JSON object")
        return self.server.page.act(route, arguments)

    def _route(self) -> Optional[str]:
        """Returns the request's route, or answers 403 and returns None."""
        access = self.server.access
        route = access.route(self.path.partition("?")[0])
        if not access.allows(self.headers.get("Host", ""), self.headers.get("Origin")):
            route = None
        if route is None:
            self._send_error(HTTPStatus.FORBIDDEN, "open the link that wifiloc printed")
        return route

    def _send_error(self, status: HTTPStatus, cause: str) -> None:
        self.close_connection = True  # an unread body would be taken for the next request
        if "text/html" in self.headers.get("Accept", ""):  # the URL was opened in a tab
            self._send(Content("text/plain; charset=utf-8", sentence(cause).encode()), status)
        else:
            self._send(json_content({"error": cause}), status)

    def _send(self, content: Content, status: HTTPStatus = HTTPStatus.OK, **headers: str) -> None:
        self.send_response_only(status)
        headers["Content-Type"] = content.media_type
        headers["Content-Length"] = str(len(content.body))
        if self.close_connection:
            headers["Connection"] = "close"
        for name, value in {**_HEADERS, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, because paths hold the token."""
