import pytest

from calibration.survey.read import read_survey


@pytest.fixture(scope="package")
def survey(trained):
    """12 scans at each point of a 2 m grid, from (1, 1) to (23, 11), on two floors."""
    return read_survey([trained / "office_survey.csv"])
