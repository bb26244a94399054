"""Calling the CUDA driver."""

import ctypes
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from ...core.errors import DeviceError, OutOfMemoryError

OUT_OF_MEMORY = cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY


def check(result: tuple[Any, ...]) -> Any:
    """The first value that a driver call returned, or its failure as an exception."""
    if status := result[0]:
        raise (OutOfMemoryError if status == OUT_OF_MEMORY else DeviceError)(
            f"CUDA failed: {_worded(status)}"
        )
    return result[1] if len(result) > 1 else None


def _worded(status: int) -> str:
    try:
        known = cu.CUresult(status)
    except ValueError:  # the driver is newer than its bindings
        return f"error {status}"
    _, text = cu.cuGetErrorString(known)
    return f"{text.decode()} ({known.name})" if text else str(known.name)


def attribute(ordinal: int, name: str) -> int:
    """Of a device."""
    which = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(check(cu.cuDeviceGetAttribute(which, ordinal)))


@cache
def bare(name: str, brief: bool = False) -> Any:
    """A driver function without cuda-bindings' argument conversion, which costs as much as a launch.

    A brief one never waits, and so need not let go of the interpreter.
    """
    prototype = (ctypes.PYFUNCTYPE if brief else ctypes.CFUNCTYPE)(ctypes.c_int)
    return prototype(int(check(cu.cuGetProcAddress(name.encode(), 12000, 0))))


def pointer_to(handle: int | None) -> Any:
    """The form of a handle that a bare function is quickest to take."""
    return ctypes.byref(ctypes.c_char.from_address(handle)) if handle else None
