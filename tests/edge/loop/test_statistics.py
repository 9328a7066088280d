import math

from hypothesis import given
from hypothesis import strategies as st

from edge.loop.statistics import Histogram


@given(st.lists(st.floats(1e-3, 1e6), min_size=1), st.sampled_from([50, 90, 99, 100]))
def test_percentiles_are_at_most_one_percent_high(values_ms, percent):
    histogram = Histogram()
    for value_ms in values_ms:
        histogram.add(value_ms)
    exact_ms = sorted(values_ms)[math.ceil(len(values_ms) * percent / 100) - 1]
    assert exact_ms * (1 - 1e-9) <= histogram.percentile_ms(percent) <= exact_ms * 1.0101
    assert sum(count for _, count in histogram.octaves()) == len(values_ms)


def test_no_samples_give_no_figures():
    assert set(Histogram().summary().values()) == {None, 0}
