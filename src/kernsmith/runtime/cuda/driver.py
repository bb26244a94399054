"""Calling the CUDA driver."""

import ctypes
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from ...core.errors import DeviceError


def check(result: tuple[Any, ...]) -> Any:
    """The first value that a driver call returned, or its failure as an exception."""
    if result[0]:
        _, text = cu.cuGetErrorString(cu.CUresult(result[0]))
        raise DeviceError(f"CUDA failed: {text.decode()} ({cu.CUresult(result[0]).name})")
    return result[1] if len(result) > 1 else None


@cache
def bare(name: str) -> Any:
    """A driver function without cuda-bindings' argument conversion, which costs as much as a launch."""
    return ctypes.CFUNCTYPE(ctypes.c_int)(int(check(cu.cuGetProcAddress(name.encode(), 12000, 0))))
