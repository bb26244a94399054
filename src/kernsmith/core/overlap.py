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
    if layout.size == 0 or _is_nested(layout):
        return False
    # If two indices meet, then so do two that are 0 up to the first axis on which they differ.
    rest = layout.ghost()
    for _ in range(layout.ndim):
        if _share(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False


def share_rows(first: Layout, second: Layout) -> bool:
    """Whether each row of one array starts where that of the other does, and meets no other row of either."""
    if first.offset != second.offset or first.ndim != second.ndim:
        return False
    *outer, (length, step, other_step) = (
        (max(one, other), *strides)
        for one, other, *strides in zip(
            first.shape, second.shape, first.byte_strides, second.byte_strides, strict=True
        )
    )
    sizes = first.dtype.itemsize, second.dtype.itemsize
    if (step, other_step) == sizes:
        row = [(max(first.shape[-1] * step, second.shape[-1] * other_step), 1)]
    elif step == other_step or length == 1:
        row = [(length, step), (max(sizes), 1)]
    else:
        return False
    envelope = Layout(np.dtype("u1"), (), ()).with_axes(
        [(extent, stride) for extent, stride, _ in outer] + row
    )
    return all(extent == 1 or one == other for extent, one, other in outer) and not overlaps_itself(envelope)


def _is_nested(layout: Layout) -> bool:
    """Whether each axis steps past all that the finer ones cover, as in nearly every array."""
    covered = 1
    for stride, extent in sorted((abs(stride), extent) for extent, stride in layout.axes if extent > 1):
        if stride < covered:
            return False
        covered += stride * (extent - 1)
    return True


def _share(first: HostArray, second: HostArray) -> bool:
    try:
        return np.shares_memory(first, second, max_work=_MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
