import pytest

from edge.scan import Reading
from tests.support import follow, new_localizer


def by_levels(scans, change):
    return [
        scan._replace(
            readings=[new._replace(range_m=None) for r in scan.readings for new in change(r)]
        )
        for scan in scans
    ]


@pytest.fixture(scope="module")
def gone(office):
    """Two thirds of each floor's APs."""
    return {ap.name for at, ap in enumerate(office.aps) if at % 3}


def codes(office, scans):
    return [fix.code for fix in follow(new_localizer(office), scans[::5])]


def test_replaced_aps_are_named_as_the_cause(office, office_walk, gone):
    scans = by_levels(office_walk, lambda r: [r._replace(bssid=r.bssid + "!" * (r.bssid in gone))])
    found = codes(office, scans)
    assert found.count("replaced_aps") > 0.6 * len(found) and "device_offset" not in found


def test_missing_aps_alone_are_not_replaced(office, office_walk, gone):
    scans = by_levels(office_walk, lambda r: [r] * (r.bssid not in gone))
    assert "replaced_aps" not in codes(office, scans)


def test_unknown_aps_alone_change_nothing(office, office_walk):
    crowded = by_levels(office_walk, lambda r: [r, Reading(r.time_s, r.bssid + "!", -50.0)])
    found, clean = codes(office, crowded), codes(office, by_levels(office_walk, lambda r: [r]))
    assert [code is None for code in found] == [code is None for code in clean]
