"""Import both fixtures into a conftest.py. The guest boots once for each that does."""

import pytest

from tests.jetson.lab.host import Lab
from tests.jetson.lab.machine import available
from tests.support import need


@pytest.fixture(scope="session")
def booted_lab(tmp_path_factory):
    need(available(), "Debian 12 on x86-64, whose packages make the virtual Wi-Fi lab")
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    lab.close()


@pytest.fixture
def lab(booted_lab):
    """wlan0 is up and can range, at (12, 6) of the simulated site. Commands end with the test."""
    booted_lab.shell("ip link set wlan0 up")
    booted_lab.move_to(12, 6)
    yield booted_lab
    booted_lab.stop_all()
