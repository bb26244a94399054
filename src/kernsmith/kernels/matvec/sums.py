"""Where the terms of a product's sums come from, and where the sums go.

A sum runs *along* a line, for M x, or *down* the lines, for the transpose. A mirrored matrix has both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...codegen import Index, Kernel, Number, Truth, both, conjugate, fma, greatest, least, nonzero, parts
from ...core.dtypes import DType
from ..matrix import Matrix
from ..routine import Loaded
from ..scalars import Coefficient, scaled, weighted
from ..tiles import Tiling
from ..views import View

Term: TypeAlias = Callable[[], tuple[Number, Number]]
"""Gives two factors, whose loads are under way."""
Terms: TypeAlias = Callable[[Index, Sequence[int]], list[Term]]
"""Starts to load a lane's terms at some distances from a first one. Those past the end are zeros."""


@dataclass(frozen=True)
class Output:
    """y = alpha * sum + beta * y."""

    y: View
    precision: DType
    scalars: tuple[Coefficient, Coefficient] | None
    diagonal: tuple[Matrix, View] | None
    """With x, where the sums leave out the diagonal's term."""

    def prepare(
        self, k: Kernel, item: Sequence[Index], index: Index, writes: Truth = True
    ) -> Callable[[Number], None]:
        """Start the loads of the work-item that `writes` an element. Returns what does so, given the sum."""
        alpha, beta = (each.at(item) for each in self.scalars) if self.scalars else (1.0, 0.0)
        y = self.y.at([*item, index])
        old = Loaded(k, y, 0, both(writes, nonzero(beta))) if self.scalars else None
        x = element = None
        if self.diagonal:
            matrix, vector = self.diagonal
            x = Loaded(k, vector.at([*item, index]), 0, writes)
            if matrix.kind.is_mirrored:
                element = Loaded(k, matrix.item(item), matrix.offset(index, index), writes)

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

    adjacent = False

    def write(self, k: Kernel, item: Sequence[Index], slot: Index, index: Index, total: Number) -> None:
        self.view.at([*item, slot, index])[0] = total

    def terms(self, k: Kernel, position: Sequence[Index], lane: Index, precision: DType) -> Terms:
        (*item, index), tiling, stride = position, self.tiling, self.view.strides[-2]
        if self.along:
            first, stop = tiling.tiles_of(tiling.height.divmod(index)[0])
        else:
            first, stop = tiling.panels_of(index // tiling.config.width)
        count, start = k.let(stop - first - lane, "count"), self.view.at([*item, lane, index])

        def term(slot: Index) -> Term:
            loaded = Loaded(k, start, slot * stride, slot < count)
            return lambda: (loaded.used(precision)[0], 1.0)

        return lambda first, distances: [term(first + distance) for distance in distances]


@dataclass(frozen=True)
class Products:
    """The matrix's elements times those of x."""

    matrix: Matrix
    x: View
    along: bool
    align: int
    """Neighbouring sums that go through the same elements of x together. With 0, all go by diagonals."""

    @property
    def adjacent(self) -> bool:
        """Whether a sum's terms lie side by side in memory, rather than those of neighbouring sums."""
        return self.along and self.align > 0

    def terms(self, k: Kernel, position: Sequence[Index], lane: Index, precision: DType) -> Terms:
        (*item, index), matrix, stride = position, self.matrix, self.x.strides[-1]
        memory, mirror = matrix.item(item), matrix.kind.structure == "hermitian" and not self.along
        start: Index = 0
        low, high, sign = start, (matrix.length if self.along else matrix.lines) + 0, 1
        if matrix.limits:
            back, ahead = matrix.limits[:: 1 if self.along else -1]
            low, high = k.let(greatest(index - back, 0), "low"), k.let(least(index + ahead + 1, high), "high")
            if self.align:
                start = low if self.along else greatest(index // self.align * self.align - back, 0)
            else:  # both kinds of sum meet a diagonal at the same time, so the second finds it in the cache
                start, sign = (index - back, 1) if self.along else (index + ahead, -1)
        start = k.let(start + lane if sign > 0 else start - lane, "start")
        is_low = not matrix.limits or (self.align > 0 and (self.along or self.align == 1))

        def terms(first: Index, distances: Sequence[int]) -> list[Term]:
            base = k.let(start + first if sign > 0 else start - first, "base")
            x, since, until = (
                self.x.at([*item, base]),
                k.let(low - base, "since"),
                k.let(high - base, "until"),
            )

            def term(distance: int) -> Term:
                present = both(is_low or since <= distance, until > distance)
                line, column = (index, base + distance)[:: 1 if self.along else -1]
                element = Loaded(k, memory, matrix.offset(line, column), present)
                factor = Loaded(k, x, distance * stride, present)

                def factors() -> tuple[Number, Number]:
                    (a,), (b,) = element.used(precision), factor.used(precision)
                    return conjugate(a) if mirror else a, b

                return factors

            return [term(sign * distance) for distance in distances]

        return terms
