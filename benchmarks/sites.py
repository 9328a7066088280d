"""The public data sets, and bundles trained on them with default settings."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.store import FOLDER, kept
from benchmarks.training_cost import train_cost
from calibration.simulated_office import DemoSite, write_labelled_log
from calibration.survey.ap_file import ApFile, read_ap_file
from calibration.survey.model import XY, Survey
from calibration.survey.read import read_survey
from edge.bundle.archive import Bundle, load_bundle
from edge.site import Floor

DATA = Path(os.environ.get("WIFILOC_DATA", "data"))
NEAR_M, FAR_M = 3.0, 10.0  # from a survey's walks
RANGING_WRONG_M, RSSI_WRONG_M = 3.0, 10.0
_UJI_UNIT_M = 0.77
_UJI_WRONG_UNITS = round(RSSI_WRONG_M / _UJI_UNIT_M)


@dataclass(frozen=True)
class DataSet:
    """One site's survey and test files, and how it is trained and scored."""

    name: str
    survey_files: tuple[Path, ...]
    test_files: tuple[Path, ...]
    aps_file: Path | None = None
    scale_m: float = 1.0
    wrong_m: float = RSSI_WRONG_M  # a fix further off is wrong; in the site's own units
    plans_file: Path | None = None
    ok_within_m: float | None = None  # where the site's unit is not the metre
    unit_m: float = 1.0  # of its errors

    @functools.cached_property
    def survey(self) -> Survey:
        return read_survey(self.survey_files, self.scale_m)

    @functools.cached_property
    def test(self) -> Survey:
        return read_survey(
            self.test_files, self.scale_m, frame=self.survey.georeference, keep_unplaced=True
        )

    @property
    def ap_file(self) -> ApFile:
        return read_ap_file(self.aps_file, self.survey, self.scale_m) if self.aps_file else ApFile()

    def scored(self, truths: pd.DataFrame) -> np.ndarray:
        """Which truths count: all of them, or if they are waypoints, those near a survey walk."""
        if self.test.waypoints.empty:
            return np.ones(len(truths), bool)
        return distance_from_walks_m(self.survey, truths, self.test.floors) <= NEAR_M

    def bundle_path(self, seed: int = 0) -> Path:
        """The bundle is trained when it is first asked for."""
        self.training_cost(seed)
        return self._path(seed)

    def _path(self, seed: int) -> Path:
        return FOLDER / f"{self.name}-{seed}.wifiloc"

    def training_cost(self, seed: int = 0) -> dict[str, float]:
        options = ["--scale", self.scale_m, "--seed", seed, "-o", self._path(seed)]
        options += ["--aps", self.aps_file] if self.aps_file else []
        options += ["--plans", self.plans_file] if self.plans_file else []
        options += ["--ok-within-m", self.ok_within_m] if self.ok_within_m else []
        return kept(f"train-{self.name}-{seed}", lambda: train_cost(*self.survey_files, *options))

    def bundle(self, seed: int = 0) -> Bundle:
        return load_bundle(str(self.bundle_path(seed)))


def _room(name: str, suffix: str = ".csv") -> DataSet:
    train_file, test_file = (
        DATA / f"rtt-rooms/{name}_{part}{suffix}" for part in ("train", "test")
    )
    aps_file = DATA / f"rtt-rooms/{name}_aps.csv"
    return DataSet(name, (train_file,), (test_file,), aps_file, 0.6, RANGING_WRONG_M)


ROOMS = (_room("lecture_theatre"), _room("office"), _room("corridor"))
RTT_SITES = (*ROOMS, _room("building_quarter", ".csv.gz"))
WALKS = DataSet(
    "office-walks",
    tuple(DATA / f"office-walks/survey_{run}.csv" for run in (1, 2, 3)),
    (DATA / "office-walks/test.csv",),
    DATA / "office-walks/aps.csv",
    wrong_m=RANGING_WRONG_M,
)
PLAZA = DataSet(
    "plaza",
    (DATA / "plaza/survey.csv",),
    (DATA / "plaza/test.csv",),
    DATA / "plaza/aps.csv",
    wrong_m=RANGING_WRONG_M,
)
UJI = DataSet(
    "UJIIndoorLoc",
    (DATA / "ujiindoorloc/trainingData.csv.gz",),
    (DATA / "ujiindoorloc/validationData.csv.gz",),
    wrong_m=_UJI_WRONG_UNITS,
    ok_within_m=_UJI_WRONG_UNITS,
    unit_m=_UJI_UNIT_M,
)
CETC = DataSet(
    "CETC331", (DATA / "cetc331/Training_CETC331.csv",), (DATA / "cetc331/Testing_CETC331.csv",)
)
MALL = DataSet(
    "mall",
    tuple(sorted(DATA.glob("mall/survey/*.gz"))),
    tuple(sorted(DATA.glob("mall/test/*.gz"))),
    plans_file=DATA / "mall/plans.json",
)
LIBRARY = DataSet(
    "library", (DATA / "library/survey_01.csv.gz",), (DATA / "library/test_01.csv.gz",)
)
RANGING_SITES, RSSI_SITES = (*RTT_SITES, WALKS, PLAZA), (UJI, CETC, MALL, LIBRARY)
SITES = (*RANGING_SITES, *RSSI_SITES)


def simulated_office() -> DataSet:
    log = FOLDER / "simulated-office.csv"
    if not log.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write_labelled_log(log.with_suffix(".part"), DemoSite().survey())
        log.with_suffix(".part").replace(log)
    return DataSet("simulated-office", (log,), (), wrong_m=RANGING_WRONG_M)


def truths_of(test: Survey) -> pd.DataFrame:
    """The truths that `fixes_and_truths` gives, each with the number of its latest `scan`."""
    scans = test.scans.assign(scan=np.arange(len(test.scans)))
    if test.waypoints.empty:
        return scans
    marks, scans = (
        table.sort_values("time_s", kind="stable")
        for table in (test.waypoints, scans[["sequence", "time_s", "scan"]])
    )
    marks = pd.merge_asof(marks, scans, on="time_s", by="sequence").dropna()
    return marks.astype({"scan": int}).sort_values("sequence", kind="stable", ignore_index=True)


def distance_from_walks_m(
    survey: Survey, truths: pd.DataFrame, floors: Sequence[Floor]
) -> np.ndarray:
    """Each truth's distance to the nearest leg of a survey walk on its floor.

    The truths number their floors by `floors`.
    """
    marks = survey.waypoints
    joined = (marks[["sequence", "floor"]].diff() == 0).all(axis=1).to_numpy()
    ends_m = marks[XY].to_numpy(float)
    starts_m = np.where(joined[:, None], np.roll(ends_m, 1, axis=0), ends_m)
    distances_m = np.full(len(truths), np.inf)
    for index, floor in enumerate(survey.floors):
        own = (marks["floor"] == index).to_numpy()
        here = np.array([floors[at] == floor for at in truths["floor"]])
        legs_m = (ends_m - starts_m)[own]
        to_m = truths[XY].to_numpy(float)[here, None] - starts_m[own]  # [truth, leg, 2]
        share = (to_m * legs_m).sum(axis=2) / np.maximum((legs_m**2).sum(axis=1), 1e-12)
        apart_m = np.linalg.norm(to_m - share.clip(0, 1)[..., None] * legs_m, axis=2)
        distances_m[here] = apart_m.min(axis=1, initial=np.inf)
    return distances_m
