import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.office import move_ap
from calibration.simulated_office import DemoSite, LabelledScan, write_labelled_log
from calibration.survey.tables import TableReader
from edge.bundle.archive import describe, load_bundle, save_bundle
from edge.logs.encoding import HEADER, MOTION_HEADER
from edge.scan import retimed
from maintenance import networks
from maintenance.logs import read_logs
from maintenance.update import update_bundle
from tests.maintenance.logs import (
    edited,
    renamed,
    scores,
    with_extra,
    without_exports,
    write_field_log,
)
from tests.support import refusal
from tests.trained import ROOT
from wifiloc.cli import main

NEW, OTHER = "06:00:00:00:00:01", "0a:11:00:00:00:02"


def roam(site, floor=1):
    return list(site.roam(20, floor, 0.5))


@pytest.fixture
def update(tmp_path):
    def run(bundle, *runs, updates=40):
        logs = read_logs(bundle, [write_field_log(tmp_path / "field.csv", *runs)])
        return update_bundle(without_exports(bundle), *logs, updates)

    return run


def unchanged(result, bundle):
    return result.bundle.manifest == bundle.manifest and not any(result.aps.values())


@pytest.mark.slow
def test_a_moved_ranging_ap_is_named_and_used_again(room, update):
    site = DemoSite()
    first = scores(room, roam(DemoSite()))
    move_ap(site, 0, 8.0)
    result = update(room, roam(site), updates=150)
    assert result.aps["moved"] == [site.bssids[0]] and not result.failures
    assert all(one.new < one.old for one in result.figures if "held-out" in one.what)
    test = roam(site)
    before, after = scores(room, test), scores(result.bundle, test)
    assert before["ok_share"] < 0.5 and after["ok_share"] > 0.9
    assert after["mean_m"] < 1.25 * first["mean_m"]
    assert len(result.bundle.manifest["provenance"]["updated"]) == 1


@pytest.mark.slow
def test_a_replacement_takes_over_the_map_where_no_log_went(office, update):
    site = DemoSite(2)
    names = {site.bssids[1]: NEW}
    result = update(office, renamed(roam(site), names))
    assert result.aps["replaced"] == [f"{site.bssids[1]} by {NEW}"]
    assert not result.aps["retired"]
    upstairs = roam(site, 2)
    after = scores(result.bundle, renamed(upstairs, names))
    assert after["mean_m"] == pytest.approx(scores(office, upstairs)["mean_m"], rel=0.02)


@pytest.mark.slow
def test_a_dead_ap_is_retired_and_a_new_ranging_one_is_mapped(room, update):
    site = DemoSite()
    move_ap(site, 2, 8.0)
    names = {site.bssids[2]: NEW}
    result = update(room, renamed(roam(site), names), updates=150)
    assert (result.aps["retired"], result.aps["new"]) == ([site.bssids[2]], [NEW])
    spec = result.bundle.gtcns["gtcn-0"]
    assert result.bundle.aps[spec.aps[-1]][:2] == (NEW, NEW)
    assert result.bundle.aps[-1].ranging
    assert np.hypot(*np.subtract(spec.ap_xy_m[-1], (15.7, 4.3))) < 1.5
    after = scores(result.bundle, renamed(roam(site), names))
    assert after["ok_share"] > 0.9 and after["mean_m"] < 1.0


def test_hotspots_and_an_odd_device_change_nothing(room, update):
    rng = np.random.default_rng(0)
    items = with_extra(roam(DemoSite()), NEW, lambda item: round(rng.normal(-45, 2)))
    items = with_extra(items, OTHER, lambda item: -60 if 70 < item.scan.time_s < 100 else None)
    odd = edited(
        items,
        lambda item: [
            r._replace(rss_dbm=r.rss_dbm - 7, range_m=r.range_m and r.range_m + 2)
            for r in item.scan.readings
        ],
    )
    result = update(room, odd)
    assert result.placed > 0.7 * result.scans and unchanged(result, room)


def test_the_dock_alone_changes_nothing(room, update):
    site = DemoSite()
    docked = [site.scan(time_s, np.array([4.0, 6.0]), 1) for time_s in range(1000)]
    result = update(room, renamed(docked, {site.bssids[2]: None, site.bssids[4]: NEW}))
    assert result.placed and unchanged(result, room)


def test_another_site_with_the_same_names_changes_nothing(room, update):
    site = DemoSite(seed=1)
    names = dict(zip(site.bssids, [*np.take(site.bssids, [4, 2, 0, 5, 1]), NEW], strict=True))
    assert unchanged(update(room, renamed(roam(site), names)), room)


@pytest.mark.parametrize("count", [None, 100])
def test_labels_in_another_frame_are_refused(trained, tmp_path, capsys, count):
    """All of them, or a third."""
    items = roam(DemoSite())
    items[:count] = [LabelledScan(i.scan, np.array([24, 12]) - i.xy_m, 1) for i in items[:count]]
    write_labelled_log(tmp_path / "wrong.csv", items)
    output = tmp_path / "new.wifiloc"
    arguments = [trained / "room.wifiloc", tmp_path / "wrong.csv", "--steps", 30, "-o", output]
    assert main(["update", *map(str, arguments)]) == 1
    assert "origin" in capsys.readouterr().err and not output.exists()


@pytest.mark.slow
def test_a_worse_bundle_is_not_given(room, update, monkeypatch):
    """The tuning shakes the GTCN's weights, and leaves no time for them to settle."""
    monkeypatch.setattr(networks, "_rate", lambda full_rate, updates: 0.5)
    site = DemoSite()
    move_ap(site, 2, 8.0)
    result = update(room, renamed(roam(site), {site.bssids[2]: NEW}), updates=10)
    assert result.bundle is None and any(figure.worse for figure in result.figures)


def test_labelled_logs_count_as_truth(room, tmp_path):
    """Only one AP of the survey is left, so nothing could be placed without the labels."""
    site = DemoSite()
    names = {name: f"06:{at}0:00:00:00:00" for at, name in enumerate(site.bssids[1:])}
    write_labelled_log(tmp_path / "again.csv", renamed(site.survey(3.0, 5), names))
    result = update_bundle(without_exports(room), *read_logs(room, [tmp_path / "again.csv"]), 30)
    assert len(result.aps["replaced"]) == 5
    after = scores(result.bundle, renamed(site.walk(), names))
    assert after["ok_share"] > 0.9 and after["mean_m"] < 1.0


@pytest.mark.slow
def test_in_place_keeps_the_old_bundle_and_all_else_carries_over(room, tmp_path, capsys):
    site, path = DemoSite(), str(tmp_path / "room.wifiloc")
    room = without_exports(room, ["fp16"])  # its emulation is slow
    save_bundle(room, path)
    before = Path(path).read_bytes()
    items = renamed(roam(site), {site.bssids[1]: NEW})
    late = [LabelledScan(retimed(i.scan, i.scan.time_s + 1e4), i.xy_m, 1) for i in items[250:]]
    log = write_field_log(tmp_path / "field.csv", items[:250] + late)
    assert main(["update", path, log, "--json", "--steps", "30", "-o", path]) == 0
    assert json.loads(capsys.readouterr().out)["replaced"] == [f"{site.bssids[1]} by {NEW}"]
    assert (tmp_path / "room.wifiloc.1.old").read_bytes() == before
    new = load_bundle(path)
    assert new.precisions == ["fp32", "int8"] and set(new.files) == set(room.files)
    for key in set(room.manifest) - {"aps", "networks", "provenance", "checksums"}:
        assert new.manifest[key] == room.manifest[key]


def test_a_bundle_of_format_1_is_refused(tmp_path, capsys):
    old = ROOT / "tests/released/7fd65a4"
    output = "-o", tmp_path / "new.wifiloc"
    arguments = old / "simulated.wifiloc", old / "simulated_walk.csv"
    assert "format 1" in refusal(capsys, "update", *arguments, *output)


@pytest.mark.slow
def test_aps_wait_while_the_logs_lie_along_one_line(room, update):
    """The new AP hangs across the corridor from the old one, and reads the same along it."""
    site = DemoSite()
    move_ap(site, 1, 11.0)
    along_m = 12 + 10 * np.sin(np.arange(400) / 20)
    items = [site.scan(0.5 * at, np.array([x_m, 6.0]), 1) for at, x_m in enumerate(along_m)]
    result = update(room, renamed(items, {site.bssids[1]: NEW}))
    assert (result.aps["waiting"], result.aps["replaced"], result.aps["new"]) == ([NEW], [], [])


def test_a_radio_that_hears_half_of_the_aps_changes_nothing(room, update):
    site = DemoSite()
    result = update(room, renamed(roam(site), dict.fromkeys(site.bssids[::2])))
    assert result.bundle.manifest == room.manifest and len(result.aps["unheard"]) == 3


@pytest.mark.slow
def test_older_logs_do_not_hide_a_replacement(room, update):
    site = DemoSite()
    result = update(room, roam(site), renamed(roam(site), {site.bssids[1]: NEW}))
    assert result.aps["replaced"] == [f"{site.bssids[1]} by {NEW}"] and result.bundle


@pytest.mark.slow
def test_a_retired_ap_is_not_missed_and_may_come_back(room, update):
    site = DemoSite()
    dead = renamed(roam(site), {site.bssids[4]: None})
    retired = update(room, dead).bundle
    assert site.bssids[4] not in [ap["name"] for ap in describe(retired)["aps"]]
    assert unchanged(update(retired, dead), retired)
    back = update(retired, roam(site))
    assert back.aps["new"] == [site.bssids[4]] and not back.bundle.retired


def test_pieces_without_scans_are_skipped(room, tmp_path):
    good, said = write_field_log(tmp_path / "good.csv", DemoSite().walk()), []
    motion = MOTION_HEADER + b"1.0,,motion,,,,,,,,,,r,d,0,0,0,\n"
    pieces = [tmp_path / f"{at}.csv" for at in range(3)]
    for piece, content in zip(pieces, [b"", HEADER, motion]):
        piece.write_bytes(content)
    runs, _ = read_logs(room, [*pieces, good], reader=TableReader(say=said.append))
    assert runs == read_logs(room, [good])[0] and "Skipped 3 log(s)" in said[0]
