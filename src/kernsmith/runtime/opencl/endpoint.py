"""An OpenCL device as one end of transfers.

A buffer over host memory is used in place only by a device that shares the host's memory. Others copy it
behind the scenes, so a kernel that seemed to cross the bus would in fact time the device's own memory.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from ...core.dtypes import HostArray
from ..endpoint import Block, Endpoint, Kind, Stream
from ..numa import Node, lock
from .api import cl, reporting
from .device import OpenCLDevice
from .memory import Address
from .queue import OpenCLQueue
from .stopwatch import OpenCLStopwatch

_SVM_ALIGNMENT = 128


class OpenCLEndpoint(Endpoint):
    device: OpenCLDevice

    def __init__(self, device: OpenCLDevice) -> None:
        super().__init__(device)
        self.shares_memory = device.type == "cpu" or bool(self._ask("host_unified_memory"))

    @property
    def queue(self) -> OpenCLQueue:
        assert isinstance(self.device.queue, OpenCLQueue)
        return self.device.queue

    @property
    def pci_address(self) -> str | None:
        if self.device.vendor == "NVIDIA" and (bus := self._ask("pci_bus_id_nv")) is not None:
            domain, slot = self._ask("pci_domain_id_nv") or 0, self._ask("pci_slot_id_nv") or 0
            return f"{domain:04x}:{bus:02x}:{slot >> 3:02x}.{slot & 7}"
        if self.device.vendor == "AMD" and (place := self._ask("topology_amd")):
            return f"0000:{place.bus & 255:02x}:{place.device:02x}.{place.function}"
        return None

    @property
    def largest_block(self) -> int:
        return int(self.device.handle.max_mem_alloc_size)

    def free_bytes(self) -> int:
        """OpenCL tells only the total."""
        return self.device.memory

    def lacks(self, kind: Kind) -> str | None:
        fine = (self._ask("svm_capabilities") or 0) & cl.device_svm_capabilities.FINE_GRAIN_BUFFER
        missing = kind is Kind.MANAGED and not fine
        return "its OpenCL driver has no fine-grained shared virtual memory" if missing else None

    def host_reaches(self, kind: Kind) -> bool:
        return self.shares_memory or kind is Kind.MANAGED

    def cannot_reach(self, kind: Kind, owner: Self | None, by_kernel: bool) -> str | None:
        if owner is self or (self.shares_memory and (owner is None or owner.shares_memory)):
            return None
        if owner:
            return "OpenCL has no peer access between the two devices"
        return (
            "its OpenCL kernels cannot use host memory in place; use the copy engine" if by_kernel else None
        )

    def cannot_copy(self, source: Kind, target: Kind) -> str | None:
        possible = self.shares_memory or not (source.on_host and target.on_host)
        return None if possible else "its OpenCL driver does not copy from host memory to host memory"

    def allocate(self, kind: Kind, nbytes: int, node: Node) -> Block:
        return self.queue.context.allocated(nbytes, partial(self._allocate, kind, nbytes, node))

    def _allocate(self, kind: Kind, nbytes: int, node: Node) -> Block:
        context, flags = self.queue.context.handle, cl.mem_flags.READ_WRITE
        if kind is Kind.MANAGED:
            shared = cl.fsvm_empty(context, nbytes, np.uint8, alignment=_SVM_ALIGNMENT)
            return Block(kind, nbytes, np.asarray(shared), self)
        if self.shares_memory:
            block = Block(kind, nbytes, pages := node.pages(nbytes), None if kind.on_host else self)
            block.locked = kind is Kind.PINNED and lock(pages)
            return block
        if kind is Kind.DEVICE:
            return _DeviceBlock(cl.Buffer(context, flags, nbytes), self)

        def pin() -> Any:
            buffer = cl.Buffer(context, flags | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            access = cl.map_flags.READ | cl.map_flags.WRITE
            return cl.enqueue_map_buffer(self.queue.handle, buffer, access, 0, nbytes, "u1")[0]

        return Block(kind, nbytes, node.placing(pin))

    def address(self, block: Block) -> Address:
        if isinstance(block, _DeviceBlock):
            return Address(block.buffer)
        if block.kind is Kind.MANAGED and block.owner is self:
            return Address(cl.SVM(block.host))
        context, flags = self.queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        make = partial(cl.Buffer, context.handle, flags, hostbuf=block.host)
        return Address(context.allocated(block.nbytes, make))

    def stream(self) -> Stream:
        return _Stream(self)

    def _ask(self, name: str) -> Any:
        """A property that not every device has."""
        try:
            return getattr(self.device.handle, name)
        except (cl.Error, AttributeError):
            return None


make = OpenCLEndpoint


class _DeviceBlock(Block):
    def __init__(self, buffer: Any, owner: OpenCLEndpoint) -> None:
        super().__init__(Kind.DEVICE, buffer.size, None, owner)
        self.buffer, self._queue = buffer, owner.queue

    def write(self, offset: int, data: HostArray) -> None:
        with reporting():
            cl.enqueue_copy(self._queue.handle, self.buffer, data, dst_offset=offset)
        self._queue.finish()

    def read(self, offset: int, nbytes: int) -> HostArray:
        self._queue.download(Address(self.buffer, offset), data := np.empty(nbytes, np.uint8))
        return data

    def fill(self, word: int) -> None:
        with reporting():
            cl.enqueue_fill_buffer(self._queue.handle, self.buffer, np.uint32(word), 0, self.nbytes).wait()


class _Stream(Stream):
    queue: OpenCLQueue

    def __init__(self, endpoint: OpenCLEndpoint) -> None:
        self._endpoint, stopwatch = endpoint, OpenCLStopwatch(endpoint.queue)
        self.stopwatch, self.queue = stopwatch, stopwatch.queue

    def run(self, work: Callable[[], object], timed: bool) -> None:
        self.stopwatch.run([work])

    def copier(self, source: Block, target: Block, offset: int, nbytes: int) -> Callable[[], object]:
        queue, endpoint, address = self.queue, self._endpoint, self._endpoint.address
        reads, writes = (
            block.kind is Kind.MANAGED or (block.kind.on_host and not endpoint.shares_memory)
            for block in (source, target)
        )  # through a pointer, and not a buffer
        if not (reads or writes):
            return partial(queue.copy, address(source) + offset, address(target) + offset, nbytes)
        enqueue = partial(cl.enqueue_copy, queue.handle, is_blocking=False)
        if reads and writes:
            copy = partial(enqueue, cl.SVM(target.read(offset, nbytes)), cl.SVM(source.read(offset, nbytes)))
        elif reads:
            copy = partial(enqueue, address(target).buffer, source.read(offset, nbytes), dst_offset=offset)
        else:
            copy = partial(enqueue, target.read(offset, nbytes), address(source).buffer, src_offset=offset)
        return lambda: queue.queued(copy())
