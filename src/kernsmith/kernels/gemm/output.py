"""How every GEMM kernel writes C."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...codegen import Index, Kernel, Memory, Number, Size, Truth, both, cast, nonzero, pack, unpack
from ...core.dtypes import DType, at_precision
from ..scalars import scaled
from ..views import View
from .product import Product, Weight


@dataclass(frozen=True)
class Triangle:
    """The elements with sign * (column - row - shift) >= 0."""

    sign: int
    shift: Size

    def holds(self, row: Index, column: Index) -> Truth:
        return column - row >= self.shift if self.sign > 0 else column - row <= self.shift


def triangle_of(product: Product) -> Triangle:
    return Triangle(product.sign, Size("shift", product.shift))


def kept_by(product: Product) -> Triangle | None:
    """The part of its target that it writes, unless that is all."""
    return triangle_of(product) if product.triangular == "target" else None


@dataclass(frozen=True)
class Output:
    """Where sums end up, as alpha * sum + beta * old. Its axes are (..., n, m)."""

    view: View
    precision: DType
    alpha: Weight
    beta: Weight
    triangle: Triangle | None = None
    """All that is written. On a GPU the view's width is then 1."""

    def of(self, item: Sequence[Index]) -> "Writer":
        """For one matrix of the batch."""
        return Writer(self.view, self.precision, self.alpha.at(item), self.beta.at(item), self.triangle)


@dataclass(frozen=True)
class Writer:
    view: View
    precision: DType
    alpha: Number
    beta: Number
    triangle: Triangle | None

    def keeps(self, row: Index, column: Index) -> Truth:
        return self.triangle.holds(row, column) if self.triangle else True

    def write(self, k: Kernel, pointer: Memory, index: Index, sums: Sequence[Number]) -> None:
        """One vector, at a pointer into the view."""
        self.put(k, pointer, index, sums, self.old(k, pointer, index, len(sums)))

    def old(self, k: Kernel, pointer: Memory, index: Index, count: int, exists: Truth = True) -> list[Number]:
        """The first half of `write`, so that several can wait for memory at once. beta = 0 reads nothing."""
        if (kept := nonzero(self.beta)) is False:
            return []
        return k.only_if(both(kept, exists), lambda: list(pointer.fetch(index, count)))

    def put(
        self, k: Kernel, pointer: Memory, index: Index, sums: Sequence[Number], old: Sequence[Number]
    ) -> None:
        """The second half."""
        dtype = at_precision(self.view.memory.dtype, self.precision)
        old = [cast(number, dtype) for number in pointer.decode(old)]
        lanes, results = min(len(sums), k.limits.lanes(dtype)), []
        for i in range(0, len(sums), lanes):
            kept = scaled(self.beta, pack(old[i : i + lanes]), 0.0) if old else 0.0
            results += unpack(scaled(self.alpha, pack(sums[i : i + lanes]), kept), lanes)
        pointer.store(index, results)
