"""The tensor inside a DLPack capsule."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import FLOATS, INTEGERS, DType, bfloat16
from ..core.layout import Layout

CPU, CUDA, CUDA_HOST, OPENCL, CUDA_MANAGED = 1, 2, 3, 4, 13
DEVICE_NAMES = {7: "Vulkan", 8: "Metal", 10: "ROCm", 11: "ROCm", 14: "oneAPI", 15: "WebGPU"}

_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_PLAIN, _VERSIONED = b"dltensor", b"dltensor_versioned"
_READ_ONLY, _COPIED = 1, 2
_FLAGS_OFFSET, _TENSOR_OFFSET = 24, 32
"""In DLManagedTensorVersioned. The older DLManagedTensor starts with its tensor."""

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )

    @property
    def layout(self) -> Layout:
        types = {(type_code(dtype), 8 * dtype.itemsize, 1): dtype for dtype in FLOATS + INTEGERS}
        if (dtype := types.get((self.code, self.bits, self.lanes))) is None:
            raise TypeError(f"the DLPack type with code {self.code} and {self.bits} bits is not supported")
        shape = tuple(self.shape[: self.ndim])
        return (
            Layout(dtype, shape, tuple(self.strides[: self.ndim]))
            if self.strides
            else Layout.contiguous(dtype, shape)
        )


class Opened(NamedTuple):
    tensor: Tensor
    flags: ctypes.c_uint64
    """The older kind of capsule has none, so there they are a dummy."""

    @property
    def writable(self) -> bool:
        """What is written to a copy would not reach the producer's array."""
        return not self.flags.value & (_READ_ONLY | _COPIED)

    def mark_copied(self) -> None:
        self.flags.value |= _COPIED


def open_capsule(capsule: Any) -> Opened:
    """Look inside without consuming it, so that the producer's memory lives as long as the capsule."""
    if type(capsule).__name__ != "PyCapsule" or (name := _name_of(capsule)) not in (_PLAIN, _VERSIONED):
        raise BufferError(f"__dlpack__ must return a DLPack capsule that is not yet used, not {capsule!r}")
    pointer = _pointer_in(capsule, name)
    if name == _PLAIN:
        return Opened(Tensor.from_address(pointer), ctypes.c_uint64())
    if (major := ctypes.c_uint32.from_address(pointer).value) > 1:  # all else may lie elsewhere
        raise BufferError(f"this array comes in DLPack version {major}, but kernsmith reads only version 1")
    flags = ctypes.c_uint64.from_address(pointer + _FLAGS_OFFSET)
    return Opened(Tensor.from_address(pointer + _TENSOR_OFFSET), flags)


def type_code(dtype: DType) -> int:
    return 4 if dtype == bfloat16 else _CODES[dtype.kind]


def carrier(dtype: DType) -> DType:
    """A type of the same size that NumPy can export."""
    return np.dtype("u2") if dtype == bfloat16 else dtype
