"""What users stored with a release must keep working. The samples are of the simulated site."""

import csv
import hashlib
import json
import math
import zipfile

import pytest

from edge.bundle.archive import load_bundle, save_bundle
from tests.support import run
from tests.trained import ROOT

RELEASE = ROOT / "tests/released/7fd65a4"
SITE, WALK, PROFILE = (
    RELEASE / name for name in ("simulated.wifiloc", "simulated_walk.csv", "profile.json")
)
# What that release scored on its walk, in every precision to within 2%.
RMSE_M = {"as recorded": 0.524, "with the profile": 0.536, "without ranges": 1.245}
ALLOWED_RISE = 1.15


def test_the_samples_are_as_the_release_wrote_them():
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in (SITE, WALK, PROFILE)))
    assert digest.hexdigest()[:16] == "0791db55dcabad5f"


def test_the_bundle_opens_whole():
    info = json.loads(run("info", SITE, "--json"))
    assert info["precisions"] == ["fp32", "fp16", "int8"]
    assert sorted(info["networks"]) == ["gtcn-0", "gtcn-1", "heterognn"]
    assert ([floor["floor"] for floor in info["floors"]], len(info["aps"])) == (["1", "2"], 12)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("case", sorted(RMSE_M))
def test_it_scores_as_it_did(case, precision, tmp_path):
    with WALK.open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    log, options = WALK, ["--profile", PROFILE] if case == "with the profile" else []
    if case == "without ranges":
        log = tmp_path / "rssi.csv"
        with log.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, list(rows[0]))
            writer.writeheader()
            writer.writerows(dict(row, range_m="") for row in rows)

    printed = run("locate", SITE, "--replay", log, "--fast", "--precision", precision, *options)
    fixes = {fix["time_s"]: fix for fix in map(json.loads, printed.splitlines())}
    truths = {float(row["time_s"]): row for row in rows}
    assert set(fixes) == set(truths)
    pairs = [(fixes[time_s], truth) for time_s, truth in truths.items()]
    squares_m2 = [(fix[a] - float(truth[a])) ** 2 for fix, truth in pairs for a in ("x_m", "y_m")]
    assert math.sqrt(sum(squares_m2) / len(pairs)) <= ALLOWED_RISE * RMSE_M[case]
    assert sum(fix["floor"] == truth["floor"] for fix, truth in pairs) >= 0.98 * len(pairs)
    assert sum(fix["status"] == "ok" for fix, _ in pairs) >= 0.9 * len(pairs)


def test_a_migrated_bundle_is_saved_whole_in_the_present_format(tmp_path):
    migrated = load_bundle(str(SITE))
    save_bundle(migrated, str(tmp_path / "site.wifiloc"))
    again = load_bundle(str(tmp_path / "site.wifiloc"))
    assert (again.manifest["format_version"], again.manifest["migrated_from"]) == (2, 1)
    assert (again.files, again.aps, again.levels) == (migrated.files, migrated.aps, migrated.levels)
    with zipfile.ZipFile(str(SITE)) as released:
        kept = [n for n in released.namelist() if not n.startswith(("manifest", "places/"))]
        assert all(again.files[name] == released.read(name) for name in kept)
