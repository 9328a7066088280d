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

from android_bridge.host import ReplayHost
from android_bridge.jobs import Jobs
from android_bridge.phone import Phone
from android_bridge.remote import Remote
from android_bridge.service import serve
from android_bridge.state import COVERAGE, LOCATE, RECORD, STAND, STOP, SURVEY, TAKE_BACK, TAP, UNDO
from android_bridge.wifi import radio
from calibration.survey.read import read_survey
from edge.clock import SystemClock, VirtualClock
from edge.errors import InputError
from edge.fix import NO_FIX, OK
from edge.logs.reader import read_scan_log
from edge.scan import FULL, RANGING, Motion
from edge.tools.survey_recorder import Place
from tests.android_bridge.waiting import until
from tests.android_bridge.walker import script_samples, walking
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
    remote.send(UNDO)
    until(remote.state, finished)
    for line in b"5", b"null", b'{"work": 1}', b'{"job": "tap", "arguments": 5}', b"\xff":
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(socket_path)
            connection.sendall(line + b"\n")
            assert b'"fix"' not in connection.recv(1000)
    assert "no point to undo" in until(remote.state, finished).message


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
        remote.send(UNDO)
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
    remote.send(UNDO)
    remote.send(STOP)
    assert remote.state().job is None
    service = threading.Thread(target=serve, args=(socket_path, ReplayHost("")), daemon=True)
    service.start()
    until(lambda: remote.state() and not service.is_alive(), patience_s=30)


def test_a_stalled_loop_shows_no_position(site, trained):
    host = ReplayHost(str(trained / "room_walk.csv"))
    with Jobs(host) as jobs:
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
        (UNDO, {}, "no point to undo"),
        ("dance", {}, "no job is named 'dance'"),
    ]:
        remote.send(job, **arguments)
        assert cause in until(remote.state, finished).message


def test_survey_points_are_recorded_and_the_last_can_be_undone(remote, live_phone, tmp_path):
    log, live_phone.locationOn = str(tmp_path / "survey.csv"), False
    remote.send(RECORD, log=log, place=Place(1.5, 2.0, "02"), scans=3)
    until(remote.state, lambda state: radio.LOCATION_OFF in state.message)
    live_phone.locationOn = True
    assert until(remote.state, finished).message.startswith("recorded")
    first = list(read_scan_log(log))
    assert len(first) >= 3 and {scan.kind for _, scan in first} == {FULL, RANGING}

    remote.send(RECORD, log=log, place=Place(9.0, 2.0, "02"), scans=3)
    until(remote.state, finished)
    assert set(read_survey([tmp_path / "survey.csv"]).scans["x_m"]) == {1.5, 9.0}
    remote.send(UNDO)
    until(remote.state, finished)
    assert list(read_scan_log(log)) == first


def test_taps_scans_and_steps_share_the_boot_clock_and_a_survey_resumes(
    remote, live_phone, tmp_path
):
    log, clock = tmp_path / "survey.csv", SystemClock()

    def times_s(kind):
        rows = csv.DictReader(log.read_text().splitlines())
        return [float(row["time_s"]) for row in rows if row["kind"] == kind]

    def start():
        with pytest.raises(InputError, match="start the survey first"):
            remote.ask(TAP, place=Place(0, 0, "G"), clock_s=clock.now_s())
        remote.send(SURVEY, log=str(log))
        until(remote.state, lambda state: state.revision)

    start()
    start_s = clock.now_s()
    remote.ask(TAP, place=Place(0, 0, "G"), clock_s=start_s)
    assert times_s("waypoint") == pytest.approx([start_s], abs=1e-3)
    script_samples(live_phone, walking(clock.now_s() + 0.5, 8))
    until(lambda: len(times_s("motion")) > 3 and len(set(times_s(RANGING))) > 3)
    end_s = clock.now_s()
    with pytest.raises(InputError, match="label it alike"):
        remote.ask(STAND, place=Place(0, 4, "G", "A"), clock_s=end_s)
    remote.ask(TAP, place=Place(0, 4, "G"), clock_s=end_s)
    assert times_s("waypoint") == pytest.approx([start_s, end_s], abs=1e-3)
    events = [event for _, event in read_scan_log(str(log))]
    assert sum(start_s < e.time_s < end_s for e in events if isinstance(e, Motion)) > 2
    assert remote.ask(COVERAGE, floor=(None, "G"))["here_m"] == [[0, 4]]

    remote.send(STOP)
    start()
    ((*ends_m, scans),) = remote.ask(COVERAGE, floor=(None, "G"))["legs"]
    assert ends_m == [[0, 0], [0, 4]] and scans > 3
    assert read_survey([log]).scans["y_m"].between(0, 4).all()
    remote.ask(TAKE_BACK)
    assert len(times_s("waypoint")) == 1 and remote.state().message == "Removed the last tap."
