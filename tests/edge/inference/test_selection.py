import numpy as np
import pytest

from edge.api.site import Site
from edge.bundle.archive import PRECISIONS, Bundle
from edge.clock import VirtualClock
from edge.errors import BackendError, InputError
from edge.estimator.localizer import Localizer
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


def choose(bundle, runtimes, name="auto", precision="auto", **options):
    messages, clock = [], runtimes[0].clock
    inference = start_inference(
        bundle, runtimes, name, precision, clock, messages.append, **options
    )
    with Site(bundle, inference) as site:
        assert sorted(inference.networks.backends) == sorted(bundle.networks)
        assert messages[0].startswith(f"backend: {site.backend} in {site.precision}")
    assert not any(runtime.open for runtime in runtimes)
    return f"{site.backend} {site.precision}"


@pytest.mark.parametrize(
    "costs_ms, faults, asked, chosen",
    [
        ({"fp16": 0.5}, {}, {}, "gpu fp16"),
        ({"fp16": 0.5, "int8": 0.4}, {}, {}, "gpu int8"),
        ({"fp16": 0.75}, {}, {}, "gpu fp32"),  # too close to call
        ({"fp32": 3, "fp16": 2, "int8": 2}, {}, {}, "cpu fp32"),
        ({"fp16": 0.5}, {"fp16": "wrong"}, {}, "gpu fp32"),
        ({"fp16": 0.5}, {"fp32": "crash"}, {}, "gpu fp16"),
        ({"fp16": 0.5}, {}, {"precision": "fp32"}, "gpu fp32"),
        ({"fp16": 0.5}, {}, {"precision": "int8"}, "gpu int8"),
        ({"fp32": 3, "fp16": 2, "int8": 3}, {}, {"name": "gpu"}, "gpu fp16"),
        ({"fp16": 0.5}, {}, {"repeatable": True}, "cpu fp32"),
        ({"fp16": 0.5}, {}, {"repeatable": True, "name": "gpu"}, "gpu fp32"),
        ({"fp16": 0.5}, {}, {"repeatable": True, "precision": "fp16"}, "cpu fp16"),
    ],
)
def test_auto_takes_a_precision_that_passes_and_is_clearly_faster(
    office, clock, cpu, costs_ms, faults, asked, chosen
):
    gpu = FakeRuntime("gpu", clock, 0.8)
    gpu.costs_ms, gpu.faults = costs_ms, faults
    assert choose(office, [gpu, cpu], **asked) == chosen


def test_a_repeatable_choice_takes_the_accelerator_only_without_a_cpu(room, clock, cpu):
    gpu = FakeRuntime("gpu", clock, 0.5)
    assert (choose(room, [gpu, cpu], repeatable=True), gpu.loads) == ("cpu fp32", [])
    cpu.fault = "missing"
    assert choose(room, [gpu, cpu], repeatable=True) == "gpu fp32"
    with pytest.raises(BackendError, match=r"^cpu: not installed$"):
        choose(room, [cpu])


def test_auto_takes_no_precision_that_export_has_not_passed(room, cpu):
    plain = Bundle(room.manifest, {k: v for k, v in room.files.items() if "fp16" not in k})
    cpu.graphs["fp16"], cpu.costs_ms = "fp32", {"fp16": 0.1}  # as NNAPI relaxes FP32
    assert choose(plain, [cpu]) == "cpu fp32"


def test_a_refused_precision_is_named(room, clock, cpu):
    cpu.faults, messages = {"int8": "crash"}, []
    with start_inference(room, [cpu], "auto", "auto", clock, messages.append):
        assert "; not cpu in int8: device lost;" in messages[0]


def test_only_the_winner_loads_every_network(office, cpu):
    cpu.costs_ms = {"fp16": 0.5}
    assert (choose(office, [cpu]), len(office.networks), cpu.most_open) == ("cpu fp16", 3, 4)
    assert [cpu.loads.count(precision) for precision in PRECISIONS] == [2, 3, 2]


def test_a_winner_that_fails_on_another_floor_gives_way(office, cpu):
    files = dict(office.files, **{"gtcn-0/fp16.onnx": office.graph("gtcn-1", "fp16")})
    cpu.costs_ms = {"fp16": 0.5, "int8": 0.7}
    assert choose(Bundle(office.manifest, files), [cpu]) == "cpu int8"


def test_a_fall_back_may_change_the_precision(room, walk, clock, cpu):
    gpu, messages = FakeRuntime("gpu", clock, 2.0), []
    gpu.costs_ms = {"fp16": 0.5}
    with Site(
        room, start_inference(room, [gpu, cpu], "auto", "auto", clock, messages.append)
    ) as site:
        localizer, before = site.localizer(), site.precision
        follow(localizer, walk[:20])
        gpu.fault = "nan"
        assert follow(localizer, walk[20:40])[-1].status == "ok"
        assert (before, site.precision) == ("fp16", "fp32") and "to cpu in fp32" in messages[1]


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
    expected = [fix.x_m for fix in follow(new_localizer(room), walk[:40])]
    # A late accelerator's scans show a tick later, until it is left.
    assert positions[:12] + positions[15:] == expected[:12] + expected[15:]
    assert positions[13:15] == (expected[12:14] if said == "budget" else expected[13:15])
    assert len(messages) == 2 and said in messages[1] and "moving to cpu" in messages[1]
    assert fix.latency_ms == pytest.approx(1.0)


def test_localizers_share_a_network_but_not_its_state(room, walk, clock, cpu):
    with start_inference(room, [cpu], "auto", "fp32", clock, print) as inference:
        one, other = (Localizer(room, inference.load) for _ in range(2))
        fixes = []
        for scan, far_scan in zip(walk[:10], walk[40:]):
            fixes += follow(one, [scan])
            follow(other, [far_scan])
    assert fixes == follow(new_localizer(room), walk[:10])
    with pytest.raises(InputError, match="closed"):
        follow(one, walk[10:12])


def test_a_named_backend_that_fails_in_the_loop_is_an_error(room, walk, clock, cpu):
    gpu = FakeRuntime("gpu", clock, 0.5)
    with start_inference(room, [gpu, cpu], "gpu", "fp32", clock, print) as inference:
        gpu.fault = "nan"
        with pytest.raises(InputError, match="output is not a"):
            next(Session(Site(room, inference), 5, 20).fixes(Replay(ReplayRadio(walk)), clock))
