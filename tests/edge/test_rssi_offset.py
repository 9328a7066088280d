import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.rssi_offset import RssiOffset


def taught(offsets_db):
    offset = RssiOffset()
    for spot, offset_db in enumerate(offsets_db):
        offset.observe(spot, offset_db)
    return offset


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
def test_only_a_lasting_offset_of_a_device_s_size_is_learned(offsets_db, known_db, beyond_db):
    assert taught(offsets_db).beyond_db(known_db) == beyond_db


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(-12, 12))))
def test_standing_at_a_few_spots_teaches_nothing(scans):
    offset = RssiOffset()
    for spot, offset_db in scans:
        offset.observe(spot, offset_db)
    assert offset.beyond_db(0) == 0
