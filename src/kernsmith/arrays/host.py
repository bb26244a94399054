"""Arrays in host memory, and their stand-ins on a device for the length of one call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.dtypes import HostArray, as_dtype
from ..core.layout import Layout, raw_bytes
from ..runtime import Queue
from .array import Array, Storage


@dataclass(frozen=True)
class Host:
    stored: HostArray
    conj: bool = False
    neg: bool = False

    @cached_property
    def layout(self) -> Layout:
        """With the strides rounded towards 0 where they are not whole elements."""
        stored = self.stored
        strides = tuple(
            abs(stride) // stored.itemsize * (1 if stride > 0 else -1) for stride in stored.strides
        )
        return Layout(as_dtype(stored.dtype), stored.shape, strides, conj=self.conj, neg=self.neg)

    @cached_property
    def is_regular(self) -> bool:
        """Whether a kernel could read the bytes as they are."""
        stored = self.stored
        aligned = all(nbytes % stored.itemsize == 0 for nbytes in (stored.ctypes.data, *stored.strides))
        return aligned and stored.dtype.isnative

    @cached_property
    def span(self) -> HostArray:
        """The bytes from the lowest element to the end of the highest."""
        span = self.layout.span
        return raw_bytes(self.stored.ctypes.data + span.start, len(span), self.stored)

    @cached_property
    def order(self) -> list[int]:
        """Its axes, from the slowest in memory to the fastest."""
        return sorted(range(self.stored.ndim), key=lambda axis: -abs(self.stored.strides[axis]))

    def packed(self, shape: Sequence[int]) -> Layout:
        """The layout of a copy that has no gaps, and its axes in the same order."""
        dense = Layout.contiguous(self.layout.dtype, [shape[axis] for axis in self.order])
        return replace(self.layout, shape=tuple(shape), strides=dense.permute(np.argsort(self.order)).strides)


class Mirror(Array):
    """A host array on a device: in place where the two share memory, and else packed, with no repeats."""

    def __init__(self, host: Host, queue: Queue, *, filled: bool, borrow: bool) -> None:
        """Only a call that waits for its result may borrow, since the caller is free to write afterwards."""
        layout, self.host = host.layout, host
        queue.context.device.limits.require(layout.dtype)
        queue.refuse_capture("move arrays from or to the host")
        allocation = None
        if borrow and layout.size and host.is_regular:
            allocation = queue.borrow(host.span.ctypes.data, host.span.nbytes, host.stored)
        self.is_borrowed = allocation is not None
        # Windows that overlap take less room as they lie.
        if allocation or (host.is_regular and len(layout.span) < layout.distinct().nbytes):
            moved = host.span
        else:
            distinct: Any = (*(slice(None if stride else 1) for stride in host.stored.strides), ...)
            moved = host.stored[distinct].transpose(host.order)
            layout = host.packed(host.stored[distinct].shape).broadcast(layout.shape)
        if not allocation:
            allocation = queue.gather(moved) if filled and moved.size else queue.allocate(moved.nbytes)
        self._start, self._moved = allocation.address, moved
        super().__init__(Storage(allocation, queue), self._start + -layout.span.start, layout)

    def write_back(self) -> None:
        """Wait for the call, and put its result in the host array."""
        queue: Any = self._storage.queue
        if self.size:
            queue.scatter(self._start, self._moved)
