"""Making device arrays."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.dtypes import as_dtype
from ..core.layout import Layout
from ..runtime import current_queue
from .array import Array
from .host import Host, Mirror
from .registry import kind_of


def asarray(array: Any) -> Array:
    """Upload a host array to the current device, or wrap a device array without a copy."""
    resolved = kind_of(array).resolve(array)
    if not isinstance(resolved, Host):
        return kind_of(resolved).wrap(resolved)._settled()
    values = resolved.layout.signed(resolved.stored)
    ordered = values if values.flags.forc else values.copy()
    mirror = Mirror(Host(ordered), current_queue(), filled=True, borrow=False)
    return Array(mirror._storage, mirror._address, mirror._layout)


def empty(shape: int | Sequence[int], dtype: Any, like: Any = None) -> Any:
    """An uninitialised C-contiguous ks.Array on the current device, or of the kind and place of `like`."""
    extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(extent < 0 for extent in extents):
        raise ValueError(f"the shape {extents} has a negative extent")
    layout = Layout.contiguous(as_dtype(dtype), extents)
    if like is not None:
        kind = kind_of(like)
        like = kind.resolve(like)
        if not isinstance(like, Host):
            kind = kind_of(like)
            return kind.allocator(layout, like)(like, kind.wrap(like)._storage.queue().lasting)[0]
        if kind.returns_host:
            return kind.from_host(np.empty(extents, layout.dtype))
    queue = current_queue()
    queue.context.device.limits.require(layout.dtype)
    return Array._allocate(layout, queue)
