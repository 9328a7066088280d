"""Several logs, from several devices and days, as `check` meets them."""

import csv
import json

import pytest

from edge.logs.encoding import COLUMNS, HEADER, MOTION_HEADER, log_rows
from edge.logs.reader import read_scan_log
from edge.scan import Reading, retimed
from tests.edge.estimator.damage import each_reading, misread
from tests.support import refusal
from wifiloc.cli import main

JANUARY_S, DAY_S = 1_798_761_600.0, 86400.0  # 2027-01-01


def tour_of(path):
    return [scan for at, (_, scan) in enumerate(read_scan_log(str(path))) if at % 12 < 3]


@pytest.fixture(scope="module")
def tour(trained):
    return tour_of(trained / "room_survey.csv")


@pytest.fixture
def names(room):
    return [ap.name for ap in room.aps]


@pytest.fixture
def log(tmp_path):
    """Each log gets other times, so that none repeats another's scans."""

    def write(name, scans, start_s=None, **labels):
        start_s = len(list(tmp_path.iterdir())) / 100 if start_s is None else start_s
        with (tmp_path / name).open("w", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(COLUMNS)
            for number, scan in enumerate(scans):
                writer.writerows(log_rows(retimed(scan, start_s + scan.time_s), number, labels))
        return str(tmp_path / name)

    return write


@pytest.fixture
def check(trained, capsys):
    def run(*paths, site="room", text=False):
        status = main(["check", str(trained / f"{site}.wifiloc"), *paths] + ["--json"] * (not text))
        out, run.said = capsys.readouterr()
        assert text or status == (not json.loads(out)["passed"])
        return out if text else json.loads(out)

    return run


def without(scans, gone):
    return each_reading(scans, lambda r: None if r.bssid in gone else r)


def replaced(scans, gone):
    return each_reading(scans, lambda r: r._replace(bssid=r.bssid + "!" * (r.bssid in gone)))


def test_the_newest_log_wins_and_logs_without_dates_go_in_order(check, log, tour, names):
    old, new = log("old.csv", tour), log("new.csv", replaced(tour, names[:3]))
    health = check(old, new)
    assert (health["verdict"], health["vanished"], len(health["new"])) == (
        "needs_update",
        names[:3],
        3,
    )
    assert {(one["changed_after"], one["changed_by"]) for one in health["findings"]} == {(old, new)}
    text = check(old, new, text=True)
    assert "order given" in text and f"between {old} and {new}" in text
    assert (
        text.index("needs an update")
        < text.index("vanished:")
        < text.index("Next:")
        < text.index("scans at")
    )
    assert (check(new, old)["verdict"], check(new, old)["findings"]) == ("healthy", [])


@pytest.mark.parametrize("by_run_name", [False, True])
def test_dates_decide_the_order(check, log, tour, names, by_run_name):
    def dated(name, scans, day):
        if by_run_name:
            return log(name, scans, run=f"202701{day:02}T000000Z-0123abcd", device="robot")
        return log(name, scans, JANUARY_S + (day - 1) * DAY_S, device="robot")

    paths = dated("a.csv", without(tour, names[:3]), 9), dated("b.csv", tour, 1)
    health = check(*paths)
    assert health["vanished"] == names[:3] and not health["undated_logs"]
    for one in health["findings"]:
        assert (one["changed_after"][:10], one["changed_by"][:10]) == ("2027-01-01", "2027-01-09")


def test_a_move_shows_beside_older_logs_and_goes_when_it_is_undone(check, log, tour, names):
    sound, moved = log("a.csv", tour), log("b.csv", misread(tour[:90], 6, 0, names[1]))
    health = check(sound, moved)
    assert (health["moved"], health["verdict"]) == (names[1:2], "needs_update")
    assert (health["findings"][0]["changed_after"], health["findings"][0]["changed_by"]) == (
        sound,
        moved,
    )
    assert check(moved, sound)["moved"] == []


def test_an_ap_that_dies_amid_one_log_has_vanished(check, log, tour, names):
    later = [retimed(scan, scan.time_s + 2000) for scan in without(tour, names[:1])]
    (found,) = check(log("a.csv", tour + later, JANUARY_S))["findings"]
    assert (found["name"], found["changed_by"]) == (names[0], "2027-01-01 00:33 UTC")


def test_a_radio_that_may_lack_a_band_accuses_nothing(check, log, tour, names):
    narrow = log("narrow.csv", without(tour, names[::2]), device="phone")
    alone = check(narrow)
    assert (alone["verdict"], alone["vanished"], alone["unheard"]) == (
        "inconclusive",
        [],
        names[::2],
    )
    beside = check(log("full.csv", tour, device="robot"), narrow)
    assert (beside["verdict"], beside["vanished"]) == ("healthy", [])
    assert check(log("earlier.csv", tour, device="phone"), narrow)["vanished"] == names[::2]


def test_a_log_s_frequencies_show_its_bands_though_the_survey_has_none(check, log, tour, names):
    def on(freq_mhz):
        scans = without(tour, names[:1])
        return each_reading(
            scans, lambda r: r._replace(freq_mhz=freq_mhz[names.index(r.bssid) % 2])
        )

    one_band, both = check(log("a.csv", on([2412, 2437]))), check(log("b.csv", on([2412, 5180])))
    assert (one_band["vanished"], one_band["unheard"]) == ([], names[:1])
    assert both["vanished"] == names[:1]


def test_a_scan_counts_once(check, log, tour):
    passing = [
        scan._replace(readings=[*scan.readings, Reading(0.0, "passing", -60.0 - at % 20)])
        for at, scan in enumerate(tour[:18])
    ]
    path, copy = log("a.csv", passing, 0.0), log("copy.csv", passing, 0.0, run="again")
    once = check(path)
    assert once["new"] == [] and check(path, copy, path) == once and "count once" in check.said


def test_a_floor_that_fails_fails_the_site(check, log, trained, office):
    tour, ranged = tour_of(trained / "office_survey.csv"), office.gtcns["gtcn-0"].aps
    half = len(tour) // 2
    failed = misread(tour[:half], 7, 0, office.aps[ranged[0]].name) + tour[half:]
    health = check(log("old.csv", tour), log("new.csv", failed), site="office")
    assert [floor["verdict"] for floor in health["floors"]] == ["needs_update", "healthy"]
    assert health["verdict"] == "needs_update" and "on floor 1" in health["reason"]
    assert "wifiloc update" in health["next_step"]


def test_a_floor_whose_aps_are_all_dead_is_not_healthy(check, log, trained, office):
    tour = tour_of(trained / "office_survey.csv")
    dead = {office.aps[ap].name for ap in office.gtcns["gtcn-1"].aps}
    heard_below = without(tour, dead)
    shielded = heard_below[: len(tour) // 2] + each_reading(tour[len(tour) // 2 :], lambda r: None)
    for name, scans in ("a.csv", heard_below), ("b.csv", shielded):
        health = check(log("old" + name, tour), log(name, scans), site="office")
        assert not health["passed"] and health["floors"][1]["verdict"] != "healthy"


def test_another_device_vouches_for_aps_for_a_day_only(check, log, tour, names):
    half = log("b.csv", without(tour, names[::2]), JANUARY_S + 9 * DAY_S, device="two")
    for days, verdict in (0, "inconclusive"), (8.9, "healthy"):
        health = check(log("a.csv", tour, JANUARY_S + days * DAY_S, device="one"), half)
        assert health["verdict"] == verdict and "unheard" in health["reason"]


@pytest.mark.parametrize("scans, stray", [(9, 0), (200, 1)])
def test_a_site_that_has_fallen_silent_is_not_healthy(check, log, tour, names, stray, scans):
    """However short its newest log is, and though a last scan may hear a second AP."""
    silent = without(tour[:scans], names[1:]) + without(tour[scans:][:stray], names[2:])
    assert check(log("a.csv", tour), log("b.csv", silent))["verdict"] == "inconclusive"


def test_two_aps_that_are_left_can_name_the_four_that_died(check, log, tour, names):
    logs = log("a.csv", tour, device="r"), log("b.csv", without(tour, names[:4]), device="r")
    health = check(*logs)
    assert health["vanished"] == names[:4] and "are on" in health["next_step"]


def test_scans_that_fit_no_place_accuse_no_ap(check, log, tour, names):
    """Beyond the survey every level is another, and the farthest AP is out of earshot."""
    outside = without(misread(tour[:60], 12, -17), names[2:3])
    later = [retimed(scan, scan.time_s + 2000) for scan in outside]
    assert check(log("a.csv", tour + later))["findings"] == []


@pytest.mark.parametrize(
    "content",
    [
        b"",
        HEADER,
        HEADER[:20],
        b"\0" * 4096,
        HEADER + b"1.0,0,fu" + bytes(4096) + b"ll,ap,-50,,,,,,,,r,d\n" * 9,
        MOTION_HEADER + b"1.0,,motion,,,,,,,,,,r,d,0,0,0,\n",
    ],
)
def test_a_piece_without_scans_is_skipped(check, log, tour, tmp_path, trained, capsys, content):
    good, piece = log("a.csv", tour[:60]), tmp_path / "piece.csv"
    piece.write_bytes(content)
    assert check(good) == check(str(piece), good) and "Skipped 1 log(s)" in check.said
    assert "piece.csv" in refusal(capsys, "check", trained / "room.wifiloc", piece)
