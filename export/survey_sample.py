"""Chooses the short sequences of survey scans that a bundle keeps."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibration.survey.model import Survey, scan_places
from edge.bundle.survey_sample import READING_COLUMNS, READINGS, SCAN_COLUMNS, SCANS, Sample
from edge.features.rolling import MAX_GAP_S
from edge.scan import KINDS, RANGE, Scan

_MAX_SCANS, _MAX_READINGS = 4000, 60_000
# A piece with ranges is long enough to fill a GTCN's state. The HeteroGNN has no state, so pieces
# without ranges are short, and cover more places.
_RANGED_PIECE_S, _RSS_PIECE_SCANS = 8.0, 3


def sample_arrays(survey: Survey) -> dict[str, np.ndarray]:
    """Returns the sample as a bundle's arrays. Each piece becomes a sequence from time 0."""
    piece = _cut_into_pieces(survey)
    keep = piece.isin(_choose_pieces(survey, piece)).to_numpy()
    kept = survey.select(keep)
    sequence = np.cumsum(np.diff(piece[keep], prepend=-1) != 0) - 1
    time_s = kept.scans["time_s"] - kept.scans.groupby(sequence)["time_s"].transform("first")
    return survey_arrays(replace(kept, scans=kept.scans.assign(sequence=sequence, time_s=time_s)))


def _cut_into_pieces(survey: Survey) -> pd.Series:
    """Numbers each scan's piece. A piece has no gap in time, and stays on one floor."""
    scans = survey.scans
    run = ((scans["time_s"].diff() > MAX_GAP_S) | (scans["sequence"].diff() != 0)).cumsum()
    by_run = scans.groupby(run)["time_s"]
    if survey.has(RANGE):
        part = (scans["time_s"] - by_run.transform("first")) // _RANGED_PIECE_S
    else:
        part = by_run.cumcount() // _RSS_PIECE_SCANS
    return scans.groupby([run, part, "floor"]).ngroup()


def _choose_pieces(survey: Survey, piece: pd.Series) -> pd.Index:
    """Takes pieces from each floor in turn, and new places first, until a size limit is reached."""
    table = pd.DataFrame({"piece": piece, "floor": survey.scans["floor"]})
    table["place"] = scan_places(survey)
    table["readings"] = np.bincount(survey.readings["scan"], minlength=len(table))
    pieces = table.groupby("piece").agg(
        floor=("floor", "first"),
        place=("place", "first"),
        scans=("floor", "size"),
        readings=("readings", "sum"),
    )
    pieces = pieces[pieces["readings"] > 0].sample(frac=1, random_state=0)
    pieces["visit"] = pieces.groupby("place").cumcount()
    pieces["turn"] = pieces.groupby(["visit", "floor"]).cumcount()
    ordered = pieces.sort_values(["visit", "turn"])
    before = ordered[["scans", "readings"]].cumsum().shift(fill_value=0)
    return before.index[(before["scans"] < _MAX_SCANS) & (before["readings"] < _MAX_READINGS)]


def survey_arrays(sample: Survey) -> dict[str, np.ndarray]:
    rows = sample.scans.assign(kind=sample.scans["kind"].map(KINDS.index))
    return {
        SCANS: rows[list(SCAN_COLUMNS)].to_numpy(float),
        READINGS: sample.readings[list(READING_COLUMNS)].to_numpy(np.float32),
    }


def without_ranges(sample: Sample) -> Sample:
    def levels_only(scan: Scan) -> Scan:
        return scan._replace(readings=[reading._replace(range_m=None) for reading in scan.readings])

    return sample._replace(sequences=[list(map(levels_only, scans)) for scans in sample.sequences])
