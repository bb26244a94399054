"""What the peers that are called through C interfaces share."""

import ctypes
from contextlib import suppress
from functools import cache
from typing import Any

from ..core.errors import DeviceError


@cache
def load(name: str) -> Any:
    """A library of the system's, or None."""
    with suppress(OSError):
        return ctypes.CDLL(name)
    return None


@cache
def load_nvidia(name: str) -> Any:
    """One that comes with CuPy or PyTorch, or None."""
    with suppress(ImportError, RuntimeError):
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
    return None


def check(peer: str, status: int) -> None:
    if status:
        raise DeviceError(f"{peer} failed with status {status}")
