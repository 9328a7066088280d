"""A simulated yard of 40 by 30 m with an AP at each corner, and a robot that ranges in turn."""

import numpy as np

from edge.scan import RANGING, Motion, Reading, Scan

APS_M = {"sw": -3 - 3j, "se": 43 - 2j, "ne": 42 + 33j, "nw": -2 + 32j}
EDGE_M = [0, 40, 40 + 30j, 30j, 0]
INTERVAL_S, RANGE_NOISE_M = 0.25, 0.4


def path_m(corners_m, speed_m_s=2.0):
    """A place for each interval."""
    along_m = np.append(0, abs(np.diff(corners_m)).cumsum())
    return np.interp(np.arange(0, along_m[-1], speed_m_s * INTERVAL_S), along_m, corners_m) + 0j


def ranges(true_m, seed=1):
    rng, names, scans = np.random.RandomState(seed), list(APS_M), []
    for at, place_m in enumerate(true_m):
        name, time_s = names[at % len(names)], INTERVAL_S * at
        range_m = abs(place_m - APS_M[name]) + rng.normal(0.2, RANGE_NOISE_M)
        scans.append(Scan(time_s, RANGING, [Reading(time_s, name, None, range_m)]))
    return scans


def courses_rad(true_m):
    """A robot that stands keeps its last course."""
    steps_m = np.diff(true_m, prepend=2 * true_m[0] - true_m[1])
    moved = np.maximum.accumulate(np.arange(len(steps_m)) * (steps_m != 0))
    return np.angle(steps_m[moved])


def wheels(true_m, yaws_rad=None, rotation_rad=0.0):
    """Poses that are 1% long, in a frame that lies at `rotation_rad` in the yard."""
    poses_m = 1.01 * (true_m - true_m[0]) * np.exp(-1j * rotation_rad)
    yaws_rad = courses_rad(true_m) - rotation_rad if yaws_rad is None else yaws_rad
    rows = enumerate(zip(poses_m.tolist(), yaws_rad.tolist()))
    return [Motion(INTERVAL_S * at, m.real, m.imag, yaw_rad) for at, (m, yaw_rad) in rows]


def write_survey(survey, aps):
    """Twice round the edge, and nowhere else."""
    true_m = path_m(EDGE_M + EDGE_M[1:])
    rows = (
        f"{scan.time_s},{scan.readings[0].bssid},{scan.readings[0].range_m:.3f},{m.real},{m.imag}\n"
        for scan, m in zip(ranges(true_m, 0), true_m)
    )
    survey.write_text("time_s,bssid,range_m,x_m,y_m\n" + "".join(rows))
    aps.write_text("ap,x,y\n" + "".join(f"{ap},{m.real},{m.imag}\n" for ap, m in APS_M.items()))
