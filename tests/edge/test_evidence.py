import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.evidence.observed import medians
from edge.evidence.offsets import Scatter, device_offsets


@given(st.lists(st.tuples(st.integers(0, 4), st.floats(-99, 99) | st.just(np.nan))))
def test_each_group_has_its_own_median(pairs):
    group, values = np.array(pairs).reshape(-1, 2).T
    found = medians(group.astype(int), values, 5)
    for one in range(5):
        own = values[(group == one) & ~np.isnan(values)]
        assert np.isclose(found[one], np.median(own)) if len(own) else np.isnan(found[one])


def test_neither_a_faulty_ap_nor_a_wrong_place_moves_an_offset():
    device, place, ap = np.indices((2, 30, 6)).reshape(3, -1)
    differences = np.random.default_rng(0).normal(np.take([2.0, -1.0], device), 0.5)
    differences += 20 * (ap == 0) + 9 * (place == 0)
    found = device_offsets(device, place, differences, Scatter(0.5, 0.1), 3)
    # One AP in six shifts a median by a quarter of a deviation.
    assert np.allclose(found.value, [2.12, -0.88, 0], atol=3 * found.deviation[0])
    assert found.comparisons.tolist() == [180, 180, 0]
