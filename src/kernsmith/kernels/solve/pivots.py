"""Dividing by a diagonal element as a product, which is several times quicker in a chain of substitutions."""

from typing import Any

import numpy as np

from ...codegen import Complex, Number, compute, holds, parts, select, unless
from ...codegen.values import define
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
