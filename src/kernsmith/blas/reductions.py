"""Routines that make one number of a vector. It stays on the device, as an array with the batch's shape."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core.dtypes import DType, float32, float64, promote, real_part
from ..core.layout import Layout
from ..kernels.reduce import Reduce
from ..kernels.reduce.folds import INDEX
from ..plans import Call, Operation, operation, per_item
from .arguments import given, vectors


@operation
def dot(x: Any, y: Any, out: Any = None) -> Call:
    """The sum of x * y. Nothing is conjugated."""
    return _DOT, (), given(x, y, out), ()


@operation
def dotc(x: Any, y: Any, out: Any = None) -> Call:
    """The sum of conj(x) * y."""
    return _DOTC, (), given(x, y, out), ()


@operation
def sdsdot(x: Any, y: Any, out: Any = None, *, sb: Any = 0) -> Call:
    """sb plus the sum of x * y, for float32 vectors: computed in float64, and rounded to float32."""
    return _SDSDOT, (), given(x, y, out), (sb,)


@operation
def dsdot(x: Any, y: Any, out: Any = None) -> Call:
    """The sum of x * y, for float32 vectors, in float64."""
    return _DSDOT, (), given(x, y, out), ()


@operation
def nrm2(x: Any, out: Any = None) -> Call:
    """The Euclidean norm. It overflows or underflows only if the result does."""
    return _NRM2, (), given(x, out), ()


@operation
def asum(x: Any, out: Any = None) -> Call:
    """The sum of |re| + |im|."""
    return _ASUM, (), given(x, out), ()


@operation
def sum(x: Any, out: Any = None) -> Call:
    """The sum of the elements."""
    return _SUM, (), given(x, out), ()


@operation
def iamax(x: Any, out: Any = None) -> Call:
    """The index of the first NaN, or else of the first element with the greatest |re| + |im|."""
    return _IAMAX, (), given(x, out), ()


@operation
def iamin(x: Any, out: Any = None) -> Call:
    """As iamax, for the least |re| + |im|."""
    return _IAMIN, (), given(x, out), ()


@operation
def imax(x: Any, out: Any = None) -> Call:
    """As iamax, but real elements count with their sign."""
    return _IMAX, (), given(x, out), ()


@operation
def imin(x: Any, out: Any = None) -> Call:
    """As iamin, but real elements count with their sign."""
    return _IMIN, (), given(x, out), ()


dotu = dot


def _reduction(
    name: str, inputs: str, typed: Callable[[DType], DType] = promote, fold: str = ""
) -> Operation:
    """`typed` gives the result's type from that of the elements."""

    def result(*layouts: Layout) -> tuple[DType, tuple[int, ...]]:
        dtype, shape = vectors(**dict(zip(inputs, layouts, strict=True)))
        return typed(dtype), shape[:-1]

    def pose(x: Layout, *others: Layout, sb: Layout | None = None) -> Reduce:
        *y, out = others
        return Reduce.of(fold or name, [x.conjugated(name == "dotc"), *y], out, per_item("sb", sb, out.shape))

    return Operation(name, (*inputs, "out"), result, pose)


def _from_single(result: DType) -> Callable[[DType], DType]:
    def typed(dtype: DType) -> DType:
        if promote(dtype, float32) != float32:
            raise TypeError(f"x and y must be float32, not {dtype}; dot takes every type")
        return result

    return typed


_DOT, _DOTC = _reduction("dot", "xy"), _reduction("dotc", "xy", fold="dot")
_DSDOT = _reduction("dsdot", "xy", _from_single(float64))
_SDSDOT = replace(
    _reduction("sdsdot", "xy", _from_single(float32)), scalars=("sb",), array_scalars=True, reals=("sb",)
)
_NRM2, _ASUM, _SUM = (
    _reduction("nrm2", "x", real_part),
    _reduction("asum", "x", real_part),
    _reduction("sum", "x"),
)
_IAMAX, _IAMIN, _IMAX, _IMIN = (
    _reduction(name, "x", lambda _: INDEX) for name in ("iamax", "iamin", "imax", "imin")
)
