"""How time and memory grow from an input to one ten times its size, through each interface.

python -m benchmarks.interfaces [WORD...]   # with words, only the rows that name one. Linux only

It uses the tests' simulated bundles. Rows marked 2x have no log: they take one floor, and then two.
"""

import contextlib
import http.client
import importlib
import itertools
import json
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import wifiloc
from android_bridge import state
from android_bridge.bridge import Bridge
from android_bridge.host import ReplayHost
from android_bridge.remote import Remote
from android_bridge.service import serve
from benchmarks.tables import markdown
from calibration.simulated_office import DemoSite, draw_plan
from edge.clock import VirtualClock
from edge.device_facts import memory_mb
from edge.features.rolling import STEP_S
from edge.fix import OK, Fix
from edge.inference.backend import Runtime
from edge.inference.onnx_backend import OnnxRuntime
from edge.logs.reader import read_scan_log
from edge.logs.writer import LogWriter
from edge.scan import FULL, RANGING, Event, Motion, Scan
from jetson.ros import bridge as ros
from jetson.ros.wheels import Wheels
from tests.support import save_plans
from tests.trained import trained_folder
from wifiloc.cli import main as command_line

_SCANS = 1000  # in the small log
_POSES_PER_SCAN, _SCANS_PER_SWEEP, _SCANS_PER_TAP = 10, 25, 10
_SWEEP_LATE_S = 0.5
_TAPS, _POLL_S = 5, 0.2
_PLACE = {"x_m": 4.0, "y_m": 6.0, "floor": "1"}
# Imported before anything is timed.
_SLOW_IMPORTS = ("wifiloc.commands.workstation", "maintenance.update", "onnxruntime")

Ask = Callable[..., Any]  # a route, and a body to post if there is one


class Inputs(NamedTuple):
    """The files that every case reads, at one size."""

    scans: int
    room: Path  # the bundle that the logs are of
    sized: Path  # a bundle of one floor, or of two
    log: Path  # as a robot records it: bursts, late sweeps and wheels
    walk: Path  # the same drive, with a waypoint every few scans
    plans: Path
    output: Path


def _pose(time_s: float) -> Motion:
    angle_rad = time_s / 9
    x_m, y_m = 12 + 9 * np.cos(angle_rad), 6 + 4 * np.sin(angle_rad)
    yaw_rad = np.arctan2(4 * np.cos(angle_rad), -9 * np.sin(angle_rad))
    return Motion(*np.round([time_s, x_m, y_m, yaw_rad], 4).tolist())


def _drive(scans: int) -> Iterator[Event]:
    site = DemoSite()
    for number in range(scans):
        for step in range(_POSES_PER_SCAN):
            yield _pose((number + step / _POSES_PER_SCAN) * STEP_S)
        sweeps = number % _SCANS_PER_SWEEP == _SCANS_PER_SWEEP - 1
        pose = _pose((number + 1) * STEP_S - _SWEEP_LATE_S * sweeps)
        yield site.scan(pose.time_s, np.array(pose[1:3]), 1, FULL if sweeps else RANGING).scan


def _write_inputs(inputs: Inputs) -> None:
    save_plans(str(inputs.plans), [draw_plan(1)])
    with (
        LogWriter(str(inputs.log), "simulated", sync=False) as log,
        LogWriter(str(inputs.walk), "simulated", sync=False) as walk,
    ):
        for event in _drive(inputs.scans):
            if isinstance(event, Motion):
                log.write_motion(event)
                walk.write_motion(event)
                continue
            if walk.scans % _SCANS_PER_TAP == 0:
                _, x_m, y_m, _, _ = _pose(event.time_s)
                tap = walk.waypoint_row(event.time_s, {"x_m": x_m, "y_m": y_m, "floor": "1"})
                walk.replace_from(walk.size_bytes, tap)
            log.write(event, {})
            walk.write_walked(event)


def _run(*arguments: object) -> None:
    status = command_line(list(map(str, arguments)))
    if status:
        raise RuntimeError(f"{arguments[0]} exited with {status}")


def _scans(inputs: Inputs) -> Iterator[tuple[Scan, Motion]]:
    events = (event for _, event in read_scan_log(str(inputs.log)))
    return ((event, _pose(event.time_s)) for event in events if isinstance(event, Scan))


def _api_locate(inputs: Inputs) -> None:
    with wifiloc.load(inputs.room) as site:
        for scan, _ in itertools.islice(_scans(inputs), 0, None, 10):
            site.locate({reading.bssid: reading.rss_dbm for reading in scan.readings})


def _api_tracker(inputs: Inputs) -> None:
    with wifiloc.load(inputs.room) as site:
        tracker = site.tracker()
        for scan, pose in _scans(inputs):
            tracker.update(scan.time_s, readings=scan.readings, kind=scan.kind, odometry=pose[1:4])


class _Desktop(ReplayHost):
    """A host with no JVM, whose memory would hide the bridge's own."""

    def runtimes(self) -> list[Runtime]:
        return [OnnxRuntime()]


def _bridge_fixes(inputs: Inputs) -> None:
    with Bridge(inputs.room, _Desktop(str(inputs.log))) as bridge:
        for fix in bridge.fixes(VirtualClock()):
            state.unpack_state(state.State(state.LOCATE, fix).pack())


def _short_log(inputs: Inputs) -> Path:
    """The radio of a survey, which is the same at either size."""
    return inputs.room.with_name("room_walk.csv")


def _service_survey(inputs: Inputs) -> None:
    path, host = f"{inputs.output}.socket", _Desktop(str(_short_log(inputs)))
    remote, log = Remote(path, lambda _: None), shutil.copy(inputs.walk, inputs.output)
    threading.Thread(target=serve, args=(path, host), daemon=True).start()
    remote.send(state.SURVEY, log=str(log), plans=str(inputs.plans))
    while not remote.state().survey:
        time.sleep(_POLL_S)
    for kind, action in _taps_and_undos(lambda: remote.state().survey):
        remote.ask(state.ACT, kind=kind, action=action)
        remote.ask(state.COVERAGE, building=None, floor=_PLACE["floor"])
    remote.send(state.STOP)


def _taps_and_undos(get_state: Callable[[], Any]) -> Iterator[tuple[str, dict[str, object]]]:
    for kind in ["tap"] * _TAPS + ["undo"] * _TAPS:
        survey = get_state()
        stamp = {"id": uuid.uuid4().hex, "clock": survey["clock"], "time_s": survey["now_s"]}
        yield kind, stamp | (_PLACE if kind == "tap" else {"target": survey["undo"]["name"]})


def _ros_lines(inputs: Inputs) -> None:
    bridge, wheels = ros.RosBridge(replay=True), Wheels((0.0, 0.0), ros.DEFAULT_MAX_AGE_S)
    fix = Fix(0.0, OK, None, 4.0, 6.0, (0.2, 0.0, 0.2), age_s=0.0)
    fix = fix._replace(heading_rad=0.0, heading_var_rad2=0.01)
    for number in range(inputs.scans * _POSES_PER_SCAN):
        time_s = number * STEP_S / _POSES_PER_SCAN
        wheels.add(time_s, (time_s, 0.0, 0.0), False)
        if number % _POSES_PER_SCAN == 0:
            wheels.place(bridge.accept(fix._replace(time_s=time_s).to_json().encode(), time_s))


def _with_page(browse: Callable[[Ask], None], *arguments: object) -> None:
    """Runs a command that serves a page, and interrupts it once `browse` is done."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(route: str, body: object = None) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, f"/{route}", text, {"Content-Type": "application/json"})
            answer = json.load(connection.getresponse())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer

    def browser(main_thread: int) -> None:
        try:
            time.sleep(5 * _POLL_S)  # for the command to claim its port
            browse(ask)
        finally:
            signal.pthread_kill(main_thread, signal.SIGINT)

    with ThreadPoolExecutor(1) as pool:
        browsed = pool.submit(browser, threading.get_ident())
        _run(*arguments, "--port", port)
        browsed.result()


def _view(inputs: Inputs) -> None:
    def watch(ask: Ask) -> None:
        while ask("state")["replay"]["phase"] != "ended":
            time.sleep(_POLL_S)

    _with_page(watch, "view", inputs.room, "--replay", inputs.walk, "--fast")


def _survey_page(inputs: Inputs) -> None:
    def tap(ask: Ask) -> None:
        for kind, action in _taps_and_undos(lambda: ask("state")):
            ask(kind, action)
            ask("area/0")

    log, radio = shutil.copy(inputs.walk, inputs.output), _short_log(inputs)
    _with_page(tap, "survey", "-o", log, "--plans", inputs.plans, "--replay", radio)


_CASES: dict[str, Callable[[Inputs], object]] = {
    "`locate --fast`": lambda i: _run("locate", i.room, "--replay", i.log, "--fast"),
    "`check`": lambda i: _run("check", i.room, i.log),
    "`evaluate`": lambda i: _run("evaluate", i.room, i.walk),
    "`calibrate`": lambda i: _run("calibrate", i.room, i.walk, "-o", i.output),
    "`convert`": lambda i: _run("convert", i.walk, "-o", i.output),
    "`update`, with no AP changed": lambda i: _run("update", i.room, i.log, "-o", i.output),
    "`view`, and its page": _view,
    "`survey` page: resume, tap, undo": _survey_page,
    "Python: `locate`, on every tenth scan": _api_locate,
    "Python: a tracker's `update`": _api_tracker,
    "Android: the bridge's fixes": _bridge_fixes,
    "Android: resume, tap, undo": _service_survey,
    "ROS: lines of fixes and odometry": _ros_lines,
    "`info` (2x)": lambda i: _run("info", i.sized),
    "`export` (2x)": lambda i: _run("export", i.sized, "--target", "jetson", "-o", i.output),
    "Python: `load` (2x)": lambda i: wifiloc.load(i.sized).close(),
}


def _cost(name: str, inputs: Inputs) -> tuple[float, float]:
    """Processor seconds, and the MB by which the process grew at most."""
    inputs.output.unlink(missing_ok=True)
    with (
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
    ):
        start_mb, start_s = memory_mb("VmRSS") or 0, time.process_time()
        _CASES[name](inputs)
        return time.process_time() - start_s, (memory_mb("VmHWM") or 0) - start_mb


def _forked(call: Callable[..., Any], *arguments: object) -> Any:
    """Calls it in a new process, so that it cannot reuse memory that an earlier call freed."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(call, *arguments).result()


def main(words: list[str]) -> None:
    bundles, sizes, rows = _forked(trained_folder), [], []
    for module in _SLOW_IMPORTS:
        importlib.import_module(module)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for times, sized in (1, "room.wifiloc"), (10, "office.wifiloc"):
            names = ("log.csv", "walk.csv", "plans.json", "output")
            files = (Path(folder, f"{times}x-{name}") for name in names)
            sizes.append(Inputs(times * _SCANS, bundles / "room.wifiloc", bundles / sized, *files))
            _forked(_write_inputs, sizes[-1])
        for name in _CASES:
            if not words or any(word in name for word in words):
                (small_s, small_mb), (large_s, large_mb) = (_forked(_cost, name, i) for i in sizes)
                time_cells = f"{small_s:.2f} s", f"{large_s / small_s:.1f}x"
                rows.append(
                    [name, *time_cells, f"{small_mb:.0f} MB", f"{large_mb / small_mb:.1f}x"]
                )
    print(markdown(["Feature", "Processor time", "At 10x", "Added memory", "At 10x"], rows))


if __name__ == "__main__":
    main(sys.argv[1:])
