"""The service and the screen's handle on it, over a real socket."""

import csv
import errno
import os
import socket
import subprocess
import sys
import tempfile
import threading

import pytest

from android_bridge.app.storage import SiteFiles, Sites
from android_bridge.app.survey_link import SurveyLink
from android_bridge.host import ReplayHost
from android_bridge.jobs import JobRunner
from android_bridge.phone import Phone
from android_bridge.remote import Remote
from android_bridge.service import serve
from android_bridge.state import ACT, LOCATE, STOP, State
from android_bridge.wifi import radio
from calibration.survey.read import read_survey
from edge.clock import SystemClock, VirtualClock
from edge.errors import InputError
from edge.fix import NO_FIX, OK, Fix
from edge.logs.reader import read_scan_log
from edge.scan import FULL, RANGING, Motion
from edge.site import Floor, Place
from edge.survey.actions import TAP, UNDO
from tests.android_bridge.waiting import until
from tests.android_bridge.walker import script_samples, walking
from tests.edge.survey.site import IMAGE
from tests.support import need


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as folder:  # tmp_path can be too long for a socket
        yield folder + "/socket"


@pytest.fixture
def remote(live_phone, socket_path):
    host, threads = Phone(live_phone), []

    def launch(path):
        if not any(thread.is_alive() for thread in threads):
            threads.append(threading.Thread(target=serve, args=(path, host), daemon=True))
            threads[-1].start()

    remote = Remote(socket_path, launch)
    yield remote
    remote.send(STOP)
    until(lambda: not any(thread.is_alive() for thread in threads))


def located(state):
    return state.fix and state.fix.status == OK


def finished(state):
    return state.job is None


def test_it_runs_on_without_a_screen_and_a_new_screen_gets_the_present(
    remote, site, live_phone, socket_path
):
    remote.send(LOCATE, bundle=site)
    until(remote.state, located)
    with socket.socket(socket.AF_UNIX) as killed:
        killed.connect(socket_path)
        killed.sendall(b'{"job": "loc')
    paused_s, requests = SystemClock().now_s(), live_phone.rtt.requests
    until(lambda: live_phone.rtt.requests > requests + 5)
    state = until(Remote(socket_path, print).state, located)
    assert state.fix.time_s > paused_s and state.message.startswith("backend: onnxruntime in fp32")
    assert state.budget.text.startswith("Held" if state.budget.held else "Missed")


def test_it_locates_with_steps_unless_told_not_to(remote, site, live_phone):
    for options, listeners in ({"motion": False}, 0), ({}, 3):
        remote.send(LOCATE, bundle=site, **options)
        until(remote.state, located)
        assert live_phone.sensors.listenerCount() == listeners


def test_it_can_be_started_again_straight_after_a_stop(remote, site):
    for _ in range(2):
        remote.send(LOCATE, bundle=site)
        until(remote.state, located)
        remote.send(STOP)
        assert remote.state().fix is None


def test_a_service_that_dies_takes_its_position_with_it(remote, site, socket_path):
    remote.send(LOCATE, bundle=site)
    until(remote.state, located)
    Remote(socket_path, print).send(STOP)
    assert until(remote.state, finished)[1:3] == (None, "the service has stopped")


def test_what_is_no_request_is_dropped_and_the_service_goes_on(remote, socket_path):
    remote.send("dance")
    until(remote.state, finished)
    for line in b"5", b"null", b'{"work": 1}', b'{"job": "act", "arguments": 5}', b"\xff":
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(socket_path)
            connection.sendall(line + b"\n")
            assert b'"fix"' not in connection.recv(1000)
    assert "no job is named" in until(remote.state, finished).message


# It gives up root only after Python has started, which another user may be unable to read.
CONNECT_AS = """import os, socket, sys
os.setuid(int(sys.argv[2]))
os.stat(sys.argv[1])
print(socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1]))"""


def test_another_app_cannot_connect_even_in_an_open_folder(remote, socket_path):
    need(os.getuid() == 0, "root, to be another user")
    os.chmod(os.path.dirname(socket_path), 0o755)
    umask = os.umask(0)
    try:
        remote.send("dance")
        until(remote.state, finished)
    finally:
        os.umask(umask)
    for user, error in (0, 0), (10123, errno.EACCES):
        command = [sys.executable, "-S", "-c", CONNECT_AS, socket_path, str(user)]
        assert int(subprocess.check_output(command)) == error


def test_a_service_that_never_starts_is_given_up(socket_path):
    clock, launches = VirtualClock(), []
    remote = Remote(socket_path, launches.append, clock)
    remote.send(LOCATE, bundle="")
    while remote.state().job:
        clock.sleep_until(clock.now_s() + 0.5)
    assert remote.state().message == "the service did not start" and len(launches) == 4


@pytest.mark.parametrize(
    "refusals, last", [(4, "the service did not start: refused"), (1, "the service did not start")]
)
def test_a_refused_launch_is_followed_by_a_pause_and_named_in_the_end(socket_path, refusals, last):
    clock, launches_s = VirtualClock(), []

    def launch(_):
        launches_s.append(clock.now_s())
        if len(launches_s) <= refusals:
            raise InputError("refused")

    remote = Remote(socket_path, launch, clock)
    remote.send(LOCATE, bundle="")
    while remote.state().job:
        assert (remote.state().message == "refused") == (len(launches_s) <= refusals)
        clock.sleep_until(clock.now_s() + 0.5)
    assert launches_s == [0, 2, 6, 14] and remote.state().message == last


def test_a_stop_reaches_a_service_that_was_still_starting(socket_path):
    remote = Remote(socket_path, print, VirtualClock())
    remote.send("dance")
    remote.send(STOP)
    assert remote.state().job is None
    service = threading.Thread(target=serve, args=(socket_path, ReplayHost("")), daemon=True)
    service.start()
    until(lambda: remote.state() and not service.is_alive(), patience_s=30)


def test_a_stalled_loop_shows_no_position(site, trained):
    host = ReplayHost(str(trained / "room_walk.csv"))
    with JobRunner(host) as jobs:
        jobs.submit(LOCATE, {"bundle": site})
        until(jobs.state, located)
        stalled, release = threading.Event(), threading.Event()
        jobs._clock.sleep_until = lambda _: (stalled.set(), release.wait(120))
        assert stalled.wait(120)
        host.clock = VirtualClock(host.clock.now_s() + 3)
        fix = jobs.state().fix
        release.set()
    assert (fix.status, fix.reason, fix.x_m) == (NO_FIX, "the loop has stalled", None)
    assert fix.code == "stopped"


def test_bad_jobs_get_one_line_and_the_service_goes_on(remote, site):
    for job, arguments, cause in [
        (LOCATE, {"bundle": "missing.wifiloc"}, "missing.wifiloc: No such file or directory"),
        (LOCATE, {"bundle": site, "backend": "gpu"}, "no backend is named 'gpu'"),
        ("dance", {}, "no job is named 'dance'"),
    ]:
        remote.send(job, **arguments)
        assert cause in until(remote.state, finished).message


def test_a_slow_service_holds_no_screen_up_and_its_late_fix_is_not_shown(socket_path):
    clock, located_state = VirtualClock(), State(LOCATE, Fix(1.0, OK))
    remote = Remote(socket_path, print, clock, wait_s=0)

    def reply(content):
        with listener.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(content)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(socket_path)
        listener.listen()
        assert remote.ask(ACT) is None and remote.state() == State()
        clock.sleep_until(0.9)
        reply(b"[1]")
        reply(located_state.pack())
        assert remote.state() == located_state and remote.ask(ACT) == [1]
        assert remote.state() == located_state
        reply(located_state.pack())
        clock.sleep_until(2.0)
        assert remote.state() == State(LOCATE, message="the service does not answer")


def wait(link, remote, condition):
    until(lambda: link.refresh(remote.state()) or (not link.pending and condition()))


def test_a_typed_point_starts_the_survey_and_can_be_undone(remote, live_phone, tmp_path):
    link, log = SurveyLink(remote, SystemClock(), SiteFiles(str(tmp_path))), tmp_path / "survey.csv"
    live_phone.locationOn = False
    link.stand(Place(1.5, 2.0, "02"), 3)
    wait(link, remote, lambda: radio.LOCATION_OFF in link.message())
    assert link.alarm()
    live_phone.locationOn = True
    wait(link, remote, lambda: not link.state["doing"])
    first = list(read_scan_log(str(log)))
    assert len(first) >= 3 and {scan.kind for _, scan in first} == {FULL, RANGING}

    link.stand(Place(9.0, 2.0, "02"), 3)
    wait(link, remote, lambda: link.state["point"]["count"])
    assert set(read_survey([log]).scans["x_m"]) == {1.5, 9.0}
    link.undo_or_redo(UNDO)
    wait(link, remote, lambda: True)
    assert list(read_scan_log(str(log))) == first


def test_taps_scans_and_steps_share_the_boot_clock_and_outlast_the_service(
    remote, live_phone, socket_path, tmp_path
):
    log, clock = tmp_path / "survey.csv", SystemClock()
    link = SurveyLink(remote, clock, SiteFiles(str(tmp_path)))

    def times_s(kind):
        rows = csv.DictReader(log.read_text().splitlines())
        return [float(row["time_s"]) for row in rows if row["kind"] == kind]

    link.start()
    wait(link, remote, lambda: link.running)
    start_s = clock.now_s()
    link.act(TAP, start_s, **Place(0, 0, "G")._asdict())
    wait(link, remote, lambda: True)
    script_samples(live_phone, walking(clock.now_s() + 0.5, 8))
    until(lambda: len(times_s("motion")) > 3 and len(set(times_s(RANGING))) > 3)
    end_s = clock.now_s()
    Remote(socket_path, print).send(STOP)
    link.act(TAP, end_s, **Place(0, 4, "G")._asdict())
    wait(link, remote, lambda: link.coverage(Floor(None, "G")))
    assert times_s("waypoint") == pytest.approx([start_s, end_s], abs=0.02)
    events = [event for _, event in read_scan_log(str(log))]
    assert sum(start_s < e.time_s < end_s for e in events if isinstance(e, Motion)) > 2
    assert link.coverage(Floor(None, "G"))["legs_m"] == [[[0, 0], [0, 4]]]
    assert read_survey([log]).scans["y_m"].between(0, 4).all()


EARLIER_LOG = """\
time_s,scan,kind,bssid,rss_dbm,range_m,range_std_m,freq_mhz,x_m,y_m,building,floor,run,device
10.0,,waypoint,,,,,,1.0,2.0,,G,20260101T000000Z-00000000,phone
11.0,0,full,ap1,-50.0,,,2412,,,,,20260101T000000Z-00000000,phone
12.0,,waypoint,,,,,,4.0,2.0,,G,20260101T000000Z-00000000,phone
20.0,1,full,ap1,-50.0,,,2412,9.0,9.0,,G,20260101T000100Z-00000000,phone
"""


def test_what_an_earlier_release_stored_opens_whole(remote, tmp_path):
    (tmp_path / "survey.csv").write_text(EARLIER_LOG)
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans/g.png").write_bytes(IMAGE)
    entries = '[{"floor": "G", "m_per_px": 0.1, "origin_m": [0.0, 0.0], "image": "g.png"}]'
    (tmp_path / "plans/plans.json").write_text(entries)
    link, floor = SurveyLink(remote, SystemClock(), Sites(str(tmp_path)).chosen), Floor(None, "G")
    link.start()
    wait(link, remote, lambda: link.coverage(floor))
    assert [plan.image for plan in link.plans] == [IMAGE] and link.target(UNDO).xy_m == (9, 9)
    assert link.coverage(floor)["legs_m"] == [[[1, 2], [4, 2]]]
    assert (tmp_path / "survey.csv").read_text() == EARLIER_LOG
