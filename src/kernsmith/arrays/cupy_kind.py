"""CuPy's arrays. This is imported only once one has been seen."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import cupy

from ..core.dtypes import as_dtype
from ..core.errors import DeviceError
from ..core.inline import Inline
from ..core.layout import ALIGNMENT, Layout
from ..runtime import Queue
from ..runtime.selection import find_device
from .array import Array, Storage
from .kind import Allocator, DeviceKind, Recogniser, all_of


class CupyKind(DeviceKind):
    @staticmethod
    def probe(array: Any) -> tuple[Hashable, int]:
        data = array.data
        address = data.ptr
        return (array.shape, array.strides, array.dtype, data.device_id, address % ALIGNMENT), address

    def wrap(self, array: Any) -> Array:
        if cupy.cuda.runtime.is_hip:
            raise DeviceError("this CuPy array is in ROCm memory, which neither CUDA nor OpenCL can reach")
        layout = Layout.from_bytes(as_dtype(array.dtype), array.shape, array.strides)
        return Array(Storage(array, _current_stream(array.device.id)), array.data.ptr, layout)

    def recogniser(self, arrays: Sequence[Any]) -> Recogniser:
        ordinal, contiguous = arrays[0].device.id, all(array._c_contiguous for array in arrays)
        test = "type({x}) is {kind} and {x}.shape == {shape} and {x}.dtype is {dtype} and "
        test += "{x}._c_contiguous" if contiguous else "{x}.strides == {strides}"
        test += f" and {{x}}.data.device_id == {ordinal}" * (cupy.cuda.runtime.getDeviceCount() > 1)
        constants = [
            {"kind": type(x), "shape": x.shape, "strides": x.strides, "dtype": x.dtype} for x in arrays
        ]
        streams = {"current": cupy.cuda.get_current_stream, "null": cupy.cuda.Stream.null}
        is_default = Inline(f"{{current}}({ordinal}) is {{null}}", streams)
        return Recogniser(all_of(test, constants), Inline("{x}.data.ptr", {}), is_default)

    def allocator(self, layout: Layout, like: Any) -> Allocator:
        shape, dtype, ordinal = layout.shape, layout.dtype, like.device.id
        make, current_device = cupy.ndarray, cupy.cuda.runtime.getDevice

        def allocate(like: Any, queue: Queue) -> tuple[Any, int]:
            if current_device() == ordinal:
                result = make(shape, dtype)
            else:
                with cupy.cuda.Device(ordinal):
                    result = make(shape, dtype)
            return result, result.data.ptr

        return allocate


@cache
def _current_stream(ordinal: int) -> Callable[[], Queue]:
    find_device(f"cuda:{ordinal}")
    from ..runtime.cuda.device import stream_on

    last, get_stream = stream_on(ordinal, 0), cupy.cuda.get_current_stream

    def current() -> Queue:
        nonlocal last
        stream, queue = get_stream(ordinal), last
        if stream is not queue.owner:
            last = queue = stream_on(ordinal, stream.ptr, stream)
        return queue

    return current
