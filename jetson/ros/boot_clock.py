"""Linux's CLOCK_BOOTTIME, on which live readings are timed. Python 2.7 has no clock_gettime."""

import ctypes

_BOOTTIME = 7


def boot_time_s():
    # type: () -> float
    timespec = (ctypes.c_long * 2)()
    if ctypes.CDLL(None, use_errno=True).clock_gettime(_BOOTTIME, timespec):
        raise OSError(ctypes.get_errno(), "CLOCK_BOOTTIME cannot be read")
    return timespec[0] + 1e-9 * timespec[1]
