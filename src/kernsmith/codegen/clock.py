"""A device's own clock, which all of its compute units read alike."""

import numpy as np

from ..core.limits import Limits
from .hints import takes_ptx
from .listing import current
from .values import Value

NANOSECONDS = np.dtype("u8")


def has_clock(limits: Limits) -> bool:
    return takes_ptx(limits)


def now(after_stores: bool = False) -> Value:
    """Nanoseconds. `after_stores` first waits until the stores that this thread knows of have arrived."""
    listing = current()
    name, fence = listing.name("now"), "membar.sys; " * after_stores
    listing.line(f"{listing.dialect.type(NANOSECONDS)} {name};")
    listing.line(f'asm volatile("{fence}mov.u64 %0, %%globaltimer;" : "=l"({name}) :: "memory");')
    return Value(name, NANOSECONDS)
