"""Matrix-matrix routines. Leading axes are batches, and a scalar may be an array with a value for each."""

from functools import partial
from typing import Any

from ..core.dtypes import DType, is_complex
from ..core.layout import Layout
from ..kernels.family import Problem
from ..kernels.gemm import SCALARS, Gemm
from ..kernels.level3 import Convolution, RankUpdate, SymmetricProduct, TriangularProduct, TriangularSolve
from ..kernels.level3.squares import Square
from ..kernels.patches import Window
from ..linalg import product, product_result
from ..plans import Call, Operation, operation, per_item
from .arguments import (
    batch_of,
    choice,
    flips,
    floating,
    given,
    is_unit,
    is_upper,
    item_shape,
    op,
    over,
    square_size,
    transposition,
)

Result = tuple[DType, tuple[int, ...]]


@operation
def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: Any = 1,
    beta: Any = 0,
    transa: str = "N",
    transb: str = "N",
    precision: str = "highest",
) -> Call:
    """c = alpha * op(a) @ op(b) + beta * c, where op is "N" (none), "T" (transpose) or "C" (conjugate too).

    Leading axes are batches, which broadcast. Where beta is 0, c is not read and may be left out.
    """
    return _GEMM, (transa, transb, precision), (a, b) if c is None else (a, b, c), (alpha, beta)


@operation
def gemmt(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: Any = 1,
    beta: Any = 0,
    uplo: str = "U",
    transa: str = "N",
    transb: str = "N",
) -> Call:
    """gemm on one triangle of a square c."""
    return _GEMMT, (uplo, transa, transb), given(a, b, c), (alpha, beta)


@operation
def symm(
    a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = 0, side: str = "L", uplo: str = "U"
) -> Call:
    """c = alpha * a @ b + beta * c (b @ a for side="R"), reading one triangle of the symmetric a."""
    return _SYMM, (side, uplo), given(a, b, c), (alpha, beta)


@operation
def hemm(
    a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = 0, side: str = "L", uplo: str = "U"
) -> Call:
    """symm for a Hermitian a."""
    return _HEMM, (side, uplo), given(a, b, c), (alpha, beta)


@operation
def syrk(a: Any, c: Any = None, *, alpha: Any = 1, beta: Any = 0, uplo: str = "U", trans: str = "N") -> Call:
    """One triangle of c = alpha * a @ a.T + beta * c (a.T @ a for trans="T"). A new c starts as zeros."""
    return _SYRK, (uplo, trans), given(a, c), (alpha, beta)


@operation
def herk(a: Any, c: Any = None, *, alpha: Any = 1, beta: Any = 0, uplo: str = "U", trans: str = "N") -> Call:
    """syrk with conjugate transposes, trans="C", and real scalars."""
    return _HERK, (uplo, trans), given(a, c), (alpha, beta)


@operation
def syr2k(
    a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = 0, uplo: str = "U", trans: str = "N"
) -> Call:
    """As syrk, for c = alpha * a @ b.T + alpha * b @ a.T + beta * c."""
    return _SYR2K, (uplo, trans), given(a, b, c), (alpha, beta)


@operation
def her2k(
    a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = 0, uplo: str = "U", trans: str = "N"
) -> Call:
    """As herk, for c = alpha * a @ b.H + conj(alpha) * b @ a.H + beta * c. Only beta is real."""
    return _HER2K, (uplo, trans), given(a, b, c), (alpha, beta)


@operation
def trmm(
    a: Any, b: Any, *, alpha: Any = 1, side: str = "L", uplo: str = "U", transa: str = "N", diag: str = "N"
) -> Call:
    """b = alpha * op(a) @ b (b @ op(a) for side="R") for a triangular a."""
    return _TRMM, (side, uplo, transa, diag), (a, b), (alpha,)


@operation
def trsm(
    a: Any, b: Any, *, alpha: Any = 1, side: str = "L", uplo: str = "U", transa: str = "N", diag: str = "N"
) -> Call:
    """Solve op(a) @ x = alpha * b (x @ op(a) for side="R") for a triangular a, and put x in b."""
    return _TRSM, (side, uplo, transa, diag), (a, b), (alpha,)


@operation
def convgemm(
    im: Any,
    weights: Any,
    result: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    mode: str = "correlation",
) -> Call:
    """Slide (kernels, channels, height, width) weights over (batch, channels, height, width) images.

    The result is (batch, kernels, height, width). The mode "convolution" reverses each kernel.
    """
    return _CONVGEMM, (Window.of(1, stride, padding, dilation), mode), given(im, weights, result), ()


def _weights(scalars: dict[str, Layout], target: Layout, names: tuple[str, ...] = SCALARS) -> Any:
    return {name: per_item(name, scalars.get(name), target.shape[:-2]) for name in names}


def _factors(a: Layout, b: Layout, transa: Any, transb: Any) -> tuple[Layout, Layout]:
    return op("a", a, "transa", transa), op("b", b, "transb", transb)


def _gemm(
    a: Layout, b: Layout, c: Layout, transa: Any, transb: Any, precision: str, **scalars: Layout
) -> Gemm:
    return product(*_factors(a, b, transa, transb), c, precision, weights=SCALARS, **_weights(scalars, c))


def _gemmt_result(a: Layout, b: Layout, uplo: Any, transa: Any, transb: Any) -> Result:
    dtype, shape = product_result(*_factors(a, b, transa, transb), "highest")
    is_upper(uplo)
    if shape[-2] != shape[-1]:
        raise ValueError(f"the product of a and b must be square, not {shape[-2]} x {shape[-1]}")
    return dtype, shape


def _gemmt(
    a: Layout, b: Layout, c: Layout, uplo: Any, transa: Any, transb: Any, **scalars: Layout
) -> RankUpdate:
    left, right = (over(c.shape[:-2], each, 2) for each in _factors(a, b, transa, transb))
    return RankUpdate(
        **_weights(scalars, c),
        left=left,
        right=right,
        upper=is_upper(uplo),
        mirrored=False,
        hermitian=False,
        target=c,
    )


def _rank_update(name: str, *factors: str) -> Operation:
    hermitian = name[0] == "h"

    def rows(layouts: tuple[Layout, ...], trans: Any) -> list[Layout]:
        """Of the factors, as they stand on the left. Real ones take "T" and "C" alike."""
        letters = (
            "NTC" if not any(is_complex(each.dtype) for each in layouts) else "NC" if hermitian else "NT"
        )
        return [
            op(each, layout, "trans", trans, letters) for each, layout in zip(factors, layouts, strict=True)
        ]

    def result(*arguments: Any) -> Result:
        *layouts, uplo, trans = arguments
        named = dict(zip(factors, layouts, strict=True))
        first, *others = rows(tuple(layouts), trans)
        is_upper(uplo)
        if any(each.shape[-2:] != first.shape[-2:] for each in others):
            raise ValueError(f"a is of shape {layouts[0].shape}, but b is of shape {layouts[1].shape}")
        return floating(**named), (
            *batch_of(**{key: (each, 2) for key, each in named.items()}),
            *first.shape[-2:-1] * 2,
        )

    def pose(*arguments: Any, **scalars: Layout) -> RankUpdate:
        *layouts, c, uplo, trans = arguments
        sides = [over(c.shape[:-2], each, 2) for each in rows(tuple(layouts), trans)]
        right = sides[-1].move_last(-2).conjugated(hermitian)
        options: dict[str, Any] = {
            "upper": is_upper(uplo),
            "mirrored": len(sides) > 1,
            "hermitian": hermitian,
        }
        return RankUpdate(**_weights(scalars, c), left=sides[0], right=right, **options, target=c)

    reals = SCALARS[len(factors) - 1 :] * hermitian
    return Operation(
        name, (*factors, "c"), result, pose, SCALARS, "beta", array_scalars=True, reals=reals, partial=True
    )


def _square(
    structure: Any, a: Layout, side: Any, uplo: Any, transa: Any = "N", diag: Any = "N"
) -> tuple[Square, bool]:
    """As it acts from the left, and whether that is on the transposes of the other operands."""
    square_size(a)
    transposes, conjugates = transposition("transa", transa)
    right = choice("side", side, "L", "R") == "R"
    square = Square(a.conjugated(conjugates), is_upper(uplo), "unit" if is_unit(diag) else structure)
    return square.transposed() if right != transposes else square, right


def _sided_result(a: Layout, b: Layout, *options: Any) -> Result:
    square, right = _square("triangular", a, *options)
    if (size := item_shape("b", b, 2)[right]) != square.size:
        raise ValueError(
            f"b has {size} {'columns' if right else 'rows'}, but a is {square.size} x {square.size}"
        )
    return floating(a=a, b=b), (*batch_of(a=(a, 2), b=(b, 2)), *b.shape[-2:])


def _symmetric(
    structure: str, a: Layout, b: Layout, c: Layout, *options: Any, **scalars: Layout
) -> SymmetricProduct:
    square, right = _square(structure, over(c.shape[:-2], a, 2), *options)
    other, target = (each.move_last(-2) if right else each for each in (over(c.shape[:-2], b, 2), c))
    return SymmetricProduct(**_weights(scalars, c), square=square, other=other, target=target)


def _triangular(name: str, problem: type[TriangularProduct | TriangularSolve]) -> Operation:
    def pose(a: Layout, b: Layout, *options: Any, **scalars: Layout) -> Problem[Any]:
        square, right = _square("triangular", over(b.shape[:-2], a, 2), *options)
        return problem(
            **_weights(scalars, b, SCALARS[:1]), square=square, target=b.move_last(-2) if right else b
        )

    return Operation(name, ("a", "b"), _sided_result, pose, SCALARS[:1], updates=True, array_scalars=True)


def _convolved(im: Layout, weights: Layout, window: Window, mode: Any) -> Result:
    flips(mode)
    for name, operand, first in (("im", im, "batch"), ("weights", weights, "kernels")):
        if operand.ndim != 4:
            raise ValueError(
                f"{name} must have the axes ({first}, channels, height, width), not the shape {operand.shape}"
            )
        if 0 in operand.shape[2:]:
            raise ValueError(f"{name} has no pixels, being of shape {operand.shape}")
    if im.shape[1] != weights.shape[1]:
        raise ValueError(f"im has {im.shape[1]} channels, but weights has {weights.shape[1]}")
    places = Window.of(weights.shape[2:], window.stride, window.padding, window.dilation).places(im.shape[2:])
    if min(places) < 1:
        raise ValueError(
            f"weights, {weights.shape[2:]} and dilated, is larger than im, {im.shape[2:]} and padded"
        )
    return floating(im=im, weights=weights), (im.shape[0], weights.shape[0], *places)


def _convolution(im: Layout, weights: Layout, out: Layout, window: Window, mode: str) -> Convolution:
    window = Window.of(weights.shape[2:], window.stride, window.padding, window.dilation)
    return Convolution(window, im, weights.flip(-1).flip(-2) if flips(mode) else weights, out)


_scaling = partial(Operation, operands=("a", "b", "c"), scalars=SCALARS, keeps="beta", array_scalars=True)

_GEMM = _scaling(
    "gemm",
    result=lambda a, b, transa, transb, precision: product_result(*_factors(a, b, transa, transb), precision),
    pose=_gemm,
)
_GEMMT = _scaling("gemmt", result=_gemmt_result, pose=_gemmt, partial=True)
_SYMM = _scaling("symm", result=_sided_result, pose=partial(_symmetric, "symmetric"))
_HEMM = _scaling("hemm", result=_sided_result, pose=partial(_symmetric, "hermitian"))
_SYRK, _HERK = _rank_update("syrk", "a"), _rank_update("herk", "a")
_SYR2K, _HER2K = _rank_update("syr2k", "a", "b"), _rank_update("her2k", "a", "b")
_TRMM, _TRSM = _triangular("trmm", TriangularProduct), _triangular("trsm", TriangularSolve)
_CONVGEMM = Operation("convgemm", ("im", "weights", "result"), _convolved, _convolution)
