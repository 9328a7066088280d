import json
import re
import signal
import socket
import sys
import threading

import pytest

from edge.bundle.archive import load_bundle
from edge.clock import VirtualClock
from edge.display.words import fix_words
from edge.fix import NO_FIX, OK, Fix
from tests.support import run
from tests.test_released import SITE, WALK
from tests.trained import ROOT
from wifiloc.page.live import LiveMap
from wifiloc.page.playback import PausingClock, Playback
from wifiloc.page.truth import read_truths


def test_it_shows_locate_s_fixes_and_exits_0_on_a_signal(serve):
    lines = run("locate", SITE, "--replay", WALK, "--fast").splitlines()
    located, ticks = json.loads(lines[-1]), len(lines)
    served = serve("view", SITE, "--replay", WALK, "--fast")
    state = served.state_when(lambda state: state["replay"]["phase"] == "ended")
    assert state["fix"] == located
    assert state["truth"]["error_m"] < 2 and len(state["trail_m"]) > 10
    assert state["latency"] is None  # nothing was timed
    served.post("play")
    served.state_when(lambda state: state["replay"]["phase"] == "ended")
    served.process.send_signal(signal.SIGTERM)
    out, err = served.process.communicate()
    assert (served.process.returncode, out) == (0, "") and f"{2 * ticks} ticks" in err


def test_it_starts_where_nvidias_jetson_package_is_found_first(tmp_path):
    (tmp_path / "jetson").mkdir()
    (tmp_path / "jetson/__init__.py").write_text("MAKER = 'NVIDIA'")
    script = f"""import sys; sys.path.insert(0, {str(tmp_path)!r})
import jetson, wifiloc.commands.view as view
print(jetson.MAKER, len(view._truths({str(WALK)!r})))"""
    assert run("-c", script, command=[sys.executable]).split() == ["NVIDIA", "1"]


def test_browsers_that_never_read_hold_up_no_tick(serve):
    served = serve("view", SITE, "--replay", WALK)
    request = b"GET /map.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
    stuck = [socket.create_connection(("127.0.0.1", served.port)) for _ in range(4)]
    for browser, sent in zip(stuck, (request * 1500, request * 1500, request[:20], b"")):
        browser.sendall(sent)
    for tick in range(1, 11):
        state = served.tick_to(tick / 5)
    assert (state["latency"]["ticks"], state["latency"]["late"]) == (11, 0)
    served.process.send_signal(signal.SIGTERM)
    served.process.communicate()
    assert served.process.returncode == 0
    for browser in stuck:
        browser.close()


def test_a_pause_takes_no_time_from_the_replay():
    outer, playback, waiting = VirtualClock(), Playback(repeatable=True), threading.Event()
    clock, wait = PausingClock(outer, playback), playback.wait
    playback.wait = lambda: (waiting.set(), wait())
    clock.sleep_until(1)
    playback.press("pause")
    sleeper = threading.Thread(target=clock.sleep_until, args=(2,))
    sleeper.start()
    waiting.wait()
    outer.sleep_until(100)
    assert clock.now_s() == 1
    playback.press("play")
    sleeper.join()
    assert (clock.now_s(), outer.now_s()) == (2, 101)


def test_a_loop_that_has_stalled_shows_no_position():
    clock = VirtualClock()
    page = LiveMap("site", load_bundle(str(SITE)), None, 5, clock, Playback(True))
    page.show(Fix(0.0, OK, x_m=1.0, y_m=2.0, cov_m2=(1.0, 0.0, 1.0), floor="2"))
    for button in "pause", "play":
        page.act(button, {})
        clock.sleep_until(10)
        assert page.state()["floor"] == 1
    clock.sleep_until(13)
    state = page.state()
    assert (state["fix"]["x_m"], state["fix"]["code"], state["trail_m"]) == (None, "stopped", [])


def test_the_budget_is_not_called_held_before_any_fix(serve, tmp_path):
    (tmp_path / "other.csv").write_text("time_s,bssid,rss_dbm\n0,elsewhere,-50\n9,elsewhere,-51\n")
    served = serve("view", SITE, "--replay", tmp_path / "other.csv")
    assert served.state_when(lambda state: state["latency"]["ticks"])["latency"]["budget"] is None


def test_every_code_has_a_next_step():
    table = (ROOT / "docs/formats.md").read_text("utf-8").split("### Codes")[1].split("\n## ")[0]
    codes = re.findall(r"^\| `(\w+)`", table, re.MULTILINE)
    assert len(codes) > 10
    assert all(fix_words(Fix(None, NO_FIX, code=code)).next_step for code in codes)
    assert not fix_words(Fix(0.0, OK)).next_step


def test_the_truth_of_each_run(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(
        "time_s,kind,bssid,rss_dbm,x_m,y_m,floor,run\n"
        "0,waypoint,,,0,0,G,unscanned\n"
        "0,full,a,-50,,,,unlabelled\n"
        "0,waypoint,,,0,0,G,walk\n5,full,a,-50,,,,walk\n10,waypoint,,,20,0,G,walk\n"
        "15,waypoint,,,0,0,1,walk\n"
        "3,full,a,-50,7,8,G,point\n"
    )
    unlabelled, walk, point = read_truths(str(path))
    assert walk.at(2.5)[:3] == (pytest.approx(5), 0, "G") and point.at(4)[:2] == (7, 8)
    assert [unlabelled.at(1), walk.at(12), walk.at(30), point.at(2), point.at(30)] == [None] * 5
