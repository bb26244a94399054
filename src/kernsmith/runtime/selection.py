"""Finding the devices, and choosing where new arrays and host operands go."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..core.errors import DeviceError
from .base import Device, Queue, open_contexts, refuse_forked
from .opencl import expose_cpu_runtime

HOW_TO_GET_A_DEVICE = """\
From the kernsmith folder, install what suits this machine:
  NVIDIA GPU (driver 580 or newer)   pip install ".[cuda]"
  an older or another GPU            its vendor's OpenCL driver
  x86-64 CPU on Linux                pip install ".[cpu]"
  another CPU                        PoCL, such as Debian's pocl-opencl-icd"""

chosen_queue: ContextVar[Queue | None] = ContextVar("chosen_queue", default=None)
"""The stream or queue that the caller gave to `device`."""
_chosen_device: ContextVar[Device | None] = ContextVar("chosen_device", default=None)

expose_cpu_runtime()


def devices() -> list[Device]:
    """Every device: CUDA's, then OpenCL's GPUs, then its others."""
    return [*backend_devices("cuda"), *backend_devices("opencl")]


@cache
def backend_devices(backend: str) -> tuple[Device, ...]:
    if backend == "cuda" and not (find_spec("cuda") and find_spec("cuda.bindings")):
        return ()
    return tuple(import_module(f"{__package__}.{backend}.device").discover())


@cache
def find_device(name: str) -> Device:
    """By id, as in "cuda:1". "cuda", "opencl", "gpu" and "cpu" name the first of a kind, and "" the best."""
    wanted = name.strip().lower()
    for backend in ("cuda", "opencl"):
        if wanted in ("", "gpu", "cpu") or wanted.startswith(backend):
            for found in backend_devices(backend):
                if wanted in ("", backend, found.id, found.type):
                    return found
    if not devices():
        raise DeviceError(f"there is no CUDA or OpenCL device. {HOW_TO_GET_A_DEVICE}")
    listed = ", ".join(map(str, devices()))
    raise DeviceError(f"there is no device {name!r}; there is {listed}. {HOW_TO_GET_A_DEVICE}")


def current_device() -> Device:
    """Without opening it."""
    return _chosen_device.get() or find_device(os.getenv("KERNSMITH_DEVICE", ""))


def current_queue() -> Queue:
    refuse_forked()
    return chosen_queue.get() or current_device().queue


@contextmanager
def device(which: Any) -> Iterator[Device]:
    """Within the block, and in this thread, work on a device, a PyOpenCL queue or a CUDA stream.

    Device arrays stay where they are: the choice places host operands and new arrays. A queue or stream also
    takes the work on every array of its own device.
    """
    queue = None if isinstance(which, str | Device) else _as_queue(which)
    found = queue.context.device if queue else find_device(which) if isinstance(which, str) else which
    device_token, queue_token = _chosen_device.set(found), chosen_queue.set(queue)
    try:
        yield found
    finally:
        _chosen_device.reset(device_token)
        chosen_queue.reset(queue_token)


def _as_queue(which: Any) -> Queue:
    if "pyopencl" in sys.modules and isinstance(which, sys.modules["pyopencl"].CommandQueue):
        from .opencl.queue import wrap_queue

        return wrap_queue(which)
    if (handle := _stream_handle(which)) is not None:
        find_device("cuda")
        from .cuda.device import wrap_stream

        return wrap_stream(handle, which)
    raise TypeError(
        f'expected a device, an id such as "cuda:0", a PyOpenCL queue or a CUDA stream, not {which!r}'
    )


def _stream_handle(stream: Any) -> int | None:
    if hasattr(stream, "cuda_stream"):  # PyTorch's
        return int(stream.cuda_stream)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    is_cupys = hasattr(stream, "ptr") and hasattr(stream, "launch_host_func")  # before it had the protocol
    return int(stream.ptr) if is_cupys else None


def synchronize() -> None:
    """Wait for all the work that kernsmith has queued, on every device."""
    refuse_forked()
    for context in open_contexts:
        context.synchronize()


def release_memory() -> None:
    """Wait for queued work, then hand the memory that kernsmith keeps for reuse back to the devices."""
    synchronize()
    for context in open_contexts:
        context.release_memory()
