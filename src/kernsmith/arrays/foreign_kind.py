"""Arrays of any other library, through DLPack or __cuda_array_interface__."""

from typing import Any

import numpy as np

from ..core.dtypes import as_dtype, bfloat16
from ..core.errors import DeviceError
from ..core.layout import Layout, raw_bytes
from ..runtime import chosen_queue
from ..runtime.selection import find_device
from . import dlpack
from .array import Array, Storage
from .host import Host
from .kind import Kind


class ForeignKind(Kind):
    returns_host = False

    def resolve(self, array: Any) -> Array | Host:
        if not hasattr(array, "__dlpack__"):
            return _from_cuda_interface(array)
        device_type, number = array.__dlpack_device__()
        if device_type in (dlpack.CUDA, dlpack.CUDA_MANAGED):
            return _from_cuda_capsule(array, number)
        if device_type not in (dlpack.CPU, dlpack.CUDA_HOST, dlpack.OPENCL):
            name = dlpack.DEVICE_NAMES.get(device_type, f"DLPack device type {device_type}")
            raise DeviceError(f"this array is in {name} memory, which neither CUDA nor OpenCL can reach")
        capsule = _capsule(array)
        return _from_opencl_capsule(capsule) if device_type == dlpack.OPENCL else _from_host_capsule(capsule)

    def is_output(self, array: Any) -> bool:
        return True


def _capsule(array: Any, **stream: int) -> Any:
    try:
        return array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__(**stream)


def _opened(capsule: Any) -> tuple[dlpack.Tensor, bool]:
    opened = dlpack.open_capsule(capsule)
    return opened.tensor, opened.writable


def _from_host_capsule(capsule: Any) -> Host:
    tensor, writable = _opened(capsule)
    layout = tensor.layout
    data = raw_bytes(tensor.data + tensor.byte_offset + layout.span.start, len(layout.span), capsule)
    if not writable:
        data.flags.writeable = False
    return Host(layout.view(data, -layout.span.start))


def _from_cuda_capsule(array: Any, ordinal: int) -> Array:
    default, chosen = find_device(f"cuda:{ordinal}").queue, chosen_queue.get()
    queue: Any = chosen if chosen and chosen.context is default.context else default
    capsule = _capsule(array, stream=queue.handle or 1)
    tensor, writable = _opened(capsule)
    storage = Storage(capsule, queue, writable)
    storage.hold_owner()
    return Array(storage, tensor.data + tensor.byte_offset, tensor.layout)


def _from_opencl_capsule(capsule: Any) -> Array:
    from ..runtime.opencl.api import cl
    from ..runtime.opencl.memory import Address
    from ..runtime.opencl.queue import wrap_queue
    from .pyopencl_kind import spare_queue

    tensor, writable = _opened(capsule)
    buffer = cl.Buffer.from_int_ptr(tensor.data) if tensor.data else None
    queue = (
        wrap_queue(spare_queue(buffer.context)) if buffer else find_device(f"opencl:{tensor.device_id}").queue
    )
    storage = Storage(capsule, queue, writable)
    storage.hold_owner()
    return Array(storage, Address(buffer, tensor.byte_offset), tensor.layout)


def _from_cuda_interface(array: Any) -> Array:
    interface = array.__cuda_array_interface__
    find_device("cuda")
    from ..runtime.cuda.device import ordinal_of, stream_on
    from ..runtime.cuda.queue import LentQueue

    if interface.get("mask") is not None:
        raise TypeError("a masked array would lose its mask")
    described = np.dtype(interface["typestr"])
    if not described.isnative:
        raise TypeError(f"a device array must be in the device's byte order, not {described}")
    dtype = bfloat16 if described == np.dtype("V2") else as_dtype(described)  # as CuPy and ml_dtypes spell it
    address, read_only = interface["data"]
    stream = stream_on(ordinal_of(address), interface.get("stream") or 0)
    queue = LentQueue(stream.context, stream.handle) if stream.handle else stream
    layout = Layout.from_bytes(dtype, interface["shape"], interface.get("strides"))
    storage = Storage(array, queue, not read_only)
    if interface.get("stream") is None:  # so its owner does not know that work on it is pending
        storage.hold_owner()
    return Array(storage, address, layout)
