import pytest

from benchmarks.scenarios import jump_recovery_s, motion_rmse_m
from calibration.simulated_office import DemoSite


# Each has over 200 scans on the move, which leaves the RMSE a standard error of about 5%.
@pytest.mark.parametrize("interval_s, ranges, laps", [(0.2, True, 3), (2, False, 30)])
def test_walking_is_tracked(room, interval_s, ranges, laps):
    standing_m, walking_m = motion_rmse_m(room, DemoSite(), interval_s, ranges, laps)
    assert walking_m <= 1.5 * standing_m


def test_a_jump_is_recovered_from(room):
    assert jump_recovery_s(room, DemoSite()) <= 3
