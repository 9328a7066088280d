import copy
import itertools

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from edge.bundle.archive import Bundle
from edge.bundle.arrays import array_files
from edge.bundle.level_map import LEVEL_MAP
from edge.errors import InputError
from edge.scan import retimed
from edge.tools.bench import endless_scans
from export import gate, nnapi_view
from export.gate import PrecisionComparison, Score, add_variant, export_bundle, run_trials
from export.targets import TARGETS
from tests.support import follow, new_localizer


def scaled(graph, factors):
    model = onnx.load_from_string(graph)
    for tensor in model.graph.initializer:
        if tensor.name in factors:
            values = numpy_helper.to_array(tensor)
            values = (values * factors[tensor.name]).astype(values.dtype)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return model


def test_int8_graphs_are_at_most_40_percent_of_the_bytes(office):
    for name in office.networks:
        assert len(office.graph(name, "int8")) <= 0.4 * len(office.graph(name, "fp32"))
        assert len(office.graph(name, "fp16")) <= 0.55 * len(office.graph(name, "fp32"))


@pytest.mark.parametrize(
    "precision, variant, passes",
    [
        ("fp16", Score(1.009, 0.9), True),
        ("fp16", Score(1.011, 0.9), False),
        ("int8", Score(1.049, 0.896), True),
        ("int8", Score(1.051, 0.9), False),
        ("int8", Score(1.0, 0.894), False),
        ("int8", Score(None, 0.9), False),
    ],
)
def test_the_limits(precision, variant, passes):
    assert (
        PrecisionComparison("", 1, Score(1.0, 0.9), variant).failure(precision) is None
    ) == passes


def test_a_variant_that_loses_accuracy_is_reported_and_refused(room, monkeypatch):
    def careless(model, inputs):
        return to_int8(model, [{name: values / 20 for name, values in inputs[0].items()}])

    to_int8, reported = gate.to_int8, []
    monkeypatch.setattr(gate, "to_int8", careless)
    with pytest.raises(InputError, match="int8 is refused: with all readings, RMSE"):
        export_bundle(room, "android", lambda *figures: reported.append(figures))
    assert len(reported) == 1


def test_export_checks_what_the_runtime_is_shown(room, monkeypatch):
    monkeypatch.setattr(nnapi_view, "NNAPI_OPTIMIZATION_LEVEL", 1)
    with pytest.raises(InputError, match=r"NNAPI would refuse: gtcn-0 fp32: .*transA"):
        add_variant(room, TARGETS["android"])


def test_half_arithmetic_catches_an_overflow_that_the_cpu_runtime_hides(room, walk):
    # The same function, with one layer 30,000 times larger inside.
    factors = {"matmul_1_in1": 3e4, "mul_1_in1": 1 / 3e4}
    graph = scaled(room.graph("gtcn-0", "fp32"), factors).SerializeToString()
    bundle = add_variant(
        Bundle(room.manifest, room.files | {"gtcn-0/fp32.onnx": graph}), TARGETS["jetson"]
    )
    assert follow(new_localizer(bundle, "fp16"), walk[:9])[-1].status == "ok"
    with pytest.raises(InputError, match="fp16 is refused"):
        run_trials(bundle, "fp16")


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_far_origin_costs_no_precision(office, office_walk, precision):
    manifest, shift_m = copy.deepcopy(office.manifest), np.array([-7500.0, 4_864_900.0])
    for network in manifest["networks"].values():
        for key in {"anchors_m", "cells_m", "ap_xy_m"} & set(network["spec"]):
            network["spec"][key] = (network["spec"][key] + shift_m).tolist()
    names = f"{LEVEL_MAP}/xy_m", "gtcn-0/map/xy_m"
    arrays = {name: office.array(name) + shift_m for name in names}
    for name in "gtcn-0/map/grid_m", "ground/0/grid_m":
        arrays[name] = office.array(name) + np.append(shift_m, 0)
    scans = office_walk[:20] + [
        s._replace(readings=[r._replace(range_m=None) for r in s.readings])
        for s in office_walk[20:60]
    ]
    near_m, far_m = (
        np.array([(fix.x_m, fix.y_m) for fix in follow(new_localizer(bundle, precision), scans)])
        for bundle in (office, Bundle(manifest, office.files | array_files(arrays)))
    )
    # Single precision would be off by decimetres. Later, any rounding picks other particles.
    apart_m = np.abs(far_m - shift_m - near_m).max(axis=1)
    assert apart_m[0] < 1e-3 and np.median(apart_m) < 0.2


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.slow
def test_errors_do_not_build_up_over_30_000_steps(room, walk, precision):
    localizer, there_and_back = new_localizer(room, precision), walk + walk[::-1]
    for scan in itertools.islice(endless_scans(there_and_back, 0.2), 30_000):
        localizer.update([scan], scan.time_s)
    lap = [retimed(one, scan.time_s + 0.2 * (at + 1)) for at, one in enumerate(there_and_back)]
    old, new = (follow(one, lap)[-1] for one in (localizer, new_localizer(room, precision)))
    # Each is the centre of some hundreds of particles, a few decimetres wide, with its own noise.
    assert (old.x_m, old.y_m) == pytest.approx((new.x_m, new.y_m), abs=0.25)
    assert old.cov_m2 == pytest.approx(new.cov_m2, abs=0.05)
