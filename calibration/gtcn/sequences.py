"""Draws the GTCN's training sequences: simulated from the radio map or real, then damaged."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from calibration.radio_map.area import SurveyedArea
from calibration.radio_map.fit import NOISE_STEPS, RadioMap
from calibration.radio_map.steps import Steps
from edge.features.rolling import MAX_GAP_S, MIN_STEP_S, STEP_S
from edge.scan import RANGE

# Each share is of the sequences that are drawn.
_REAL_SHARE = 0.15
_STANDING_SHARE = 0.5
_MAX_SPEED_M_S = 2.0
_TURN_RAD_PER_ROOT_S = 0.5
_JUMP_CHANCE = 0.003  # per step: a lift, a kidnapped robot, a log with a piece cut out
_SLOW_RADIO_SHARE = 0.15
_DEAD_AP_SHARE = 0.25
_SPARSE_SHARE = 0.1
_SPIKY_SHARE = 0.15
_NO_RSS_SHARE = 0.08


@dataclass(frozen=True)
class TrainingSequences:
    """Readings over time, with the true position at each step."""

    values: np.ndarray  # [sequence, step, quantity, AP], metres and dBm, NaN where missing
    time_s: np.ndarray  # [sequence, step]
    xy_m: np.ndarray  # [sequence, step, 2], NaN past the end of a short real sequence


def simulate_sequences(
    radio_map: RadioMap, count: int, length: int, rng: np.random.Generator
) -> TrainingSequences:
    time_s = _draw_times_s(count, length, rng)
    cells = _draw_walks(radio_map.area, time_s, rng)
    values = _draw_readings(radio_map, cells, rng)
    return TrainingSequences(values, time_s, radio_map.area.xy_m[cells])


def draw_sequences(
    radio_map: RadioMap, real: Steps, count: int, length: int, rng: np.random.Generator
) -> TrainingSequences:
    """Simulates sequences, replaces some with pieces of the survey, and damages them all."""
    drawn = simulate_sequences(radio_map, count, length, rng)
    rows = np.flatnonzero(rng.random(count) < _REAL_SHARE)
    wanted = rng.integers(len(real.values), size=(len(rows), 1)) + np.arange(length)
    index = np.minimum(wanted, len(real.values) - 1)
    inside = (wanted == index) & (real.stretch[index] == real.stretch[index[:, :1]])
    drawn.values[rows] = real.values[index]
    gaps_s = np.where(inside, np.diff(real.time_s, prepend=0)[index], STEP_S)
    gaps_s[:, 0] = 0
    drawn.time_s[rows] = gaps_s.cumsum(axis=1)
    drawn.xy_m[rows] = np.where(inside[..., None], real.xy_m[index], np.nan)

    _damage(drawn.values, real, rng)
    return drawn


def _log_uniform(
    low: float, high: float, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), shape))


def _draw_times_s(count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    slow = rng.random((count, 1)) < _SLOW_RADIO_SHARE
    usual_s = np.where(slow, _log_uniform(STEP_S, MAX_GAP_S / 2, (count, 1), rng), STEP_S)
    jitter = rng.choice([0.0, 0.1, 0.4], (count, 1), p=[0.6, 0.2, 0.2])
    gaps_s = usual_s * np.exp(jitter * rng.standard_normal((count, length)))
    stalls = rng.random((count, length)) < 0.05 * jitter
    gaps_s[stalls] = _log_uniform(1.0, MAX_GAP_S, (stalls.sum(),), rng)
    return gaps_s.clip(MIN_STEP_S, MAX_GAP_S).cumsum(axis=1)


def _draw_walks(area: SurveyedArea, time_s: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the cell at each step, of receivers that stand, walk, stop and turn at walls."""
    count, length = time_s.shape
    chance = area.weight / area.weight.sum()
    cells = np.empty((count, length), int)
    cells[:, 0] = rng.choice(len(chance), count, p=chance)
    xy_m = area.xy_m[cells[:, 0]]
    walks = rng.random(count) >= _STANDING_SHARE
    speed_m_s = walks * _MAX_SPEED_M_S * rng.random(count) ** 1.5
    moving = rng.random(count) < 0.85
    heading_rad = rng.uniform(0, 2 * np.pi, count)
    everyone = np.arange(count)
    for step in range(1, length):
        gap_s = time_s[:, step] - time_s[:, step - 1]
        moving ^= rng.random(count) < gap_s * np.where(moving, 0.04, 0.25)
        heading_rad += _TURN_RAD_PER_ROOT_S * np.sqrt(gap_s) * rng.standard_normal(count)
        # Go straight on if that stays in the area, or else take the smallest turn that does.
        turns_rad = rng.choice([-1, 1], (count, 1)) * [0, 0.5, -0.5, 1.1, -1.1, 1.8, -1.8, np.pi]
        angles_rad = heading_rad[:, None] + turns_rad
        strides_m = (moving * speed_m_s * gap_s)[:, None, None]
        tries_m = xy_m[:, None] + strides_m * np.stack([np.cos(angles_rad), np.sin(angles_rad)], -1)
        tried = area.cell_at(tries_m)
        needed = np.minimum(area.weight[cells[:, step - 1]], 0.5)[:, None]
        allowed = (tried >= 0) & (area.weight[tried] >= needed)
        choice, free = allowed.argmax(axis=1), allowed.any(axis=1)
        heading_rad = angles_rad[everyone, choice]
        xy_m = np.where(free[:, None], tries_m[everyone, choice], xy_m)
        jumps = np.flatnonzero(rng.random(count) < _JUMP_CHANCE)
        xy_m[jumps] = area.xy_m[rng.choice(len(chance), len(jumps), p=chance)]
        cells[:, step] = area.cell_at(xy_m)
    return cells


def _draw_readings(radio_map: RadioMap, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns [sequence, step, quantity, AP]: the map's mean, plus place error and scan noise."""
    count, length = cells.shape
    quantities, aps = radio_map.mean.shape[1:]
    xy_m = radio_map.area.xy_m[cells]
    moves_m = np.linalg.norm(np.diff(xy_m, axis=1), axis=2)
    # A standard normal deviate follows each walk, and decorrelates with the distance moved.
    kept = np.exp(-moves_m / radio_map.error_length_m)[..., None, None]
    deviate = rng.standard_normal((count, length, quantities, aps), np.float32)
    for step in range(1, length):
        keep = kept[:, step - 1]
        deviate[:, step] = keep * deviate[:, step - 1] + np.sqrt(1 - keep**2) * deviate[:, step]

    error = np.empty_like(deviate)
    per_channel = (count, 1, aps)
    for index, errors in enumerate(radio_map.errors):
        # The deviate picks one of the survey's own errors by rank, since those are skewed.
        last = len(errors.of_place) - 1
        of_place = errors.of_place[np.rint(last * ndtr(deviate[:, :, index])).astype(int)]
        # Noise comes from a place with a similar error, since biased places are also noisy.
        similar = 0.95 * deviate[:, :, index] + 0.3 * rng.standard_normal(per_channel)
        column = rng.integers(NOISE_STEPS, size=per_channel) + np.arange(length)[:, None]
        of_scan = errors.of_scan[np.rint(last * ndtr(similar)).astype(int), column % NOISE_STEPS]
        blur = 0.2 * rng.standard_normal(per_channel)
        error[:, :, index] = of_place + blur + of_scan * rng.lognormal(0, 0.2, per_channel)
    values = radio_map.mean[cells] + radio_map.deviation[cells] * error

    # Each AP is heard as often as at some place nearby.
    shift_m = 1.5 * radio_map.area.spacing_m * rng.standard_normal((*per_channel, 2))
    nearby = radio_map.area.cell_at(xy_m[:, :, None] + shift_m)
    places = radio_map.nearest_place[np.where(nearby >= 0, nearby, cells[..., None])]
    share = radio_map.heard_share[places, :, np.arange(aps)].swapaxes(2, 3)
    values[rng.random((count, length, 1, aps)) >= share] = np.nan
    return values


def _damage(values: np.ndarray, real: Steps, rng: np.random.Generator) -> None:
    """Adds, in place, faults that a survey lacks: dead APs, sparse ranges, spikes and no RSS."""
    count, length, _, aps = values.shape

    def some(share: float) -> np.ndarray:
        return rng.random((count, 1, 1)) < share

    dead = np.arange(aps) == rng.integers(aps, size=(count, 1, 1))
    dead |= some(0.3) & (rng.random((count, 1, aps)) < 0.25)
    change = np.where(some(0.2), rng.integers(length, size=(count, 1, 1)), length)
    # An AP is dead up to step `change`, or in a few sequences from that step on.
    lost = some(_DEAD_AP_SHARE) & dead & ((np.arange(length)[:, None] < change) ^ some(0.1))
    lost |= some(_SPARSE_SHARE) & (rng.random((count, length, aps)) < rng.random((count, 1, 1)))
    if RANGE in real.quantities:
        spikes = some(_SPIKY_SHARE) & (rng.random((count, length, aps)) < 0.02)
        ranges_m = values[:, :, 0]
        spikes &= ~np.isnan(ranges_m)
        ranges_m[spikes] = rng.uniform(-3, 1.5 * np.nanmax(real.values[:, 0]), spikes.sum())
        values[some(_NO_RSS_SHARE).ravel(), :, 1:] = np.nan
    values[np.broadcast_to(lost[:, :, None], values.shape)] = np.nan
