"""Tells when a survey was made. Today's date is never used, so that training is reproducible."""

import datetime
import os
from collections.abc import Sequence

from calibration.survey.model import Survey
from edge.logs.times import EPOCH_S, run_start_s


def survey_dates(survey: Survey, paths: Sequence[str]) -> dict[str, str]:
    """The first and last day in UTC, and the source of those dates."""
    runs = survey.scans["own_run"].drop_duplicates().astype(str)
    sources = {
        "scan times": survey.scans["time_s"],
        "run names": runs.map(run_start_s).astype(float),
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
