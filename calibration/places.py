"""Groups a survey's scans by the spot where they were taken."""

import numpy as np
import pandas as pd

from calibration.survey import Survey

_PLACE_M = 0.25
_UNNAMED_PLACE_SCANS = 5


def scan_places(survey: Survey) -> np.ndarray:
    """A place number for each scan, from 0 without holes."""
    scans = survey.scans
    if survey.has_positions:
        keys = list(np.rint(survey.xy_m / _PLACE_M).T)
    elif (scans["location"] != "").all():
        keys = [scans["location"].to_numpy()]
    else:
        keys = [np.arange(len(scans)) // _UNNAMED_PLACE_SCANS]
    return pd.Series(0, scans.index).groupby([scans["floor"], *keys]).ngroup().to_numpy()
