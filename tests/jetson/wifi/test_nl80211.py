"""The netlink code against a scripted kernel, whose messages can be damaged."""

import errno
import itertools
import socket
import struct
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.clock import VirtualClock
from edge.errors import InputError
from edge.scan import FULL, RANGING
from edge.sources.radio import Outage
from jetson.doctor import radio_checks
from jetson.wifi import ftm, netlink, radios
from jetson.wifi.bss import Bss, advertises_ftm, ranging_channels
from jetson.wifi.interfaces import MONITOR, STATION, Interface
from jetson.wifi.netlink import pack_bytes, pack_int, pack_nested
from tests.jetson.wifi.fake_card import INITIATOR, address, site_aps
from tests.jetson.wifi.frames import ap_elements, element

FAMILY, AP = 30, bytes([2, 0, 0, 0, 0, 0])


def message(kind, sequence, body):
    return struct.pack("=IHHII", len(body) + 16, kind, 0, sequence, 0) + body


def result(*measured, status=0, time_ns=0):
    response = pack_nested(
        4, pack_int(2, status), pack_int(3, time_ns, "Q"), pack_nested(1, pack_nested(1, *measured))
    )
    return pack_nested(273, pack_nested(5, pack_nested(1, pack_bytes(1, AP), response)))


def entry(last_octet, *parts):
    heard = pack_int(2, 2412), pack_int(7, -5500, "i"), pack_bytes(6, ap_elements(2412, 40))
    return pack_nested(47, pack_bytes(1, AP[:5] + bytes([last_octet])), *heard, *parts)


class Kernel:
    """Stands in for every netlink socket. `damage` may change each datagram."""

    def __init__(self):
        self.clock = VirtualClock(100.0)
        self.damage = lambda data: data
        self.errors = {}
        self.cache = [entry(0, pack_int(10, 0))]

    def open(self):
        self._waiting = []
        return self

    def close(self):
        self._waiting = None

    def setsockopt(self, level, option, group):
        if group != struct.pack("=I", 7):
            raise netlink.os_error(errno.EINVAL)

    def settimeout(self, wait_s):
        self._wait_s = wait_s

    def recv(self, size):
        self.clock.sleep_until(self.clock.now_s() + (0.001 if self._waiting else self._wait_s))
        if not self._waiting:
            raise socket.timeout
        return self.damage(self._waiting.pop(0))

    def send(self, data):
        _, _, flags, sequence, _, command = struct.unpack_from("=IHHIIB", data)
        can = pack_nested(
            273,
            pack_int(1, 5),
            pack_nested(4, pack_nested(1, pack_bytes(1), pack_int(5, 7), pack_int(6, 15))),
        )
        replies = {
            3: [
                pack_int(1, FAMILY, "H")
                + pack_nested(7, pack_nested(1, pack_bytes(1, b"scan\0"), pack_int(2, 7)))
            ],
            5: [pack_int(3, 4) + pack_bytes(4, b"wlan0\0") + pack_int(5, STATION)],
            1: [
                pack_nested(22, pack_nested(0, pack_nested(1, pack_nested(0, pack_int(1, 2412))))),
                can,
            ],
            32: self.cache,
        }
        events = {
            33: [(33, b""), (34, pack_nested(44, pack_int(0, 2412)))],
            131: [(132, result(pack_int(13, 66713, "q"))), (133, b"")],
        }
        code = self.errors.get(command, 0)
        for body in [] if code else replies.get(command, []):
            self._waiting.append(message(FAMILY, sequence, bytes(4) + body))
        self._waiting.append(message(2 if flags & 4 else 3, sequence, struct.pack("=i", -code)))
        for event, body in [] if code else events.get(command, []):
            self._waiting.append(
                message(FAMILY, 0, bytes([event, 1, 0, 0]) + pack_int(3, 4) + body)
            )


def install(monkeypatch):
    kernel = Kernel()
    monkeypatch.setattr(netlink, "open_socket", kernel.open)
    monkeypatch.setattr(radios, "SystemClock", lambda: kernel.clock)
    return kernel


@pytest.fixture
def kernel(monkeypatch):
    return install(monkeypatch)


def test_entries_keep_their_age_and_old_or_undated_ones_are_left_out(kernel):
    kernel.cache += [
        entry(1, pack_int(10, 100)),
        entry(2, pack_int(10, 5000)),
        entry(3),
        entry(4, pack_int(10, 0), pack_int(15, 90 * 10**9, "Q")),  # from the firmware's own cache
    ]
    scan = next(radios.open_radio("auto", None, None).scans())
    times_s = {reading.bssid: reading.time_s for reading in scan.readings}
    assert set(times_s) == {address(0), address(1)}
    assert times_s[address(0)] - times_s[address(1)] == pytest.approx(0.1)


DAMAGE = st.one_of(
    st.just(lambda data: data),
    st.integers(0, 120).map(lambda size: lambda data: data[:size]),
    st.binary(max_size=40).map(lambda junk: lambda data: junk),
    st.tuples(st.integers(0, 200), st.integers(0, 255)).map(
        lambda hit: lambda d: d[: hit[0] % len(d)] + bytes([hit[1]]) + d[hit[0] % len(d) + 1 :]
    ),
)


@settings(max_examples=300)
@given(st.dictionaries(st.integers(0, 45), DAMAGE, max_size=8), st.booleans())
def test_damaged_messages_never_end_the_scans(monkeypatch, damage, survey):
    kernel, count = install(monkeypatch), itertools.count()
    events = radios.open_radio("nl80211", None, None if survey else site_aps(1)).scans()
    kernel.damage = lambda data: damage.get(next(count), bytes)(data)
    kinds = set()
    while kernel.clock.now_s() < 400 and not kinds >= {FULL, RANGING}:
        event = next(events)
        assert isinstance(event, Outage) or event.time_s <= kernel.clock.now_s()
        if next(count) > 46 and not isinstance(event, Outage) and event.readings:
            kinds.add(event.kind)
    assert kinds >= {FULL, RANGING}


def decoded(*measured, **options):
    (reading,) = ftm.parse_results(netlink.Attributes(result(*measured, **options)), 10.0, 11.0)
    return reading


def test_ftm_results():
    reading = decoded(pack_int(13, 66713, "q"), pack_int(14, 6671**2, "Q"), pack_int(9, -57, "i"))
    assert reading[2:5] == pytest.approx((-57, 10, 1), abs=1e-3)
    assert decoded(pack_int(13, -3336, "q")).range_m == pytest.approx(-0.5, abs=1e-3)
    assert decoded(pack_int(16, 2500, "q")).range_m == 2.5
    assert decoded(pack_int(13, 66713, "q"), status=3).range_m is None
    assert decoded(pack_int(13, 66713, "q"), pack_int(1, 5)).range_m is None
    assert decoded(pack_int(13, 66713)).range_m is None  # cut to 32 bits
    assert decoded(time_ns=10_500_000_000).time_s == 10.5
    assert decoded(time_ns=2**60).time_s == 11.0


@pytest.mark.parametrize(
    "freq_mhz, ht, vht, widths_and_centres",
    [
        (2437, 0b001, None, []),  # a secondary channel that may not be used
        (2437, 0b111, None, [(40, 2427)]),
        (5240, 0b111, (1, 42, 0), [(80, 5210), (40, 5230)]),
        (5260, 0b101, (1, 58, 50), [(160, 5250), (80, 5290), (40, 5270)]),
        (5260, 0b101, (2, 50, 0), [(160, 5250), (80, 5290), (40, 5270)]),
        (5180, 0b101, (1, 42, 155), [(80, 5210), (40, 5190)]),  # 80+80
        (5180, 0b101, (1, 155, 0), [(40, 5190)]),  # a centre that is not this channel's
    ],
)
def test_channel_widths(freq_mhz, ht, vht, widths_and_centres):
    elements = element(61, 0, ht) + (element(192, *vht) if vht else b"")
    found = ranging_channels(Bss(0, address(0), -50, freq_mhz, elements))
    assert [channel[1:] for channel in found] == [*widths_and_centres, (20, freq_mhz)]


@given(st.integers(0, 80), st.binary(max_size=20))
def test_damaged_elements_leave_a_usable_channel(size, junk):
    elements = ap_elements(5180, 160, ftm=True)
    assert advertises_ftm(Bss(0, address(0), -50, 5180, elements))
    assert not advertises_ftm(Bss(0, address(0), -50, 5180, elements[: min(size, 70)]))
    found = ranging_channels(Bss(0, address(0), -50, 5180, elements[:size] + junk))
    assert found[-1] == (5180, 20, 5180)
    assert all(abs(centre_mhz - 5180) < width_mhz / 2 for _, width_mhz, centre_mhz in found)


def test_trouble_that_cannot_pass_is_refused_at_once(kernel):
    with pytest.raises(InputError, match="no AP addresses"):
        radios.open_radio("auto", None, [ap._replace(address=None) for ap in site_aps()])
    with pytest.raises(InputError, match="no such Wi-Fi interface; there is wlan0"):
        radios.open_radio("auto", "eth0", None)
    with pytest.raises(InputError, match="set type monitor"):
        radios.open_radio("scapy", None, None)
    kernel.errors[33] = errno.EPERM
    with pytest.raises(InputError, match=r"no permission.*sudo.*CAP_NET_ADMIN"):
        radios.open_radio("nl80211", None, None)
    kernel.errors[3] = errno.ENOENT
    with pytest.raises(InputError, match="no Wi-Fi interface"):
        radios.open_radio("auto", None, None)
    (check,) = radio_checks(None, None)
    assert check.finding == "no Wi-Fi interface" and "driver" in check.remedy


def test_pywifi_outlasts_a_busy_and_a_stopped_supplicant(kernel, monkeypatch, tmp_path):
    monkeypatch.setattr("pywifi._wifiutil_linux.CTRL_IFACE_DIR", ".")
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with pytest.raises(InputError, match=r"wpa_supplicant does not answer.*ctrl_interface"):
        radios.open_radio("pywifi", None, None)
    asked = []

    def serve(control):
        with control:
            for reply in b"PONG\n", b"FAIL-BUSY\n":
                command, client = control.recvfrom(4096)
                asked.append(command)
                control.sendto(reply, client)

    control = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    control.bind("wlan0")
    server = threading.Thread(target=serve, args=[control], daemon=True)
    server.start()
    kernel.errors[33] = errno.EPERM  # so that `auto` falls back on pywifi
    events = radios.open_radio("auto", None, None).scans()
    assert "busy" in next(events)
    server.join()
    assert "wpa_supplicant does not answer" in next(events)
    assert asked == [b"PING", b"SCAN TYPE=ONLY freq=2412"]
    monkeypatch.setitem(sys.modules, "pywifi", None)
    with pytest.raises(InputError, match="pip install pywifi"):
        radios.open_radio("pywifi", None, None)


def test_the_interface_that_can_do_most_is_chosen():
    present = [
        Interface("ap0", 1, 3, frozenset(), INITIATOR),
        Interface("mon0", 2, MONITOR, frozenset(), None),
        Interface("wlan0", 3, STATION, frozenset(), None),
        Interface("wlan1", 4, STATION, frozenset(), INITIATOR),
    ]
    assert radios.choose_interface(present, "auto", None).name == "wlan1"
    assert radios.choose_interface(present, "scapy", None).name == "mon0"
    assert radios.choose_interface(present, "auto", "wlan0").name == "wlan0"
