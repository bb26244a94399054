"""The machine that runs Python, and its arrays."""

import os

import numpy as np

from .dtypes import HostArray


def usable_cores() -> int:
    """A container or a batch system may allow fewer than there are."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_packed(array: HostArray) -> bool:
    """Whether its bytes are its elements in C order, as a device has them."""
    return array.flags.c_contiguous and array.dtype.isnative


def packed(array: HostArray) -> HostArray:
    """Those bytes: the array's own if it is packed, and else a copy."""
    return np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8)
