"""What is lost without each mechanism of the estimator, on parts held out of the surveys."""

import math
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.held_out import RANGING_TRIALS, RSSI_TRIALS, Trial
from benchmarks.store import kept
from benchmarks.tables import markdown
from edge.estimator.parameters import DEFAULTS

_NEVER = 1e3
# Each is a mechanism, the trials that can show it, and the parameters that switch it off.
MECHANISMS: list[tuple[str, tuple[Trial, ...], dict[str, Any]]] = [
    ("Nothing: another seed", RANGING_TRIALS, {"seed": 1}),
    ("The GTCN's weight", RANGING_TRIALS, {"gtcn_power": 0}),
    ("Each range's own weight", RANGING_TRIALS, {"range_map_power": 0, "gtcn_power": 1}),
    ("Levels beside ranges", RANGING_TRIALS, {"rss_power": 0}),
    ("The prior on the surveyed area", RANGING_TRIALS, {"surveyed_power": 0}),
    ("Fading from the map to geometry", RANGING_TRIALS, {"map_reach_m": _NEVER}),
    ("Proposals on a range's circle", RANGING_TRIALS, {"circle_share": 0}),
    ("Tempering of ranges", RANGING_TRIALS, {"range_discount": 0}),
    ("The error that turns with the device", RANGING_TRIALS, {"arm_deviation_m": 0, "arm_m2_m": 0}),
    ("Jitter after resampling", RANGING_TRIALS, {"jitter": 0}),
    ("Jumps, with ranges", RANGING_TRIALS, {"jumps_per_s": 0}),
    ("Learning offsets", RANGING_TRIALS, {"other_device_chance": 1e-30}),
    ("Leaving out a faulty AP", RANGING_TRIALS, {"fault_limit": _NEVER}),
    ("Suspicion from earlier places", RANGING_TRIALS, {"suspicion_gain": 0}),
    ("The test for swapped APs", RANGING_TRIALS, {"swap_cost": _NEVER}),
    ("Blur, with ranges", RANGING_TRIALS, {"range_blur_m": 0, "range_misfit_blur_m": 0}),
    (
        "Fewer checks while all fits, to save time",
        RANGING_TRIALS,
        {"rare_check_s": DEFAULTS.check_s},
    ),
    ("Nothing: another seed", RSSI_TRIALS, {"seed": 1}),
    ("The level map's weight", RSSI_TRIALS, {"map_share": 0, "map_floor_share": 0}),
    ("The level map's vote on the floor", RSSI_TRIALS, {"map_floor_share": 0}),
    ("The HeteroGNN's weight on places", RSSI_TRIALS, {"map_share": 1, "heterognn_power": 0}),
    ("The HeteroGNN's search of the site", RSSI_TRIALS, {"heterognn_searches": False}),
    ("Gathering a sparse survey's places", RSSI_TRIALS, {"averaging_m": 1e-3}),
    ("Tempering of levels", RSSI_TRIALS, {"level_discount": 0}),
    ("Jumps, with levels", RSSI_TRIALS, {"jumps_per_s": 0}),
    ("Ground that is not walkable", RSSI_TRIALS, {"blocked_cost": 0}),
    ("Wider kernels off the paths", RSSI_TRIALS, {"off_path_widening": 0}),
    ("Blur off the paths", RSSI_TRIALS, {"off_path_blur": 0}),
    ("The survey's paths", RSSI_TRIALS, {"off_path_cost_m": 0}),
    ("Headings other than the compass's", RSSI_TRIALS, {"any_heading_share": 0}),
    ("The compass's pull", RSSI_TRIALS, {"compass_correlation_m": 1e9}),
    ("Blur, with levels", RSSI_TRIALS, {"level_blur_m": 0, "level_misfit_blur": 0}),
]


def _measured(trials: tuple[Trial, ...], change: dict[str, Any]) -> pd.DataFrame:
    """A row for each name of a trial. Trials that share a name are averaged."""
    key = "-".join([trials[0].name, *(f"{name}={value:g}" for name, value in change.items())])
    rows = kept(f"mechanism-{key}", lambda: [t.run(DEFAULTS._replace(**change)) for t in trials])
    table = pd.DataFrame(rows, [trial.name for trial in trials])
    return table[["mean_m", "bad_anywhere", "ellipse_share"]].groupby(level=0).mean()


def mechanisms() -> str:
    rows = []
    for name, trials, change in MECHANISMS:
        usual, found = _measured(trials, {}), _measured(trials, change)
        rise, more_wrong = (
            found["mean_m"] / usual["mean_m"],
            found["bad_anywhere"] - usual["bad_anywhere"],
        )
        rows.append(
            [
                name,
                f"x{math.exp(np.log(rise).mean()):.2f}",
                f"x{rise.max():.2f}: {rise.idxmax()}",
                f"{100 * more_wrong.max():+.1f}: {more_wrong.idxmax()}"
                if more_wrong.max() > 0.0005
                else "",
                f"{100 * (found['ellipse_share'] - usual['ellipse_share']).mean():+.1f}",
            ]
        )
    header = ["Without", "Mean error", "At worst", "`ok` and wrong at worst, points"]
    return markdown([*header, "In the ellipse, points"], rows)
