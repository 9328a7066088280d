"""`train --aps` with no survey, on the simulated office."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.damage import shifted
from benchmarks.office import simulated_survey, write_ap_file
from calibration.evaluation.scores import localize, score
from calibration.gtcn.network import MAX_APS
from calibration.simulated_office import DemoSite
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey
from calibration.unsurveyed import ranging_aps
from edge.bundle.archive import load_bundle
from edge.errors import InputError
from edge.fix import FAULTY_AP, UNSUPPORTED_READINGS
from edge.scan import RANGE
from edge.site import Floor
from tests.support import new_localizer, refusal
from wifiloc.cli import main

SITE = Floor(None, None)
TRIANGLE = "ap,x,y\na,0,0\nb,20,0\nc,10,15\n"


@pytest.fixture(scope="module")
def roam():
    return simulated_survey(DemoSite().roam(8))


def test_it_places_a_device_that_ranges_and_no_other(unsurveyed, roam):
    found = score(localize(new_localizer(unsurveyed), roam), roam)
    # The walls and offsets put each range about 0.7 m from any line in distance.
    assert found["rmse_m"] < 1.0 and found["ellipse_share"] > 0.9 and found["ok_share"] > 0.9
    fixes = localize(new_localizer(unsurveyed), roam.without(RANGE))
    assert {fix.code for fix in fixes} == {UNSUPPORTED_READINGS}


def test_a_long_range_is_a_wall_and_a_short_one_a_fault(unsurveyed, roam):
    walled, short = (shifted(roam, by_m, 0, ap=0) for by_m in (7, -7))
    fixes = localize(new_localizer(unsurveyed), walled)
    assert FAULTY_AP not in {fix.code for fix in fixes}
    assert score(fixes, roam)["ellipse_share"] > 0.9
    assert FAULTY_AP in {fix.code for fix in localize(new_localizer(unsurveyed), short)}


def test_a_devices_offset_is_learned_as_it_moves(unsurveyed, roam):
    localizer = new_localizer(unsurveyed)
    localize(localizer, shifted(roam, 4, 0))
    assert localizer.diagnosis.trusted.range_offset_m == pytest.approx(4, abs=0.7)


def test_a_fix_is_not_ok_where_its_mirror_image_fits_as_well(unsurveyed, roam):
    """Only the three APs along the south wall are heard, and the walk is well north of them."""
    south = np.isin(roam.aps, DemoSite().bssids[:3])
    fixes = localize(new_localizer(unsurveyed), roam.select_aps(south))
    far = [fix for fix, y_m in zip(fixes, roam.xy_m[:, 1]) if 3.5 < y_m < 5.5]
    assert len(far) > 30 and np.mean([fix.status == "ok" for fix in far]) < 0.1


def chosen(xy_m, say=print):
    names = [f"ap{at}" for at in range(len(xy_m))]
    ap_file = ApFile({name: {SITE: tuple(xy)} for name, xy in zip(names, xy_m)})
    return ranging_aps(Survey(tuple(names), (SITE,), None, None), ap_file, SITE, "aps.csv", say)


@given(st.floats(0, 6.3), st.floats(-1e6, 1e6), st.integers(3, 12), st.floats(3, 60))
def test_aps_in_one_line_are_refused_however_it_lies(turn_rad, origin_m, count, spacing_m):
    def placed(side_m):
        zigzag_m = spacing_m * np.arange(count) + 1j * side_m * (np.arange(count) % 2)
        return (origin_m + zigzag_m * np.exp(1j * turn_rad)).view(float).reshape(-1, 2)

    with pytest.raises(InputError, match="in one line"):
        chosen(placed(0.5))
    assert len(chosen(placed(spacing_m))) == count


def test_of_too_many_aps_those_that_are_used_cover_the_floor():
    xy_m, notes = 10.0 * np.indices((10, 10)).reshape(2, -1).T, []
    used_m = xy_m[chosen(xy_m, notes.append)]
    assert len(used_m) == MAX_APS and "only 36 of its 100" in notes[0]
    assert np.linalg.norm(xy_m[:, None] - used_m, axis=2).min(axis=1).max() < 15


@pytest.mark.parametrize(
    "text, options, words",
    [
        ("ap,x,y\na,0,0\nb,20,0\n", [], "too few APs"),
        ("ap,x,y\na,0,0\nb,20,0\nc,20,0\n", [], "too few APs"),
        ("ap,x,y\na,,\n", [], "no AP a name and a position"),
        ("ap,x,y\na,0,0\nb,20,20\nc,10,10.5\n", [], "in one line"),
        ("ap,x,y\na,0,0\nb,20000,0\nc,10000,15000\n", [], "--scale"),
        ("ap,x,y,floor\na,0,0,1\nb,20,0,1\nc,10,15,1\nd,3,3,2\n", [], "floor 2 has too few"),
        ("ap,x,y,floor\na,0,0,1\nb,20,0,1\nc,10,15,1\nd,3,3,\n", [], "may be one floor"),
        (TRIANGLE + "d,11000,5\n", [], "'d' 10,980 m from any other"),
        ("ap,x,y\na,11.6,48.1\nb,11.6003,48.1\nc,11.6001,48.1002\n", [], "seem to be degrees"),
        (TRIANGLE + "a,5,5\n", [], "line 5: 'a' is listed twice"),
        (TRIANGLE, ["--target-m", "2"], "need a survey"),
        (TRIANGLE, ["--exclude", "a"], "are for surveys"),
    ],
)
def test_aps_that_cannot_place_a_device_are_refused(tmp_path, capsys, text, options, words):
    aps, site = tmp_path / "aps.csv", tmp_path / "site.wifiloc"
    aps.write_text(text)
    assert words in refusal(capsys, "train", "--aps", aps, "-o", site, *options)
    assert not site.exists()


def test_train_needs_a_survey_or_aps(tmp_path, capsys):
    assert "give a survey" in refusal(capsys, "train", "-o", tmp_path / "site.wifiloc")


def test_aps_in_degrees_give_fixes_in_degrees(tmp_path):
    aps, site = tmp_path / "aps.csv", str(tmp_path / "site.wifiloc")
    aps.write_text("ap,lon,lat\na,11.6,48.1\nb,11.6003,48.1\nc,11.6001,48.1002\n")
    assert main(["train", "--aps", str(aps), "--steps", "2", "-o", site]) == 0
    bundle = load_bundle(site)
    assert bundle.georeference[:2] == (48.1, 11.6)
    assert np.allclose(bundle.gtcns["gtcn-0"].ap_xy_m, [[0, 0], [22.3, 0], [7.4, 22.2]], atol=0.1)


@pytest.mark.slow
def test_two_floors_are_told_apart_even_by_ranges_through_the_slab(tmp_path):
    office, site = DemoSite(2), str(tmp_path / "site.wifiloc")
    write_ap_file(tmp_path / "aps.csv", office)
    assert main(["train", "--aps", str(tmp_path / "aps.csv"), "--steps", "250", "-o", site]) == 0
    walk = simulated_survey(office.walk())
    ap_xy_m = office.ap_xy_m[[office.bssids.index(name) for name in walk.aps]][walk.readings["ap"]]
    across_m = np.linalg.norm(ap_xy_m - walk.readings[["x_m", "y_m"]].to_numpy(), axis=1)
    ranges_m = walk.readings[RANGE].where(walk.readings[RANGE].notna(), np.hypot(across_m, 4.5) + 2)
    for test in walk, replace(walk, readings=walk.readings.assign(range_m=ranges_m)):
        found = score(localize(new_localizer(load_bundle(site)), test), test)
        assert found["floor_accuracy"] > 0.95 and found["rmse_m"] < 1.0
