"""Matrix-matrix routines."""

from dataclasses import replace
from typing import Any

from ..core.dtypes import DType, is_complex
from ..core.layout import Layout
from ..kernels.gemm import Gemm
from ..linalg import product, product_result
from ..plans import Call, Operation, operation


@operation
def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    transa: str = "N",
    transb: str = "N",
    precision: str = "highest",
) -> Call:
    """c = alpha * op(a) @ op(b) + beta * c, where op is "N" (none), "T" (transpose) or "C" (conjugate too).

    Leading axes are batches, which broadcast. Where beta is 0, c is not read and may be left out.
    """
    return _GEMM, (transa, transb, precision), (a, b) if c is None else (a, b, c), (alpha, beta)


def _op(matrix: Layout, name: str, trans: Any) -> Layout:
    letter = trans.upper() if isinstance(trans, str) else None
    if letter not in ("N", "T", "C"):
        raise ValueError(f'trans{name} must be "N", "T" or "C", not {trans!r}')
    if matrix.ndim < 2:
        raise ValueError(f"{name} must be a matrix or a batch of them, not of shape {matrix.shape}")
    conj = matrix.conj != (letter == "C" and is_complex(matrix.dtype))
    return matrix if letter == "N" else replace(matrix.move_last(-2), conj=conj)


def _gemm_result(
    a: Layout, b: Layout, transa: str, transb: str, precision: str
) -> tuple[DType, tuple[int, ...]]:
    return product_result(_op(a, "a", transa), _op(b, "b", transb), precision)


def _gemm_problem(a: Layout, b: Layout, c: Layout, transa: str, transb: str, precision: str) -> Gemm:
    return product(_op(a, "a", transa), _op(b, "b", transb), c, precision, scaled=True)


_GEMM = Operation("gemm", ("a", "b", "c"), _gemm_result, _gemm_problem, ("alpha", "beta"), keeps="beta")
