"""`update` learns the simulated office, which has no survey, from a robot's unlabelled rounds."""

import json

import numpy as np
import pytest

from benchmarks.damage import unlabelled, with_wheels
from benchmarks.office import move_ap, simulated_survey
from calibration.simulated_office import DemoSite, write_labelled_log
from calibration.survey.write import write_scan_log
from edge.bundle.archive import Bundle, load_bundle, save_bundle
from edge.scan import RANGE, RANGING
from tests.maintenance.logs import edited, renamed, scores, with_extra
from tests.support import refusal
from wifiloc.cli import main

PRINTER = "02:00:00:00:99:99"


def rounds(path, items):
    write_scan_log(unlabelled(with_wheels(simulated_survey(items))), str(path))
    return str(path)


def lanes(site, *spans_m):
    """Up and down each span of x, at 1 m/s, and then back across it."""
    corners_m = []
    for low_m, high_m in spans_m:
        for at, x_m in enumerate(np.arange(low_m, high_m + 0.1, 1.5)):
            corners_m += [x_m + 1j, x_m + 11j][:: (-1) ** at]
        for at, y_m in enumerate(np.arange(1, 11.1, 2)):
            corners_m += [high_m + 1j * y_m, low_m + 1j * y_m][:: (-1) ** at]
    along_m = np.append(0, abs(np.diff(corners_m)).cumsum())
    path_m = np.interp(np.arange(0, along_m[-1], 0.3), along_m, corners_m)
    return [site.scan(0.3 * at, np.array([m.real, m.imag]), 1) for at, m in enumerate(path_m)]


def with_sweeps(items):
    """Ranging bursts, and now and then a sweep without ranges, which also hears a printer."""
    swept = with_extra(items, PRINTER, lambda item: round(-45 - 1.5 * item.xy_m[0]))
    swept = edited(swept, lambda item: [r._replace(range_m=None) for r in item.scan.readings])
    bursts = [type(i)(i.scan._replace(kind=RANGING), i.xy_m, i.floor) for i in items]
    return [burst if at % 5 else sweep for at, (burst, sweep) in enumerate(zip(bursts, swept))]


def updated(old, log, path):
    assert main(["update", str(old), str(log), "--steps", "300", "-o", str(path)]) == 0
    return load_bundle(str(path))


@pytest.mark.slow
def test_a_device_with_levels_alone_does_nearly_as_well_as_on_a_survey(
    trained, unsurveyed, room, tmp_path
):
    site = DemoSite()
    items = with_extra(lanes(site, (1, 23)), PRINTER, lambda i: round(-45 - 1.5 * i.xy_m[0]))
    log = rounds(tmp_path / "rounds.csv", items)
    learned = updated(trained / "unsurveyed.wifiloc", log, tmp_path / "learned.wifiloc")
    assert [ap.name for ap in learned.aps if not ap.ranging] == [PRINTER]
    test = list(site.roam(12))
    assert scores(learned, test)["mean_m"] < scores(unsurveyed, test)["mean_m"]
    levels = scores(learned, test, ranges=False)
    assert levels["mean_m"] < 1.3 * scores(room, test, ranges=False)["mean_m"]
    assert levels["ellipse_share"] > 0.9


@pytest.mark.slow
def test_what_the_first_logs_missed_stays_and_later_logs_add_it(trained, unsurveyed, tmp_path):
    site = DemoSite()
    west = renamed(lanes(site, (1, 10)), {site.bssids[5]: None})
    paths = [tmp_path / f"{name}.wifiloc" for name in ("west", "whole", "again")]
    half = updated(trained / "unsurveyed.wifiloc", rounds(tmp_path / "west.csv", west), paths[0])
    assert {ap.name for ap in half.aps if ap.ranging} == set(site.bssids)
    east = lanes(site, (15, 23))[:250]
    found, before = scores(half, east), scores(unsurveyed, east)
    assert found["mean_m"] < 1.3 * before["mean_m"] and found["ellipse_share"] > 0.9

    log = rounds(tmp_path / "east.csv", with_sweeps(lanes(site, (11.5, 23))))
    whole = updated(paths[0], log, paths[1])
    assert PRINTER in [ap.name for ap in whole.aps]
    assert scores(whole, east, False)["mean_m"] < scores(half, east, False)["mean_m"] / 2
    assert updated(paths[1], log, paths[2]).files == whole.files


@pytest.mark.slow
def test_a_survey_can_be_given_later_with_addresses_for_the_names(unsurveyed, tmp_path):
    site, old = DemoSite(), tmp_path / "old.wifiloc"
    aps = [ap | {"name": f"Hall {at}"} for at, ap in enumerate(unsurveyed.manifest["aps"])]
    save_bundle(Bundle(unsurveyed.manifest | {"aps": aps}, unsurveyed.files), str(old))
    write_labelled_log(tmp_path / "survey.csv", site.survey(2.0, 8))
    new = updated(old, tmp_path / "survey.csv", tmp_path / "new.wifiloc")
    assert {ap[:2] for ap in new.aps} == {(ap["name"], ap["address"]) for ap in aps}
    test = list(site.roam(6))
    assert scores(new, test)["ok_share"] > 0.9 and scores(new, test, False)["ok_share"] > 0.9


@pytest.mark.parametrize("case", ["at the dock", "no ranges"])
def test_logs_that_cannot_teach_the_site_are_refused(trained, tmp_path, capsys, case):
    site = DemoSite()
    items = [site.scan(0.2 * at, np.array([5.0, 6.0]), 1) for at in range(100)]
    if case == "no ranges":
        items = edited(
            site.walk(), lambda i: [r._replace(**{RANGE: None}) for r in i.scan.readings]
        )
    log, new = rounds(tmp_path / "log.csv", items), tmp_path / "new.wifiloc"
    error = refusal(capsys, "update", trained / "unsurveyed.wifiloc", log, "-o", new)
    assert "too few to learn from" in error and not new.exists()


@pytest.mark.parametrize(
    "case, words", [("mistyped", "is misplaced"), ("another site", "fit this")]
)
def test_logs_that_contradict_the_ap_file_teach_nothing(trained, tmp_path, capsys, case, words):
    site = DemoSite()
    if case == "mistyped":
        move_ap(site, 0, 8.0)
    else:
        site.ap_xy_m = 3 * site.ap_xy_m[[4, 2, 5, 1, 0, 3]] - (24, 12)
    log, new = rounds(tmp_path / "log.csv", site.roam(8)), tmp_path / "new.wifiloc"
    assert main(["update", str(trained / "unsurveyed.wifiloc"), log, "-o", str(new)]) == 1
    error = capsys.readouterr().err
    assert words in error and (site.bssids[0] in error) == (case == "mistyped")
    assert not new.exists()


@pytest.mark.parametrize("mistyped_m", [0.0, 10.0])
def test_check_names_the_ap_that_update_would_refuse(trained, tmp_path, capsys, mistyped_m):
    """Most fixes stay `ok`, and the AP's ranges are too short at too few places to be a move."""
    site = DemoSite()
    move_ap(site, 1, mistyped_m)
    log = rounds(tmp_path / "log.csv", site.roam(12))
    status = main(["check", str(trained / "unsurveyed.wifiloc"), log, "--json"])
    health = json.loads(capsys.readouterr().out)
    if mistyped_m:
        assert (status, health["verdict"]) == (1, "needs_update")
        assert f"ranges to {site.bssids[1]} do not fit" in health["reason"]
        assert "train --aps" in health["next_step"]
    else:
        assert (status, health["verdict"], health["next_step"]) == (0, "healthy", None)
