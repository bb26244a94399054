"""What every GEMM engine knows of a matrix product."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod
from typing import Any, NamedTuple, Self

from ...codegen import Index, Number
from ...codegen.values import conjugate
from ...core.dtypes import DType, arithmetic, promote
from ...core.layout import Layout
from ..scalars import Coefficient

ACCURACIES = ("highest", "high", "tf32")
"""What a caller may accept for float32, the most accurate first."""

SCALARS = ("alpha", "beta")
PLAIN = ("1", "0")
"""The usual weights of a product: the call's scalars, or none."""


@dataclass(frozen=True)
class Weight:
    """A scalar as a kernel sees it."""

    source: Coefficient | float
    conj: bool = False

    def at(self, item: Sequence[Index]) -> Number:
        value = self.source.at(item) if isinstance(self.source, Coefficient) else self.source
        return conjugate(value) if self.conj else value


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
    weights: tuple[str, str] = PLAIN
    """Of the sum and of the target's old values: each a number, one of SCALARS, or "conj alpha"."""
    accuracy: str = ACCURACIES[0]
    alpha: Layout | None = None
    beta: Layout | None = None
    """The call's scalars that are arrays, with the batch's shape."""
    triangular: str = ""
    sign: int = 0
    shift: int = 0
    """The operand, if any, of which only the elements with sign * (column - row - shift) >= 0 count.

    The target's others are left alone. A factor's others must be zeros, most of which are then skipped.
    """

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

    def scalars(self) -> tuple[Weight, Weight]:
        """The weights."""

        def weight(word: str) -> Weight:
            if (name := word.removeprefix("conj ")) not in SCALARS:
                return Weight(float(word))
            return Weight(
                Coefficient.of(name, getattr(self, name), self.precision, SCALARS.index(name)), name != word
            )

        return weight(self.weights[0]), weight(self.weights[1])

    def counts(self, row: Any, column: Any) -> Any:
        """Whether elements of the triangular operand do."""
        return self.sign * (column - row - self.shift) >= 0

    @property
    def writes(self) -> bool:
        """Whether any element of the target counts."""
        m, n, _, _ = self.sizes
        return self.triangular != "target" or bool(self.counts(0, m - 1) or self.counts(n - 1, 0))

    def turned(self) -> Self:
        """The product of the transposes, which writes the same elements."""
        flip = -1 if self.triangular == "target" else 1
        return replace(
            self,
            a=self.b,
            b=self.a,
            target=self.target.move_last(-2),
            triangular={"a": "b", "b": "a"}.get(self.triangular, self.triangular),
            sign=flip * self.sign,
            shift=flip * self.shift,
        )

    def stretch(self, axis: int, start: int, stop: int) -> Self:
        """The part of it that writes range(start, stop) along an axis of the target, counted from the end."""
        changes: dict[str, Any] = {"target": self.target.stretch(axis, start, stop)}
        if axis >= -2:
            name = "ba"[axis]
            changes[name] = getattr(self, name).stretch(-1, start, stop)
            moved = {name: -start, "target": -start if axis == -1 else start}
            return replace(self, **changes, shift=self.shift + moved.get(self.triangular, 0))
        for name, along in (("a", axis), ("b", axis), ("alpha", axis + 2), ("beta", axis + 2)):
            changes[name] = (layout := getattr(self, name)) and layout.stretch(along, start, stop)
        return replace(self, **changes)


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
