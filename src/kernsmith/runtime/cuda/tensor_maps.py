"""Encoding a tensor map for an address."""

import ctypes
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from cuda.bindings import driver as cu

from ...codegen.tensor_map import TensorMap
from .driver import bare, check

_SIZE, _ALIGNMENT = 128, 64
CODE = f"{_SIZE}s"
"""For `struct`."""

_TYPES = {
    (2, False): cu.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT16,
    (4, False): cu.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT32,
    (4, True): cu.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
    (8, False): cu.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT64,
}
_SWIZZLES = {
    64: cu.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_64B,
    128: cu.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
}
_PROMOTION = int(cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B)


class Encoding(NamedTuple):
    """The arguments of cuTensorMapEncodeTiled but for the address. The fastest axis comes first."""

    type: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    options: tuple[int, ...]

    @staticmethod
    def of(tensor_map: TensorMap) -> "Encoding":
        layout, size = tensor_map.layout, tensor_map.layout.dtype.itemsize
        options = 0, int(_SWIZZLES[tensor_map.box[-1] * size]), _PROMOTION, 0
        geometry = layout.shape[::-1], layout.byte_strides[-2::-1], tensor_map.box[::-1]
        return Encoding(int(_TYPES[size, tensor_map.rounds]), *geometry, options)


def encoder(tensor_map: TensorMap, context: int) -> Callable[[int], bytes]:
    """From the address of the array's slot. Programs mostly come back to a few addresses."""
    layout, (kind, shape, strides, box, options) = tensor_map.layout, Encoding.of(tensor_map)
    wide, narrow = ctypes.c_uint64 * layout.ndim, ctypes.c_uint32 * layout.ndim
    geometry = wide(*shape), wide(*strides), narrow(*box), narrow(*[1] * layout.ndim)

    @lru_cache(maxsize=64)
    def encode(address: int) -> bytes:
        memory = ctypes.create_string_buffer(_SIZE + _ALIGNMENT)
        start = -ctypes.addressof(memory) % _ALIGNMENT
        array = kind, layout.ndim, ctypes.c_void_p(address + layout.offset)
        check((bare("cuCtxPushCurrent")(ctypes.c_void_p(context)),))
        status = bare("cuTensorMapEncodeTiled")(ctypes.byref(memory, start), *array, *geometry, *options)
        bare("cuCtxPopCurrent")(None)
        check((status,))
        return memory.raw[start : start + _SIZE]

    return encode
