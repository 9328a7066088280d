"""Which runtimes and radios this device has."""

from argparse import Namespace
from typing import List

from edge.backend import Runtime
from edge.bundle import Bundle
from edge.clock import MonotonicClock
from edge.engine import Inference, start_inference
from edge.errors import InputError
from edge.onnx_backend import OnnxRuntime
from edge.radio import Radio
from wifiloc.jetson_path import extend_jetson_path
from wifiloc.printing import say


def runtimes() -> List[Runtime]:
    extend_jetson_path()
    from jetson.tensorrt_backend import TensorRtRuntime

    return [OnnxRuntime(), TensorRtRuntime(say)]


def open_inference(bundle: Bundle, options: Namespace) -> Inference:
    clock = MonotonicClock()
    return start_inference(bundle, runtimes(), options.backend, options.precision, clock, say)


def open_radio(bundle: Bundle, options: Namespace) -> Radio:
    raise InputError("this system has no live radio; pass --replay LOG")
