"""Runs graphs with ONNX Runtime, on one CPU thread."""

import functools
import os
import subprocess
import sys
from typing import Any

import numpy as np

from edge.bundle.archive import PRECISIONS
from edge.device_facts import cores_are_off
from edge.errors import BackendError
from edge.inference.backend import Backend, Runtime

_ERRORS_ONLY = 3
# Some builds abort on import, and others at their first session.
_TRIAL = """
import resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import onnxruntime.datasets
graph = onnxruntime.datasets.get_example("sigmoid.onnx")
onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
"""


def disable_telemetry() -> None:
    """Call before importing ONNX Runtime, or it stores a device identifier and reports usage."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@functools.lru_cache(maxsize=None)
def _trial_aborts() -> bool:
    """Tries ONNX Runtime in a subprocess, since its version does not show whether it aborts."""
    env = dict(os.environ, PYTHONPATH=os.pathsep.join(map(os.path.abspath, sys.path)))
    trial = subprocess.run(
        [sys.executable, "-c", _TRIAL],
        cwd=os.sep,  # -c imports from the current folder first
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    return trial.returncode < 0


def prepare_import() -> None:
    """Call before ONNX Runtime is imported: on ARM, some builds abort if a core is off."""
    disable_telemetry()
    if cores_are_off() and _trial_aborts():
        raise BackendError(
            "this ONNX Runtime aborts while CPU cores are switched off; choose a power mode "
            "with every core (sudo nvpmodel -m 0), or: pip install --upgrade onnxruntime"
        )


def _import_runtime() -> Any:
    prepare_import()
    try:
        import onnxruntime
    except ImportError as error:
        raise BackendError(f"ONNX Runtime cannot be imported ({error})") from None
    return onnxruntime


class OnnxBackend(Backend):
    """A session whose inputs and outputs are bound once, so that a run allocates nothing."""

    def __init__(self, graph: bytes) -> None:
        runtime = _import_runtime()
        options = runtime.SessionOptions()
        # Waking a second thread takes longer than running these graphs.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _ERRORS_ONLY
        options.enable_mem_reuse = False  # the tensors are tiny, and reuse only costs time
        try:
            session = runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its exceptions share no base class
            raise BackendError(f"ONNX Runtime refuses the graph: {error}") from None
        self.inputs = {t.name: np.zeros(t.shape, np.float32) for t in session.get_inputs()}
        self.outputs = {t.name: np.zeros(t.shape, np.float32) for t in session.get_outputs()}
        binding = session.io_binding()
        for bind, arrays in (binding.bind_input, self.inputs), (binding.bind_output, self.outputs):
            for name, array in arrays.items():
                bind(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        self._session, self._binding = session, binding

    def run(self) -> None:
        try:
            self._session.run_with_iobinding(self._binding)
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {error}") from None

    def close(self) -> None:
        self._binding = self._session = None


class OnnxRuntime(Runtime):
    """The CPU runtime, which runs every precision."""

    name = "onnxruntime"

    def __init__(self) -> None:
        self.graphs = {precision: precision for precision in PRECISIONS}

    def load(self, graph: bytes, precision: str) -> Backend:
        return OnnxBackend(graph)

    def version(self) -> str:
        return str(_import_runtime().__version__)
