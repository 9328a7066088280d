import time


def until(look, accept=bool, patience_s=120):
    """The first value that is accepted. The patience only ends a test that would hang."""
    end_s = time.monotonic() + patience_s
    while True:
        value = look()
        if accept(value):
            return value
        assert time.monotonic() < end_s, f"still {value!r}"
        time.sleep(0.02)
