"""Which runtimes and radios this device has."""

from argparse import Namespace
from typing import Iterator, List, Optional

from edge.bundle.archive import Bundle
from edge.clock import MonotonicClock
from edge.errors import Say
from edge.inference.backend import Runtime
from edge.inference.onnx_backend import OnnxRuntime
from edge.inference.selection import Inference, start_inference
from edge.sources.feeds import ReplayRadio, replay_radios
from edge.sources.radio import Radio
from wifiloc.jetson_path import extend_jetson_path
from wifiloc.printing import say

extend_jetson_path()


def runtimes() -> List[Runtime]:
    from jetson.gpu.tensorrt_backend import TensorRtRuntime

    return [OnnxRuntime(), TensorRtRuntime(say)]


def open_inference(bundle: Bundle, options: Namespace, note: Say = say) -> Inference:
    from jetson.gpu.stored_times import StoredTimes

    name, precision = options.backend, options.precision
    past = StoredTimes(bundle, precision, note)
    return start_inference(bundle, runtimes(), name, precision, MonotonicClock(), note, past)


def open_radio(bundle: Optional[Bundle], options: Namespace) -> Radio:
    from jetson.wifi import radios

    return radios.open_radio(options.radio, options.interface, bundle.aps if bundle else None)


def open_replay(bundle: Bundle, path: str) -> Iterator[Radio]:
    from jetson.wifi.pcap import is_capture, read_capture

    if is_capture(path):
        return iter([ReplayRadio(read_capture(path, bundle.aps))])
    return replay_radios(path)
