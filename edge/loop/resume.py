"""The resume file: the last pose and the offsets, from which the next start begins."""

import contextlib
import hashlib
import json
import math
import os
import threading
import time
from typing import Any, Dict, Optional

from edge.api.arguments import make_hint, make_motion
from edge.bundle.archive import Bundle
from edge.errors import InputError, Say
from edge.estimator.hint import MIN_DEVIATION_M, Hint
from edge.estimator.localizer import Localizer
from edge.estimator.profile import Profile, check_profile
from edge.files import replacing
from edge.fix import CHI2_95, MOTION_STOPPED, Fix
from edge.motion.heading import wrapped

_MARK, FORMAT_VERSION = "wifiloc_resume", 1
MAX_AGE_S = 3 * 86400.0  # a weekend in the dock
_MAX_BYTES = 2**14
_PERIOD_S, _REFRESH_S = 1.0, 3600.0  # between writes, while the pose changes and while it does not
_TURN_RAD = 0.03
_POSE = "x_m", "y_m", "heading_rad", "floor", "building", "deviation_m"

_State = Dict[str, Any]


class ResumeFile:
    """A context manager. It writes on a thread of its own, so a slow disk delays no fix."""

    def __init__(self, path: str, bundle: Bundle, say: Say) -> None:
        self._path, self._bundle, self._say = path, bundle, say
        # What training derives from the survey's frame and APs. An export leaves it as it is.
        made = [bundle.floors, bundle.aps, sorted(bundle.gtcns.items()), bundle.heterognn]
        self._site = hashlib.sha256(json.dumps(made).encode()).hexdigest()
        self.hint: Optional[Hint] = None
        self.profile: Optional[Profile] = None
        self._newest: Optional[_State] = None
        self._written: Optional[_State] = None
        self._written_s, self._failing, self._foreign = -math.inf, False, False
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="wifiloc-resume", daemon=True)
        if os.path.isfile(path):
            self._read()

    def __enter__(self) -> "ResumeFile":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._thread.join()

    def _read(self) -> None:
        path = self._path
        cause: Optional[str] = "it is torn or damaged"
        with open(path, "rb") as stream:
            data = stream.read(_MAX_BYTES)
        text = data.decode("utf-8-sig", "replace").strip("\0")
        self._foreign = not (f'{{"{_MARK}"'.startswith(text) or f'"{_MARK}"' in text)
        if self._foreign:
            cause = "it is no resume file, so it is left as it is, and no pose is kept"
        else:
            with contextlib.suppress(InputError, KeyError, TypeError, ValueError, RecursionError):
                cause = self._resume(json.loads(text), time.time() - os.path.getmtime(path))
        if cause:
            self._say(f"{path} is passed over: {cause}")

    def _resume(self, state: Any, age_s: float) -> Optional[str]:
        """Gives the reason why not, if there is one."""
        if state[_MARK] != FORMAT_VERSION:
            return "another release of wifiloc wrote it"
        if state["site"] != self._site:
            return "it is of another site, or of another training of this one"
        if age_s > MAX_AGE_S:
            return f"it is {age_s / 86400:.0f} days old"
        profile = check_profile(Profile(**state["offsets"]), self._path)
        hint = state["pose"] and make_hint(self._bundle, *[state["pose"][name] for name in _POSE])
        if hint and state["odometry"]:
            hint = hint._replace(odometry=make_motion(0.0, state["odometry"]))
        self.hint, self.profile = hint or None, profile
        self._newest = self._written = state
        return None

    def keep(self, localizer: Localizer, fix: Fix) -> None:
        """A fix that no reading has shaped says nothing new."""
        if fix.age_s is None or not fix.aps:
            return
        pose, motion, last = None, localizer.newest_motion, self._newest
        if fix.cov_m2:
            pose = {name: getattr(fix, name) for name in _POSE[:-1]}
            deviation_m = math.sqrt((fix.cov_m2[0] + fix.cov_m2[2]) / 2)
            pose["deviation_m"] = max(deviation_m, MIN_DEVIATION_M)
        odometry = motion and motion[1:4]
        # A robot's wheels may stop reporting before we end, or begin after we start.
        if fix.motion in (None, MOTION_STOPPED) and last and _still_holds(last["pose"], pose):
            pose, odometry = last["pose"], last["odometry"]
        self._newest = {
            _MARK: FORMAT_VERSION,
            "site": self._site,
            "pose": pose,
            "odometry": odometry,
            "offsets": localizer.diagnosis.trusted._asdict(),
        }

    def _run(self) -> None:
        while not self._closed.wait(_PERIOD_S):
            state, old = self._newest, time.monotonic() - self._written_s > _REFRESH_S
            if state and self._written and not (old or _differ(state, self._written)):
                continue  # spares the flash memory
            self._write()
        self._write()

    def _write(self) -> None:
        state = self._newest
        if not state or state is self._written or self._foreign:
            return
        try:
            with replacing(self._path) as stream:
                stream.write(json.dumps(state).encode() + b"\n")
            self._written, self._written_s, self._failing = state, time.monotonic(), False
        except InputError as error:
            if not self._failing:
                self._say(f"{error}; the fixes go on, and it is tried again")
            self._failing = True


def _apart_m(one: _State, two: _State) -> float:
    if (one["building"], one["floor"]) != (two["building"], two["floor"]):
        return math.inf
    return math.hypot(one["x_m"] - two["x_m"], one["y_m"] - two["y_m"])


def _still_holds(pose: Optional[_State], new: Optional[_State]) -> bool:
    """It has a heading, and the new pose does not show that it has been left."""
    if not (pose and new) or pose["heading_rad"] is None:
        return False
    return _apart_m(pose, new) ** 2 < CHI2_95 * (pose["deviation_m"] ** 2 + new["deviation_m"] ** 2)


def _differ(state: _State, other: _State) -> bool:
    """By more than the pose's own error."""
    one, two = state["pose"], other["pose"]
    if state["offsets"] != other["offsets"] or not (one and two):
        return (state["offsets"], one) != (other["offsets"], two)
    headings_rad = [pose["heading_rad"] for pose in (one, two) if pose["heading_rad"] is not None]
    return (
        _apart_m(one, two) > one["deviation_m"]
        or len(headings_rad) == 1
        or (bool(headings_rad) and abs(wrapped(headings_rad[0] - headings_rad[1])) > _TURN_RAD)
    )
