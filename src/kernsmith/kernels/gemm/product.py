"""What every GEMM engine knows of a matrix product."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd, prod
from typing import NamedTuple

from ...codegen import Number, Scalar
from ...core.dtypes import DType, arithmetic, promote
from ...core.layout import Layout

ACCURACIES = ("highest", "high", "tf32")
"""What a caller may accept for float32, the most accurate first."""


class Sizes(NamedTuple):
    m: int
    n: int
    k: int
    batch: int


@dataclass(frozen=True)
class Product:
    """target[..., n, m] = sum over k of a[..., k, m] * b[..., k, n], where m is the target's faster axis."""

    a: Layout
    b: Layout
    target: Layout
    scaled: bool
    """Whether the call's scalars are alpha and beta. Without, they are 1 and 0."""
    accuracy: str = ACCURACIES[0]

    @cached_property
    def sizes(self) -> Sizes:
        *batch, n, m = self.target.shape
        return Sizes(m, n, self.a.shape[-2], prod(batch))

    @cached_property
    def precision(self) -> DType:
        """The type of the result before it is stored."""
        return arithmetic(promote(self.a.dtype, self.b.dtype, self.target.dtype))

    @cached_property
    def operand_bytes(self) -> int:
        return self.a.distinct().nbytes + self.b.distinct().nbytes

    def scalars(self) -> tuple[Number, Number]:
        if not self.scaled:
            return 1.0, 0.0
        return Scalar.of("alpha", self.precision, 0), Scalar.of("beta", self.precision, 1)


def is_deep(factor: Layout) -> bool:
    """Whether k, the axis before the last, is the faster one."""
    (depth, depth_stride), (extent, stride) = factor.axes[-2:]
    if extent == 1:
        return depth > 1
    return depth > 1 and 0 < abs(depth_stride) < abs(stride)


def as_stored(factor: Layout) -> Layout:
    """With the faster of its last two axes last."""
    return factor.move_last(-2) if is_deep(factor) else factor


def row_alignment(matrices: Layout) -> int:
    """In bytes, of every run along the last axis. 0 if those are not contiguous."""
    if matrices.strides[-1] != 1 and matrices.shape[-1] > 1:
        return 0
    size = matrices.dtype.itemsize
    return gcd(matrices.alignment, *(stride * size for count, stride in matrices.axes[:-1] if count > 1))


def without_repeats(factor: Layout) -> Layout:
    """With an extent of 1 along the batch axes that are broadcast."""
    return factor.with_axes(
        [(count if step else 1, step) for count, step in factor.axes[:-2]] + factor.axes[-2:]
    )
