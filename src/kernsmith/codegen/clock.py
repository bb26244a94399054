"""A device's own clock, which all of its compute units read alike."""

import numpy as np

from ..core.limits import Limits
from .ptx import Made, asm
from .values import Value

NANOSECONDS = np.dtype("u8")


def has_clock(limits: Limits) -> bool:
    return limits.takes_ptx


def now(after_stores: bool = False) -> Value:
    """Nanoseconds. `after_stores` first waits until the stores that this thread knows of have arrived."""
    return asm("membar.sys; " * after_stores + "mov.u64 $now, %%globaltimer;", now=Made(NANOSECONDS))[0]
