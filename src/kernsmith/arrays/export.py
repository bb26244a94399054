"""Handing device memory to other libraries, without a copy."""

import operator
import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.dtypes import HostArray
from ..core.layout import Layout
from ..runtime import Device, Queue
from . import dlpack

HOST = (dlpack.CPU, 0)
_LEGACY_STREAM, _NO_STREAM = 1, -1


def cuda_interface(address: int, layout: Layout, queue: Queue, writable: bool) -> dict[str, Any]:
    return {
        "version": 3,
        "shape": layout.shape,
        "strides": layout.byte_strides,
        "typestr": layout.dtype.str,
        "data": (address if layout.size else 0, not writable),
        "stream": queue.handle or _LEGACY_STREAM,
    }


def to_pyopencl(address: Any, layout: Layout, queue: Queue, events: list[Any]) -> Any:
    from ..runtime.opencl.api import cl

    placement = {"data": address.buffer, "offset": address.offset, "strides": layout.byte_strides}
    return cl.array.Array(queue.handle, layout.shape, layout.dtype, events=events, **placement)


def dlpack_device(device: Device) -> tuple[int, int]:
    """A CPU device's memory is the host's."""
    backend, number = device.id.split(":")
    if device.type == "cpu":
        return HOST
    return dlpack.CUDA if backend == "cuda" else dlpack.OPENCL, int(number) if number.isdigit() else 0


def to_dlpack(
    owner: object,
    address: Any,
    layout: Layout,
    queue: Any,
    stream: int | None,
    max_version: tuple[int, int] | None,
    writable: bool,
) -> Any:
    place = dlpack_device(queue.context.device)
    if place[0] == dlpack.CUDA:
        from ..runtime.cuda.device import stream_on

        if stream is not None and operator.index(stream) < _NO_STREAM:
            raise ValueError(f"a stream is None, -1 or a CUDA stream's handle, not {stream}")
        if stream != _NO_STREAM and (consumer := stream_on(place[1], stream or _LEGACY_STREAM)) != queue:
            consumer.follow(queue)
        return capsule(address, layout, place, owner, max_version, writable)
    queue.finish()  # DLPack has no way to pass on an OpenCL queue
    if place[0] == dlpack.OPENCL:
        if hasattr(address.buffer, "svm_ptr"):
            raise BufferError("DLPack names OpenCL memory by its buffer, but this is shared virtual memory")
        handle = address.buffer.int_ptr if layout.size else 0
        return capsule(handle, layout, place, owner, max_version, writable, address.offset)
    if hasattr(address.buffer, "svm_ptr"):  # a CPU's shared virtual memory is plain memory
        return capsule(int(address), layout, HOST, owner, max_version, writable)
    mapped = _map(address, layout, queue)
    return capsule(
        mapped.ctypes.data - layout.span.start, layout, HOST, (mapped, owner), max_version, writable
    )


def capsule(
    data: int,
    layout: Layout,
    place: tuple[int, int],
    owner: object,
    max_version: tuple[int, int] | None,
    writable: bool = True,
    byte_offset: int = 0,
) -> Any:
    """NumPy builds the capsule, and its deleter drops `owner`. Only the place and type need correcting."""
    ghost = replace(layout, dtype=dlpack.carrier(layout.dtype)).ghost(owner=owner)
    if not writable:
        ghost.flags.writeable = False
    result = ghost.__dlpack__(max_version=max_version)
    tensor = dlpack.open_capsule(result).tensor
    tensor.data, tensor.byte_offset = (data, byte_offset) if layout.size else (0, 0)
    tensor.code = dlpack.type_code(layout.dtype)
    tensor.device_type, tensor.device_id = place
    return result


def copied(capsule: Any) -> Any:
    dlpack.open_capsule(capsule).mark_copied()
    return capsule


def _map(address: Any, layout: Layout, queue: Queue) -> HostArray:
    from ..runtime.opencl.api import cl, reporting

    if layout.size == 0:
        return np.empty(0, np.uint8)
    span, flags = layout.span, cl.map_flags.READ | cl.map_flags.WRITE
    with reporting():
        mapped: HostArray = cl.enqueue_map_buffer(
            queue.handle, address.buffer, flags, address.offset + span.start, (len(span),), np.uint8
        )[0]
    weakref.finalize(mapped, mapped.base.release, queue.handle)  # type: ignore[union-attr]
    return mapped
