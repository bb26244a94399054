"""Sets of matrix-matrix problems. `side` is that of a large square product on the device."""

from collections.abc import Callable, Iterable, Sequence
from random import Random

from ..core.dtypes import FLOATS, HALVES, DType, complex64, complex128, float16, float32, float64
from .routines import COMPLEX_ROUTINES
from .spec import Spec

_DOUBLES = float64, complex128
_TRANSPOSITIONS = "NN", "NT", "TN", "TT"


def _products(shapes: Iterable[Sequence[int]], dtypes: Iterable[DType], turning: bool = False) -> list[Spec]:
    """With `turning`, each shape comes with the next of the four transpositions."""
    specs = []
    for dtype in dtypes:
        for i, shape in enumerate(shapes := list(shapes)):
            options = dict(zip(("transa", "transb"), _TRANSPOSITIONS[i % 4], strict=True)) if turning else {}
            specs.append(Spec("gemm" if turning else "matmul", tuple(shape), dtype, options=options))
    return specs


def _drawn(side: int, count: int, nudge: Callable[[int], int]) -> list[list[int]]:
    """From half the side to twice the side."""
    draw = Random(count).uniform
    return [[nudge(int(side * 2 ** draw(-1, 1))) for _ in "mnk"] for _ in range(count)]


def _aligned(side: int) -> list[list[int]]:
    cubes = [[size] * 3 for size in (side // 2, *[side] * 4, 3 * side // 2, 2 * side)]
    return cubes + _drawn(side, 3, lambda size: size // 64 * 64)


def _odd(side: int) -> list[list[int]]:
    return [[side - 1, side + 1, side - 3], [side // 2 + 1] * 3, *_drawn(side, 4, lambda size: size | 1)]


def overview(side: int) -> list[Spec]:
    specs = _products([[side] * 3] * 4, [float32], turning=True)
    shapes = _odd(side)[0], [side // 4] * 3, [side // 16] * 3, *_thin(side)[:3]
    specs += _products(shapes, [float32])
    specs += [Spec("matmul", (n,) * 3, float32, side * side // n**2) for n in (8, 64)]
    return specs + _products([[side] * 3], [dtype for dtype in FLOATS if dtype != float32])


def _thin(side: int) -> list[tuple[int, int, int]]:
    return [
        (64, 64, 64 * side),
        (4 * side, 32, side),
        (2 * side, 2 * side, 64),
        (32, 4 * side, side),
        (32, 96, 100 * side),
        (6 * side, 16, 3 * side // 4),
        (3 * side, side, 48),
    ]


def _tiny(side: int, sizes: Iterable[int]) -> list[Spec]:
    sizes = list(sizes)
    return [
        Spec("matmul", (n,) * 3, dtype, 8 * side * side // dtype.itemsize // n**2)
        for dtype in (float32, float64)
        for n in sizes
    ]


def _random(side: int) -> list[Spec]:
    draw = Random(0).random
    return [
        Spec("matmul", tuple(round((2 * side) ** draw()) for _ in "mnk"), dtype)
        for dtype in FLOATS
        for _ in range(200)
    ]


def structured(side: int) -> list[Spec]:
    ways = (side, "L", "U", "N"), (3 * side // 2, "R", "L", "T"), (2 * side, "L", "L", "N")
    specs = []
    for dtype in (float32, float64):
        for size, hand, uplo, trans in ways:
            options = (
                {"side": hand, "uplo": uplo},
                {"uplo": uplo, "trans": trans},
                {"side": hand, "uplo": uplo, "transa": trans},
            )
            for names, given in zip((["symm"], ["syrk", "syr2k"], ["trmm", "trsm"]), options, strict=True):
                specs += [Spec(name, (size, size), dtype, options=dict(given)) for name in names]
    return specs


def every_routine(side: int) -> list[Spec]:
    """Once each, in single precision."""
    names = "symm", "hemm", "syrk", "herk", "syr2k", "her2k", "gemmt", "trmm", "trsm"
    specs = [Spec(name, (side, side), complex64 if name in COMPLEX_ROUTINES else float32) for name in names]
    convolution = Spec(
        "convgemm", (max(1, side * side >> 16), 64, 56, 56, 64, 3), float32, options={"padding": 1}
    )
    return [Spec("gemm", (side,) * 3, float32), *specs, convolution]


SUITES: dict[str, Callable[[int], list[Spec]]] = {
    "gemm": overview,
    "gemm-single": lambda side: _products(_aligned(side) + _odd(side), (float32, complex64), turning=True),
    "gemm-medium": lambda side: _products(
        [[side * n // 32] * 3 for n in range(4, 13)] + [[side // 4 - 23] * 3], [float32]
    ),
    "gemm-half": lambda side: _products(_aligned(side), HALVES, turning=True),
    "gemm-half-odd": lambda side: _products(_odd(side), [float16], turning=True),
    "gemm-double": lambda side: _products(_aligned(side), _DOUBLES, turning=True),
    "gemm-double-odd": lambda side: _products(_odd(side), _DOUBLES, turning=True),
    "gemm-skinny": lambda side: _products(_thin(side), (float32, float64)),
    "gemm-tiny": lambda side: _tiny(side, range(2, 17)),
    "gemm-small": lambda side: _tiny(side, (17, 20, 24, 27, 31, 32, 33, 40, 45, 48, 56, 59, 63, 64)),
    "gemm-random": _random,
    "level3": structured,
    "blas3": lambda side: every_routine(side // 2),
}
