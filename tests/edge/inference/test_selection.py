import numpy as np
import pytest

from edge.api.site import Site
from edge.bundle.archive import PRECISIONS, Bundle
from edge.clock import VirtualClock
from edge.errors import InputError
from edge.estimator.parameters import DEFAULTS
from edge.inference.onnx_backend import OnnxBackend, OnnxRuntime
from edge.inference.selection import start_inference
from edge.inference.self_test import worst_error
from edge.loop.session import Session
from edge.sources.feeds import Replay, ReplayRadio
from tests.edge.estimator.damage import apart_m
from tests.edge.inference.fake_runtime import FakeRuntime
from tests.support import follow, new_localizer


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def cpu(clock):
    return FakeRuntime("cpu", clock, 1.0, accelerator=False)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_every_graph_loads_and_agrees_in_this_runtime(office, office_walk, precision):
    for name in office.networks:
        error = worst_error(OnnxBackend(office.graph(name, precision)), office, name, precision)
        assert error <= office.manifest["tolerances"][precision] / 2
    exact, variant = (follow(new_localizer(office, p), office_walk) for p in ("fp32", precision))
    # Rounding picks other particles, so the fixes may differ as those of another seed do.
    reseeded = follow(new_localizer(office, parameters=DEFAULTS._replace(seed=1)), office_walk)
    assert np.median(apart_m(exact, variant)) <= 2 * np.median(apart_m(exact, reseeded))


@pytest.mark.parametrize(
    "cost_ms, fault, chosen, said",
    [
        (0.5, None, "gpu", "gpu takes"),
        (2.0, None, "cpu", "gpu takes"),
        (0.5, "wrong", "cpu", "not gpu: wrong numbers"),
        (0.5, "nan", "cpu", "not gpu: wrong numbers"),
        (0.5, "crash", "cpu", "not gpu: device lost"),
        (0.5, "missing", "cpu", "not gpu: not installed"),
    ],
)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_auto_takes_the_fastest_that_passes(
    room, clock, cpu, precision, cost_ms, fault, chosen, said
):
    gpu, messages = FakeRuntime("gpu", clock, cost_ms, fault=fault), []
    with start_inference(room, [gpu, cpu], "auto", precision, clock, messages.append) as inference:
        assert inference.networks.runtime.name == chosen
    assert messages[0].startswith(f"backend: {chosen} in {precision}") and said in messages[0]
    assert gpu.open == cpu.open == 0


@pytest.mark.parametrize("fault", ["wrong", "crash", "missing"])
def test_a_named_backend_never_falls_back(room, clock, cpu, fault):
    with pytest.raises(InputError, match="gpu: "):
        start_inference(
            room, [FakeRuntime("gpu", clock, 1, fault=fault), cpu], "gpu", "fp32", clock, print
        )
    assert cpu.runs == 0


def test_a_precision_that_the_bundle_lacks_is_refused(room, clock):
    plain = Bundle(room.manifest, {k: v for k, v in room.files.items() if "int8" not in k})
    with pytest.raises(InputError, match="no int8 graphs"):
        start_inference(plain, [OnnxRuntime()], "auto", "int8", clock, print)


@pytest.mark.parametrize(
    "trouble, said",
    [
        ({"fault": "crash"}, "device lost"),
        ({"fault": "nan"}, "not a number"),
        ({"cost_ms": 30}, "budget"),
    ],
)
def test_the_loop_moves_to_the_cpu_and_keeps_its_state(room, walk, clock, cpu, trouble, said):
    gpu, messages, positions = FakeRuntime("gpu", clock, 0.5), [], []
    with start_inference(room, [gpu, cpu], "auto", "fp32", clock, messages.append) as inference:
        for fix in Session(Site(room, inference), 5, 20).fixes(
            Replay(ReplayRadio(walk[:40])), clock
        ):
            positions.append(fix.x_m)
            if len(positions) == 10:
                vars(gpu).update(trouble)
    assert positions == [fix.x_m for fix in follow(new_localizer(room), walk[:40])]
    assert len(messages) == 2 and said in messages[1] and "moving to cpu" in messages[1]
    assert fix.latency_ms == pytest.approx(1.0)


def test_a_named_backend_that_fails_in_the_loop_is_an_error(room, walk, clock, cpu):
    gpu = FakeRuntime("gpu", clock, 0.5)
    with start_inference(room, [gpu, cpu], "gpu", "fp32", clock, print) as inference:
        gpu.fault = "nan"
        with pytest.raises(InputError, match="output is not a"):
            next(Session(Site(room, inference), 5, 20).fixes(Replay(ReplayRadio(walk)), clock))
