"""Arrays in host memory, and their stand-ins on a device for the length of one call."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.dtypes import HostArray, as_dtype
from ..core.layout import Layout, raw_bytes
from ..runtime import Queue
from .array import Array, Storage

_LEAST_SENT_WITH_GAPS = 2 << 20
"""Bytes of an input whose gaps, up to a quarter of it, cost less to send along than to take out."""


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

    def compacted(self) -> "Host":
        """A regular copy without gaps, in the same axis order. Broadcast axes stay broadcast."""
        distinct: Any = (*map(slice, self.layout.distinct().shape), ...)
        copy = np.array(self.stored[distinct], self.layout.dtype, order="K")
        return replace(
            self, stored=copy if copy.shape == self.stored.shape else np.broadcast_to(copy, self.stored.shape)
        )


class Mirror(Array):
    """A host array on a device: in place where the two share memory, and else as a copy."""

    def __init__(self, host: Host, queue: Queue, *, filled: bool, borrow: bool, written: bool = True) -> None:
        """Only a call that waits for its result may borrow, since the caller is free to write afterwards."""
        layout = host.layout
        queue.context.device.limits.require(layout.dtype)
        queue.refuse_capture("move arrays from or to the host")
        self._host = self._moved = host
        allocation = queue.borrow(host.span) if borrow and layout.size and host.is_regular else None
        if allocation is None:
            nbytes = layout.distinct().nbytes
            most = nbytes + nbytes // 4 if not written and nbytes >= _LEAST_SENT_WITH_GAPS else nbytes
            if not host.is_regular or layout.span.start or len(layout.span) > most:
                self._moved = host.compacted()
                layout = self._moved.layout
            data = self._moved.span
            allocation = queue.upload(data) if filled and data.size else queue.allocate(data.size)
        self._start = allocation.address
        super().__init__(Storage(allocation, queue), self._start + -layout.span.start, layout)

    @property
    def host(self) -> HostArray:
        return self._host.stored

    @property
    def is_compacted(self) -> bool:
        return self._moved is not self._host

    def write_back(self) -> None:
        """Wait for the call, and put its result in the host array."""
        queue: Any = self._storage.queue
        if self.size:
            queue.download(self._start, self._moved.span)
        if self.is_compacted:
            self._host.stored[...] = self._moved.stored
