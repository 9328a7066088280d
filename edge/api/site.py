"""`Site` and `Tracker`, which the Python API, the commands and the app all use."""

import math
import threading
from typing import Iterable, Optional, SupportsFloat, Union

from edge.api.arguments import (
    CLOCK_SLACK_S,
    ByAp,
    checked_time_s,
    make_hint,
    make_motion,
    make_scan,
)
from edge.bundle.archive import Bundle
from edge.errors import InputError
from edge.estimator.localizer import Localizer
from edge.estimator.parameters import DEFAULTS, Parameters
from edge.fix import Fix
from edge.inference.networks import Inference
from edge.profile import Profile
from edge.scan import FULL, Reading


class Site:
    """A bundle with its networks loaded. It is thread-safe, and closes `inference` with itself."""

    def __init__(
        self, bundle: Bundle, inference: Inference, profile: Optional[Profile] = None
    ) -> None:
        self.bundle, self.inference, self._profile = bundle, inference, profile
        self.floors, self.aps = tuple(bundle.floors), tuple(bundle.live_aps)
        self._lock = threading.RLock()  # guards `_locator`
        self._locator: Optional[Localizer] = None  # is reused by `locate`
        self._closed = False

    def __enter__(self) -> "Site":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def backend(self) -> str:
        """The backend in use now. With `auto` it changes if an accelerator fails or is late."""
        return self.inference.networks.runtime.name

    @property
    def precision(self) -> str:
        """The precision in use now."""
        return self.inference.networks.precision

    def locate(self, rss_dbm: Optional[ByAp] = None, ranges_m: Optional[ByAp] = None) -> Fix:
        """The fix from one full scan alone. No call affects another."""
        scan = make_scan(0.0, rss_dbm, ranges_m, None, FULL)
        assert scan
        with self._lock:
            self.check_open()
            self._locator = self._locator or self.localizer()
            self._locator.start_over()
            fix = self._locator.update([scan], 0.0)
        return fix._replace(time_s=None, age_s=None, pose_time_s=None)

    def tracker(self) -> "Tracker":
        """Makes a tracker, which is independent of any other."""
        return Tracker(self)

    def localizer(self, parameters: Parameters = DEFAULTS) -> Localizer:
        """Makes a localizer, for callers that have checked `Scan`s already, such as the loop."""
        self.check_open()
        return Localizer(self.bundle, self.inference.load, self._profile, parameters)

    def close(self) -> None:
        """Frees the networks, once any that is running has finished. Trackers stop working too."""
        with self._lock:
            if not self._closed:
                self._closed, self._locator = True, None
                self.inference.__exit__()

    def check_open(self) -> None:
        if self._closed:
            raise InputError("the site is closed")


class Tracker:
    """Follows one receiver through time. Safe to share between threads."""

    def __init__(self, site: Site) -> None:
        self._site, self._localizer = site, site.localizer()
        self._lock = threading.Lock()
        self._now_s = -math.inf

    def update(
        self,
        time_s: SupportsFloat,
        rss_dbm: Optional[ByAp] = None,
        ranges_m: Optional[ByAp] = None,
        *,
        readings: Optional[Iterable[Reading]] = None,
        kind: Optional[str] = None,
        odometry: Optional[Iterable[SupportsFloat]] = None,
    ) -> Fix:
        """The fix at `time_s`, after one scan or none. A call that is refused changes nothing.

        `odometry` is the device's (x_m, y_m, yaw_rad) at `time_s`, in a frame of its own.
        """
        now_s = checked_time_s(time_s, "time_s")
        scan = make_scan(now_s, rss_dbm, ranges_m, readings, kind)
        motion = None if odometry is None else make_motion(now_s, odometry)
        with self._lock:
            self._site.check_open()
            if now_s < self._now_s - CLOCK_SLACK_S:
                raise InputError(
                    f"time_s went backwards, from {self._now_s} to {now_s}; "
                    "call reset() before using another clock"
                )
            self._now_s = max(self._now_s, now_s)
            return self._localizer.update([event for event in (motion, scan) if event], self._now_s)

    def set_pose(
        self,
        x_m: SupportsFloat,
        y_m: SupportsFloat,
        heading_rad: Optional[SupportsFloat] = None,
        floor: Union[str, int, None] = None,
        building: Union[str, int, None] = None,
        deviation_m: SupportsFloat = 1.0,
    ) -> None:
        """Starts again from a known pose, which counts only if the next readings agree with it."""
        hint = make_hint(self._site.bundle, x_m, y_m, heading_rad, floor, building, deviation_m)
        with self._lock:
            self._site.check_open()
            self._localizer.relocate(hint, self._now_s)

    def reset(self) -> None:
        """Forgets the position and the time, but keeps the device's offsets."""
        with self._lock:
            self._localizer.reset()
            self._now_s = -math.inf
