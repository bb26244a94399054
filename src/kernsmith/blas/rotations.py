"""Setting up plane rotations. Each operand holds one number for each item of a batch."""

from numbers import Number
from typing import Any

import numpy as np

from ..arrays import empty, kind_of, layout_of
from ..core.dtypes import DType, is_complex, real_part
from ..core.layout import Layout
from ..kernels.map import Setup
from ..plans import Call, Operation, operation
from .arguments import floating


@operation
def rotg(a: Any, b: Any, c: Any = None, s: Any = None) -> Call:
    """The c and s with which `rot` turns (a, b) into (r, 0).

    a becomes r, and a real b the z from which c and s can be recovered. Returns a, b, c and s.
    """
    a, b = _as_arrays(a, b)
    model = _layout(a)
    c = empty(model.shape, real_part(model.dtype), a) if c is None else c
    return _ROTG, (), (a, b, c, empty(model.shape, model.dtype, a) if s is None else s), ()


@operation
def rotmg(d1: Any, d2: Any, x1: Any, y1: Any, param: Any = None) -> Call:
    """The `param` with which `rotm` turns (sqrt(d1) * x1, sqrt(d2) * y1) into a vector that ends in 0.

    d1, d2 and x1 become those of the new vector. Returns d1, d2, x1, y1 and param.
    """
    d1, d2, x1, y1 = _as_arrays(d1, d2, x1, y1)
    model = _layout(d1)
    return (
        _ROTMG,
        (),
        (d1, d2, x1, y1, empty((*model.shape, 5), model.dtype, d1) if param is None else param),
        (),
    )


def _as_arrays(*operands: Any) -> list[Any]:
    """If all are numbers, new 0-d arrays of them."""
    if not all(isinstance(each, Number | np.generic) for each in operands):
        return list(operands)
    return [np.array(each, np.result_type(*operands, 0.0)) for each in operands]


def _layout(array: Any) -> Layout:
    return layout_of(kind_of(array).resolve(array))


def _alike(**operands: Layout) -> tuple[DType, tuple[int, ...]]:
    (first, model), *others = operands.items()
    for name, each in others:
        if each.shape != model.shape:
            raise ValueError(f"{name} has the shape {each.shape}, but {first} has {model.shape}")
        if each.dtype != model.dtype:
            raise TypeError(f"{name} is {each.dtype}, but {first} is {model.dtype}")
    return floating(**operands), model.shape


def _rotg_result(a: Layout, b: Layout, c: Layout, s: Layout) -> tuple[DType, tuple[int, ...]]:
    dtype, shape = _alike(a=a, b=b, s=s)
    if c.shape != shape:
        raise ValueError(f"c has the shape {c.shape}, but a has {shape}")
    if c.dtype != real_part(dtype):
        raise TypeError(f"c must be {real_part(dtype)}, not {c.dtype}")
    return dtype, shape


def _rotmg_result(
    d1: Layout, d2: Layout, x1: Layout, y1: Layout, param: Layout
) -> tuple[DType, tuple[int, ...]]:
    dtype, shape = _alike(d1=d1, d2=d2, x1=x1, y1=y1)
    if is_complex(dtype):
        raise TypeError(f"d1 must be real, not {dtype}")
    return dtype, (*shape, 5)


_ROTG = Operation(
    "rotg", ("a", "b", "c", "s"), _rotg_result, lambda *each: Setup.of("rotg", each), outputs=4, updates=True
)
_ROTMG = Operation(
    "rotmg",
    ("d1", "d2", "x1", "y1", "param"),
    _rotmg_result,
    lambda *each: Setup.of("rotmg", [*each[:-1], *each[-1].unstacked()]),
    outputs=5,
    updates=True,
)
