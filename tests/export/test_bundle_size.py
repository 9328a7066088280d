"""A bundle that no device would open is refused before the work that would make it."""

import json

import pytest

from edge.bundle import bounded_zip
from edge.bundle.archive import FP32, Bundle, save_bundle
from tests.edge.plans.test_areas import SQUARE, feature
from tests.support import refusal
from wifiloc.cli import main


def size_of(files):
    return sum(len(content) for content in files)


@pytest.mark.parametrize("share", [0.7, 1.0])
def test_train_knows_the_size_beforehand(trained, office, tmp_path, monkeypatch, capsys, share):
    def start_training(*arguments):
        raise KeyboardInterrupt

    others = tuple(f"/{precision}" for precision in office.precisions if precision != FP32)
    size = size_of(data for name, data in office.files.items() if not any(map(name.count, others)))
    monkeypatch.setattr(bounded_zip, "MAX_UNPACKED_BYTES", int(share * size))
    monkeypatch.setattr("calibration.train.SiteTraining.run", start_training)
    status = main(["train", str(trained / "office_survey.csv"), "-o", str(tmp_path / "site")])
    assert status == (2 if share < 1 else 130)
    assert ("no device opens" in capsys.readouterr().err) == (share < 1)


def test_train_counts_the_areas_beforehand(trained, room, tmp_path, monkeypatch, capsys):
    limit_bytes = size_of(room.files.values())
    parts = [[SQUARE]] * (limit_bytes // 500)
    (tmp_path / "a").write_text(json.dumps(feature(parts, "MultiPolygon", name="a" * 500)))
    (tmp_path / "plans").write_text('[{"areas": "a", "areas_unit": "m"}]')
    monkeypatch.setattr(bounded_zip, "MAX_UNPACKED_BYTES", limit_bytes)
    monkeypatch.setattr("calibration.train.SiteTraining.run", lambda *_: pytest.fail("it trains"))
    train = "train", trained / "room_survey.csv", "--plans", tmp_path / "plans"
    assert main([*map(str, train), "-o", str(tmp_path / "site")]) == 2
    assert "no device opens" in capsys.readouterr().err


def test_export_leaves_the_bundle_as_it_was(room, tmp_path, monkeypatch, capsys):
    site = tmp_path / "site.wifiloc"
    files = {name: data for name, data in room.files.items() if "int8" not in name}
    save_bundle(Bundle(room.manifest, files), str(site))
    before = site.read_bytes()
    monkeypatch.setattr(bounded_zip, "MAX_UNPACKED_BYTES", size_of(files.values()) + 50_000)
    assert "no device opens" in refusal(capsys, "export", site, "--target", "android", "-o", site)
    assert site.read_bytes() == before
