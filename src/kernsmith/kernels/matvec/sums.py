"""Where the terms of a product's sums come from, and where the sums go.

A sum runs *along* a line, for M x, or *down* the lines, for the transpose. A mirrored matrix has both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...codegen import Index, Kernel, Number, Size, both, conjugate, fma, greatest, nonzero, parts
from ...core.dtypes import DType
from ..matrix import Matrix
from ..routine import Loaded
from ..scalars import Coefficient, scaled, weighted
from ..tiles import Tiling
from ..views import View

Term: TypeAlias = Callable[[], tuple[Number, Number]]
"""Gives two factors, whose loads are under way."""


@dataclass(frozen=True)
class Output:
    """y = alpha * sum + beta * y."""

    y: View
    precision: DType
    scalars: tuple[Coefficient, Coefficient] | None
    diagonal: tuple[Matrix, View] | None
    """With x, where the sums leave out the diagonal's term."""

    def prepare(self, k: Kernel, item: Sequence[Index], index: Index) -> Callable[[Number], None]:
        """Start the loads for one element, and return what writes it, given its sum."""
        alpha, beta = (each.at(item) for each in self.scalars) if self.scalars else (1.0, 0.0)
        y = self.y.at([*item, index])
        old = Loaded(k, y, 0, nonzero(beta)) if self.scalars else None
        x = element = None
        if self.diagonal:
            matrix, vector = self.diagonal
            x = Loaded(k, vector.at([*item, index]), 0)
            if matrix.kind.is_mirrored:
                element = Loaded(k, matrix.item(item), matrix.offset(index, index))

        def write(total: Number) -> None:
            if x:
                factor = element.used(self.precision)[0] if element else 1.0
                factor = parts(factor)[0] if matrix.kind.structure == "hermitian" else factor
                total = fma(factor, x.used(self.precision)[0], total)
            y[0] = weighted(alpha, total, scaled(beta, old.used(self.precision)[0])) if old else total

        return write

    def write(self, k: Kernel, item: Sequence[Index], slot: Index, index: Index, total: Number) -> None:
        self.prepare(k, item, index)(total)


@dataclass(frozen=True)
class Partials:
    """The tiles' sums, in scratch. The axes are (..., slot, index); a slot counts from the first tile met."""

    view: View
    tiling: Tiling
    along: bool
    count: Size

    adjacent = False

    def write(self, k: Kernel, item: Sequence[Index], slot: Index, index: Index, total: Number) -> None:
        self.view.at([*item, slot, index])[0] = total

    def terms(
        self, k: Kernel, item: Sequence[Index], index: Index, precision: DType
    ) -> Callable[[Index], Term]:
        tiling = self.tiling
        if self.along:
            first, stop = tiling.tiles_of(tiling.height.divmod(index)[0])
        else:
            first, stop = tiling.panels_of(index // tiling.config.width)
        count, start = k.let(stop - first, "count"), self.view.at([*item, 0, index])

        def term(slot: Index) -> Term:
            loaded = Loaded(k, start, slot * self.view.strides[-2], slot < count)
            return lambda: (loaded.used(precision)[0], 1.0)

        return term


@dataclass(frozen=True)
class Products:
    """The matrix's elements times those of x."""

    matrix: Matrix
    x: View
    along: bool
    count: Size
    align: int
    """Neighbouring sums that go through the same elements of x together. With 0, all go by diagonals."""

    @property
    def adjacent(self) -> bool:
        """Whether a sum's terms lie side by side in memory, rather than those of neighbouring sums."""
        return self.along and self.align > 0

    def terms(
        self, k: Kernel, item: Sequence[Index], index: Index, precision: DType
    ) -> Callable[[Index], Term]:
        matrix = self.matrix
        first: Index = 0
        memory, x = matrix.item(item), self.x.at(item)
        if matrix.limits:
            back, align = matrix.limits[not self.along], 1 if self.along else self.align
            first = k.let(greatest(index // align * align - back, 0) if self.align else index - back, "first")
        mirror = matrix.kind.structure == "hermitian" and not self.along

        def term(number: Index) -> Term:
            other = k.let(first + number, "other")
            position = (index, other) if self.along else (other, index)
            present = both(bool(self.align) or other >= 0, matrix.holds(*position))
            element = Loaded(k, memory, matrix.offset(*position), present)
            factor = Loaded(k, x, other * self.x.strides[-1], present)

            def factors() -> tuple[Number, Number]:
                (a,), (b,) = element.used(precision), factor.used(precision)
                return conjugate(a) if mirror else a, b

            return factors

        return term
