"""Markdown for the results page."""

from collections.abc import Iterable, Sequence

import numpy as np


def markdown(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def spread(values: Sequence[float], pattern: str) -> str:
    """The mean, then the lowest and the highest."""
    mean, low, high = (format(f(values), pattern) for f in (np.mean, np.min, np.max))
    return mean if low == high else f"{mean} ({low} to {high})"
