"""Dividing by a diagonal element. As a product it is several times quicker in a chain of substitutions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...codegen import Complex, Kernel, Number, compute, fma, holds, parts, select, unless
from ...codegen.values import define, from_parts
from ..scalars import largest_part


def range_scale(diagonal: Number) -> Any:
    """The power of two, nearly always 1, that keeps the reciprocal of its product with this in range."""
    size = largest_part(diagonal)
    limits = np.finfo(size.dtype)
    large = select(holds("{} > {}", size, float(limits.max) / 8), define("0.125f", size.dtype), 1.0)
    return select(unless(holds("{} < {}", size, float(limits.tiny))), large, 2.0**limits.nmant)


def reciprocal(number: Number) -> Number:
    if not isinstance(number, Complex):
        return compute("1 / {}", number)
    size = largest_part(number)  # so that no square overflows
    x, y = (compute("{} / {}", part, size) for part in parts(number))
    return Complex(x, -y) * compute("1 / (({0} * {0} + {1} * {1}) * {2})", x, y, size)


def solve_block(
    k: Kernel, rows: Sequence[Sequence[Number]], element: Callable[[int, int], Number], unit: bool
) -> None:
    """Solve a small lower triangle in place, for rows of variables."""
    for i, row in enumerate(rows):
        for j in range(i):
            factor = -element(i, j)
            k.assign(row, [fma(factor, *pair) for pair in zip(rows[j], row, strict=True)])
        if not unit:
            k.assign(row, _quotients(row, element(i, i)))


def _quotients(numbers: Sequence[Number], diagonal: Number) -> list[Number]:
    if not isinstance(diagonal, Complex):
        return [from_parts([compute("{} / {}", part, diagonal) for part in parts(each)]) for each in numbers]
    scale = range_scale(diagonal)
    pivot = reciprocal(fma(diagonal, scale, 0.0))
    return [fma(fma(each, scale, 0.0), pivot, 0.0) for each in numbers]
