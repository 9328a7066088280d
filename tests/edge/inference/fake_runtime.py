from edge.errors import BackendError
from edge.inference.onnx_backend import OnnxBackend, OnnxRuntime


class FakeRuntime(OnnxRuntime):
    """ONNX Runtime with a cost on a virtual clock, and faults on demand."""

    def __init__(self, name, clock, cost_ms, accelerator=True, fault=None):
        super().__init__()
        self.name, self.clock, self.cost_ms = name, clock, cost_ms
        self.accelerator, self.fault = accelerator, fault
        self.runs = self.open = 0

    def load(self, graph, precision):
        if self.fault == "missing":
            raise BackendError("not installed")
        self.open += 1
        return FakeBackend(graph, self)


class FakeBackend(OnnxBackend):
    def __init__(self, graph, runtime):
        super().__init__(graph)
        self._runtime = runtime

    def run(self):
        runtime = self._runtime
        runtime.runs += 1
        runtime.clock.sleep_until(runtime.clock.now_s() + runtime.cost_ms / 1000)
        if runtime.fault == "crash":
            raise BackendError("device lost")
        super().run()
        for values in self.outputs.values():
            values *= {"wrong": 1.5, "nan": float("nan")}.get(runtime.fault, 1)

    def close(self):
        self._runtime.open -= 1
