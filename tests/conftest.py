import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from edge.bundle.archive import load_bundle
from edge.logs.reader import read_scan_log
from tests.support import need, new_localizer
from tests.trained import trained_folder

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# The public data, which `make test` must not need, and the phone that runs on the real clock.
SLOW_FIXTURES = {"data", "live_phone"}


def pytest_itemcollected(item):
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def trained():
    return trained_folder()


@pytest.fixture(scope="session")
def room(trained):
    """One simulated floor with six ranging APs."""
    return load_bundle(str(trained / "room.wifiloc"))


@pytest.fixture(scope="session")
def walk(trained):
    """Scans at 5 Hz from time 0, along the room's route."""
    return [scan for _, scan in read_scan_log(str(trained / "room_walk.csv"))]


@pytest.fixture(scope="session")
def office(trained):
    """Two such floors."""
    return load_bundle(str(trained / "office.wifiloc"))


@pytest.fixture(scope="session")
def office_walk(trained):
    """Its first half is on floor 1, and its second on floor 2."""
    return [scan for _, scan in read_scan_log(str(trained / "office_walk.csv"))]


@pytest.fixture(scope="session")
def yard(trained):
    """Four ranging APs around open ground, of which only the edge was surveyed."""
    return load_bundle(str(trained / "yard.wifiloc"))


@pytest.fixture(scope="session")
def unsurveyed(trained):
    """The room, from its APs' positions alone."""
    return load_bundle(str(trained / "unsurveyed.wifiloc"))


@pytest.fixture
def localizer(room):
    return new_localizer(room)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("WIFILOC_DATA", "")
    need(folder and Path(folder).is_dir(), "the public data, in WIFILOC_DATA")
    return Path(folder).resolve()
