"""Keeps our `jetson` modules importable where NVIDIA's package of that name is found first."""

import os


def extend_jetson_path() -> None:
    import jetson

    ours = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "jetson")
    if ours not in jetson.__path__:
        jetson.__path__ = [*jetson.__path__, ours]
