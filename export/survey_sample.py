"""Keeps survey sequences in the bundle, and records what the networks are fed on them."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from calibration.evaluation.scores import follow
from calibration.survey.model import Survey, scan_places
from edge.bundle.archive import FP32, Bundle
from edge.bundle.survey_sample import READING_COLUMNS, READINGS, SCAN_COLUMNS, SCANS, read_sample
from edge.estimator.localizer import Localizer
from edge.features.rolling import MAX_GAP_S
from edge.inference.backend import Backend, NetworkLoader
from edge.inference.onnx_backend import OnnxBackend
from edge.scan import KINDS, RANGE, Scan

_MAX_SCANS, _MAX_READINGS = 4000, 60_000
# Long enough to fill a GTCN's state. The HeteroGNN has none, and gains from more places instead.
_RANGED_PIECE_S, _RSS_PIECE_SCANS = 8.0, 3
_SCANS_PER_INPUT = 4

Tensors = dict[str, np.ndarray]
Change = Callable[[Scan], Scan]


def sample_arrays(survey: Survey) -> dict[str, np.ndarray]:
    """Pieces of the survey, from every floor in turn, until the budget is spent."""
    scans = survey.scans
    run = ((scans["time_s"].diff() > MAX_GAP_S) | (scans["sequence"].diff() != 0)).cumsum()
    by_run = scans.groupby(run)["time_s"]
    if survey.has(RANGE):
        part = (scans["time_s"] - by_run.transform("first")) // _RANGED_PIECE_S
    else:
        part = by_run.cumcount() // _RSS_PIECE_SCANS
    table = pd.DataFrame({"piece": scans.groupby([run, part, "floor"]).ngroup()})
    table = table.assign(floor=scans["floor"], place=scan_places(survey))
    table["readings"] = np.bincount(survey.readings["scan"], minlength=len(scans))
    pieces = table.groupby("piece").agg(
        floor=("floor", "first"),
        place=("place", "first"),
        scans=("floor", "size"),
        readings=("readings", "sum"),
    )
    pieces = pieces[pieces["readings"] > 0].sample(frac=1, random_state=0)
    pieces["visit"] = pieces.groupby("place").cumcount()
    pieces["turn"] = pieces.groupby(["visit", "floor"]).cumcount()
    spent = (
        pieces.sort_values(["visit", "turn"])[["scans", "readings"]].cumsum().shift(fill_value=0)
    )
    chosen = spent.index[(spent["scans"] < _MAX_SCANS) & (spent["readings"] < _MAX_READINGS)]

    keep = table["piece"].isin(chosen).to_numpy()
    kept = survey.select(keep)
    sequence = np.cumsum(np.diff(table["piece"][keep], prepend=-1) != 0) - 1
    time_s = kept.scans["time_s"] - kept.scans.groupby(sequence)["time_s"].transform("first")
    return survey_arrays(replace(kept, scans=kept.scans.assign(sequence=sequence, time_s=time_s)))


def survey_arrays(sample: Survey) -> dict[str, np.ndarray]:
    rows = sample.scans.assign(kind=sample.scans["kind"].map(KINDS.index))
    return {
        SCANS: rows[list(SCAN_COLUMNS)].to_numpy(float),
        READINGS: sample.readings[list(READING_COLUMNS)].to_numpy(np.float32),
    }


def unchanged(scan: Scan) -> Scan:
    return scan


def without_ranges(scan: Scan) -> Scan:
    return scan._replace(readings=[reading._replace(range_m=None) for reading in scan.readings])


def _replay(
    bundle: Bundle, load: NetworkLoader, sequences: Iterable[list[Scan]], change: Change
) -> None:
    follow(Localizer(bundle, load), (map(change, scans) for scans in sequences))


class _InputSampler(OnnxBackend):
    """Keeps an even spread of its inputs, in bounded memory."""

    def __init__(self, graph: bytes, most: int) -> None:
        super().__init__(graph)
        self.fed: list[Tensors] = []
        self._most, self._runs, self._stride = most, 0, 1

    def run(self) -> None:
        if self._runs % self._stride == 0:
            self.fed.append({name: values.copy() for name, values in self.inputs.items()})
            if len(self.fed) == 2 * self._most:
                self.fed, self._stride = self.fed[::2], 2 * self._stride
        self._runs += 1
        super().run()


def recorded_inputs(bundle: Bundle, most: int) -> dict[str, list[Tensors]]:
    """Each network's inputs, state included: as surveyed, without ranges, and with APs lost."""
    sample = read_sample(bundle).thinned(_SCANS_PER_INPUT * most * len(bundle.networks))
    recorders = {name: _InputSampler(bundle.graph(name, FP32), most) for name in bundle.networks}
    load: Callable[[str], Backend] = recorders.__getitem__
    for change in unchanged, without_ranges:
        _replay(bundle, load, sample.sequences, change)
    rng = np.random.default_rng(0)
    thinned = []
    for sequence in sample.sequences[::2]:
        alive = {ap.name for ap in bundle.aps if rng.random() < 0.7}
        thinned.append(
            [s._replace(readings=[r for r in s.readings if r.bssid in alive]) for s in sequence]
        )
    _replay(bundle, load, thinned, unchanged)
    # A network that the sample never reaches, after a very short training, still needs a case.
    return {name: recorder.fed or [recorder.inputs] for name, recorder in recorders.items()}
