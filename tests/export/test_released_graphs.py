"""A released bundle, exported again. Its graphs on the devices are tested with their backends."""

import onnx
import pytest

from edge.bundle.archive import load_bundle
from edge.bundle.onnx_reader import half_clip_bounds
from export.targets import TARGETS, violations
from tests.test_released import SITE
from wifiloc.cli import main


def test_its_fp16_gtcn_breaks_tensorrts_rules():
    model = onnx.load_from_string(load_bundle(str(SITE)).graph("gtcn-0", "fp16"))
    assert violations(model, TARGETS["jetson"]) == ["clip_1 (Clip): its bounds must be float32"]
    # The device finds the same constants without the onnx package.
    bounds = [tensor for tensor in model.graph.initializer if tensor.name.startswith("clip_1")]
    found = half_clip_bounds(model.SerializeToString())
    assert [onnx.TensorProto.FromString(tensor) for tensor in found] == bounds and len(bounds) == 2


@pytest.mark.slow
def test_export_for_android_accepts_it_and_changes_only_int8(tmp_path):
    path = tmp_path / "site.wifiloc"
    path.write_bytes(SITE.read_bytes())
    assert main(["export", str(path), "--target", "android", "-o", str(path)]) == 0
    before, after = load_bundle(str(SITE)).files, load_bundle(str(path)).files
    assert before.keys() == after.keys()
    assert all(after[name] == before[name] for name in before if "int8" not in name)
