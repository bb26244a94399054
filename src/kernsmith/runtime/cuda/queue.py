"""CUDA streams and their memory."""

import sys
from collections.abc import Callable
from functools import partial
from threading import get_ident

from cuda.bindings import driver as cu

from ...core.dtypes import HostArray
from ...core.host import is_packed, packed
from ..base import Allocation, Queue
from .context import CudaContext, is_barred
from .conveyor import Conveyor
from .driver import check
from .stopwatch import CudaStopwatch

_MOST_SPARES = 4
_MOST_WRITTEN_DIRECTLY = 1 << 14
"""Bytes that a kernel writes across the bus itself, in less time than it takes to start a copy."""
_PER_THREAD = int(cu.CU_STREAM_PER_THREAD)
"""It names another stream in each thread. The default stream waits for them all."""


class CudaQueue(Queue):
    context: CudaContext
    handle: int

    def __init__(self, context: CudaContext, handle: int, owner: object = None) -> None:
        self.context, self.handle, self.owner = context, handle, owner

    @property
    def capturing(self) -> bool:
        if not self.handle:
            return False
        status, state = cu.cuStreamIsCapturing(self.handle)
        return not status and bool(state)

    def allocate(self, nbytes: int) -> Allocation:
        spares = None
        if not self.handle and (size := self.context.spare_size(nbytes)):
            nbytes, spares = size, self.context.spares[size]
            try:
                return _StreamOrdered(spares.pop(), self, spares)
            except IndexError:
                pass
        with self.context.current():
            return _StreamOrdered(self.context.allocate(nbytes, self.handle), self, spares)

    def upload(self, data: HostArray) -> Allocation:
        return self.gather(data)

    def gather(self, array: HostArray) -> Allocation:
        allocation = self.allocate(array.nbytes)
        with self.context.current():
            if not self._conveyed(Conveyor.upload, allocation.address, array):
                host = (data := packed(array)).ctypes.data
                check(cu.cuMemcpyHtoDAsync(allocation.address, host, data.nbytes, self.handle))
                if self.context.reads_pageable or _is_pinned(host):  # what is staged has been read by now
                    self.finish()
        return allocation

    def download(self, address: int, into: HostArray) -> None:
        with self.context.current():
            if not self._conveyed(Conveyor.download, address, into):
                check(cu.cuMemcpyDtoHAsync(into.ctypes.data, address, into.nbytes, self.handle))
                check(cu.cuStreamSynchronize(self.handle))
            self.context.let_go()

    def scatter(self, address: int, into: HostArray) -> None:
        if not is_packed(into):
            with self.context.current():
                if self._conveyed(Conveyor.download, address, into):
                    self.context.let_go()
                    return
        super().scatter(address, into)

    def exchange(self, sent: int, work: Callable[[int, int], object], received: range) -> None:
        context, stream, start = self.context, self.handle, received.start
        host, device = context.berths
        is_direct = start >= sent and len(received) <= _MOST_WRITTEN_DIRECTLY
        with context.current():
            if sent:
                check(cu.cuMemcpyHtoDAsync(device, host, sent, stream))
            try:
                work(device, host if is_direct else device)
                if not is_direct:
                    check(cu.cuMemcpyDtoHAsync(host + start, device + start, len(received), stream))
            finally:
                check(cu.cuStreamSynchronize(stream))

    def _conveyed(self, copy: Callable[..., None], address: int, host: HostArray) -> bool:
        """Whether it was the conveyor's to make. Its threads cannot reach this one's per-thread stream."""
        conveyor = self.context.conveyor
        if not conveyor.pays(host) or self.handle == _PER_THREAD:
            return False
        if (is_packed(host) and _is_pinned(host.ctypes.data)) or not conveyor.lock.acquire(blocking=False):
            return False
        try:
            copy(conveyor, address, host, self.handle)
        finally:
            conveyor.lock.release()
        return True

    def copy(self, source: int, target: int, nbytes: int) -> None:
        with self.context.current():
            check(cu.cuMemcpyDtoDAsync(target, source, nbytes, self.handle))

    def follow(self, other: "CudaQueue") -> None:
        if self.capturing != other.capturing:
            return  # a graph cannot wait on work outside it; whoever launches it orders the two
        with self.context.current():
            event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            check(cu.cuEventRecord(event, other.handle))
            check(cu.cuStreamWaitEvent(self.handle, event, 0))
            check(cu.cuEventDestroy(event))

    def hold(self, owner: object) -> None:
        if not self.capturing:
            self.context.hold(owner, 0 if self.handle == _PER_THREAD else self.handle)

    def finish(self) -> None:
        with self.context.current():
            check(cu.cuStreamSynchronize(self.handle))
            self.context.let_go()

    def time(self, work: Callable[[], object], repeats: int) -> float:
        def burst() -> None:
            for _ in range(repeats):
                work()

        stopwatch = self.stopwatch()
        with self.context.current():
            work()  # so that the device is busy, not waiting for the host, when the clock starts
            stopwatch.run([burst])
        return stopwatch.readings()[-1] / repeats

    def stopwatch(self, laps: int = 1) -> CudaStopwatch:
        return CudaStopwatch(self, laps)


def _is_pinned(address: int) -> bool:
    """Pageable memory has no type."""
    status, kinds = cu.cuPointerGetAttributes(
        1, [cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE], address
    )
    return not status and bool(kinds[0])


class LentQueue(CudaQueue):
    """A stream known only by its number. Its owner may destroy it once the call that names it is over."""

    @property
    def lasting(self) -> Queue:
        return self.context.device.queue


class _StreamOrdered(Allocation):
    queue: CudaQueue

    def __init__(self, address: int, queue: CudaQueue, spares: list[int] | None) -> None:
        self.address, self.queue, self._spares, self._in_graph = address, queue, spares, queue.capturing
        self._thread = queue.handle == _PER_THREAD and get_ident()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        queue = self.queue
        if is_finalizing():
            return
        if self._spares is not None and len(self._spares) < _MOST_SPARES:
            self._spares.append(self.address)
            return
        stream = 0 if queue.handle == _PER_THREAD and self._thread != get_ident() else queue.handle
        with queue.context.current():
            if not self._in_graph and is_barred(stream):  # a graph may free only what it allocated
                queue.context.retired.append(partial(cu.cuMemFreeAsync, self.address, 0))
            else:
                cu.cuMemFreeAsync(self.address, stream)
