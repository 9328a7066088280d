from tests.jetson.lab.fixtures import booted_lab, lab  # noqa: F401
