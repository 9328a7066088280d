import pandas as pd
import pytest

from calibration.evaluation.verdict import outcomes, share_text, verdict
from edge.fix import DEGRADED, NO_FIX, OK, Fix
from edge.site import Floor

GOOD = Fix(0.0, OK, None, 1.0, 0.0, (1.0, 0.0, 1.0), floor="1")
FAR = GOOD._replace(x_m=9.0)


def judged(fixes, target_m):
    """Each fix is moved along y, to a point of its own."""
    truths = pd.DataFrame({"floor": 0, "x_m": 0.0, "y_m": range(len(fixes))})
    fixes = [fix._replace(y_m=None if fix.y_m is None else at) for at, fix in enumerate(fixes)]
    return verdict(outcomes(fixes, truths, [Floor(None, "1")]), target_m)


@pytest.mark.parametrize(
    "miss, wrong, reached_m",
    [
        (FAR, True, 9.0),
        (FAR._replace(status=DEGRADED), False, 9.0),
        (GOOD._replace(floor="2"), True, None),
        (Fix(0.0, NO_FIX), False, None),
    ],
)
def test_one_miss_in_twenty_meets_the_target_and_two_do_not(miss, wrong, reached_m):
    assert judged([GOOD] * 19 + [miss], 2.0)["met"] is True
    fixes = [GOOD] * 18 + [miss] * 2
    assert judged(fixes, 2.0) == {
        "target_m": 2.0,
        "points": 20,
        "met": False,
        "within_share": 0.9,
        "reached_m": reached_m,
        "ok_but_wrong_share": 0.1 * wrong,
    }
    assert judged(fixes, None)["ok_but_wrong_share"] == 0.1 * wrong


def test_a_near_miss_does_not_read_as_95_percent():
    assert [share_text(share) for share in (0.9499, 0.95)] == ["94.9%", "95.0%"]
