"""What users stored with a release must keep working. The samples are of the simulated site."""

import csv
import hashlib
import json
import math
import zipfile

import pytest

from edge.bundle.archive import load_bundle, save_bundle
from edge.logs.reader import read_labelled
from edge.plans.file import read_plans
from tests.support import run
from tests.trained import ROOT

FIRST, SECOND = (ROOT / "tests/released" / commit for commit in ("7fd65a4", "33867c7"))
SITE, WALK, PROFILE = (
    FIRST / n for n in ("simulated.wifiloc", "simulated_walk.csv", "profile.json")
)
# What each release scored on that walk, in every precision to within 2%.
RMSE_M = {
    (FIRST, "as recorded"): 0.524,
    (FIRST, "with the profile"): 0.536,
    (FIRST, "without ranges"): 1.245,
    (SECOND, "as recorded"): 0.42,
    (SECOND, "with the profile"): 0.42,
    (SECOND, "without ranges"): 1.17,
}
ALLOWED_RISE = 1.15
RELEASES = pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda folder: folder.name)


@pytest.mark.parametrize(
    "release, digest", [(FIRST, "dd2c0328eb1c01cd"), (SECOND, "8f10810dc6eaf39a")]
)
def test_the_samples_are_as_the_release_wrote_them(release, digest):
    content = b"".join(path.read_bytes() for path in sorted(release.rglob("*.*")))
    assert hashlib.sha256(content).hexdigest()[:16] == digest


@RELEASES
def test_the_bundle_opens_whole(release):
    info = json.loads(run("info", release / "simulated.wifiloc", "--json"))
    assert info["precisions"] == ["fp32", "fp16", "int8"]
    assert sorted(info["networks"]) == ["gtcn-0", "gtcn-1", "heterognn"]
    assert ([floor["floor"] for floor in info["floors"]], len(info["aps"])) == (["1", "2"], 12)
    assert info["plans"] == [release == SECOND] * 2


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("release, case", sorted(RMSE_M))
def test_it_scores_as_it_did(release, case, precision, tmp_path):
    with WALK.open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    site, profile = release / "simulated.wifiloc", release / "profile.json"
    log, options = WALK, ["--profile", profile] if case == "with the profile" else []
    if case == "without ranges":
        log = tmp_path / "rssi.csv"
        with log.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, list(rows[0]))
            writer.writeheader()
            writer.writerows(dict(row, range_m="") for row in rows)

    printed = run("locate", site, "--replay", log, "--fast", "--precision", precision, *options)
    fixes = {fix["time_s"]: fix for fix in map(json.loads, printed.splitlines())}
    truths = {float(row["time_s"]): row for row in rows}
    assert set(fixes) == set(truths)
    pairs = [(fixes[time_s], truth) for time_s, truth in truths.items()]
    squares_m2 = [(fix[a] - float(truth[a])) ** 2 for fix, truth in pairs for a in ("x_m", "y_m")]
    assert math.sqrt(sum(squares_m2) / len(pairs)) <= ALLOWED_RISE * RMSE_M[release, case]
    assert sum(fix["floor"] == truth["floor"] for fix, truth in pairs) >= 0.98 * len(pairs)
    assert sum(fix["status"] == "ok" for fix, _ in pairs) >= 0.9 * len(pairs)


@RELEASES
def test_a_migrated_bundle_is_saved_whole_in_the_present_format(release, tmp_path):
    site = str(release / "simulated.wifiloc")
    migrated = load_bundle(site)
    save_bundle(migrated, str(tmp_path / "site.wifiloc"))
    again = load_bundle(str(tmp_path / "site.wifiloc"))
    versions = again.manifest["format_version"], again.manifest["migrated_from"]
    assert versions == (3, 1 if release == FIRST else 2)
    assert (again.files, again.aps, again.levels) == (migrated.files, migrated.aps, migrated.levels)
    assert (again.gtcns, again.plans) == (migrated.gtcns, migrated.plans)
    with zipfile.ZipFile(site) as released:
        kept = [n for n in released.namelist() if not n.startswith(("manifest", "places/"))]
        assert all(again.files[name] == released.read(name) for name in kept)


def test_a_recorded_piece_replays_with_its_motion():
    (piece,) = SECOND.glob("field.*.csv")
    with piece.open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    printed = run("locate", SECOND / "simulated.wifiloc", "--replay", piece, "--fast")
    fixes = [json.loads(line) for line in printed.splitlines()]
    assert {fix["time_s"] for fix in fixes} == {float(r["time_s"]) for r in rows if r["bssid"]}
    assert sum(fix["status"] == "ok" for fix in fixes) >= 0.9 * len(fixes)
    assert sum(fix["motion"] == "used" for fix in fixes) >= 0.9 * len(fixes)


def test_a_tapped_survey_opens_with_its_plan():
    (plan,) = read_plans(str(SECOND / "taps/plans.json"))
    assert (plan.floor, plan.image) == ("1", (SECOND / "taps/plan-1-739964ca.png").read_bytes())
    with (SECOND / "taps/survey.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    xs_m, ys_m = (
        [float(r[key]) for r in rows if r["kind"] == "waypoint"] for key in ("x_m", "y_m")
    )
    labelled = list(read_labelled(str(SECOND / "taps/survey.csv")))
    assert len(labelled) == 1032  # as that release read it
    assert all(min(xs_m) <= place.x_m <= max(xs_m) for place, _ in labelled)
    assert {(place.x_m, place.y_m) for place, _ in labelled} & set(zip(xs_m, ys_m))
