"""A bundle that no device would open is refused before the work that would make it."""

import pytest

from edge.bundle import bounded_zip
from edge.bundle.archive import FP32, Bundle, save_bundle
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


def test_export_leaves_the_bundle_as_it_was(room, tmp_path, monkeypatch, capsys):
    site = tmp_path / "site.wifiloc"
    files = {name: data for name, data in room.files.items() if "int8" not in name}
    save_bundle(Bundle(room.manifest, files), str(site))
    before = site.read_bytes()
    monkeypatch.setattr(bounded_zip, "MAX_UNPACKED_BYTES", size_of(files.values()) + 50_000)
    assert "no device opens" in refusal(capsys, "export", site, "--target", "android", "-o", site)
    assert site.read_bytes() == before
