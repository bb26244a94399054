"""A CUDA device's primary context: its modules, tables and memory pool."""

import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from threading import RLock
from typing import Any

from cuda.bindings import driver as cu

from ...codegen import Source, Step
from ...core.dtypes import HostArray
from ...core.errors import DeviceError
from ...core.integers import ceil_power_of_two, round_up
from ...core.layout import raw_bytes
from ..base import DOCK_BYTES, POOL_SHARE, Allocation, Context, Device, Launch, Queue
from .conveyor import Conveyor
from .driver import OUT_OF_MEMORY, attribute, check
from .launch import Program, make_launch
from .nvrtc import compile_cubin
from .replay import replaying

_MOST_RETIRED = 1024
_SPARE_SHIFT = 10
"""A few blocks of each size are reused without the driver, whose pool costs more than a launch.

They have up to a thousandth of the memory each. A call on larger ones hides the driver's time.
"""
_MOST_GROUPS = (1 << 31) - 1
_RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


def binary_of(source: Source, architecture: str) -> bytes:
    """The bytes of shared memory that a launch must ask for, and then the cubin."""
    return source.shared_bytes.to_bytes(4) + compile_cubin(source.text, architecture).cubin


def is_barred(stream: int) -> bool:
    """Whether a command now would join a capture, or spoil one. With the stream's context current.

    The default stream waits for the blocking ones, so it may not be used while any of those is captured.
    """
    status, state = cu.cuStreamIsCapturing(stream)
    return bool(status == cu.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT if status else state)


class CudaContext(Context):
    def __init__(self, device: Device, ordinal: int) -> None:
        super().__init__(device)
        self.ordinal = ordinal
        self._handle = check(cu.cuDevicePrimaryCtxRetain(ordinal))
        self.handle = int(self._handle)
        self.reads_pageable = bool(attribute(ordinal, "PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES"))
        """Whether copies reach ordinary host memory directly, and so may read it after the call returns."""
        self.retired: deque[Callable[[], object]] = deque()
        """Releases of what queued work may still use. They run after the next wait for the whole device."""
        self._releasing, self._retired_bytes = RLock(), 0
        self.spares: defaultdict[int, list[int]] = defaultdict(list)
        """Free blocks of the default stream, by size."""
        self._held: deque[tuple[Any, object]] = deque()
        self.conveyor = Conveyor(self)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Driver calls in the block reach this device, and disturb no graph capture on another stream."""
        check(cu.cuCtxPushCurrent(self._handle))
        mode = check(cu.cuThreadExchangeStreamCaptureMode(_RELAXED))
        try:
            yield
        finally:
            cu.cuThreadExchangeStreamCaptureMode(mode)
            cu.cuCtxPopCurrent()

    @cached_property
    def _pool(self) -> Any:
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.ordinal
        pool = check(cu.cuMemPoolCreate(properties))
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        check(cu.cuMemPoolSetAttribute(pool, threshold, cu.cuuint64_t(self.device.memory // POOL_SHARE)))
        return pool

    @cached_property
    def berths(self) -> tuple[int, int]:
        """The addresses of the dock, which is pinned, and of its twin on the device."""
        with self.current():
            return int(check(cu.cuMemHostAlloc(DOCK_BYTES, 0))), int(check(cu.cuMemAlloc(DOCK_BYTES)))

    @cached_property
    def dock(self) -> HostArray:
        return raw_bytes(self.berths[0], DOCK_BYTES, self)

    @cached_property
    def _side_stream(self) -> int:
        return int(check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))

    def allocate(self, nbytes: int, stream: int) -> int:
        """With this context current."""
        if nbytes <= self.device.memory:
            result = cu.cuMemAllocFromPoolAsync(max(nbytes, 1), self._pool, stream)
            if result[0] == OUT_OF_MEMORY and not (is_barred(stream) or is_barred(0)):
                self.release_memory()
                result = cu.cuMemAllocFromPoolAsync(max(nbytes, 1), self._pool, stream)
            if result[0] != OUT_OF_MEMORY:
                return int(check(result))
        raise self.out_of_memory(nbytes, f"{check(cu.cuMemGetInfo()):,} are free")

    def spare_size(self, nbytes: int) -> int:
        """Of the spare blocks that can hold so much, or 0 if none is kept."""
        if nbytes > self.device.memory >> _SPARE_SHIFT:
            return 0
        return (
            ceil_power_of_two(nbytes) if nbytes <= 1 << 22 else round_up(nbytes, 1 << nbytes.bit_length() - 3)
        )

    def hold(self, owner: object, stream: int) -> None:
        with self.current():
            if is_barred(stream):
                self.retired.append(partial(id, owner))
                return
            event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            check(cu.cuEventRecord(event, stream))
            self._held.append((event, owner))
            self.let_go()

    def let_go(self) -> None:
        """Drop what `hold` need not keep any more. With this context current."""
        for _ in range(len(self._held)):
            try:
                event, owner = self._held.popleft()
            except IndexError:  # another thread was quicker
                return
            if cu.cuEventQuery(event)[0]:
                self._held.appendleft((event, owner))
                return
            cu.cuEventDestroy(event)

    def prepare(self, steps: Sequence[Step], slots: int, queue: Queue) -> list[Launch]:
        # Waiting for the device would spoil a capture, so this is put off until much has piled up.
        piled_up = len(self.retired) > _MOST_RETIRED or self._retired_bytes > self.device.memory // 32
        if piled_up and not queue.capturing:
            self.synchronize()
        return super().prepare(steps, slots, queue)

    def chain(self, launches: Sequence[Launch]) -> Launch:
        can_run = launches and all(hasattr(launch, "node") for launch in launches)
        return replaying(self, launches) if can_run else super().chain(launches)

    def with_scratch(self, launch: Launch, nbytes: int) -> Launch:
        allocating, spares = super().with_scratch(launch, nbytes), self.spares[self.spare_size(nbytes)]

        def borrowing(queue: Queue, addresses: list[int], scalars: Sequence[complex]) -> None:
            try:
                block = 0 if queue.handle or not spares else spares.pop()
            except IndexError:  # another thread was quicker
                block = 0
            if not block:
                return allocating(queue, addresses, scalars)
            try:
                launch(queue, [*addresses, block], scalars)
            finally:
                spares.append(block)

        return borrowing

    def synchronize(self) -> None:
        with self.current(), self._releasing:
            count, self._retired_bytes = len(self.retired), 0
            check(cu.cuCtxSynchronize())
            for _ in range(count):
                self.retired.popleft()()
            self.let_go()

    def release_memory(self) -> None:
        with self.current():
            for blocks in list(self.spares.values()):
                with suppress(IndexError):
                    while True:
                        check(cu.cuMemFreeAsync(blocks.pop(), 0))
            check(cu.cuStreamSynchronize(0))
            check(cu.cuMemPoolTrimTo(self._pool, 0))

    def _compile(self, step: Step, source: Source) -> tuple[Program, bytes]:
        binary = binary_of(source, self.device.architecture)
        return self._load(step, binary), binary

    def _load(self, step: Step, binary: bytes) -> Program:
        shared_bytes = int.from_bytes(binary[:4])
        with self.current():
            module = check(cu.cuModuleLoadData(binary[4:]))
            function = check(cu.cuModuleGetFunction(module, step.name.encode()))
            attribute = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            check(cu.cuFuncSetAttribute(function, attribute, shared_bytes))
        program = Program(int(function), shared_bytes)
        weakref.finalize(program, self.retired.append, partial(cu.cuModuleUnload, module))
        return program

    def _constant(self, data: HostArray) -> Allocation:
        table = Allocation()
        with self.current():
            stream = self._side_stream
            table.address = self.allocate(data.nbytes, stream)
            check(cu.cuMemcpyHtoDAsync(table.address, data.ctypes.data, data.nbytes, stream))
            check(cu.cuStreamSynchronize(stream))
        weakref.finalize(table, self._retire, table.address, data.nbytes)
        return table

    def _retire(self, address: int, nbytes: int) -> None:
        self.retired.append(partial(cu.cuMemFreeAsync, address, self._side_stream))
        self._retired_bytes += nbytes

    def _launcher(self, step: Step, program: Program, tables: list[Allocation], slots: int) -> Launch:
        def refuse(*arguments: Any) -> None:
            """Only once it is called: mostly the result cannot be allocated, which is the better error."""
            raise DeviceError(
                f"a launch of {step.groups:,} groups is more than the {_MOST_GROUPS:,} that {self.device} "
                "takes; split the batch, or choose a config with more work for each group"
            )

        if step.groups > _MOST_GROUPS:
            return refuse
        return make_launch(step, program, tables, slots, self.handle, self.ordinal)
