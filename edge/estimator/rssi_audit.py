"""Asks whether a scan's levels fit the survey places that it most resembles.

The HeteroGNN reads a pattern and always finds some floor and place for it. The levels tell a moved
AP, another floor or another site from the real thing.
"""

from typing import NamedTuple, Optional, Sequence

import numpy as np

from edge.bundle.fingerprint_map import PlaceMap
from edge.fix import DEVICE_OFFSET, ELSEWHERE, FAULTY_AP, Reason
from edge.site import AccessPoint

_CANDIDATES = 12
_UNHEARD_DBM = -88.0  # what an AP that a place never heard may still read there
_DEVICE_DB = 6.0
MIN_APS_TO_ACCUSE = 4
NO_PLACE = Reason(
    ELSEWHERE, "the readings fit no surveyed place; is the receiver outside the area?"
)


class Misfit(NamedTuple):
    """In dB, at the place that fits best."""

    scatter_db: float  # of the readings about the place's, less their common offset
    faintness_db: float  # how much fainter they are in common
    excess_db: float  # of the reading that is most too loud
    loudest: int  # that reading's index
    place: int


def misfit(
    places: PlaceMap, aps: np.ndarray, rss_dbm: np.ndarray, unlikeness: np.ndarray
) -> Misfit:
    count = min(_CANDIDATES, int(np.isfinite(unlikeness).sum()))
    column = np.full(len(unlikeness), -1)
    candidates = np.argpartition(unlikeness, count - 1)[:count]
    column[candidates] = np.arange(count)
    row, entries = places.entries(aps)
    columns = column[places.places[entries]]
    near = columns >= 0
    known, expected_dbm = np.zeros((2, len(aps), count))
    known[row[near], columns[near]] = 1
    expected_dbm[row[near], columns[near]] = places.rss_dbm[entries[near]]

    # Loud APs measure the offset; a faint one is only heard when it fades up.
    trust = known * np.clip((expected_dbm - _UNHEARD_DBM) / 15, 0.02, 1)
    errors_db = rss_dbm[:, None] - expected_dbm
    offset_db = (trust * errors_db).sum(axis=0) / (trust.sum(axis=0) + 0.05)
    surprise_db = np.maximum(rss_dbm[:, None] - np.maximum(offset_db, 0) - _UNHEARD_DBM, 0)
    errors_db = np.where(known, errors_db - offset_db, surprise_db)
    squares = (errors_db**2).sum(axis=0)
    best = int((squares / 25 + (offset_db / _DEVICE_DB) ** 2).argmin())
    loudest = int(errors_db[:, best].argmax())
    scatter_db = float(np.sqrt(squares[best] / max(len(aps) - 1, 1)))
    excess_db = float(errors_db[loudest, best])
    return Misfit(scatter_db, float(-offset_db[best]), excess_db, loudest, int(candidates[best]))


def accused(found: Misfit, places: PlaceMap, units: np.ndarray) -> bool:
    return found.excess_db > places.limits_db[2] and len(set(units.tolist())) >= MIN_APS_TO_ACCUSE


def measures_offset(found: Misfit, places: PlaceMap, units: np.ndarray) -> bool:
    """True if the scan has its place's pattern, however loud it is."""
    fits = found.scatter_db <= places.limits_db[0] and found.excess_db <= places.limits_db[2]
    return bool(fits) and len(set(units.tolist())) >= MIN_APS_TO_ACCUSE


def doubt(found: Misfit, places: PlaceMap) -> Optional[Reason]:
    if found.faintness_db > places.limits_db[1]:
        return Reason(
            DEVICE_OFFSET,
            f"signals are {found.faintness_db:.0f} dB fainter than in the survey: the device's "
            "offset is not learned yet, or the receiver is on another floor or outside the area",
        )
    if found.scatter_db > places.limits_db[0]:
        return NO_PLACE
    return None


def left_out(aps: Sequence[AccessPoint], unit: int) -> Reason:
    text = f"{aps[unit].name} does not fit the survey and is left out; was it moved or replaced?"
    return Reason(FAULTY_AP, text)
