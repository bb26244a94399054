"""A CPU's substitution: one work-item takes a panel of right-hand sides down the whole triangle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...codegen import (
    Index,
    Kernel,
    Number,
    Size,
    Step,
    fma,
    least,
    nonzero,
    pack,
    select,
    unpack,
)
from ...core.dtypes import DType, is_complex, real_part
from ...core.integers import ceil_div
from ..family import Arena, Config
from ..gemm.product import Weight, without_repeats
from ..routine import Loaded
from ..scalars import scaled
from ..solve.pivots import solve_block
from ..strips import Planes
from ..views import Grid, View, in_runs
from .substitution import Triangle


class Tile(NamedTuple):
    """A default that fits 16 vector registers."""

    rows: int
    vectors: int
    speed: float


REAL_TILES = Tile(4, 3, 1), Tile(6, 2, 0.96), Tile(8, 1, 0.7)
COMPLEX_TILES = (Tile(5, 1, 1),)


@dataclass(frozen=True)
class PanelConfig(Config):
    ROWS: int
    VECTORS: int
    LANES: int
    """The registers hold so many rows, of so many vectors, of so many right-hand sides."""
    DEPTH: int
    """The most rows of a panel, which lies in local memory."""
    PACK: int
    """Whether the triangle is first copied into the order in which it is read."""
    SINGLY: int = 0

    @property
    def leaf(self) -> int:
        return self.DEPTH

    @property
    def width(self) -> int:
        return self.VECTORS * self.LANES

    def shared_bytes(self, dtype: DType) -> int:
        return self.DEPTH * self.width * dtype.itemsize


@dataclass(frozen=True)
class Sides:
    """The right-hand sides as they are stored: by rows, or else `turned`."""

    view: View
    turned: bool
    reversed: bool
    """The triangle's first row is for their last."""


@dataclass(frozen=True)
class Packed:
    """For each block of rows, what lies left of the diagonal's block, by columns."""

    view: View
    """Its axes are (..., part, element)."""
    dtype: DType

    def strip(self, batch: Sequence[Index], top: Index) -> Planes:
        """It starts where its first row would in a packed triangle."""
        return Planes(self.view.at([*batch, 0, top * (top + 1) // 2]), self.view.strides[-2], self.dtype)


def packing(a: Triangle, dtype: DType, rows: int, arena: Arena) -> tuple[Step, Packed]:
    """The step that copies a triangle for blocks of so many rows, and where it does."""
    layout, n = a.view.memory.layout, a.size.value
    items, planes = without_repeats(layout).shape[:-2], (1 + is_complex(dtype), n * (n + 1) // 2)
    copy, groups = (
        arena.take(real_part(dtype), (*items, *planes)),
        Grid.of("groups", (*items, ceil_div(n, rows))),
    )
    step = Step(
        pack_triangle, (a, Packed(View.of("packed", copy), dtype), groups, rows), groups.count.value, 1
    )
    return step, Packed(
        View.of("packed", copy.broadcast((*layout.shape[:-2], *planes)), constant=True), dtype
    )


def pack_triangle(k: Kernel, a: Triangle, packed: Packed, groups: Grid, rows: int) -> None:
    """A group reads `rows` lines of `a`."""
    *batch, number = groups.split(k.group)
    matrix = a.view.at(batch)
    odd, (down, along) = k.let(a.size % rows, "odd"), a.view.strides[-2:]

    def copy(top: Index, start: Index, stop: Index) -> None:
        source, strip = matrix.at(top * down), packed.strip(batch, top)
        for column in k.loop(start, stop, name="column"):
            elements = [
                Loaded(k, source, i * down + column * along).used(packed.dtype)[0] for i in range(rows)
            ]
            for i, element in enumerate(elements):
                strip.store(column * rows + i, 1, element)

    first = k.let(number * rows, "first")
    if a.by_columns:
        for top in k.loop(odd + first, a.size, rows, name="top"):
            copy(top, first, least(first + rows, top))
    else:
        with k.when(odd + first < a.size):
            copy(odd + first, 0, odd + first)


def substitute_panel(
    k: Kernel,
    a: Triangle,
    packed: Packed | None,
    x: Sides,
    weight: Weight,
    scales: Size,
    groups: Grid,
    columns: Size,
    config: PanelConfig,
) -> None:
    """Each block of rows takes out the unknowns above it, as a product does, and is then solved."""
    *batch, group = groups.split(k.group)
    left, alpha = k.let(group * config.width, "left"), weight.at(batch)
    panel = _Panel(k, x, batch, left, (a.size, k.let(least(columns - left, config.width), "count")), config)
    matrix, dtype, (down, along) = a.view.at(batch), x.view.memory.dtype, a.view.strides[-2:]

    def solve(top: Index, rows: int, strip: Planes | None) -> None:
        lines = [matrix.at((top + i) * down) for i in range(rows)]

        def element(row: int, column: Index) -> Number:
            return Loaded(k, lines[row], column * along).used(dtype)[0]

        rests = [k.variables(panel.load(top + i), "x") for i in range(rows)]
        with k.when(scales > 0):
            for rest in rests:
                k.assign(rest, [scaled(alpha, each) for each in rest])
        for column in k.loop(0, top, unroll=4, name="column"):
            known = panel.load(column)
            for i, rest in enumerate(rests):
                factor = strip.load(column * rows + i, 1) if strip else element(i, column)
                k.assign(rest, [fma(-factor, *pair) for pair in zip(known, rest, strict=True)])
        solve_block(k, rests, lambda row, column: element(row, top + column), a.unit)
        for i, rest in enumerate(rests):
            # With alpha = 0 the triangle has no effect, even if it holds NaNs.
            panel.store(top + i, [select(nonzero(alpha), each) for each in rest])

    panel.fetch()
    odd = k.let(a.size % config.ROWS, "odd")  # these rows go singly, and first, where they are short
    for top in k.loop(0, odd, name="top"):
        solve(top, 1, None)
    for top in k.loop(odd, a.size, config.ROWS, name="top"):
        solve(top, config.ROWS, packed.strip(batch, top) if packed else None)
    panel.put_back()


class _Piece(NamedTuple):
    """Where its lines start in the array and its rows in the panel, and how long those are."""

    lines: list[list[Index]]
    length: int
    rows: list[Index]
    lanes: int


class _Panel:
    """A group's right-hand sides in local memory, row after row. Those past the last are zeros."""

    def __init__(
        self,
        k: Kernel,
        x: Sides,
        batch: Sequence[Index],
        left: Index,
        shape: Sequence[Index],
        config: PanelConfig,
    ) -> None:
        self._k, self._x, self._batch, self._left, self._config = k, x, batch, left, config
        self._n, self._count = shape
        self._planes = Planes.shared(k, x.view.memory.dtype, config.DEPTH * config.width, "panel")

    def load(self, row: Index) -> list[Number]:
        return [self._planes.load(place, self._config.LANES) for place in self._places(row)]

    def store(self, row: Index, vectors: Sequence[Number]) -> None:
        for place, vector in zip(self._places(row), vectors, strict=True):
            self._planes.store(place, self._config.LANES, vector)

    def fetch(self) -> None:
        with self._k.when(self._count < self._config.width):
            for row in self._k.loop(0, self._n, name="row"):
                self.store(row, [0.0] * self._config.VECTORS)
        for piece in self._pieces():
            lines = [self._x.view.load(line, piece.length) for line in piece.lines]
            for place, numbers in zip(piece.rows, self._turn(lines), strict=True):
                self._planes.store(place, piece.lanes, pack(numbers))

    def put_back(self) -> None:
        for piece in self._pieces():
            rows = [unpack(self._planes.load(place, piece.lanes), piece.lanes) for place in piece.rows]
            for line, numbers in zip(piece.lines, self._turn(rows), strict=True):
                self._x.view.store(line, numbers)

    def _places(self, row: Index) -> list[Index]:
        config, row = self._config, self._n - 1 - row if self._x.reversed else row
        return [row * config.width + first for first in range(0, config.width, config.LANES)]

    def _turn(self, piece: Sequence[Sequence[Number]]) -> Sequence[Sequence[Number]]:
        return [*zip(*piece, strict=True)] if self._x.turned else piece

    def _pieces(self) -> Iterator[_Piece]:
        """Write a `for` body that goes through the array in the order that it is stored."""
        k, batch, left, lanes, width = (
            self._k,
            self._batch,
            self._left,
            self._config.LANES,
            self._config.width,
        )
        if self._x.turned:
            for column, count in in_runs(k, self._count, lanes):
                for row, height in in_runs(k, self._n, lanes):
                    lines = [[*batch, left + column + i, row] for i in range(count)]
                    yield _Piece(lines, height, [(row + i) * width + column for i in range(height)], count)
        else:
            for row in k.loop(0, self._n, name="row"):
                for column, count in in_runs(k, self._count, lanes):
                    yield _Piece([[*batch, row, left + column]], count, [row * width + column], count)
