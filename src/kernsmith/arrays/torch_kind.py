"""PyTorch's tensors. This is imported only once one has been seen."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from ..core.dtypes import HostArray, as_dtype, bfloat16
from ..core.errors import DeviceError
from ..core.inline import Inline
from ..core.layout import ALIGNMENT, Layout, raw_bytes
from ..runtime import Queue
from ..runtime.selection import find_device
from .array import Array, Storage
from .host import Host
from .kind import INDIRECT, Allocator, Kind, Recogniser, all_of

_compiled_helpers = torch._C._dynamo.guards
"""What the code that torch.compile writes uses to check and allocate tensors: 1 us or so saved on each."""


class TorchKind(Kind):
    @staticmethod
    def probe(tensor: Any) -> tuple[Hashable, int]:
        if tensor.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(
                "this tensor requires a gradient, which kernsmith does not compute; "
                "pass tensor.detach(), or call under torch.no_grad()"
            )
        if not tensor.is_cuda:
            return INDIRECT
        address = tensor.data_ptr()
        flags = tensor.is_conj(), tensor.is_neg(), tensor.requires_grad
        return (
            tensor.shape,
            tensor.stride(),
            tensor.dtype,
            tensor.get_device(),
            address % ALIGNMENT,
            flags,
        ), address

    def resolve(self, tensor: Any) -> Any:
        self.probe(tensor)
        if tensor.is_cuda:
            return tensor
        if not tensor.is_cpu:
            raise DeviceError(f"this tensor is on {tensor.device}, which neither CUDA nor OpenCL can reach")
        layout = _layout(tensor)
        return Host(
            layout.view(raw_bytes(tensor.data_ptr(), len(layout.span), tensor)), layout.conj, layout.neg
        )

    def is_output(self, tensor: Any) -> bool:
        return True

    def from_host(self, values: HostArray) -> Any:
        if values.dtype == bfloat16:
            return torch.from_numpy(values.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(values)

    def wrap(self, tensor: Any) -> Array:
        if torch.version.hip:
            raise DeviceError("this tensor is in ROCm memory, which neither CUDA nor OpenCL can reach")
        storage = Storage(
            tensor.untyped_storage(),
            _current_stream(tensor.get_device()),
            written=partial(self.written, tensor),
        )
        return Array(storage, tensor.data_ptr(), _layout(tensor))

    def recogniser(self, arrays: Sequence[Any]) -> Recogniser:
        # A guard checks classes, types, devices, shapes, strides, lazy bits and requires_grad.
        # One for all the tensors is quickest, but it turns down a tensor that is passed twice.
        guard = partial(_compiled_helpers.TensorGuards, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        each = all_of("{check}({x})", [{"check": guard(tensor).check} for tensor in arrays])
        test = "({check}(" + ", ".join(f"{{x{i}}}" for i in range(len(arrays))) + f") or {each.source})"
        test += " and not {grad_mode}()" * any(tensor.requires_grad for tensor in arrays)
        constants = each.constants | {"check": guard(*arrays).check, "grad_mode": torch.is_grad_enabled}
        is_default = Inline(
            f"not {{handle}}({arrays[0].get_device()})", {"handle": torch._C._cuda_getCurrentRawStream}
        )
        written = Inline("{bump}(({x},))", {"bump": torch._C._increment_version})
        return Recogniser(Inline(test, constants), Inline("{x}.data_ptr()", {}), is_default, written)

    def allocator(self, layout: Layout, like: Any) -> Allocator:
        shape, strides, dtype = layout.shape, layout.strides, getattr(torch, layout.dtype.name)
        make, ordinal, current_device = (
            _compiled_helpers._empty_strided_cuda,
            like.get_device(),
            torch._C._cuda_getDevice,
        )
        alone = torch.cuda.device_count() == 1

        def allocate(like: Any, queue: Queue) -> tuple[Any, int]:
            if alone or current_device() == ordinal:
                result = make(shape, strides, dtype)
            else:
                result = like.new_empty(shape, dtype=dtype)
            return result, result.data_ptr()

        return allocate

    @staticmethod
    def written(tensor: Any) -> None:
        torch._C._increment_version((tensor,))


def _layout(tensor: Any) -> Layout:
    if tensor.layout != torch.strided:
        raise TypeError(f"a tensor must be dense, not {tensor.layout}")
    return Layout(
        as_dtype(tensor.dtype),
        tuple(tensor.shape),
        tensor.stride(),
        conj=tensor.is_conj(),
        neg=tensor.is_neg(),
    )


@cache
def _current_stream(ordinal: int) -> Callable[[], Queue]:
    find_device(f"cuda:{ordinal}")
    from ..runtime.cuda.device import stream_on

    # torch.cuda.current_stream takes longer than a launch. This is what PyTorch's own compiler calls.
    last, get_handle = stream_on(ordinal, 0), torch._C._cuda_getCurrentRawStream

    def current() -> Queue:
        nonlocal last
        handle, queue = get_handle(ordinal), last
        if handle != queue.handle:
            last = queue = stream_on(ordinal, handle)
        return queue

    return current
