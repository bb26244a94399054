"""The warm path to a CUDA kernel: one struct.pack_into and one driver call."""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

from cuda.bindings import driver as cu

from ...codegen import Step
from ..base import Allocation, Launch, Queue
from .driver import bare, check

_WRONG_CONTEXT = (cu.CUresult.CUDA_ERROR_INVALID_CONTEXT, cu.CUresult.CUDA_ERROR_INVALID_HANDLE)
_SHAPE = struct.Struct("7I4x")
"""CUlaunchConfig up to its stream: the grid, the block and the bytes of shared memory."""

_captured: dict[int, object] = {}
"""What CUDA graphs refer to. A graph does not tell when it is destroyed, so this stays."""


@dataclass(eq=False)
class Program:
    function: int
    shared_bytes: int


def make_launcher(
    step: Step,
    program: Program,
    tables: list[Allocation],
    slots: int,
    context: int,
    is_first_device: bool,
) -> Launch:
    """The frame is a CUlaunchConfig followed by the values that change with a call, and then the others."""
    places = [(buffer.layout.slot % slots, buffer.layout.offset) for buffer in step.buffers]
    shifted = [(slot, offset) for slot, offset in places if offset]
    parts = [(scalar.position, scalar.part) for scalar in step.scalars]
    changing = "Q" * (slots + len(shifted)) + "".join(scalar.dtype.char for scalar in step.scalars)
    codes = changing + "Q" * len(tables) + ("q" if step.wide else "i") * len(step.sizes)
    constants = [table.address for table in tables] + [size.value for size in step.sizes]

    whole = struct.Struct(f"Q16x{codes}")
    frame = ctypes.create_string_buffer(_SHAPE.size + whole.size)
    _SHAPE.pack_into(frame, 0, step.groups, 1, 1, step.threads, 1, 1, program.shared_bytes)
    whole.pack_into(frame, _SHAPE.size, 0, *[0] * len(changing), *constants)
    cells = [slots + shifted.index(place) if place[1] else place[0] for place in places]
    cells += range(slots + len(shifted), len(codes))
    start = ctypes.addressof(frame) + _SHAPE.size
    offsets = [struct.calcsize(f"Q16x{codes[:cell]}0{codes[cell]}") for cell in cells]
    pointers = (ctypes.c_void_p * len(cells))(*(start + offset for offset in offsets))

    fill, stream_offset = struct.Struct(f"Q16x{changing}").pack_into, _SHAPE.size
    stream = ctypes.c_void_p.from_buffer(frame, stream_offset)
    launch_kernel, is_capturing = bare("cuLaunchKernelEx"), bare("cuStreamIsCapturing")
    config, function, parameters = ctypes.byref(frame), ctypes.c_void_p(program.function), ctypes.byref(pointers)
    capturing, lock = (ctypes.c_int * 1)(), Lock()
    acquire, release, plain = lock.acquire, lock.release, not (shifted or parts)

    push, pop, handle_of_context = bare("cuCtxPushCurrent"), bare("cuCtxPopCurrent"), ctypes.c_void_p(context)
    switching = False

    def launch_in_context(failure: int | None) -> None:
        """Nearly always the context is current, so launches assume so until one fails."""
        nonlocal switching
        if failure is not None:
            check((0 if failure in _WRONG_CONTEXT else failure,))
            # A thread without a context gets the first device's, as the CUDA runtime would give it.
            if is_first_device and not int(check(cu.cuCtxGetCurrent())):
                check(cu.cuCtxSetCurrent(context))
            else:
                switching = True
        check((push(handle_of_context),))
        status = launch_kernel(config, function, parameters, None)
        pop(None)
        check((status,))

    def launch(queue: Queue, addresses: list[int], scalars: Sequence[complex]) -> None:
        handle = queue.handle
        if not plain:
            addresses = addresses.copy()
            for slot, offset in shifted:
                addresses.append(addresses[slot] + offset)
            for position, part in parts:
                addresses.append(getattr(scalars[position], part))
        acquire()  # `with lock` takes twice as long
        try:
            fill(frame, stream_offset, handle, *addresses)
            if switching or (status := launch_kernel(config, function, parameters, None)):
                launch_in_context(None if switching else status)
            if handle and not is_capturing(stream, capturing) and capturing[0]:
                _captured.update({id(each): each for each in (program, *tables)})
        finally:
            release()

    return launch
