"""Products of a matrix and a vector, and triangular solves. Leading axes are batches, which broadcast."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..core.dtypes import DType
from ..core.layout import Layout
from ..kernels.family import Problem
from ..kernels.matrix import Form
from ..kernels.matvec import Matvec
from ..kernels.solve import Solve
from ..plans import Call, Operation, operation, per_item
from .arguments import batch_of, floating, given, over, require_length
from .storage import Operand, general, general_band, matrix_name, reader


@operation
def gemv(a: Any, x: Any, y: Any = None, *, alpha: Any = 1, beta: Any = 0, trans: str = "N") -> Call:
    """y = alpha * op(a) @ x + beta * y, where op is "N" (none), "T" (transpose) or "C" (conjugate too)."""
    return _GEMV, (trans,), given(a, x, y), (alpha, beta)


@operation
def gbmv(
    a: Any,
    x: Any,
    y: Any = None,
    *,
    kl: int,
    ku: int,
    m: int | None = None,
    n: int | None = None,
    alpha: Any = 1,
    beta: Any = 0,
    trans: str = "N",
    layout: str = "col",
) -> Call:
    """gemv for an m x n band with kl diagonals below the main one and ku above."""
    return _GBMV, (trans, m, n, kl, ku, layout, (_length(x), _length(y))), given(a, x, y), (alpha, beta)


@operation
def symv(a: Any, x: Any, y: Any = None, *, alpha: Any = 1, beta: Any = 0, uplo: str = "U") -> Call:
    """y = alpha * a @ x + beta * y, reading one triangle of a symmetric a."""
    return _SYMV, (uplo,), given(a, x, y), (alpha, beta)


@operation
def sbmv(
    a: Any,
    x: Any,
    y: Any = None,
    *,
    alpha: Any = 1,
    beta: Any = 0,
    uplo: str = "U",
    k: int | None = None,
    layout: str = "col",
) -> Call:
    """symv for a band with k diagonals on each side of the main one."""
    return _SBMV, (uplo, "N", "N", layout, k), given(a, x, y), (alpha, beta)


@operation
def spmv(
    ap: Any, x: Any, y: Any = None, *, alpha: Any = 1, beta: Any = 0, uplo: str = "U", layout: str = "col"
) -> Call:
    """symv for a packed triangle."""
    return _SPMV, (uplo, "N", "N", layout), given(ap, x, y), (alpha, beta)


@operation
def hemv(a: Any, x: Any, y: Any = None, *, alpha: Any = 1, beta: Any = 0, uplo: str = "U") -> Call:
    """y = alpha * a @ x + beta * y, reading one triangle of a Hermitian a."""
    return _HEMV, (uplo,), given(a, x, y), (alpha, beta)


@operation
def hbmv(
    a: Any,
    x: Any,
    y: Any = None,
    *,
    alpha: Any = 1,
    beta: Any = 0,
    uplo: str = "U",
    k: int | None = None,
    layout: str = "col",
) -> Call:
    """hemv for a band with k diagonals on each side of the main one."""
    return _HBMV, (uplo, "N", "N", layout, k), given(a, x, y), (alpha, beta)


@operation
def hpmv(
    ap: Any, x: Any, y: Any = None, *, alpha: Any = 1, beta: Any = 0, uplo: str = "U", layout: str = "col"
) -> Call:
    """hemv for a packed triangle."""
    return _HPMV, (uplo, "N", "N", layout), given(ap, x, y), (alpha, beta)


@operation
def trmv(a: Any, x: Any, *, uplo: str = "U", trans: str = "N", diag: str = "N") -> Call:
    """x = op(a) @ x for a triangular a. With diag="U" its diagonal is taken to be ones."""
    return _TRMV, (uplo, trans, diag), (a, x), ()


@operation
def tbmv(
    a: Any,
    x: Any,
    *,
    uplo: str = "U",
    trans: str = "N",
    diag: str = "N",
    k: int | None = None,
    layout: str = "col",
) -> Call:
    """trmv for a band with k diagonals beside the main one."""
    return _TBMV, (uplo, trans, diag, layout, k), (a, x), ()


@operation
def tpmv(ap: Any, x: Any, *, uplo: str = "U", trans: str = "N", diag: str = "N", layout: str = "col") -> Call:
    """trmv for a packed triangle."""
    return _TPMV, (uplo, trans, diag, layout), (ap, x), ()


@operation
def trsv(a: Any, x: Any, *, uplo: str = "U", trans: str = "N", diag: str = "N") -> Call:
    """Solve op(a) @ solution = x for a triangular a, and put the solution in x."""
    return _TRSV, (uplo, trans, diag), (a, x), ()


@operation
def tbsv(
    a: Any,
    x: Any,
    *,
    uplo: str = "U",
    trans: str = "N",
    diag: str = "N",
    k: int | None = None,
    layout: str = "col",
) -> Call:
    """trsv for a band with k diagonals beside the main one."""
    return _TBSV, (uplo, trans, diag, layout, k), (a, x), ()


@operation
def tpsv(ap: Any, x: Any, *, uplo: str = "U", trans: str = "N", diag: str = "N", layout: str = "col") -> Call:
    """trsv for a packed triangle."""
    return _TPSV, (uplo, trans, diag, layout), (ap, x), ()


def _length(vector: Any) -> int | None:
    if shape := getattr(vector, "shape", None):
        return shape[-1]  # type: ignore[no-any-return]
    return len(vector) if isinstance(vector, list | tuple) else None


def _result(
    name: str, read: Callable[..., Operand], a: Layout, x: Layout, *options: Any
) -> tuple[DType, tuple[int, ...]]:
    form, _ = read(a, *options)
    rows, columns = form.shape
    require_length("x", x, columns, f"the matrix that multiplies it is {rows} x {columns}")
    return floating(**{name: a, "x": x}), (*batch_of(**{name: (a, form.axes), "x": (x, 1)}), rows)


def _product(name: str, read: Callable[..., Operand]) -> Operation:
    def pose(a: Layout, x: Layout, y: Layout, *options: Any, **scalars: Layout) -> Matvec:
        (form, a), batch = read(a, *options), y.shape[:-1]
        alpha, beta = (per_item(each, scalars.get(each), batch) for each in ("alpha", "beta"))
        return Matvec.of(form, over(batch, a, form.axes), over(batch, x, 1), y, alpha, beta)

    matrix = matrix_name(name)
    result = partial(_result, matrix, read)
    return Operation(name, (matrix, "x", "y"), result, pose, ("alpha", "beta"), "beta", array_scalars=True)


def _triangular(name: str, problem: Callable[[Form, Layout, Layout], Problem[Any]]) -> Operation:
    read, matrix = reader(name), matrix_name(name)

    def pose(a: Layout, x: Layout, *options: Any) -> Problem[Any]:
        form, a = read(a, *options)
        return problem(form, over(x.shape[:-1], a, form.axes), x)

    return Operation(name, (matrix, "x"), partial(_result, matrix, read), pose, updates=True)


_GEMV, _GBMV = _product("gemv", general), _product("gbmv", general_band)
_SYMV, _SBMV, _SPMV, _HEMV, _HBMV, _HPMV = (
    _product(name, reader(name)) for name in ("symv", "sbmv", "spmv", "hemv", "hbmv", "hpmv")
)
_TRMV, _TBMV, _TPMV = (
    _triangular(name, lambda form, a, x: Matvec.of(form, a, None, x)) for name in ("trmv", "tbmv", "tpmv")
)
_TRSV, _TBSV, _TPSV = (_triangular(name, Solve.of) for name in ("trsv", "tbsv", "tpsv"))
