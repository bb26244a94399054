"""Judges for the matrix-matrix routines. Each works out some rows and columns of the result on the host."""

from typing import Any

import numpy as np

from ..core.dtypes import HostArray
from ..kernels.family import Judge
from ..kernels.gemm import judge_product
from ..kernels.level3.convolution import judge_convolved
from ..kernels.patches import Window
from ..kernels.scalars import widened

_SAMPLES = 48


def _some(count: int) -> HostArray:
    return np.unique(np.linspace(0, count - 1, _SAMPLES).astype(int))


def operated(matrix: Any, letter: str) -> Any:
    """op(matrix), in any library's arrays."""
    flipped = matrix if letter == "N" else matrix.swapaxes(-1, -2)
    return flipped.conj() if letter == "C" else flipped


def _part(matrix: HostArray, rows: HostArray, columns: HostArray) -> HostArray:
    return matrix[..., rows[:, None], columns]


def _rows_of_square(name: str, p: Any, a: HostArray, rows: HostArray) -> HostArray:
    """Of the whole matrix, as it acts from the left on b or, for side="R", on b's transpose."""
    letter, upper = getattr(p, "transa", "N"), p.uplo == "U"
    if (letter != "N") != (p.side == "R"):
        a, upper = a.mT, not upper
    direct, mirror = widened(a[..., rows, :]), widened(a.mT[..., rows, :])
    distance = (np.arange(a.shape[-1]) - rows[:, None]) * (1 if upper else -1)
    other = {"symm": mirror, "hemm": mirror.conj()}.get(name, 0)
    diagonal = direct.real if name == "hemm" else 1 if getattr(p, "diag", "N") == "U" else direct
    whole = np.where(distance > 0, direct, np.where(distance < 0, other, diagonal))
    return whole.conj() if letter == "C" else whole


def sided(name: str, p: Any, a: HostArray, b: HostArray, c: HostArray | None = None) -> Judge:
    """For symm, hemm, trmm and trsm. A solution is judged by its residual."""
    turn = "T" if p.side == "R" else "N"
    b = operated(b, turn)
    rows, columns = map(_some, b.shape[-2:])
    left, right = _rows_of_square(name, p, a, rows), b[..., columns]
    if name == "trsm":
        wanted = p.alpha * right[..., rows, :]
        return lambda x: judge_product(left, operated(x, turn)[..., columns], b.dtype, rounded=True)(wanted)
    old = None if c is None else _part(operated(c, turn), rows, columns)
    judge = judge_product(left, right, b.dtype, p.alpha, getattr(p, "beta", 0), old)
    return lambda result: judge(_part(operated(result, turn), rows, columns))


def rank_update(name: str, p: Any, *arrays: HostArray) -> Judge:
    *factors, c = arrays
    some, flip = _some(c.shape[-1]), "C" if name[0] == "h" else "T"
    if name == "gemmt":
        left, right = (
            p.alpha * operated(factors[0], p.transa)[..., some, :],
            operated(factors[1], p.transb)[..., some],
        )
    else:
        rows = [each[..., some, :] if p.trans == "N" else operated(each[..., some], flip) for each in factors]
        alphas = p.alpha, np.conj(p.alpha) if flip == "C" else p.alpha
        left = np.concatenate([alpha * each for alpha, each in zip(alphas, rows, strict=False)], -1)
        right = operated(np.concatenate(rows[::-1], -1), flip)
    distance, old = some - some[:, None], _part(c, some, some)
    old = np.where((distance == 0) & (flip == "C"), old.real, old)
    judge = judge_product(
        left, right, c.dtype, 1, p.beta, old, kept=distance >= 0 if p.uplo == "U" else distance <= 0
    )
    return lambda result: judge(_part(result, some, some))


def convolution(p: Any, im: HostArray, weights: HostArray, result: HostArray) -> Judge:
    """On the last image."""
    window = Window.of(p.kernel, p.stride, p.padding, p.dilation)
    flipped = weights[..., ::-1, ::-1] if p.mode == "convolution" else weights
    judge = judge_convolved(window, im[-1:], flipped, result.dtype)
    return lambda found: judge(found[-1:])
