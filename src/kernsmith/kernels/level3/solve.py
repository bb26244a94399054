"""Triangular systems with many right-hand sides: substitution on the diagonal, and products for the rest.

No block is inverted, so the solution is backward stable however ill-conditioned the triangle is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

from ...codegen import (
    Complex,
    Index,
    Kernel,
    Memory,
    Number,
    Size,
    Step,
    both,
    cast,
    choose,
    fma,
    least,
    nonzero,
    pack,
    select,
    unpack,
)
from ...codegen.values import compute, from_parts, parts
from ...core.dtypes import HALVES, DType, arithmetic, at_precision, float32
from ...core.integers import ceil_div, round_up
from ...core.layout import ALIGNMENT, Layout
from ...core.limits import Limits
from ..copy import Copy
from ..family import VECTOR_WIDTHS, Arena, Config, Problem, Settings
from ..gemm import Gemm
from ..gemm.product import Weight, is_deep
from ..scalars import Coefficient, scaled
from ..views import Grid, View
from .products import InPlace
from .squares import Square


@dataclass(frozen=True)
class SubstitutionConfig(Config):
    ROWS: int
    LANES: int
    """A work-item solves so many rows of so many right-hand sides."""
    BLOCKS: int
    COLUMNS: int
    """Its group has BLOCKS work-items down, and COLUMNS across."""

    @property
    def leaf(self) -> int:
        return self.ROWS * self.BLOCKS

    def pitch(self, dtype: DType) -> int:
        """Of a block's columns in local memory. It keeps the elements of a row in different banks."""
        return self.ROWS + min(self.ROWS, max(1, ALIGNMENT // dtype.itemsize))

    def shared_bytes(self, dtype: DType) -> int:
        triangle = self.BLOCKS * (self.BLOCKS + 1) // 2 * self.ROWS * self.pitch(dtype)
        return (triangle + 2 * self.ROWS * self.COLUMNS * self.LANES) * dtype.itemsize + 2 * ALIGNMENT


class TriangularSolve(InPlace[SubstitutionConfig]):
    """square @ solution = alpha * target, and the solution replaces the target."""

    def propose(self, limits: Limits, given: Settings) -> SubstitutionConfig:
        dtype, columns = arithmetic(self.target.dtype), self.target.shape[-1]
        rows = 8 if limits.is_cpu or dtype.itemsize > 8 or self.square.size <= 8 else 16
        lanes = limits.lanes(dtype) if columns > 2 else 1
        # One group fills a compute unit, so a second round of them would double the time.
        each = round_up(ceil_div(self.target.size, self.square.size * limits.compute_units), 16)
        across = 1 if limits.is_cpu else min(limits.max_threads, 64, max(32, each) if columns > 8 else 8)
        config = SubstitutionConfig(rows, lanes, 1, across)
        while config.COLUMNS > 1 and config.shared_bytes(dtype) > limits.shared_bytes:
            config = replace(config, COLUMNS=config.COLUMNS // 2)
        config = config.updated(given)
        for blocks in (2, 4, 8, 16)[: 3 if limits.is_cpu else 4]:
            larger = replace(config, BLOCKS=blocks)
            fits = (
                larger.shared_bytes(dtype) <= limits.shared_bytes
                and blocks * larger.COLUMNS <= limits.max_threads
            )
            config = larger if fits and config.leaf < self.square.size else config
        return config.updated(given)

    def constrain(self, config: SubstitutionConfig, limits: Limits) -> None:
        dtype = arithmetic(self.target.dtype)
        config.require_within((1, 2, 4, 8, 16, 32), "ROWS", "BLOCKS")
        config.require_within(range(1, 1025), "COLUMNS")
        config.require_within([each for each in VECTOR_WIDTHS if each <= limits.lanes(dtype)], "LANES")
        config.require_fit(config.BLOCKS * config.COLUMNS, config.shared_bytes(dtype), limits)

    def lower(
        self, config: SubstitutionConfig, limits: Limits, arena: Arena
    ) -> Iterator[Step | Problem[Any]]:
        target = self.target
        if target.dtype not in HALVES:
            yield from self._solve(self.square, target, True, config, arena)
            return
        wide = target.arranged(arena.take(float32, target.shape), target.shape)
        yield Copy.of(target, wide)
        yield from self._solve(self.square, wide, True, config, arena)
        yield Copy.of(wide, target)

    def _solve(
        self, square: Square, x: Layout, scales: bool, config: SubstitutionConfig, arena: Arena
    ) -> Iterator[Step | Problem[Any]]:
        """`scales` says that x has yet to be multiplied by alpha."""
        if (size := square.size) <= config.leaf:
            yield self._substitution(square, x, scales, config)
            return
        middle = round_up(size, 2 * config.leaf) // 2
        first, second = ((0, middle), (middle, size))[:: -1 if square.upper else 1]
        known, rest = x.stretch(-2, *first), x.stretch(-2, *second)
        yield from self._solve(square.block(*first), known, scales, config, arena)
        with arena.lending():
            block = square.layout.stretch(-2, *second).stretch(-1, *first)
            yield Gemm.of(block, known, rest, weights=("-1", "alpha" if scales else "1"), alpha=self.alpha)
        yield from self._solve(square.block(*second), rest, False, config, arena)

    def _substitution(self, square: Square, x: Layout, scales: bool, config: SubstitutionConfig) -> Step:
        a, x = (square.layout.flip(-1).flip(-2), x.flip(-2)) if square.upper else (square.layout, x)
        *batch, size, columns = x.shape
        groups = *batch, ceil_div(columns, config.COLUMNS * config.LANES)
        arguments = (
            Triangle(View.of("a", a, constant=True), is_deep(a), square.structure == "unit", Size("n", size)),
            View.of("x", x),
            Weight(Coefficient.of("alpha", self.alpha, x.dtype, 0)),
            Size("scales", int(scales)),
            Grid.of("groups", groups),
            Size("columns", columns),
            config,
        )
        return Step(substitute, arguments, prod(groups), config.BLOCKS * config.COLUMNS)


@dataclass(frozen=True)
class Triangle:
    """A lower one."""

    view: View
    by_columns: bool
    unit: bool
    size: Size


def substitute(
    k: Kernel,
    a: Triangle,
    x: View,
    weight: Weight,
    scales: Size,
    groups: Grid,
    columns: Size,
    config: SubstitutionConfig,
) -> None:
    """In turn, each block of work-items solves its rows, and those below it subtract the solution's share."""
    rows, lanes, dtype = config.ROWS, config.LANES, x.memory.dtype
    *batch, group = groups.split(k.group)
    block, place = (
        k.let(k.thread // config.COLUMNS, "block"),
        k.let(k.thread % config.COLUMNS * lanes, "place"),
    )
    top, left = k.let(block * rows, "top"), k.let(group * (config.COLUMNS * lanes) + place, "left")
    pointers = [x.at([*batch, 0, least(left + lane, columns - 1)]) for lane in range(lanes)]
    offsets, alpha = (
        [k.let(least(top + i, a.size - 1), "row") * x.strides[-2] for i in range(rows)],
        weight.at(batch),
    )
    values = k.variables([pack([pointer[offset] for pointer in pointers]) for offset in offsets], "x")
    staged, pitch = _staged(k, a, batch, dtype, config), config.COLUMNS * lanes
    solved, down = k.shared(dtype, 2 * rows * pitch, "solved"), config.pitch(staged.dtype)
    with k.when(scales > 0):
        k.assign(values, [scaled(alpha, value) for value in values])
    k.barrier()

    for turn in k.loop(0, (a.size + (rows - 1)) // rows, name="turn"):
        factors = staged.at((block * (block + 1) // 2 + turn) * (rows * down))
        posted = solved.at(turn % 2 * (rows * pitch) + place)
        with k.when(both(block <= turn, block >= turn)):
            for j, value in enumerate(values):
                column = factors.load(j * down, rows)
                k.assign([value], [value if a.unit else _quotient(value, column[j])])
                _subtract(k, values[j + 1 :], column[j + 1 :], value)
                posted.store(j * pitch, unpack(value, lanes))
        k.barrier()
        with k.when(block > turn):
            for step in k.loop(0, rows, unroll=4, name="j"):
                _subtract(k, values, factors.load(step * down, rows), pack(posted.load(step * pitch, lanes)))

    for i, (offset, value) in enumerate(zip(offsets, values, strict=True)):
        # With alpha = 0 the triangle has no effect, even if it holds NaNs.
        for lane, number in enumerate(unpack(select(nonzero(alpha), value), lanes)):
            with k.when(both(top + i < a.size, left + lane < columns)):
                pointers[lane][offset] = number


def _staged(
    k: Kernel, a: Triangle, batch: Sequence[Index], dtype: DType, config: SubstitutionConfig
) -> Memory:
    """The blocks on and below the diagonal, row after row, each by columns. What is not stored is ones."""
    dtype = at_precision(a.view.memory.dtype, dtype)
    rows, pitch = config.ROWS, config.pitch(dtype)
    staged, matrix = (
        k.shared(dtype, config.BLOCKS * (config.BLOCKS + 1) // 2 * rows * pitch, "staged"),
        a.view.at(batch),
    )
    # The rows of blocks from both ends pair up into a rectangle, which has no gaps.
    pairs, wide = ceil_div(config.BLOCKS, 2), config.BLOCKS + 1 - config.BLOCKS % 2
    for items in k.deal(pairs * wide * rows**2, 1, looped=1 if k.limits.is_cpu else 17):
        loaded = []
        for item in items:
            pair, along = item // rows**2 // wide, item // rows**2 % wide
            down = k.let(choose(along <= pair, pair, config.BLOCKS - 1 - pair), "down")
            across = k.let(choose(along <= pair, along, along - pair - 1), "across")
            y, x = (item % rows, item // rows % rows)[:: 1 if a.by_columns else -1]
            row, column = k.let(down * rows + y, "row"), k.let(across * rows + x, "column")
            exists = item < pairs * wide * rows**2
            stored = both(exists, row < a.size, column + int(a.unit) <= row)
            offset = row * a.view.strides[-2] + column * a.view.strides[-1]
            spot = (down * (down + 1) // 2 + across) * (rows * pitch) + x * pitch + y
            loaded.append((exists, spot, stored, k.only_if(stored, partial(matrix.fetch, offset, 1))))
        for exists, spot, stored, fetched in loaded:
            with k.when(exists):
                staged[spot] = select(stored, cast(matrix.decode(fetched)[0], dtype), 1.0)
    return staged


def _subtract(k: Kernel, values: Sequence[Number], factors: Sequence[Number], known: Number) -> None:
    k.assign(values, [fma(-factor, known, value) for factor, value in zip(factors, values, strict=True)])


def _quotient(number: Number, divisor: Number) -> Number:
    if not isinstance(divisor, Complex):
        return from_parts([compute("{} / {}", part, divisor) for part in parts(number)])
    size = compute("fmax(fabs({}), fabs({}))", divisor.real, divisor.imag)
    x, y = (compute("{} / {}", part, size) for part in parts(divisor))
    return _quotient(
        Complex.of(number) * (Complex(x, -y) * compute("1 / ({0} * {0} + {1} * {1})", x, y)), size
    )
