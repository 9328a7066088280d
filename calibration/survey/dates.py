"""When a survey was made. The day of training is never used, so that bundles repeat."""

import datetime
import os
from collections.abc import Sequence

import pandas as pd

from calibration.survey.model import Survey
from edge.logs.times import EPOCH_S

_RECORDED_RUN = r"(\d{8}T\d{6})Z-[0-9a-f]{8}$"  # as `LogWriter` names them


def survey_dates(survey: Survey, paths: Sequence[str]) -> dict[str, str]:
    """Its first and last day in UTC, and what says so."""
    runs = survey.scans["own_run"].drop_duplicates().astype(str).str.extract(_RECORDED_RUN)[0]
    started = pd.to_datetime(runs, format="%Y%m%dT%H%M%S", errors="coerce")
    sources = {
        "scan times": survey.scans["time_s"],
        "run names": (started - pd.Timestamp(0)).dt.total_seconds(),
    }
    for source, times_s in sources.items():
        if times_s.between(*EPOCH_S).all():
            return _span(times_s.tolist(), source)
    return _span([os.path.getmtime(path) for path in paths], "file times")


def _span(times_s: Sequence[float], source: str) -> dict[str, str]:
    first, last = (
        datetime.datetime.fromtimestamp(pick(times_s), datetime.UTC).date().isoformat()
        for pick in (min, max)
    )
    return {"first": first, "last": last, "source": source}
