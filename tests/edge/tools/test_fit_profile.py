import csv
import json

import numpy as np
import pytest

from edge.errors import InputError
from edge.logs.reader import read_labelled
from edge.profile import Profile, load_profile, save_profile
from edge.tools.fit_profile import fit_profile
from tests.support import run


@pytest.fixture
def known_places(trained, tmp_path):
    """Five survey points, as a device that reads +5 m and -10 dB would log them."""
    with (trained / "room_survey.csv").open() as stream:
        rows = [row for row in csv.DictReader(stream) if int(row["scan"]) // 12 % 15 == 3]
    with (tmp_path / "known.csv").open("w") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        for row in rows:
            changes = {"range_m": float(row["range_m"]) + 5, "rss_dbm": float(row["rss_dbm"]) - 10}
            writer.writerow({**row, **changes})
    return tmp_path / "known.csv"


def test_calibrate_writes_a_profile_that_locate_uses(trained, known_places, tmp_path):
    site, profile = trained / "room.wifiloc", tmp_path / "profile.json"
    assert "range: +" in run("calibrate", site, known_places, "-o", profile)
    range_m, rss_db = load_profile(str(profile))
    assert abs(range_m - 5) < 0.2 and abs(rss_db + 10) < 1
    out = run("locate", site, "--replay", known_places, "--fast", "--profile", profile)
    fix = json.loads(out.splitlines()[0])
    assert fix["status"] == "ok" and np.hypot(fix["x_m"] - 7, fix["y_m"] - 1) < 1.5


def test_calibrate_fits_rss_on_a_site_without_a_gtcn(room, known_places):
    rssi_only = type(room)(dict(room.manifest, networks={}), room.files)
    result = fit_profile(rssi_only, read_labelled(str(known_places)), "log")
    assert result.range_m is None and abs(result.rss_db.value + 10) < 2


def test_calibrate_refuses_places_that_it_cannot_use(room, office, known_places):
    labelled = list(read_labelled(str(known_places)))
    with pytest.raises(InputError, match="inside the surveyed area"):
        fit_profile(room, [(p._replace(x_m=p.x_m + 500), r) for p, r in labelled], "log")
    with pytest.raises(InputError, match="not one of the bundle's floors"):
        fit_profile(office, [(p._replace(floor=None), r) for p, r in labelled], "log")


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("1.5", "NaN", "range_offset_m"),
        ("1.5", '"1.5"', "range_offset_m"),
        ("rss_", "", "has no"),
        ('version": 1', 'version": 2', "newer"),
        ("{", "[", "not a device profile"),
    ],
)
def test_a_bad_profile_is_refused(tmp_path, old, new, cause):
    path = tmp_path / "profile.json"
    save_profile(Profile(1.5, -3), str(path))
    assert load_profile(str(path)) == (1.5, -3)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_profile(str(path))
