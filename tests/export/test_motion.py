from benchmarks.scenarios import motion
from calibration.demo_site import DemoSite


def test_walking_is_tracked_and_a_jump_is_recovered_from(room):
    standing_m, walking_m, recovery_s = motion(room, DemoSite(), laps=2)
    assert walking_m <= 1.5 * standing_m and recovery_s <= 3
