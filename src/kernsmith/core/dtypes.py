"""Element types. They are NumPy's, with bfloat16 from ml_dtypes."""

from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = np.ndarray[Any, Any]

float16: DType = np.dtype(np.float16)
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)

HALVES = (float16, bfloat16)
FLOATS = (*HALVES, float32, float64, complex64, complex128)
INTEGERS = tuple(np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"))
_STORABLE = {dtype: dtype for dtype in FLOATS + INTEGERS}


def as_dtype(spec: Any) -> DType:
    """The native-endian type that `spec` names, be it a NumPy type, a PyTorch type or a name."""
    if type(spec).__module__ == "torch":
        spec = str(spec).removeprefix("torch.")
    try:
        dtype = np.dtype(spec)
        return _STORABLE[dtype if dtype.isnative else dtype.newbyteorder()]
    except (KeyError, TypeError):
        names = ", ".join(dtype.name for dtype in FLOATS)
        raise TypeError(f"the type {spec} is not supported; use {names}, an integer type or bool") from None


@cache
def promote(*dtypes: DType) -> DType:
    """NumPy's promotion. bfloat16 with a type that it cannot hold counts as float32."""
    if bfloat16 in dtypes and all(dtype == bfloat16 or dtype.itemsize == 1 for dtype in dtypes):
        return bfloat16
    return np.result_type(*(float32 if dtype == bfloat16 else dtype for dtype in dtypes))


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def arithmetic(dtype: DType) -> DType:
    """The type in which values of `dtype` are computed."""
    return float32 if dtype in HALVES else dtype


def real_part(dtype: DType) -> DType:
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def at_precision(dtype: DType, precision: DType) -> DType:
    """The type as precise as `precision` that is complex exactly if `dtype` is."""
    real = real_part(precision)
    return promote(real, complex64) if is_complex(dtype) else real


def unit_roundoff(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype).eps) / 2
