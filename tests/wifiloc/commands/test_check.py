"""`check`, `info`'s dates, and the options of `--record`. These run on Python 3.6 too."""

import json
import sys

import pytest

from edge.bundle.archive import load_bundle, save_bundle
from tests.support import refusal
from wifiloc.cli import main


def command(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, capsys.readouterr().out


@pytest.fixture
def replaced(trained, room, tmp_path):
    """The room's walk, with two APs under new names."""
    text = (trained / "room_walk.csv").read_text()
    for at, ap in enumerate(room.aps[:2]):
        text = text.replace(ap.name, f"<b>{at}")
    (tmp_path / "replaced.csv").write_text(text)
    return tmp_path / "replaced.csv"


def test_check_passes_a_rotated_recording(capsys, trained, tmp_path):
    site, limits = trained / "room.wifiloc", ["--record-limit-mb", 0.1, "--record-parked-s", 60]
    replay = ["locate", site, "--replay", trained / "room_walk.csv", "--fast"]
    assert command(capsys, *replay, "--record", tmp_path / "f.csv", *limits)[0] == 0
    pieces = sorted(tmp_path.iterdir())
    status, text = command(capsys, "check", site, *pieces)
    assert len(pieces) > 3 and status == 0
    assert text.startswith("The site is healthy") and "88 scans" in text and "never visited" in text
    assert "need --record" in refusal(capsys, *replay, *limits)
    again = "locate", site, "--replay", pieces[0], "--record", tmp_path / "f.csv"
    assert "is a piece" in refusal(capsys, *again, *limits)


def test_check_fails_a_site_with_replaced_aps(capsys, trained, room, replaced):
    status, text = command(capsys, "check", trained / "room.wifiloc", replaced, "--json")
    assert status == 1 and json.loads(text)["vanished"] == [ap.name for ap in room.aps[:2]]


def test_check_refuses_a_missing_log_in_one_line(capsys, trained, tmp_path):
    assert "no.csv" in refusal(capsys, "check", trained / "room.wifiloc", tmp_path / "no.csv")


def test_the_report_is_drawn_on_a_workstation(capsys, trained, room, replaced, tmp_path):
    arguments = "check", trained / "room.wifiloc", replaced, "--report", tmp_path / "r.html"
    if sys.version_info < (3, 11):
        assert "--report needs Python 3.11" in refusal(capsys, *arguments)
        return
    assert command(capsys, *arguments)[0] == 1
    page = (tmp_path / "r.html").read_text()
    assert "needs an update" in page and "data:image/png" in page and room.aps[0].name in page


def test_info_shows_the_dates_and_the_validation(capsys, trained, tmp_path):
    bundle = load_bundle(str(trained / "room.wifiloc"))
    text = command(capsys, "info", trained / "room.wifiloc")[1]
    assert "updated: never" in text
    assert f"validation: mean error {bundle.manifest['validation']['mean_m']:.2f} m" in text
    bundle.manifest["provenance"].update(
        surveyed={"first": "2024-03-01", "last": "2024-03-02", "source": "scan times"},
        updated=["2024-06-01", "2024-09-01"],
    )
    save_bundle(bundle, str(tmp_path / "s.wifiloc"))
    text = command(capsys, "info", tmp_path / "s.wifiloc")[1]
    assert "surveyed: 2024-03-01 to 2024-03-02 (from the survey's scan times)" in text
    assert "updated: 2024-09-01 (2 in all)" in text
