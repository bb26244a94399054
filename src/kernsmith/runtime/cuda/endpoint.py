"""A CUDA device as one end of transfers. All devices and the host share one address space."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from cuda.bindings import driver as cu

from ...core.dtypes import HostArray
from ...core.layout import raw_bytes
from ..endpoint import Block, Endpoint, Kind, Stream
from ..numa import Node
from .context import CudaContext
from .device import CudaDevice
from .driver import OUT_OF_MEMORY, attribute, check
from .queue import CudaQueue


class CudaEndpoint(Endpoint):
    device: CudaDevice

    @property
    def context(self) -> CudaContext:
        context = self.device.queue.context
        assert isinstance(context, CudaContext)
        return context

    @property
    def pci_address(self) -> str | None:
        status, text = cu.cuDeviceGetPCIBusId(32, self.device.ordinal)
        return None if status else str(text.split(b"\0")[0].decode())

    def free_bytes(self) -> int:
        with self.context.current():
            return int(check(cu.cuMemGetInfo()))

    def lacks(self, kind: Kind) -> str | None:
        missing = kind is Kind.MANAGED and not self._has("MANAGED_MEMORY")
        return "its driver has no managed memory" if missing else None

    def host_reaches(self, kind: Kind) -> bool:
        return kind is Kind.MANAGED and self._has("CONCURRENT_MANAGED_ACCESS")

    def cannot_reach(self, kind: Kind, owner: Self | None, by_kernel: bool) -> str | None:
        if kind is Kind.PAGEABLE and by_kernel and not self._has("PAGEABLE_MEMORY_ACCESS"):
            return "its kernels cannot use pageable memory; use pinned memory, or the copy engine"
        remote = kind is Kind.DEVICE and owner is not self
        if (
            remote
            and owner
            and not check(cu.cuDeviceCanAccessPeer(self.device.ordinal, owner.device.ordinal))
        ):
            return "there is no peer access between the two devices"
        return None

    def allocate(self, kind: Kind, nbytes: int, node: Node) -> Block:
        context = self.context  # opened here, so that the driver's own threads inherit no binding

        def call(function: Any, *flags: int) -> int:
            with context.current():
                result = function(nbytes, *flags)
            if result[0] == OUT_OF_MEMORY:
                raise context.out_of_memory(nbytes, f"so much {kind.value} memory is not free")
            return int(check(result))

        if kind is Kind.PINNED:
            flags = cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP
            address = node.placing(partial(call, cu.cuMemHostAlloc, flags))
            return Block(kind, nbytes, raw_bytes(address, nbytes, _Lease(context, cu.cuMemFreeHost, address)))
        # Not from the pool, which peers cannot reach and which keeps what is freed.
        if kind is Kind.MANAGED:
            address = call(cu.cuMemAllocManaged, int(cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL))
        else:
            address = call(cu.cuMemAlloc)
        return _DeviceBlock(kind, nbytes, address, self)

    def address(self, block: Block) -> int:
        if not isinstance(block, _DeviceBlock):
            return int(block.read(0, 1).ctypes.data)
        if block.owner is not self and block.kind is Kind.DEVICE:
            with block.context.current():
                peer = check(cu.cuCtxGetCurrent())
            with self.context.current():
                result = cu.cuCtxEnablePeerAccess(peer, 0)
            if result[0] != cu.CUresult.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED:
                check(result)
        return block.address

    def stream(self) -> Stream:
        return _Stream(self)

    def _has(self, name: str) -> bool:
        return bool(attribute(self.device.ordinal, name))


make = CudaEndpoint


class _Lease:
    """Gives something back to the driver when it is no longer referred to."""

    def __init__(self, context: CudaContext, release: Callable[[Any], object], handle: Any) -> None:
        weakref.finalize(self, self._end, context, release, handle)

    @staticmethod
    def _end(context: CudaContext, release: Callable[[Any], object], handle: Any) -> None:
        with context.current():
            release(handle)


class _DeviceBlock(Block):
    def __init__(self, kind: Kind, nbytes: int, address: int, owner: CudaEndpoint) -> None:
        self.address, self.context, self._queue = address, owner.context, owner.device.queue
        self._lease = _Lease(self.context, cu.cuMemFree, address)
        host = raw_bytes(address, nbytes, self._lease) if owner.host_reaches(kind) else None
        super().__init__(kind, nbytes, host, owner)

    def write(self, offset: int, data: HostArray) -> None:
        self._do(cu.cuMemcpyAsync, self.address + offset, data.ctypes.data, data.nbytes)

    def read(self, offset: int, nbytes: int) -> HostArray:
        data = np.empty(nbytes, np.uint8)
        self._do(cu.cuMemcpyAsync, data.ctypes.data, self.address + offset, nbytes)
        return data

    def fill(self, word: int) -> None:
        self._do(cu.cuMemsetD32Async, self.address, word, self.nbytes // 4)

    def settle(self) -> None:
        if self.host is not None:
            home = cu.CUmemLocation()
            home.type, home.id = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, self.context.ordinal
            self._do(cu.cuMemPrefetchAsync, self.address, self.nbytes, home, 0)

    def _do(self, function: Any, *arguments: Any) -> None:
        with self.context.current():
            check(function(*arguments, self._queue.handle))
        self._queue.finish()


class _Stream(Stream):
    """`run` and `finish` count against host-timed figures, so they spare the microseconds of `current`."""

    def __init__(self, endpoint: CudaEndpoint) -> None:
        self._endpoint, self._context = endpoint, endpoint.context
        with self._context.current():
            self._handle = check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
            self._primary = check(cu.cuCtxGetCurrent())
        lease = _Lease(self._context, cu.cuStreamDestroy, self._handle)
        self.queue = CudaQueue(self._context, int(self._handle), lease)
        self.stopwatch = self.queue.stopwatch()

    def run(self, work: Callable[[], object], timed: bool) -> None:
        if timed:
            self.stopwatch.run([work])
            return
        check(cu.cuCtxPushCurrent(self._primary))
        try:
            work()
        finally:
            cu.cuCtxPopCurrent()

    def finish(self) -> None:
        check(cu.cuCtxPushCurrent(self._primary))
        try:
            check(cu.cuStreamSynchronize(self._handle))
        finally:
            cu.cuCtxPopCurrent()

    def copier(self, source: Block, target: Block, offset: int, nbytes: int) -> Callable[[], object]:
        ends = [cu.CUdeviceptr(self._endpoint.address(block) + offset) for block in (target, source)]
        copy = partial(cu.cuMemcpyAsync, *ends, nbytes, self._handle)
        return lambda: check(copy())
