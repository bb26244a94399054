"""matmul, copy and transpose."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .core.dtypes import FLOATS, DType, promote
from .core.layout import Layout
from .kernels.copy import Copy
from .kernels.gemm import ACCURACIES, Gemm
from .plans import Call, Operation, operation


@operation
def matmul(a: Any, b: Any, out: Any = None, *, precision: str = "highest") -> Call:
    """The matrix product, by the rules of numpy.matmul.

    `precision` is the least that the caller accepts for float32 and complex64: "highest", "high" or "tf32".
    """
    return _MATMUL, (precision,), (a, b) if out is None else (a, b, out), ()


@operation
def copy(src: Any, out: Any = None) -> Call:
    """A C-contiguous copy of `src`, or its values written to `out`."""
    return _COPY, (), (src,) if out is None else (src, out), ()


@operation
def transpose(a: Any, axes: Sequence[int] | None = None, out: Any = None) -> Call:
    """A C-contiguous copy of `a` with its axes in the given order, by default reversed."""
    return _TRANSPOSE, (None if axes is None else _integers(axes),), (a,) if out is None else (a, out), ()


def product_result(a: Layout, b: Layout, precision: str) -> tuple[DType, tuple[int, ...]]:
    if precision not in ACCURACIES:
        raise ValueError(f"precision must be one of {', '.join(ACCURACIES)}, not {precision!r}")
    if 0 in (a.ndim, b.ndim):
        raise ValueError(f"{'b' if a.ndim else 'a'} has no axes; a matrix product needs at least one")
    if a.shape[-1] != (depth := b.shape[max(-2, -b.ndim)]):
        raise ValueError(
            f"a of shape {a.shape} has {a.shape[-1]} columns, but b of shape {b.shape} has {depth} rows"
        )
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(
            f"the batch axes of a, {a.shape[:-2]}, and of b, {b.shape[:-2]}, do not broadcast"
        ) from None
    if (dtype := promote(a.dtype, b.dtype)) not in FLOATS:
        raise TypeError(
            f"a matrix product needs a floating-point type, but a is {a.dtype} and b is {b.dtype}"
        )
    return dtype, (*batch, *a.shape[-2:-1], *b.shape[-1:] * (b.ndim > 1))


def product(a: Layout, b: Layout, target: Layout, precision: str, **more: Any) -> Gemm:
    if b.ndim == 1:
        b, target = b.insert_axis(1), target.insert_axis(target.ndim)
    if a.ndim == 1:
        a, target = a.insert_axis(0), target.insert_axis(target.ndim - 1)
    a, b = (each.broadcast(target.shape[:-2] + each.shape[-2:]) for each in (a, b))
    return Gemm.of(a, b, target, precision, **more)


def _integers(axes: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, axes if hasattr(axes, "__iter__") else [axes]))
    except TypeError:
        raise TypeError(f"axes must be integers, not {axes!r}") from None


def _permuted(a: Layout, axes: tuple[int, ...] | None) -> Layout:
    if axes is not None and len(axes) != a.ndim:
        raise ValueError(f"axes must name each of the {a.ndim} axes of a, not be {axes}")
    return a.permute(reversed(range(a.ndim)) if axes is None else normalize_axis_tuple(axes, a.ndim, "axes"))


_MATMUL = Operation("matmul", ("a", "b", "out"), product_result, product)
_COPY = Operation("copy", ("src", "out"), lambda src: (src.dtype, src.shape), Copy.of)
_TRANSPOSE = Operation(
    "transpose",
    ("a", "out"),
    lambda a, axes: (a.dtype, _permuted(a, axes).shape),
    lambda a, out, axes: Copy.of(_permuted(a, axes), out),
)
