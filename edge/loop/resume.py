"""Keeps the last pose and the device's offsets in a file, so that the next start can use them."""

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
from edge.files import replacing
from edge.fix import CHI2_95, MOTION_STOPPED, Fix
from edge.motion.heading import wrapped
from edge.profile import Profile, check_profile

_VERSION_KEY, _VERSION = "wifiloc_resume", 1
MAX_AGE_S = 3 * 86400.0  # a weekend in the dock
_MAX_BYTES = 2**14
# The time between writes: while the pose changes, and while it does not.
_PERIOD_S, _REFRESH_S = 1.0, 3600.0
_MIN_TURN_RAD = 0.03  # a smaller turn is not worth a write
_FIX_KEYS = "x_m", "y_m", "heading_rad", "floor", "building"

_State = Dict[str, Any]  # the file's JSON
_Pose = Dict[str, Any]  # _FIX_KEYS, and "deviation_m"


class ResumeFile:
    """Reads the file at once. While entered, it writes on a thread, so the disk delays no fix."""

    def __init__(self, path: str, bundle: Bundle, say: Say) -> None:
        self._path, self._bundle, self._say = path, bundle, say
        # These identify one training of one site. Unlike the bundle's hash, they survive an export.
        identity = [bundle.floors, bundle.aps, sorted(bundle.gtcns.items()), bundle.heterognn]
        self._site = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
        self.hint: Optional[Hint] = None
        self.profile: Optional[Profile] = None
        self._newest: Optional[_State] = None
        self._written: Optional[_State] = None
        self._written_s, self._failing = -math.inf, False
        self._foreign = False  # the file is of another kind, and must not be overwritten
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
        # A torn file may end inside its first key, or hold only zeros.
        self._foreign = not (f'{{"{_VERSION_KEY}"'.startswith(text) or f'"{_VERSION_KEY}"' in text)
        if self._foreign:
            cause = "it is no resume file, so it is left as it is, and no pose is kept"
        else:
            with contextlib.suppress(InputError, KeyError, TypeError, ValueError, RecursionError):
                cause = self._resume(json.loads(text), time.time() - os.path.getmtime(path))
        if cause:
            self._say(f"{path} is passed over: {cause}")

    def _resume(self, state: Any, age_s: float) -> Optional[str]:
        """Takes the hint and the profile from a stored state, or returns why it cannot."""
        if state[_VERSION_KEY] != _VERSION:
            return "another release of wifiloc wrote it"
        if state["site"] != self._site:
            return "it is of another site, or of another training of this one"
        if age_s > MAX_AGE_S:
            return f"it is {age_s / 86400:.0f} days old"
        profile = check_profile(Profile(**state["offsets"]), self._path)
        pose, hint = state["pose"], None
        if pose:
            hint = make_hint(self._bundle, *[pose[key] for key in (*_FIX_KEYS, "deviation_m")])
        if hint and state["odometry"]:
            hint = hint._replace(odometry=make_motion(0.0, state["odometry"]))
        self.hint, self.profile = hint, profile
        self._newest = self._written = state
        return None

    def keep(self, localizer: Localizer, fix: Fix) -> None:
        """Sets the state to write next. A fix that rests on no reading is ignored."""
        if fix.age_s is None or not fix.aps:
            return
        pose, motion, last = None, localizer.newest_motion, self._newest
        if fix.cov_m2:
            pose = {key: getattr(fix, key) for key in _FIX_KEYS}
            xx_m2, _, yy_m2 = fix.cov_m2
            pose["deviation_m"] = max(math.sqrt((xx_m2 + yy_m2) / 2), MIN_DEVIATION_M)
        odometry = (motion.x_m, motion.y_m, motion.yaw_rad) if motion else None
        # Odometry may stop before this program does, or start after it. Keep the known heading.
        if fix.motion in (None, MOTION_STOPPED) and last and _is_still_at(last["pose"], pose):
            pose, odometry = last["pose"], last["odometry"]
        self._newest = {
            _VERSION_KEY: _VERSION,
            "site": self._site,
            "pose": pose,
            "odometry": odometry,
            "offsets": localizer.diagnosis.trusted._asdict(),
        }

    def _run(self) -> None:
        while not self._closed.wait(_PERIOD_S):
            state, written = self._newest, self._written
            overdue = time.monotonic() - self._written_s > _REFRESH_S
            # Writing only what has changed spares the flash memory.
            if state and (not written or overdue or _has_changed(state, written)):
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
                self._say(f"{error}; the fixes go on, and the write will be retried")
            self._failing = True


def _apart_m(one: _Pose, two: _Pose) -> float:
    if (one["building"], one["floor"]) != (two["building"], two["floor"]):
        return math.inf
    return math.hypot(one["x_m"] - two["x_m"], one["y_m"] - two["y_m"])


def _is_still_at(pose: Optional[_Pose], new: Optional[_Pose]) -> bool:
    """Whether `pose` has a heading, and `new` agrees with it within their 95% bound."""
    if not (pose and new) or pose["heading_rad"] is None:
        return False
    return _apart_m(pose, new) ** 2 < CHI2_95 * (pose["deviation_m"] ** 2 + new["deviation_m"] ** 2)


def _has_changed(state: _State, written: _State) -> bool:
    """Whether the offsets have changed, or the pose has changed by more than its own error."""
    new, old = state["pose"], written["pose"]
    if state["offsets"] != written["offsets"]:
        return True
    if not (new and old):
        return new != old
    if _apart_m(new, old) > new["deviation_m"]:
        return True
    new_rad, old_rad = new["heading_rad"], old["heading_rad"]
    if new_rad is None or old_rad is None:
        return new_rad != old_rad
    return abs(wrapped(new_rad - old_rad)) > _MIN_TURN_RAD
