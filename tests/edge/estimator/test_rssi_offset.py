import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.bundle.fingerprint_map import PlaceMap
from edge.estimator.rssi_offset import RssiOffset


def taught(offsets_db, places=None, spacing_m=10.0):
    """On a corridor of 200 places."""
    xy_m = spacing_m * np.column_stack([np.arange(200), np.zeros(200)])
    offset = RssiOffset(PlaceMap(*[None] * 5, np.zeros(200), xy_m, None))
    for place, offset_db in zip(places or range(200), offsets_db):
        offset.observe(place, offset_db)
    return offset


@pytest.mark.parametrize("spacing_m", [10.0, np.nan])
@pytest.mark.parametrize(
    "offsets_db, known_db, beyond_db",
    [
        ([-8] * 4, 0, 0),
        ([-8] * 5, 0, -8),
        ([-8, -8, -8, 25, -40], 0, -8),
        ([2] * 9, 0, 0),
        ([-18] * 9, 0, 0),
        ([-18] * 9, -10, -8),
        ([-10] * 9, -10, 0),
        ([-8] * 99 + [6] * 16, 0, 6),
    ],
)
def test_only_a_lasting_offset_of_a_device_s_size_is_learned(
    spacing_m, offsets_db, known_db, beyond_db
):
    assert taught(offsets_db, spacing_m=spacing_m).beyond_db(known_db) == beyond_db


@given(st.lists(st.integers(0, 20), min_size=1), st.floats(-12, 12))
def test_one_end_of_the_site_teaches_nothing(places, offset_db):
    assert taught([offset_db] * len(places), places, spacing_m=1.0).beyond_db(0) == 0
