"""The guards of a server that runs on a robot."""

import fcntl
import re
import signal
import socket
import struct
import zlib

import numpy as np
import pytest

from edge.errors import InputError
from edge.plans.image import MAX_IMAGE_BYTES, grey_png
from tests.support import refusal
from tests.test_released import SITE, WALK
from wifiloc.page.access import Access

JSON = {"Content-Type": "application/json"}
UPLOAD = {"Content-Type": "application/octet-stream"}


@pytest.fixture
def survey(tmp_path):
    return ["survey", "-o", tmp_path / "s.csv", "--plans", tmp_path / "p.json", "--replay", WALK]


def test_only_the_page_s_own_requests_are_answered(serve, survey):
    served = serve(*survey)
    own = f"127.0.0.1:{served.port}"
    assert served.link == f"http://{own}/"
    for headers, expected in [
        ({"Origin": f"http://{own}"}, 200),
        ({"Host": "localhost:9000"}, 200),  # through an SSH tunnel
        ({"Host": f"rebound.invalid:{served.port}"}, 403),
        ({"Host": "localhost.rebound.invalid"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        assert served.request("GET", "/state", headers=headers)[0] == expected, headers
        assert served.request("POST", "/pause", "{}", {**JSON, **headers})[0] == expected, headers
    assert served.request("POST", "/undo", "{}", {"Content-Type": "text/plain"})[0] == 415
    for path in "/../server.py", "/%2e%2e/server.py", "/plan/0", "/area/-1", "/undo":
        assert served.request("GET", path)[0] == 404


def test_bad_requests_get_a_cause_and_no_traceback(serve, survey):
    served = serve(*survey)
    for route, headers, size in ("/upload", UPLOAD, MAX_IMAGE_BYTES + 1), ("/tap", JSON, 5000):
        assert served.request("POST", route, None, {**headers, "Content-Length": size})[0] == 413
    assert served.request("POST", "/tap", None, {**JSON, "Content-Length": "-1"})[0] == 411
    for body in b"[", b"[" * 4000, b"3", b"\xff", b'{"floor": 3}', b'{"length_px": NaN}':
        for route in "/tap", "/plan", "/nothing":
            assert served.request("POST", route, body, JSON)[0] == 400
    image = grey_png(np.zeros((4, 4), np.uint8))
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + image[24:29]
    bomb = image[:12] + header + struct.pack(">I", zlib.crc32(header)) + image[33:]
    assert "60,000 by 60,000" in served.post("upload", bomb)["error"]
    assert "neither a PNG nor a JPEG" in served.post("upload", b"<svg onload='x()'/>")["error"]
    served.process.send_signal(signal.SIGINT)
    assert served.process.communicate() == ("", "") and served.process.returncode == 0


def test_another_address_needs_the_token_in_the_link(serve):
    served = serve("view", SITE, "--replay", WALK, "--host", "0.0.0.0")
    assert len(served.path) > 32 and served.get("state")["mode"] == "view"
    assert b"<title>" in served.request("GET", served.path)[1]
    wrong = "/" + "0" * (len(served.path) - 2) + "/"
    for path in "/", "/state", "/area/0", "/main.js", wrong + "state", served.path[:-2] + "/state":
        status, body = served.request("GET", path)
        assert status == 403 and served.path[1:-1].encode() not in body
    assert served.request("POST", "/pause", "{}", JSON)[0] == 403
    assert served.request("GET", served.path, headers={"Host": "rebound.invalid"})[0] == 403


def test_a_token_that_is_set_is_required_on_loopback_too(serve, monkeypatch):
    monkeypatch.setenv("WIFILOC_TOKEN", "a" * 20)
    served = serve("view", SITE, "--replay", WALK, "--host", "127.0.0.1")
    assert served.path == f"/{'a' * 20}/" and served.get("state")["mode"] == "view"
    assert served.request("GET", "/state")[0] == 403
    page = served.request("GET", "/", headers={"Accept": "text/html"})
    assert page == (403, b"Open the link that wifiloc printed.")


def test_the_link_for_all_addresses_names_those_of_this_device(monkeypatch):
    def ioctl(probe, request, name):
        known = {b"lo": "127.0.0.1", b"eth0": "192.0.2.7", b"wlan0": "198.51.100.9"}
        if name.rstrip(b"\0") not in known:
            raise OSError
        return bytes(20) + socket.inet_aton(known[name.rstrip(b"\0")]) + bytes(16)

    with socket.socket(type=socket.SOCK_DGRAM) as probe:  # the kernel's own layout
        assert (
            fcntl.ioctl(probe, 0x8915, b"lo".ljust(40, b"\0"))[20:24] == ioctl(0, 0, b"lo")[20:24]
        )
    monkeypatch.setattr(fcntl, "ioctl", ioctl)
    monkeypatch.setattr(socket, "if_nameindex", lambda: enumerate(["lo", "eth0", "down", "wlan0"]))
    hosts = re.findall(r"http://(.*?):80/", Access("0.0.0.0", "0.0.0.0").link(80))
    assert hosts == ["198.51.100.9", "192.0.2.7"]


def test_the_token_is_new_each_time_unless_one_is_given(monkeypatch):
    def link():
        return Access("robot", "192.0.2.7").link(80)

    assert link() != link()
    monkeypatch.setenv("WIFILOC_TOKEN", "a" * 20)
    assert link() == f"http://robot:80/{'a' * 20}/"
    monkeypatch.setenv("WIFILOC_TOKEN", "1234")
    with pytest.raises(InputError, match="20 to 200"):
        link()


def test_a_port_in_use_is_refused_before_any_file_is_made(capsys, survey, tmp_path):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        taken.listen(1)
        for command in survey, ["view", SITE, "--replay", WALK]:
            assert "in use" in refusal(capsys, *command, "--port", taken.getsockname()[1])
    assert not list(tmp_path.iterdir())
