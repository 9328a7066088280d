from edge.clock import VirtualClock
from edge.errors import BackendError
from edge.tools.doctor import device_checks
from tests.edge.inference.fake_runtime import FakeRuntime


class MissingRuntime(FakeRuntime):
    def version(self):
        raise BackendError("not installed")


def diagnose(bundle, cpu_fault):
    clock = VirtualClock()
    runtimes = [MissingRuntime("gpu", clock, 1), FakeRuntime("cpu", clock, 1, fault=cpu_fault)]
    return {check.topic: check for check in device_checks(runtimes, bundle, clock)}


def test_a_missing_backend_is_no_fault_while_another_works(room):
    checks = diagnose(room, None)
    assert checks["gpu"] == ("gpu", "not needed, since cpu works (not installed)", None)
    assert "backends" not in checks


def test_if_no_backend_works_each_cause_is_given_with_a_remedy(room):
    checks = diagnose(room, "wrong")
    assert "wrong numbers" in checks["cpu"].finding and checks["cpu"].remedy
    assert "not installed" in checks["gpu"].finding and checks["backends"].remedy
