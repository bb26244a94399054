"""PyOpenCL's arrays. This is imported only once one has been seen."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from ..core.dtypes import as_dtype
from ..core.layout import ALIGNMENT, Layout
from ..runtime import Queue, chosen_queue
from ..runtime.base import MOST_CONTEXTS
from ..runtime.opencl.api import cl
from ..runtime.opencl.memory import Address
from ..runtime.opencl.queue import wrap_queue
from .array import Array, Storage
from .kind import Allocator, DeviceKind


class PyOpenCLKind(DeviceKind):
    @staticmethod
    def probe(array: Any) -> tuple[Hashable, int]:
        address = Address(array.base_data, int(array.offset))
        return (
            array.shape,
            array.strides,
            array.dtype,
            _queue_of(array),
            _is_writable(array),
            address % ALIGNMENT,
        ), address

    def wrap(self, array: Any) -> Array:
        if not array.dtype.isnative:
            raise TypeError(f"a PyOpenCL array must be in the device's byte order, not {array.dtype}")
        layout = Layout.from_bytes(
            as_dtype(array.dtype), tuple(map(int, array.shape)), tuple(map(int, array.strides))
        )
        storage = Storage(array, wrap_queue(_queue_of(array)), _is_writable(array), events=array.events)
        return Array(storage, Address(array.base_data, int(array.offset)), layout)

    def allocator(self, layout: Layout, like: Any) -> Allocator:
        known = {
            "strides": layout.byte_strides,
            "_size": layout.size,
            "_fast": True,
        }  # else it takes 25 us more

        def allocate(like: Any, queue: Queue) -> tuple[Any, int]:
            where = {"_context": like.context, "_queue": like.queue or queue.handle}
            with queue.context.allocating(layout.nbytes):  # type: ignore[attr-defined]
                result = cl.array.Array(
                    None, layout.shape, layout.dtype, allocator=like.allocator, **where, **known
                )
            return result, Address(result.base_data)

        return allocate

    def events(self, array: Any) -> list[Any]:
        events: list[Any] = array.events
        return events


def _is_writable(array: Any) -> bool:
    return not (isinstance(array.base_data, cl.Buffer) and array.base_data.flags & cl.mem_flags.READ_ONLY)


def _queue_of(array: Any) -> Any:
    if array.queue is not None:
        return array.queue
    chosen = chosen_queue.get()
    if chosen and getattr(chosen.context, "handle", None) == array.context:
        return chosen.handle
    return spare_queue(array.context)


@lru_cache(maxsize=MOST_CONTEXTS)
def spare_queue(context: Any) -> Any:
    """For memory that comes without a queue."""
    return cl.CommandQueue(context)
