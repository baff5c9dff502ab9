"""Stands in for another processor."""

import ctypes.util
import platform
from contextlib import contextmanager

LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
UPWARD = 0x800 if platform.machine() == "x86_64" else 0x400000


@contextmanager
def rounding_upwards(wanted=True):
    LIBM.fesetround(UPWARD if wanted else 0)
    try:
        third = float(len("one")) ** -1
        assert (1 + third * 1e-17 > 1) == wanted
        yield
    finally:
        LIBM.fesetround(0)
