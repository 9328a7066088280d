"""What devices and their users do to a labelled test. All of it is simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibration.survey.model import Survey
from edge.features.rolling import STEP_S
from edge.scan import RANGE, RSS
from edge.site import Floor

_THROTTLED_S = 30.0
_ODOMETRY_S, _TOO_LONG, _WANDER_RAD_PER_ROOT_M = 0.1, 1.02, 0.02


def shifted(survey: Survey, range_m: float, rss_db: float, ap: int | None = None) -> Survey:
    readings = survey.readings.copy()
    rows = slice(None) if ap is None else readings["ap"] == ap
    readings.loc[rows, [RANGE, RSS]] += [range_m, rss_db]
    return replace(survey, readings=readings)


def spiked(survey: Survey) -> Survey:
    rng, ranges_m = np.random.default_rng(0), survey.readings[RANGE]
    spikes_m = rng.uniform(0, 30_000, len(ranges_m))
    ranges_m = ranges_m.mask(ranges_m.notna() & (rng.random(len(ranges_m)) < 0.02), spikes_m)
    return replace(survey, readings=survey.readings.assign(range_m=ranges_m))


def renamed(test: Survey, names: np.ndarray) -> Survey:
    return replace(test, readings=test.readings.assign(ap=names[test.readings["ap"]]))


def swapped(test: Survey, one: int, other: int) -> Survey:
    names = np.arange(len(test.aps))
    names[[one, other]] = other, one
    return renamed(test, names)


def hearing(test: Survey, keep: pd.Series) -> Survey:
    """Keeps only the marked readings."""
    return replace(test, readings=test.readings[keep].reset_index(drop=True))


def loudest(test: Survey, count: int = 30) -> Survey:
    """Keeps the loudest readings of each scan, as a radio with a short list does."""
    return hearing(test, test.readings.groupby("scan")[RSS].rank("first", ascending=False) <= count)


def throttled(test: Survey) -> Survey:
    """Each walk's first scan, then one in every 30 s."""
    keep = np.zeros(len(test.scans), bool)
    due_s: dict[int, float] = {}
    for at, (walk, time_s) in enumerate(test.scans[["sequence", "time_s"]].to_numpy().tolist()):
        if time_s >= due_s.get(walk, -np.inf):
            keep[at], due_s[walk] = True, time_s + _THROTTLED_S
    return replace(test.select(keep), waypoints=test.waypoints, motion=test.motion)


def with_turned_steps(test: Survey, factor: complex) -> Survey:
    """Each step times `factor`: -1 for a phone held backwards, 1j sideways, and 0 on a cart."""
    place_m = factor * (test.motion["x_m"] + 1j * test.motion["y_m"]).to_numpy(complex)
    yaw_rad = test.motion["yaw_rad"] + np.angle(factor)
    return replace(
        test, motion=test.motion.assign(x_m=place_m.real, y_m=place_m.imag, yaw_rad=yaw_rad)
    )


def carried_about(test: Survey) -> Survey:
    """Joins the places into one run, in which the receiver jumps from each to the next."""
    time_s = STEP_S * np.arange(len(test.scans))
    readings = test.readings.assign(time_s=time_s[test.readings["scan"]])
    return replace(test, scans=test.scans.assign(time_s=time_s, sequence=0), readings=readings)


def with_wheels(test: Survey) -> Survey:
    """Odometry from the true path: in its own frame, a little long, with a heading that wanders."""
    rng, tables = np.random.default_rng(0), []
    for sequence, scans in test.scans.groupby("sequence"):
        times_s = np.arange(scans["time_s"].min(), scans["time_s"].max(), _ODOMETRY_S)
        true_m = np.interp(times_s, scans["time_s"], scans["x_m"] + 1j * scans["y_m"])
        steps_m = np.diff(true_m, prepend=true_m[0])
        turns_rad = rng.normal(0, _WANDER_RAD_PER_ROOT_M * np.sqrt(abs(steps_m)))
        steps_m *= _TOO_LONG * np.exp(1j * (rng.uniform(0, 2 * np.pi) + turns_rad.cumsum()))
        poses = {
            "x_m": steps_m.real.cumsum(),
            "y_m": steps_m.imag.cumsum(),
            "yaw_rad": np.angle(steps_m),
        }
        tables.append(pd.DataFrame({"sequence": sequence, "time_s": times_s, **poses, "frame": ""}))
    return replace(test, motion=pd.concat(tables, ignore_index=True))


def unlabelled(survey: Survey) -> Survey:
    """Removes the labels, to give the log that a device would have recorded."""
    scans, readings = (t.assign(x_m=np.nan, y_m=np.nan) for t in (survey.scans, survey.readings))
    floors = (Floor(None, None),)
    return replace(survey, floors=floors, scans=scans.assign(floor=0), readings=readings)
