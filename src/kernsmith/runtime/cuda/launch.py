"""The warm path to a CUDA kernel: one struct.pack_into and one driver call."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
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
    current: Callable[[], AbstractContextManager[None]],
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
    function, capturing, lock = ctypes.c_void_p(program.function), (ctypes.c_int * 1)(), Lock()
    plain, needed = not (shifted or parts), (program, tables)

    def launch(queue: Queue, addresses: list[int], scalars: Sequence[complex]) -> None:
        handle = queue.handle
        if not plain:
            addresses = addresses + [addresses[slot] + offset for slot, offset in shifted]
            addresses += [getattr(scalars[position], part) for position, part in parts]
        with lock:
            fill(frame, stream_offset, handle, *addresses)
            if status := launch_kernel(frame, function, pointers, None):
                # Making the context current costs more than a launch, and nearly always it is already.
                with current():
                    check((launch_kernel(frame, function, pointers, None) if status in _WRONG_CONTEXT else status,))
            if handle and not is_capturing(stream, capturing) and capturing[0]:
                _captured.update((id(each), each) for each in (needed[0], *needed[1]))

    return launch
