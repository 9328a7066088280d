import numpy as np
import pytest

from edge.display.shapes import AREA_RADIUS_M, area_m2, ellipse_m, reach_m, thinned_m
from edge.display.words import fix_words
from edge.fix import DEGRADED, ELSEWHERE, FAULTY_AP, OK, Fix


def test_a_fix_in_words():
    fix = Fix(1.0, OK, x_m=0.0, y_m=0.0, cov_m2=(1.0, 0.0, 0.25), floor="2")
    assert fix_words(fix) == ("Located", "Floor 2", "Probably within 2.4 m.", "")
    assert "outside" in fix_words(fix._replace(status=DEGRADED, code=ELSEWHERE)).detail
    faulty = fix._replace(status=DEGRADED, code=FAULTY_AP, reason="aa:01 was moved?")
    assert fix_words(faulty)[:3] == ("Not sure", "Floor 2", "aa:01 was moved?")


def test_the_reach_is_the_ellipse_s_longer_half_axis():
    cov_m2 = (4.0, -1.5, 2.0)
    assert reach_m(cov_m2) == pytest.approx(np.hypot(*ellipse_m(cov_m2).T).max())


def test_a_corridor_s_area():
    corridor_m = np.column_stack([np.linspace(0, 99.9, 1000), np.zeros(1000)])
    assert len(thinned_m(corridor_m)) == 100
    assert area_m2(corridor_m) == pytest.approx(100 * 2 * AREA_RADIUS_M, rel=0.25)
    assert area_m2(np.zeros((0, 2))) == 0
