"""The warm path to a CUDA kernel: one struct.pack_into and one driver call."""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from cuda.bindings import driver as cu

from ...codegen import Step
from ...core.inline import Inline, define
from ..base import Allocation, Launch
from . import tensor_maps
from .driver import bare, check, pointer_to

_WRONG_CONTEXT = (cu.CUresult.CUDA_ERROR_INVALID_CONTEXT, cu.CUresult.CUDA_ERROR_INVALID_HANDLE)
_SHAPE = struct.Struct("7I4x")
"""CUlaunchConfig up to its stream: the grid, the block and the bytes of shared memory."""
_STREAM = "Q16x"
"""The rest of it, with no attributes."""

# Each thread takes a frame of its own from the list, which is quicker than a lock.
_LAUNCH = """\
try:
    memory, config, parameters = frame = {frames}.pop()
except IndexError:
    memory, config, parameters = frame = {launcher}.new_frame()
stream = queue.handle
%s
if status := {launcher}.launch_kernel(config, {function}, parameters, None):
    {launcher}.recover(status, config, {function}, parameters, None)
{frames}.append(frame)
if stream:
    {launcher}.note_capture(stream)
"""

_captured: dict[int, object] = {}
"""What CUDA graphs refer to. A graph does not tell when it is destroyed, so this stays."""


class KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS."""

    _fields_ = (
        ("function", ctypes.c_void_p),
        ("shape", ctypes.c_uint * 7),
        ("parameters", ctypes.c_void_p),
        ("unused", ctypes.c_void_p * 3),
    )


@dataclass(eq=False)
class Program:
    function: int
    shared_bytes: int


def as_launch(body: Inline, slots: int, parameters: str = "queue") -> Any:
    """A function with the body, which finds the addresses in the variables p0, p1, ..., as its `inline`."""
    scope: dict[str, Any] = {}
    text = "".join(f"p{slot}, " for slot in range(slots)) + "= addresses\n" + body.paste(scope)
    launch: Any = define(
        f"def launch({parameters}, addresses, scalars):\n" + indent(text, "    "), "launch", scope
    )
    launch.inline, launch.slots = body, slots
    return launch


def make_launch(
    step: Step, program: Program, tables: list[Allocation], slots: int, context: int, ordinal: int
) -> Launch:
    """The function's `node` takes addresses and scalars, and describes that launch for a graph.

    Its `numbers` spell the parts of the scalars that it reads, each with its code for `struct`.
    """
    launcher = _Launcher(step, program, tables, context, ordinal)
    values = [
        f"p{each.layout.slot % slots}" + f" + {{offset{i}}}" * bool(each.layout.offset)
        for i, each in enumerate(step.buffers)
    ]
    numbers = [(f"scalars[{each.position}].{each.part}", each.dtype.char) for each in step.scalars]
    values += [text for text, _ in numbers]
    values += [f"{{encode{i}}}(p{each.layout.slot % slots})" for i, each in enumerate(step.maps)]
    constants = {
        "frames": [],
        "launcher": launcher,
        "fill": struct.Struct(_STREAM + "".join(launcher.codes[: len(values)])).pack_into,
        "function": pointer_to(program.function),
        **{f"offset{i}": buffer.layout.offset for i, buffer in enumerate(step.buffers)},
        **{f"encode{i}": tensor_maps.encoder(each, context) for i, each in enumerate(step.maps)},
    }
    filling = f"{{fill}}(memory, {_SHAPE.size}, stream, {', '.join(values)})"

    def node(addresses: list[int], scalars: Sequence[complex]) -> KernelNode:
        memory, _, parameters = frame = launcher.new_frame()
        as_launch(Inline(filling, constants), slots, "memory, stream")(memory, 0, addresses, scalars)
        made = KernelNode(
            program.function, _SHAPE.unpack_from(memory), ctypes.cast(parameters, ctypes.c_void_p)
        )
        made.frame = frame  # it points into this
        return made

    launch = as_launch(Inline(_LAUNCH % filling, constants), slots)
    launch.node, launch.numbers = node, numbers
    return launch  # type: ignore[no-any-return]


class _Launcher:
    def __init__(
        self, step: Step, program: Program, tables: list[Allocation], context: int, ordinal: int
    ) -> None:
        self._step, self._program, self._tables = step, program, tables
        self._context, self._ordinal = ctypes.c_void_p(context), ordinal
        self.codes = ["Q"] * len(step.buffers) + [scalar.dtype.char for scalar in step.scalars]
        self.codes += [tensor_maps.CODE] * len(step.maps) + ["Q"] * len(tables)
        self.codes += ["q" if step.wide else "i"] * len(step.sizes)
        self.launch_kernel, self._is_capturing = bare("cuLaunchKernelEx"), bare("cuStreamIsCapturing")

    def new_frame(self) -> tuple[Any, Any, Any]:
        """A CUlaunchConfig followed by the kernel's arguments, and pointers to it and to them."""
        step, codes = self._step, self.codes
        ends = [_SHAPE.size + struct.calcsize(_STREAM + "".join(codes[: i + 1])) for i in range(len(codes))]
        starts = [end - struct.calcsize(code) for end, code in zip(ends, codes, strict=True)]
        memory = ctypes.create_string_buffer(ends[-1])
        _SHAPE.pack_into(memory, 0, step.groups, 1, 1, step.threads, 1, 1, self._program.shared_bytes)
        constants = [table.address for table in self._tables] + [size.value for size in step.sizes]
        for code, start, constant in zip(codes[::-1], starts[::-1], constants[::-1], strict=False):
            struct.pack_into(code, memory, start, constant)
        cells = [ctypes.addressof(memory) + start for start in starts]
        return memory, ctypes.byref(memory), ctypes.byref((ctypes.c_void_p * len(cells))(*cells))

    def recover(self, status: int, *arguments: Any) -> None:
        """Nearly always the context is current, so launches assume so until one fails."""
        if status in _WRONG_CONTEXT:
            # A thread without a context gets the first device's, as the CUDA runtime would give it.
            if self._ordinal == 0 and not int(check(cu.cuCtxGetCurrent())):
                check(cu.cuCtxSetCurrent(self._context.value))
            else:
                self.launch_kernel = self._launch_in_context
            status = self._launch_in_context(*arguments)
        check((status,))

    def note_capture(self, stream: int) -> None:
        capturing = _Flag()
        if not self._is_capturing(ctypes.c_void_p(stream), capturing) and capturing[0]:
            _captured.update({id(each): each for each in (self._program, *self._tables)})

    def _launch_in_context(self, *arguments: Any) -> int:
        status: int = bare("cuCtxPushCurrent")(self._context)
        if not status:
            status = bare("cuLaunchKernelEx")(*arguments)
            bare("cuCtxPopCurrent")(None)
        return status


_Flag = ctypes.c_int * 1
