"""CUDA devices."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from ...codegen import Step
from ...core import cache
from ...core.limits import Limits
from ..base import Device
from ..selection import find_device
from .context import CudaContext, binary_of
from .driver import attribute, check
from .queue import CudaQueue

_OLDEST_DRIVER, _OLDEST_CAPABILITY = 13000, 75


@dataclass(frozen=True, repr=False)
class CudaDevice(Device):
    ordinal: int

    def _open(self) -> CudaQueue:
        check(cu.cuInit(0))  # this may be a copy in another process
        return CudaQueue(CudaContext(self, self.ordinal), 0)

    def compile_ahead(self, step: Step) -> None:
        """NVRTC needs no context."""
        if not cache.read(key := self.cache_key(step)):
            cache.write(key, binary_of(step.source(self.limits), self.architecture))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "queue"}


def discover() -> list[CudaDevice]:
    """Without GPUs that cannot run what NVRTC 13 writes, so that OpenCL serves those."""
    try:
        check(cu.cuInit(0))
    except RuntimeError:  # no driver, or no GPU
        return []
    if check(cu.cuDriverGetVersion()) < _OLDEST_DRIVER:
        return []
    found = map(_describe, range(check(cu.cuDeviceGetCount())))
    return [each for each in found if each.limits.capability >= _OLDEST_CAPABILITY]


def _describe(ordinal: int) -> CudaDevice:
    ask = partial(attribute, ordinal)
    architecture = f"sm_{ask('COMPUTE_CAPABILITY_MAJOR')}{ask('COMPUTE_CAPABILITY_MINOR')}"
    limits = Limits(
        "cuda",
        architecture,
        ask("MULTIPROCESSOR_COUNT"),
        ask("MAX_THREADS_PER_BLOCK"),
        ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )
    name = check(cu.cuDeviceGetName(256, ordinal)).split(b"\0")[0].decode()
    major, minor = divmod(check(cu.cuDriverGetVersion()) // 10, 100)
    driver, memory = f"CUDA {major}.{minor}", check(cu.cuDeviceTotalMem(ordinal))
    return CudaDevice(f"cuda:{ordinal}", name, "NVIDIA", "gpu", architecture, driver, memory, limits, ordinal)


def stream_on(ordinal: int, handle: int, owner: object = None) -> CudaQueue:
    """A device's stream, which lives as long as `owner`."""
    context = find_device(f"cuda:{ordinal}").queue.context
    assert isinstance(context, CudaContext)
    return CudaQueue(context, 0 if handle == int(cu.CU_STREAM_LEGACY) else handle, owner)


def wrap_stream(handle: int, stream: Any) -> CudaQueue:
    """A stream of CuPy, PyTorch, or any library that has the __cuda_stream__ protocol."""
    # Unlike cuStreamGetDevice, this is allowed during capture. A default stream is the current context's.
    status, context = cu.cuStreamGetCtx(handle)
    ordinal = 0 if status else int(check(cu.cuCtxGetDevice_v2(context)))
    return stream_on(getattr(stream, "device_index", ordinal), handle, stream)


def ordinal_of(address: int) -> int:
    """The device that holds an address."""
    find_device("cuda")
    which = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(check(cu.cuPointerGetAttribute(which, address))) if address else 0
