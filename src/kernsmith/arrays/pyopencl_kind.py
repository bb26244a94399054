"""PyOpenCL's arrays. This is imported only once one has been seen."""

from collections.abc import Hashable, Sequence
from functools import lru_cache, partial
from typing import Any

from ..core.dtypes import as_dtype
from ..core.inline import Inline
from ..core.layout import ALIGNMENT, Layout
from ..runtime import Queue, chosen_queue
from ..runtime.opencl.api import cl
from ..runtime.opencl.memory import Address
from ..runtime.opencl.queue import wrap_queue
from ..runtime.shedding import caches
from .array import Array, Storage
from .kind import Allocator, DeviceKind, Recogniser, all_of

_READ_ONLY = int(cl.mem_flags.READ_ONLY)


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

    def recogniser(self, arrays: Sequence[Any]) -> Recogniser:
        test = "type({x}) is {kind} and {x}.shape == {shape} and {x}.strides == {strides} and "
        test += "{x}.dtype is {dtype} and {queue_of}({x}) == {queue} and {is_writable}({x}) == {writable}"
        constants = [
            {"kind": type(x), "shape": x.shape, "strides": x.strides, "dtype": x.dtype, "queue": _queue_of(x)}
            | {"writable": _is_writable(x), "queue_of": _queue_of, "is_writable": _is_writable}
            for x in arrays
        ]
        address = Inline("{address}({x}.base_data, int({x}.offset))", {"address": Address})
        return Recogniser(all_of(test, constants), address, events="{x}.events")

    def allocator(self, layout: Layout, like: Any) -> Allocator:
        # Without what is known already, it takes 25 us more.
        known = {"strides": layout.byte_strides, "_size": layout.size, "_fast": True}
        new, nbytes = partial(cl.array.Array, None, layout.shape, layout.dtype, **known), layout.nbytes

        def allocate(like: Any, queue: Queue) -> tuple[Any, int]:
            where = {"_context": like.context, "_queue": like.queue or queue.handle}
            make = partial(new, allocator=like.allocator, **where)
            result = queue.context.allocated(nbytes, make)  # type: ignore[attr-defined]
            return result, Address(result.base_data)

        return allocate

    def events(self, array: Any) -> list[Any]:
        events: list[Any] = array.events
        return events


def _is_writable(array: Any) -> bool:
    return not (isinstance(array.base_data, cl.Buffer) and array.base_data.flags & _READ_ONLY)


def _queue_of(array: Any) -> Any:
    if array.queue is not None:
        return array.queue
    chosen = chosen_queue.get()
    if chosen and getattr(chosen.context, "handle", None) == array.context:
        return chosen.handle
    return spare_queue(array.context)


@lru_cache(maxsize=8)
def spare_queue(context: Any) -> Any:
    """For memory that comes without a queue."""
    return cl.CommandQueue(context)


caches.append(spare_queue.cache_clear)
