"""BLAS, FFT and copy kernels generated from Python and tuned for the device, on CUDA and OpenCL."""

from .core import headstart as _headstart  # noqa: F401

# isort: split
from . import blas, fft, math
from .arrays import Array, asarray, empty
from .core.dtypes import bfloat16
from .core.errors import ConfigError, DeviceError, OutOfMemoryError
from .database import DatabaseError
from .explain import Plan, plan
from .linalg import copy, matmul, transpose
from .runtime import Device, device, devices, release_memory, synchronize
from .tuning import Tuning, tune

__all__ = [
    "Array",
    "ConfigError",
    "DatabaseError",
    "Device",
    "DeviceError",
    "OutOfMemoryError",
    "Plan",
    "Tuning",
    "asarray",
    "bfloat16",
    "blas",
    "copy",
    "device",
    "devices",
    "empty",
    "fft",
    "math",
    "matmul",
    "plan",
    "release_memory",
    "synchronize",
    "transpose",
    "tune",
]
