"""Routines that work on vectors element by element. A vector is the last axis, and the others are batches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core.dtypes import DType, is_complex
from ..core.layout import Layout
from ..kernels.copy import Copy
from ..kernels.map import Map
from ..kernels.map.formulas import FORMULAS
from ..plans import Call, Operation, operation, per_item
from .arguments import given, item_shape, require_length, vectors


@operation
def swap(x: Any, y: Any) -> Call:
    """Exchange the values of x and y. Returns both."""
    return _SWAP, (), (x, y), ()


@operation
def scal(x: Any, *, alpha: Any = 1) -> Call:
    """x = alpha * x."""
    return _SCAL, (), (x,), (alpha,)


@operation
def copy(x: Any, y: Any = None) -> Call:
    """y = x."""
    return _COPY, (), given(x, y), ()


@operation
def axpy(x: Any, y: Any, *, alpha: Any = 1) -> Call:
    """y = alpha * x + y."""
    return _AXPY, (), (x, y), (alpha,)


@operation
def had(x: Any, y: Any, z: Any = None, *, alpha: Any = 1, beta: Any = 0) -> Call:
    """z = alpha * x * y + beta * z, element by element."""
    return _HAD, (), given(x, y, z), (alpha, beta)


@operation
def rot(x: Any, y: Any, *, c: Any, s: Any) -> Call:
    """x, y = c * x + s * y, c * y - conj(s) * x, for a real c. Returns both."""
    return _ROT, (), (x, y), (c, s)


@operation
def rotm(x: Any, y: Any, param: Any) -> Call:
    """x, y = H @ (x, y), for the H that `param` describes as (flag, h11, h21, h12, h22). Returns both."""
    return _ROTM, (), (x, y), (param,)


def _pair(x: Layout, y: Layout) -> tuple[DType, tuple[int, ...]]:
    """Each takes values of the other."""
    dtype, _ = vectors(x=x, y=y)
    if x.dtype != dtype:
        raise TypeError(f"x is {x.dtype}, which cannot hold the {dtype} result")
    return dtype, x.shape


def _mapping(name: str, operands: tuple[str, ...], result: Callable[..., Any], **traits: Any) -> Operation:
    formula = FORMULAS[name]

    def pose(*layouts: Layout, **arrays: Layout) -> Map:
        scalars = [per_item(each, arrays.get(each), layouts[-1].shape[:-1]) for each in formula.scalars]
        return Map.of(name, layouts, scalars)

    traits = {"updates": "keeps" not in traits, "outputs": formula.outputs, "array_scalars": True} | traits
    return Operation(name, operands, result, pose, formula.scalars, **traits)


def _rotm_problem(x: Layout, y: Layout, param: Layout | None = None) -> Map:
    if param is None or is_complex(param.dtype):
        raise TypeError("param must be an array of real numbers")
    require_length("param", param, 5, "must hold a flag and four entries")
    return Map.of(
        "rotm", (x, y), [per_item("each entry of param", each, y.shape[:-1]) for each in param.unstacked()]
    )


_SWAP = _mapping("swap", ("x", "y"), _pair)
_SCAL = _mapping("scal", ("x",), lambda x: vectors(x=x))
_COPY = Operation("copy", ("x", "y"), lambda x: (x.dtype, x.shape[:-1] + item_shape("x", x, 1)), Copy.of)
_AXPY = _mapping("axpy", ("x", "y"), lambda x, y: vectors(x=x, y=y))
_HAD = _mapping("had", ("x", "y", "z"), lambda x, y: vectors(x=x, y=y), keeps="beta")
_ROT = _mapping("rot", ("x", "y"), _pair, reals=("c",))
_ROTM = replace(_ROT, name="rotm", pose=_rotm_problem, scalars=("param",), reals=("param",))
