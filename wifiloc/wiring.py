"""Connects the localizer to Linux's runtimes and radios, which are imported only when used."""

import logging
import os
from argparse import Namespace
from typing import Iterator, List, Optional

import jetson
from edge.api.arguments import FilePath, check_choice
from edge.api.site import Site
from edge.bundle.archive import Bundle, load_bundle
from edge.clock import MonotonicClock
from edge.errors import Say
from edge.inference.backend import Runtime
from edge.inference.onnx_backend import OnnxRuntime
from edge.inference.selection import AUTO, PRECISION_CHOICES, start_inference
from edge.profile import Profile, load_profile
from edge.sources.feeds import ReplayRadio, replay_radios
from edge.sources.radio import Radio
from wifiloc.printing import say

# NVIDIA ships a package that is also named `jetson`. If that one was found first, add ours to it.
_OUR_JETSON = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "jetson")
if _OUR_JETSON not in jetson.__path__:
    jetson.__path__ = [*jetson.__path__, _OUR_JETSON]


def runtimes(note: Say = say) -> List[Runtime]:
    from jetson.gpu.tensorrt_backend import TensorRtRuntime

    return [OnnxRuntime(), TensorRtRuntime(note)]


def load(
    path: FilePath,
    *,
    backend: str = AUTO,
    precision: str = AUTO,
    profile: Optional[FilePath] = None,
) -> Site:
    """Opens a bundle and starts its networks. `profile` is a file from `wifiloc calibrate`."""
    check_choice("precision", precision, PRECISION_CHOICES)
    bundle = load_bundle(os.fspath(path), for_device=True)
    offsets = None if profile is None else load_profile(os.fspath(profile))
    return open_site(bundle, backend, precision, offsets, logging.getLogger("wifiloc").info)


def open_site(
    bundle: Bundle,
    backend: str = AUTO,
    precision: str = AUTO,
    profile: Optional[Profile] = None,
    note: Say = say,
    repeatable: bool = False,
) -> Site:
    """With `repeatable`, no timing decides the backend, so every start gives the same fixes."""
    from jetson.gpu.stored_times import StoredTimes

    clock, stored_times = MonotonicClock(), StoredTimes(bundle, note)
    inference = start_inference(
        bundle, runtimes(note), backend, precision, clock, note, stored_times, repeatable
    )
    return Site(bundle, inference, profile)


def radio_from_options(bundle: Optional[Bundle], options: Namespace) -> Radio:
    from jetson.wifi import radios

    return radios.open_radio(options.radio, options.interface, bundle.aps if bundle else None)


def open_replay(bundle: Bundle, path: str) -> Iterator[Radio]:
    """Opens a scan log or a packet capture, as one radio for each run."""
    from jetson.wifi.pcap import is_capture, read_capture

    if is_capture(path):
        return iter([ReplayRadio(read_capture(path, bundle.aps))])
    return replay_radios(path)
