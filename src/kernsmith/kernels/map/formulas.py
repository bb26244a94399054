"""What the element-wise routines compute."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...codegen import Complex, Number, Value, conjugate, fma, holds, nonzero, select, some
from ..scalars import scaled, weighted
from .rotations import givens, modified_givens


class Formula(NamedTuple):
    """Both functions take the scalars, then the inputs, then the outputs if it `updates` them."""

    device: Callable[..., Sequence[Number]]
    host: Callable[..., Sequence[Sequence[Any]]] | None
    """The terms of each result."""
    scalars: tuple[str, ...] = ()
    outputs: int = 1
    updates: bool = True


def _rotate(c: Number, s: Number, x: Number, y: Number) -> list[Number]:
    return [scaled(s, y, scaled(c, x)), scaled(-conjugate(s), x, scaled(c, y))]


def _transform(flag: Value, h11: Value, h21: Value, h12: Value, h22: Value, x: Any, y: Any) -> list[Number]:
    """The flag says which entries are implied: -1 none, 0 the diagonal, 1 the others, and -2 all."""
    h11, h22 = (select(holds("{} != 0", flag), each, 1.0) for each in (h11, h22))
    h21, h12 = select(holds("{} <= 0", flag), h21, -1.0), select(holds("{} <= 0", flag), h12, 1.0)
    moved = fma(h12, y, fma(h11, x, 0.0)), fma(h22, y, fma(h21, x, 0.0))
    return [select(holds("{} != -2", flag), new, old) for new, old in zip(moved, (x, y), strict=True)]


def _transform_on_host(flag: Any, h11: Any, h21: Any, h12: Any, h22: Any, x: Any, y: Any) -> list[list[Any]]:
    h11, h21, h12, h22 = (
        np.select([flag == -2, flag < 0, flag == 0], each[:3], each[3])
        for each in ((1, h11, 1, h11), (0, h21, h21, -1), (0, h12, h12, 1), (1, h22, 1, h22))
    )
    return [[h11 * x, h12 * y], [h21 * x, h22 * y]]


def _real_diagonal(adds: bool) -> Formula:
    """Drops the imaginary parts after a Hermitian update, unless that was one which changes nothing."""

    def device(alpha: Number, kept: Number, x: Complex) -> list[Number]:
        changes = some(adds and nonzero(alpha), nonzero(Complex.of(kept) - Complex(1.0)))
        return [select(changes, Complex(x.real), x)]

    def host(alpha: Any, kept: Any, x: Any) -> list[list[Any]]:
        return [[np.where((adds & (alpha != 0)) | (kept != 1), x.real, x)]]

    return Formula(device, host, ("alpha", "kept"))  # x is read even where this beta is 0


FORMULAS = {
    "real_if_updated": _real_diagonal(adds=True),
    "real_if_scaled": _real_diagonal(adds=False),
    "swap": Formula(lambda x, y: [y, x], lambda x, y: [[y], [x]], outputs=2),
    "scal": Formula(lambda alpha, x: [scaled(alpha, x)], lambda alpha, x: [[alpha * x]], ("alpha",)),
    "omatcopy": Formula(
        lambda alpha, a: [weighted(alpha, a)], lambda alpha, a: [[alpha * a]], ("alpha",), updates=False
    ),
    "void": Formula(
        lambda alpha, x: [select(nonzero(alpha), x)],
        lambda alpha, x: [[np.where(alpha != 0, x, 0)]],
        ("alpha",),
    ),
    "axpy": Formula(
        lambda alpha, x, y: [weighted(alpha, x, y)], lambda alpha, x, y: [[alpha * x, y]], ("alpha",)
    ),
    "had": Formula(
        lambda alpha, beta, x, y, z: [weighted(alpha, fma(x, y, 0.0), weighted(beta, z))],
        lambda alpha, beta, x, y, z: [[alpha * x * y, beta * np.where(beta != 0, z, 0)]],
        ("alpha", "beta"),
    ),
    "rot": Formula(_rotate, lambda c, s, x, y: [[c * x, s * y], [c * y, -s.conj() * x]], ("c", "s"), 2),
    "rotm": Formula(_transform, _transform_on_host, ("flag", "h11", "h21", "h12", "h22"), 2),
    "rotg": Formula(givens, None, outputs=4),
    "rotmg": Formula(modified_givens, None, outputs=9),
}
