"""Fits the estimator's parameters on parts held out of the public surveys, and prints them.

python -m benchmarks.fit ranging|rssi [NAME...]

It is one pass of a coordinate search from the present values, which are then edited by hand in
edge/estimator/parameters.py. Each group takes about a quarter of an hour on one core.
"""

import math
import statistics
import sys
from collections.abc import Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.held_out import RANGING_TRIALS, RSSI_TRIALS, Trial
from edge.estimator.parameters import DEFAULTS, Parameters

_FACTOR = 1.6
_BAD_WEIGHT, _ELLIPSE_WEIGHT, _ELLIPSE_SHARE = 3.0, 1.0, 0.9
_NOISE_SEEDS = 4
_SHARES = (
    "any_heading_share",
    "map_share",
    "map_floor_share",
    "range_discount",
    "level_discount",
    "residual_gain",
    "jitter",
)

GROUPS = {
    "ranging": (
        RANGING_TRIALS,
        "range_power range_discount gtcn_power surveyed_power rss_power range_bound map_reach_m "
        "wheel_m2_m wheel_rad2_m wheel_scale_deviation wheel_changes_per_s unaided_changes_per_s "
        "jitter range_jump_cost check_power range_blur_m range_misfit_blur_m range_surprise_limit "
        "residual_gain fault_limit suspicion_gain swap_cost other_device_chance offset_bound "
        "range_correlation_m wander_m2_s check_bound circle_share arm_deviation_m arm_m2_m",
    ),
    "rssi": (
        RSSI_TRIALS,
        "level_power kernel_by_bandwidth kernel_by_spacing map_share map_power heterognn_power "
        "map_floor_share "
        "step_m2_m step_rad2_m step_scale_deviation compass_deviation_rad step_changes_per_s "
        "blocked_cost off_path_cost_m level_discount level_bound level_jump_cost jumps_per_s "
        "level_blur_m level_misfit_blur half_blur_fit speed_m_s speed_memory_s wander_by_speed_s "
        "assumed_speed_m_s level_correlation_m cell_power compass_correlation_m "
        "averaging_m kernel_by_error on_path_m off_path_widening widening_power",
    ),
}


def cost(trials: Sequence[Trial], parameters: Parameters) -> float:
    """A change of 0.01 is worth about 1% of every error."""
    total = 0.0
    for trial in trials:
        found = trial.run(parameters)
        missed = max(_ELLIPSE_SHARE - found["ellipse_share"], 0)
        total += trial.error_weight * (math.log(found["mean_m"]) + _ELLIPSE_WEIGHT * missed)
        total += _BAD_WEIGHT * found["bad_anywhere"] + trial.alarm_weight * (
            found["alarm_share"] or 0
        )
    return total / len(trials)


def _changed(parameters: Parameters, name: str, factor: float) -> Parameters:
    """A share is changed through its odds."""
    value = getattr(parameters, name)
    value = value * factor / (1 + value * (factor - 1) if name in _SHARES else 1)
    change: dict[str, Any] = {name: float(f"{value:.2g}")}
    return parameters._replace(**change)


def fit(trials: Sequence[Trial], names: Sequence[str]) -> Parameters:
    """A step is taken only if it gains more than another seed of the filter would."""
    costs = [cost(trials, DEFAULTS._replace(seed=seed)) for seed in range(_NOISE_SEEDS)]
    best, least, noise = DEFAULTS, statistics.mean(costs), statistics.stdev(costs)
    print(f"cost {least:.4f}, which varies by {noise:.4f} between seeds", flush=True)
    for name in names:
        for factor in _FACTOR, 1 / _FACTOR:
            before = best
            while True:
                tried = _changed(best, name, factor)
                found = cost(trials, tried)
                print(f"{name} {getattr(tried, name):g}: {found - least:+.4f}", flush=True)
                if found >= least - noise:
                    break
                # The lucky part of a gain would otherwise block every later step.
                best, least = tried, (found + cost(trials, tried._replace(seed=1))) / 2
            if best != before:
                break
    return best


def main(group: str = "", *names: str) -> None:
    if group not in GROUPS or not set(names) <= set(Parameters._fields):
        raise SystemExit(__doc__)
    trials, usual = GROUPS[group]
    with threadpool_limits(1):
        best = fit(trials, names or usual.split())
    for name, old, new in zip(Parameters._fields, DEFAULTS, best, strict=True):
        if new != old:
            print(f"{name} = {new:g}  # was {old:g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
