"""The Java class for Kotlin apps, on a desktop JVM, with the real service in another process."""

import json
import re
import signal
import socket
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from android_bridge.phone import java_class
from edge.fix import DEGRADED, NO_FIX, OK, STALE, Fix
from tests.android_bridge.waiting import until
from tests.trained import ROOT

pytestmark = pytest.mark.slow

SERVICE = """import sys
from android_bridge.host import ReplayHost
from android_bridge.service import serve
serve(sys.argv[1], ReplayHost(sys.argv[2]))"""


class App:
    """Plays Android: it starts the service when asked, unless one is running."""

    def __init__(self, phone, log):
        self.java, self._log = java_class("standin.KotlinApp")(phone), str(log)
        self.services, self.locator, self._timeline = [], None, phone.timeline

    def locate(self, bundle):
        self.locator = self.java.locate(str(bundle))

    def wait(self, duration_s):
        """On the virtual clock, and then until the locator has acted on the new time."""
        attempts = java_class("standin.UnixSocket").attempts
        self._timeline.advance(1000 * duration_s)
        before = attempts.get()
        until(lambda: attempts.get() >= before + 2)

    def look(self):
        self._timeline.advance(20)
        path = self.java.takeLaunch()
        if path and all(service.poll() is not None for service in self.services):
            command = [sys.executable, "-c", SERVICE, path, self._log]
            self.services.append(subprocess.Popen(command, cwd=ROOT))
        return self.java.look()

    def located(self):
        return until(self.look, lambda fix: fix and fix.status.name() == "OK")

    def stopped(self, reason=""):
        fix = until(self.look, lambda fix: fix and fix.code == "stopped" and reason in fix.reason)
        assert (fix.status.name(), fix.xM, fix.floor, fix.covM2) == ("NO_FIX", None, None, None)


def locator_threads():
    threads = java_class("java.lang.Thread").getAllStackTraces().keySet().toArray()
    return [thread for thread in threads if thread.getName() == "wifiloc-locator"]


@pytest.fixture
def app(phone, trained):
    with tempfile.TemporaryDirectory() as phone.filesDir:
        app = App(phone, trained / "room_walk.csv")
        yield app
        app.locator.close()
        for service in app.services:
            service.kill()
            service.wait()
        until(lambda: phone.timeline.advance(60_000) or not locator_threads())


def test_it_gets_fixes_and_survives_the_services_restart(app, site):
    app.locate(site)
    first = app.located()
    assert np.hypot(first.xM - 4, first.yM - 2) < 4  # the walk starts at (4, 2)

    app.services[0].send_signal(signal.SIGSTOP)
    app.stopped()
    app.services[0].send_signal(signal.SIGCONT)
    app.located()

    app.services[0].kill()
    app.stopped()
    again = app.located()
    assert len(app.services) == 2 and np.hypot(again.xM - 4, again.yM - 2) < 4

    until(app.java.backlog)
    with pytest.raises(AssertionError, match="still 1"):  # five ticks on a busy main thread
        until(app.java.backlog, lambda tasks: tasks > 1, patience_s=1)
    app.locator.close()
    assert app.services[1].wait(120) == 0
    assert app.look().toString() == again.toString()


def test_each_obstacle_is_named_and_a_new_locator_takes_over(app, phone, site):
    phone.permitted, phone.onScreen, phone.refusesServices = False, False, True
    app.locate("/missing/café.wifiloc")
    app.stopped("lacks the precise location permission")
    phone.permitted = True
    app.stopped("the app is not on the screen")
    phone.onScreen = True
    app.stopped("refuses to start the service: not allowed")
    assert not app.services
    phone.refusesServices = False
    app.stopped("café.wifiloc: No such file")
    app.locate(site)
    app.located()


def test_an_app_that_leaves_the_screen_while_python_is_unpacked_starts_nothing(app, site):
    app.java.leavesWhileUnpacking = True
    app.locate(site)
    app.stopped("the app is not on the screen")
    assert not app.services


@pytest.mark.parametrize("level", [28, 29])
def test_before_android_11_it_starts_from_a_pocket(app, phone, site, level):
    java_class("android.os.Build$VERSION").SDK_INT, phone.onScreen = level, False
    app.locate(site)
    assert "starting" in until(app.java.look).reason and app.java.takeLaunch()


def test_a_hung_service_is_not_launched_again_and_is_stopped_at_once(app, site):
    app.locate(site)
    app.located()
    app.services[0].send_signal(signal.SIGSTOP)
    app.java.takeLaunch()
    app.wait(100)
    app.wait(0)
    assert not app.java.takeLaunch() and app.java.look().reason == "the service does not answer"
    app.locator.close()
    until(lambda: app.java.stopped)  # while the virtual clock stands still


def test_a_hung_service_with_a_full_backlog_does_not_block_the_locator(app, phone, site):
    with socket.socket(socket.AF_UNIX) as hung, socket.socket(socket.AF_UNIX) as waiting:
        hung.bind(phone.filesDir + "/wifiloc.socket")
        hung.listen(0)
        waiting.connect(hung.getsockname())
        app.locate(site)
        assert until(app.java.look).reason == "the service does not answer"
        app.locator.close()
        until(lambda: app.java.stopped)
        assert not app.java.takeLaunch()


def test_a_service_that_never_answers_is_launched_ever_more_seldom(app, site):
    app.locate(site)
    until(app.java.takeLaunch)
    app.wait(0)
    for pause_s in 2, 4, 8, 16, 32, 60, 60:
        app.wait(pause_s - 1)
        assert not app.java.takeLaunch()
        app.wait(1)
        assert app.java.takeLaunch()


@pytest.mark.parametrize("locators", [1, 2])
def test_a_service_that_is_still_starting_is_stopped_only_once_it_answers(app, site, locators):
    app.locate(site)
    path = until(app.java.takeLaunch)
    for _ in range(locators - 1):
        app.locate(site)
    app.locator.close()
    app.wait(40)
    app.java.launch(path)
    app.look()
    assert app.services[0].wait(120) == 0 and not app.java.stopped


def test_one_that_never_answers_is_stopped_by_force(app, phone, site):
    app.locate(site)
    until(app.java.takeLaunch)
    app.locator.close()
    until(lambda: phone.timeline.advance(30_000) or app.java.stopped)


@pytest.mark.parametrize("status", [OK, DEGRADED, STALE, NO_FIX])
def test_every_field_arrives_under_its_name(jvm, status):
    full = Fix(*(at + 0.25 for at in range(len(Fix._fields))))._replace(
        status=status, cov_m2=[1.0, -0.5, 2], aps=7, site_floors=3, building="Süd", floor="02"
    )
    full = full._replace(reason='a "b"\n', code="null", motion="used", zone="null", run="仓库 🚚")
    for fix in full, Fix(None, status):
        typed = java_class("org.wifiloc.FixReader").read(fix.to_json())
        assert typed.status.name() == status.upper()
        assert json.loads(typed.toString()) == fix._asdict()
        for name in set(Fix._fields) - {"status"}:
            camel = re.sub("_(.)", lambda letter: letter[1].upper(), name)
            assert getattr(typed, camel) == getattr(fix, name), name
