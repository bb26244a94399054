"""One device in one OpenCL context: its programs and tables."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import Any, TypeVar
from uuid import uuid4

from ...codegen import Source, Step
from ...core.dtypes import HostArray
from ...core.errors import DeviceError, OutOfMemoryError
from ...core.recent import Living
from ..base import Allocation, Context, Device, Launch, compiler_options, refuse_forked
from .api import cl, reported, reporting
from .memory import Address, BufferAllocation

T = TypeVar("T")

_building = Lock()
"""Not every compiler is safe in two threads at once: Oclgrind's corrupts the heap."""
_pack_offset = struct.Struct("q").pack


@dataclass(eq=False)
class _Program:
    kernel: Any
    offsets: dict[int, int] = field(default_factory=dict)
    """What those of its buffers are set to."""
    user: object = None
    """The launcher whose tables and sizes are set."""


class OpenCLContext(Context):
    def __init__(self, device: Device, handle: Any, device_handle: Any) -> None:
        super().__init__(device)
        self.handle, self._device_handle = handle, device_handle
        self.queues: Living[Any] = Living()
        self._launching, self.largest_buffer = Lock(), device_handle.max_mem_alloc_size

    def synchronize(self) -> None:
        for queue in self.queues:
            queue.finish()

    def release_memory(self) -> None:
        for queue in self.queues:
            queue.pool.free_held()

    def allocated(self, nbytes: int, make: Callable[[], T]) -> T:
        """If memory is short, try again without what the queues' pools keep.

        OpenCL does not tell what is free, so errors give a bound.
        """
        if nbytes > self.largest_buffer:
            raise self.out_of_memory(nbytes, f"at most {self.largest_buffer:,} are free for one array")
        for _ in range(2):
            try:
                return make()
            except cl.Error as error:
                if not isinstance(failure := reported(error), OutOfMemoryError):
                    raise failure from error
            except MemoryError:
                pass
            self.release_memory()
        used = sum(queue.pool.active_bytes for queue in self.queues)
        raise self.out_of_memory(nbytes, f"at most {self.device.memory - used:,} are free")

    def copy_of(self, data: HostArray) -> Allocation:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        make = partial(cl.Buffer, self.handle, flags, hostbuf=data)
        return BufferAllocation(Address(self.allocated(data.nbytes, make)))

    _constant = copy_of  # OpenCL itself keeps a buffer until the work on it is done

    def _compile(self, step: Step, source: Source) -> tuple[_Program, bytes]:
        program = self._built(source.text)
        with _building, reporting():  # some finish compiling only when asked for the binary
            place = program.get_info(cl.program_info.DEVICES).index(self._device_handle)
            return _Program(cl.Kernel(program, step.name)), program.get_info(cl.program_info.BINARIES)[place]

    def _load(self, step: Step, binary: bytes) -> _Program:
        with reporting():
            return _Program(cl.Kernel(self._built([self._device_handle], [binary]), step.name))

    def inspect(self, name: str, source: str) -> tuple[str, dict[str, int]]:
        """The log of a kernel's build, and what the runtime then says of it."""
        is_nvidia, handle = self.device.limits.capability > 0, self._device_handle
        # NVIDIA's driver reports nothing of a source that it has seen before.
        program = self._built(f"{source}// {uuid4()}\n", extra=["-cl-nv-verbose"] * is_nvidia)
        with reporting():
            ask, about = cl.Kernel(program, name).get_work_group_info, cl.kernel_work_group_info
            return program.get_build_info(handle, cl.program_build_info.LOG), {
                "private_bytes": ask(about.PRIVATE_MEM_SIZE, handle),
                "warp_width": ask(about.PREFERRED_WORK_GROUP_SIZE_MULTIPLE, handle),
            }

    def _built(self, *content: Any, extra: Sequence[str] = ()) -> Any:
        options = " ".join([*compiler_options("opencl", self.device.architecture), *extra])
        # cl.Program.build would add a cache of its own, and a warning for each compiler that reports success.
        with _building, reporting():
            program = cl._cl._Program(self.handle, *content)
            try:
                program._build(options=options.encode(), devices=[self._device_handle])
            except cl.Error as error:
                log = program.get_build_info(self._device_handle, cl.program_build_info.LOG)
                raise DeviceError(f"OpenCL failed: {error}: {log}") from error
            return program

    def _launcher(self, step: Step, program: _Program, tables: list[Allocation], slots: int) -> Launch:
        places = [(2 * i, each.layout.slot, each.layout.offset) for i, each in enumerate(step.buffers)]
        parts = [
            (index, struct.Struct(each.dtype.char).pack, each.position, each.part)
            for index, each in enumerate(step.scalars, 2 * len(places))
        ]
        constants = [table.address.buffer for table in tables]  # type: ignore[attr-defined]
        constants += [struct.pack("q" if step.wide else "i", size.value) for size in step.sizes]
        shape, first = ((step.groups * step.threads,), (step.threads,)), 2 * len(places) + len(parts)
        kernel, offsets, mine = program.kernel, program.offsets, object()
        set_buffer, set_number = kernel.set_arg, kernel._set_arg_buf  # set_arg tries every kind of object

        def launch(queue: Any, addresses: list[Any], scalars: Sequence[complex]) -> None:
            refuse_forked()
            try:
                with queue.turn, self._launching:
                    for index, slot, offset in places:
                        set_buffer(index, (address := addresses[slot]).buffer)
                        if offsets.get(index) != (start := address.offset + offset):
                            set_number(index + 1, _pack_offset(start))
                            offsets[index] = start
                    for index, pack, position, part in parts:
                        set_number(index, pack(getattr(scalars[position], part)))
                    if program.user is not mine:
                        program.user = None
                        for index, constant in enumerate(constants, first):
                            (set_number if type(constant) is bytes else set_buffer)(index, constant)
                        program.user = mine
                    queue.queued(cl.enqueue_nd_range_kernel(queue.handle, kernel, *shape))
            except cl.Error as error:
                raise reported(error) from error

        return launch
