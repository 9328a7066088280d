"""Made-up fixes on the simulated office, so that a test decides where the errors are."""

import numpy as np

from calibration.evaluation.scored_scans import score_scans
from edge.fix import OK, Fix


def scored(survey, errors_m):
    """Each scan's fix is so far off along x."""
    rows = zip(survey.scans["floor"], survey.xy_m, np.broadcast_to(errors_m, len(survey.scans)))
    fixes = [
        Fix(0.0, OK, None, x_m + off_m, y_m, (1.0, 0.0, 1.0), floor=survey.floors[floor].floor)
        for floor, (x_m, y_m), off_m in rows
    ]
    return score_scans(fixes, survey, "Made up.")


def near(survey, x_m, y_m, radius_m):
    return np.hypot(*(survey.xy_m - (x_m, y_m)).T) <= radius_m
