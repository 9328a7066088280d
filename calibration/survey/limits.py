"""The largest survey that is accepted. Each limit is far above real use."""

import numpy as np

from calibration.survey.model import XY, Survey
from edge.errors import InputError
from edge.logs.limits import check_count

MAX_APS = 20_000
MAX_FLOORS = 200
MAX_EXTENT_M = 5000.0  # of one building


def check_survey(survey: Survey, source: str) -> None:
    check_count(source, len(survey.aps), MAX_APS, "APs")
    check_count(source, len(survey.floors), MAX_FLOORS, "floors")
    if survey.has_positions:
        buildings = np.array([floor.building or "" for floor in survey.floors])
        by_building = survey.scans[XY].groupby(buildings[survey.scans["floor"]])
        extent_m = (by_building.max() - by_building.min()).max(axis=None)
        if not extent_m <= MAX_EXTENT_M:
            raise InputError(
                f"{source}: a building spans {extent_m:,.0f} m, over the {MAX_EXTENT_M:g} m limit. "
                "Check --scale, and look for a mistyped position"
            )
