"""A case's arrays in each library that can reach the device, and kernsmith's calls on them."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..arrays import Array
from ..core.dtypes import HostArray, bfloat16
from .case import Case, Entrant

ON_HOST = "NumPy", "PyTorch, on the host"
"""The interfaces whose arrays are in host memory."""
_MOST_MOVED = 64 << 20
"""Bytes in all of a problem's arrays, beyond which a trip over the bus shows nothing new and takes long."""


def as_cupy(array: Array) -> Any:
    import cupy

    span, device = array._layout.span, getattr(array.device, "ordinal", 0)
    cupy.cuda.Device(device).use()
    memory = cupy.cuda.UnownedMemory(array._address + span.start, len(span), array, device)
    return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, -span.start), array.strides)


def as_tensor(array: Array | HostArray) -> Any:
    import torch

    if isinstance(array, Array):
        return torch.from_dlpack(array)
    if array.dtype == bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def suits_cupy(case: Case) -> bool:
    return (
        case.plan.device.limits.backend == "cuda" and case.spec.dtype != bfloat16 and bool(find_spec("cupy"))
    )


def suits_torch(case: Case) -> bool:
    """Tensors have no negative strides."""
    limits = case.plan.device.limits
    if not find_spec("torch") or any(stride < 0 for each in case.host.values() for stride in each.strides):
        return False
    return limits.is_cpu or (limits.backend == "cuda" and import_module("torch").cuda.is_available())


def interfaces_of(case: Case) -> dict[str, Callable[[Any], Any]]:
    """How each makes its array: from a ks.Array, or if it is on the host, from NumPy's."""
    limits, found = (
        case.plan.device.limits,
        dict[str, Callable[[Any], Any]]({"ks.Array": lambda array: array}),
    )
    if suits_cupy(case):
        found["CuPy"] = as_cupy
    if suits_torch(case):
        found[ON_HOST[1] if limits.is_cpu else "PyTorch"] = as_tensor
    if limits.backend == "opencl":
        found["PyOpenCL"] = Array.to_pyopencl
    if limits.is_cpu or sum(each.nbytes for each in case.host.values()) <= _MOST_MOVED:
        found["NumPy"] = np.asarray
    return found


def allocates(case: Case) -> bool:
    """Whether a plain call makes its result. A BLAS routine is given its output, in every library."""
    return case.spec.family != "routine" and case.spec.op != "gemm"


def call_through(case: Case, interface: str, convert: Callable[[Any], Any], plain: bool) -> Entrant:
    spec, own = case.spec, case.host_outputs if interface in ON_HOST else {}
    arrays = [convert(each) for each in (case.host | own if own else case.arrays).values()]
    if not plain:
        return Entrant(interface, case.planned(arrays)[1], own)
    args, kwargs = (arrays[:-1], spec.arguments) if allocates(case) else spec.call(arrays)
    return Entrant(interface, partial(spec.function, *args, **kwargs), own, allocates(case), plain=True)


def round_trip(case: Case, plain: bool) -> Callable[[], object]:
    """The transfers that another library needs to work on NumPy's arrays."""
    operation, (upload, download) = case.plan._binding.operation, _transfers(case)
    reads_output = operation.reads_output(case.plan._scalars) or operation.partial
    operands = case.host | case.host_outputs  # as kernsmith has them, so that the caches favour neither
    sent = [_carrier(each) for name, each in operands.items() if reads_output or name not in case.outputs]
    targets = [_carrier(each) for each in case.host_outputs.values()]
    results = [upload(each) for each in targets]

    def trip() -> Iterator[object]:
        yield from map(upload, sent)
        for result, target in zip(results, targets, strict=True):
            if plain and allocates(case):
                download(result, None)
            elif target.flags.forc:
                download(result, target)
            else:
                target[...] = download(result, None)

    return lambda: list(trip())


def _carrier(array: HostArray) -> HostArray:
    """In a type that every library has, with at least one axis."""
    return np.atleast_1d(array.view(np.int16) if array.dtype == bfloat16 else array)


def _packed(array: HostArray) -> HostArray:
    return array if array.flags.forc else array.copy("K")


def _transfers(case: Case) -> tuple[Callable[[HostArray], Any], Callable[[Any, HostArray | None], Any]]:
    """An upload, and a download into a new array or a given one."""
    if case.plan.device.limits.backend == "opencl":
        from ..runtime.opencl.api import cl

        queue = case.plan.device.queue.handle
        pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
        return lambda host: cl.array.to_device(queue, _packed(host), pool), lambda x, out: x.get(ary=out)
    if find_spec("cupy"):
        return import_module(
            "cupy"
        ).asarray, lambda x, out: x.get(order="A") if out is None else x.get(out=out)
    return (
        lambda host: as_tensor(_packed(host)).cuda(),
        lambda x, out: x.cpu().numpy() if out is None else as_tensor(out).copy_(x),
    )
