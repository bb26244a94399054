"""OpenCL command queues and their memory."""

import mmap
import warnings
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from threading import RLock
from time import perf_counter
from typing import Any

from ...core.dtypes import HostArray
from ...core.layout import raw_bytes
from ...core.recent import Recent
from ..base import POOL_SHARE, Allocation, Device, Queue, Stopwatch
from ..selection import backend_devices
from ..shedding import caches, shed_contexts
from .api import cl, reported, reporting
from .context import OpenCLContext
from .device import OpenCLDevice, describe
from .memory import Address, BufferAllocation

_MOST_EVENTS, _MOST_REMEMBERED = 4, 256
_IN_PLACE = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR

_contexts: Recent[OpenCLContext] = Recent(8)
_queues: Recent["OpenCLQueue"] = Recent(32)
caches += _contexts.release, _queues.release


def wrap_queue(handle: Any, device: OpenCLDevice | None = None) -> "OpenCLQueue":
    def make_context(found: Device) -> OpenCLContext:
        shed_contexts()
        return OpenCLContext(found, handle.context, handle.device)

    def make_queue() -> OpenCLQueue:
        listed = (
            each for each in backend_devices("opencl") if getattr(each, "handle", None) == handle.device
        )
        found = device or next(listed, None) or describe(handle.device, "opencl:sub-device")
        context = _contexts.get((handle.context.int_ptr, found), partial(make_context, found))
        handle._kernsmith_context = context  # so that it is not shed while the program has this queue
        return OpenCLQueue(context, handle)

    return _queues.get(handle.int_ptr, make_queue)


class OpenCLQueue(Queue):
    context: OpenCLContext

    def __init__(self, context: OpenCLContext, handle: Any) -> None:
        self.context, self.handle = context, handle
        self._in_order = not handle.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        is_nvidia = context.device.vendor == "NVIDIA"
        self.turn: AbstractContextManager[Any] = RLock() if is_nvidia else nullcontext()
        """NVIDIA's driver can crash if a pool allocates through a queue while another thread reads back.

        So there threads take turns, and the pool leaves the queue alone: PyOpenCL's own reads take no turn.
        """
        if is_nvidia:  # catch_warnings is not safe among threads
            warnings.filterwarnings("ignore", "Memory pools expect non-deferred", module=__name__)
        self.pool = cl.tools.MemoryPool(
            cl.tools.DeferredAllocator(context.handle) if is_nvidia else cl.tools.ImmediateAllocator(handle)
        )
        self._is_lazy = not is_nvidia
        """Whether work may wait for a flush. NVIDIA's starts anyway, and a flush would cost it 2 us."""
        self._last: Any = None
        self._own: dict[int, Any] = {}
        """Its latest events, by their ids. Asking an event for its queue takes a microsecond."""
        context.queues.add(self)
        weakref.finalize(self, handle.finish)  # after this, ks.synchronize could not wait for it

    def queued(self, event: Any) -> None:
        """Note a launch. A barrier after each keeps an out-of-order queue's steps and scratch apart."""
        self._last = last = event if self._in_order else cl.enqueue_barrier(self.handle)
        if len(self._own) >= _MOST_REMEMBERED:
            self._own = {}
        self._own[id(last)] = last
        if self._is_lazy:
            self.handle.flush()

    def allocate(self, nbytes: int) -> Allocation:
        pool, context, nbytes = self.pool, self.context, nbytes or 1
        if pool.managed_bytes - pool.active_bytes > context.device.memory // POOL_SHARE:
            pool.free_held()
        if nbytes > context.largest_buffer // 2 and self._is_rounded_past_limit(nbytes):
            make = partial(cl.Buffer, context.handle, cl.mem_flags.READ_WRITE, nbytes)
        else:
            make = partial(pool.allocate, nbytes)
        with self.turn:
            return BufferAllocation(Address(context.allocated(nbytes, make)))

    def _is_rounded_past_limit(self, nbytes: int) -> bool:
        most = self.context.largest_buffer
        return nbytes > most or bool(self.pool.alloc_size(self.pool.bin_number(nbytes)) > most)

    def upload(self, data: HostArray) -> Allocation:
        return self.context.copy_of(data)

    def borrow(self, address: int, nbytes: int, owner: object) -> Allocation | None:
        # Runtimes use host memory in place only from an aligned start, so the buffer begins at a page's.
        context, lead = self.context, address % mmap.PAGESIZE
        if not context.device.limits.is_cpu or lead + nbytes > context.largest_buffer:
            return None
        start = address - lead
        try:
            buffer = cl.Buffer(context.handle, _IN_PLACE, hostbuf=raw_bytes(start, lead + nbytes, owner))
        except cl.Error as error:
            raise reported(error) from error
        return BufferAllocation(Address(buffer, lead, origin=start))

    def download(self, address: Any, into: HostArray) -> None:
        with self.turn, reporting():
            self._fence()
            if isinstance(address.buffer, cl.SVMPointer):
                cl.enqueue_copy(self.handle, into, cl.SVM(raw_bytes(int(address), into.nbytes)))
            else:
                cl.enqueue_copy(self.handle, into, address.buffer, src_offset=address.offset)

    def copy(self, source: Any, target: Any, nbytes: int) -> None:
        offsets = {"src_offset": source.offset, "dst_offset": target.offset}
        with self.turn, reporting():
            self.queued(
                cl.enqueue_copy(self.handle, target.buffer, source.buffer, byte_count=nbytes, **offsets)
            )

    def follow(self, other: "OpenCLQueue") -> None:
        with reporting():
            marker = cl.enqueue_marker(other.handle)
            other.handle.flush()
            cl.enqueue_barrier(self.handle, wait_for=[marker])

    def wait_for(self, events: list[Any]) -> None:
        self._fence()
        own = self._own
        if all(map(own.__contains__, map(id, events))):
            return
        if foreign := [each for each in events if id(each) not in own and each.command_queue != self.handle]:
            with reporting():
                for event in foreign:  # or a lazy driver might never start that work
                    queued = event.command_execution_status == cl.command_execution_status.QUEUED
                    if queued and event.command_queue:
                        event.command_queue.flush()
                cl.enqueue_barrier(self.handle, wait_for=foreign)

    def report_to(self, events: list[Any]) -> None:
        # The new event follows the old ones, so they can go without the wait of PyOpenCL's add_event.
        # But dropping an unfinished host transfer's event would wait for it.
        if self._last is None or (events and events[-1] is self._last):
            return
        if len(events) >= 2 * _MOST_EVENTS:
            old = events[:-_MOST_EVENTS]
            events[: len(old)] = [
                event
                for event in old
                if isinstance(event, cl.NannyEvent) and event.command_execution_status > 0
            ]
        events.append(self._last)

    def finish(self) -> None:
        with reporting():
            self.handle.finish()

    def time(self, work: Callable[[], object], repeats: int) -> float:
        self.finish()
        start = perf_counter()
        for _ in range(repeats):
            work()
        self.finish()
        return (perf_counter() - start) / repeats

    def stopwatch(self, laps: int = 1) -> Stopwatch:
        from .stopwatch import OpenCLStopwatch

        return OpenCLStopwatch(self)

    def _fence(self) -> None:
        if not self._in_order:
            cl.enqueue_barrier(self.handle)
