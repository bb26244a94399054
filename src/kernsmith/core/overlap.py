"""Exact answers to whether elements share bytes, so that interleaved blocks cost no copy."""

from dataclasses import replace

import numpy as np

from .dtypes import HostArray
from .layout import Layout

_MOST_WORK = 100_000
"""The question is NP-complete. Past this many steps the answer is taken to be yes."""


def overlap(first: Layout, second: Layout, distance: int) -> bool:
    """Whether two arrays share a byte when the second's address is `distance` past the first's."""
    return _share(first.ghost(), replace(second, offset=second.offset + distance).ghost())


def overlaps_itself(layout: Layout) -> bool:
    if layout.size == 0:
        return False
    # If two indices meet, then so do two that are 0 up to the first axis on which they differ.
    ghost = layout.ghost()
    return any(
        _share(ghost[(*[0] * axis, slice(1))], ghost[(*[0] * axis, slice(1, None))])
        for axis in range(layout.ndim)
    )


def _share(first: HostArray, second: HostArray) -> bool:
    try:
        return np.shares_memory(first, second, max_work=_MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
