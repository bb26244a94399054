"""The kernel for batches of tiny matrices. A group multiplies several, whose sizes are baked in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import gcd
from typing import NamedTuple

from ....codegen import Index, Kernel, Memory, Number, Truth, both, cast, choose, fma, least, nonzero
from ....codegen.teams import retyped
from ....core.dtypes import DType, promote
from ....core.integers import ceil_div, round_up
from ....core.layout import ALIGNMENT
from ...family import Config
from ...views import Grid, View
from ..output import Output, Triangle

_MOST_UNROLLED = 256
"""Multiply-adds."""


@dataclass(frozen=True)
class TinyConfig(Config):
    ENGINE: int
    MWI: int
    NWI: int
    """A work-item computes MWI x NWI elements of C."""
    MATRICES: int
    THREADS: int
    """In a group."""
    STAGED: int
    """Whether all three operands pass through local memory, so that they move in whole, coalesced vectors."""


@dataclass(frozen=True)
class Stack:
    """An operand's matrices, each `rows` runs of `run` elements as they are stored."""

    view: View
    rows: int
    run: int
    deep: bool
    """Whether the runs go along K."""
    dtype: DType
    """In which it is computed with, and staged."""
    pitch: int
    """Of its rows in local memory."""
    flat: bool
    """Whether the whole batch lies as it does in local memory, so that vectors may straddle matrices."""

    @property
    def size(self) -> int:
        return self.rows * self.pitch

    def staged_bytes(self, matrices: int) -> int:
        return round_up(matrices * self.size * self.dtype.itemsize, ALIGNMENT)


class _Matrix(NamedTuple):
    """One of a stack, in either memory."""

    memory: Memory
    strides: tuple[Index, ...]
    width: int

    def load(self, row: Index, column: Index, count: int) -> list[Number]:
        width, (down, along) = gcd(count, self.width), self.strides
        return [
            x
            for i in range(0, count, width)
            for x in self.memory.load(row * down + (column + i) * along, width)
        ]


def gemm_tiny(k: Kernel, a: Stack, b: Stack, sums: Stack, c: Output, batch: Grid, config: TinyConfig) -> None:
    first = k.let(k.group * config.MATRICES, "first")
    count = k.let(least(batch.count - first, config.MATRICES), "count")
    items = ceil_div(sums.run, config.MWI) * ceil_div(sums.rows, config.NWI)  # for each matrix
    if not config.STAGED:
        for item in k.loop(k.thread, count * items, k.threads, name="item"):
            position = batch.split(first + item // items)
            left, right = (
                _Matrix(each.view.at(position), each.view.strides[-2:], each.view.width) for each in (a, b)
            )
            block = _Block(k, a, b, sums, left.width, item % items, config)
            writer = c.of(position)
            block.multiply(left, right, writer.alpha)
            for exists, row, column, numbers in block.vectors(c.view.width):
                with k.when(both(exists, writer.keeps(row, column))):
                    writer.write(k, c.view.at([*position, row, column]), 0, numbers)
        return

    # The sums take the place of the factors.
    a_bytes, b_bytes, sums_bytes = (each.staged_bytes(config.MATRICES) for each in (a, b, sums))
    staged = [k.shared(each.dtype, config.MATRICES * each.size, "staged") for each in (a, b)]
    k.shared(sums.dtype, max(0, sums_bytes - a_bytes - b_bytes) // sums.dtype.itemsize, "spare")
    staged.append(retyped(staged[0], sums.dtype, "sums"))
    moves = partial(_moves, k, batch, first, count, config.MATRICES)
    loaded = [
        (move, memory, k.only_if(move.exists, partial(move.pointer.fetch, 0, move.width)))
        for stack, memory in zip((a, b), staged, strict=False)
        for move in moves(stack)
    ]
    for move, memory, fetched in loaded:
        with k.when(move.exists):
            memory.store(move.spot, move.pointer.decode(fetched))
    k.barrier()

    matrix = k.let(least(k.thread // items, count - 1), "matrix")
    left, right, result = (
        _Matrix(
            memory.at(matrix * each.size),
            (each.pitch, 1),
            gcd(each.run, max(1, ALIGNMENT // each.dtype.itemsize)),
        )
        for each, memory in zip((a, b, sums), staged, strict=True)
    )
    block = _Block(k, a, b, sums, left.width, k.thread % items, config)
    works = k.thread < count * items
    with k.when(works):
        block.multiply(left, right, c.alpha.at(batch.split(first + matrix)))
    k.barrier()
    for exists, row, column, numbers in block.vectors(result.width):
        with k.when(both(works, exists)):
            result.memory.store(row * sums.pitch + column, numbers)
    k.barrier()
    stores = [(move, c.of(move.matrix)) for move in moves(sums, c.triangle)]
    olds = [writer.old(k, move.pointer, 0, move.width, move.exists) for move, writer in stores]
    for (move, writer), old in zip(stores, olds, strict=True):
        with k.when(move.exists):
            writer.put(k, move.pointer, 0, staged[2].load(move.spot, move.width), old)


class _Move(NamedTuple):
    exists: Truth
    pointer: Memory
    spot: Index
    """In local memory."""
    width: int
    matrix: Sequence[Index] = ()
    """Its position in the batch, unless the stack is flat."""


def _moves(
    k: Kernel, batch: Grid, first: Index, count: Index, most: int, stack: Stack, kept: Triangle | None = None
) -> Iterator[_Move]:
    """This thread's vectors among a group's `count` matrices."""
    view, width, size = stack.view, stack.view.width, stack.rows * stack.run
    total = k.let(count * size, "total")
    start = view.at([first]) if stack.flat else view.memory
    for offset in range(0, most * size - width + 1, k.threads * width):
        element = k.let(k.thread * width + offset, "element")
        if stack.flat:
            yield _Move(element + width <= total, start.at(element), element, width)
        else:
            row, column = element // stack.run, element % stack.run
            matrix = batch.split(first + least(row // stack.rows, count - 1))
            pointer = view.at([*matrix, row % stack.rows, column])
            exists = both(element < total, not kept or kept.holds(row % stack.rows, column))
            yield _Move(exists, pointer, row * stack.pitch + column, width, matrix)
    for offset in range(0, width - 1 if size % width else 0, k.threads):
        element = k.let(total // width * width + k.thread + offset, "rest")
        yield _Move(element < total, start.at(element), element, 1)


class _Block:
    """A work-item's elements of one product. They interleave with its neighbours', in vectors along M."""

    def __init__(
        self, k: Kernel, a: Stack, b: Stack, c: Stack, width: int, item: Index, config: TinyConfig
    ) -> None:
        self._k, self._a, self._b, self._c = k, a, b, c
        self._width = width = 1 if a.deep else gcd(width, config.MWI)
        across, down = ceil_div(c.run, config.MWI), ceil_div(c.rows, config.NWI)
        x, y = k.let(item % across, "x"), k.let(item // across, "y")
        self._columns = [(x + i * across) * width for i in range(config.MWI // width)]
        self._rows = [y + j * down for j in range(config.NWI)]
        dtype = promote(a.dtype, b.dtype)
        self._sums = [[k.variable(dtype, "sum") for _ in range(config.MWI)] for _ in self._rows]

    def multiply(self, left: _Matrix, right: _Matrix, alpha: Number) -> None:
        k, a, b = self._k, self._a, self._b
        depth = a.run if a.deep else a.rows
        step = max(left.width if a.deep else 1, right.width if b.deep else 1)
        readers = self._reader(a, left, self._columns, self._width), self._reader(b, right, self._rows, 1)
        work = len(self._sums) * len(self._sums[0]) * step
        stop = choose(nonzero(alpha), depth, 0)
        for start in k.loop(0, stop, step, min(depth // step, max(1, _MOST_UNROLLED // work)), name="depth"):
            for xs, ys in zip(*(read(start, step) for read in readers), strict=True):
                for row, y in zip(self._sums, ys, strict=True):
                    k.assign(row, [fma(x, y, total) for x, total in zip(xs, row, strict=True)])

    def vectors(self, most: int) -> Iterator[tuple[Truth, Index, Index, list[Number]]]:
        """Whether each exists, its row and column, and its sums."""
        width = gcd(most, self._width)
        for row, sums in zip(self._rows, self._sums, strict=True):
            for i in range(0, len(sums), width):
                column = self._columns[i // self._width] + i % self._width
                yield both(row < self._c.rows, column < self._c.run), row, column, sums[i : i + width]

    def _reader(
        self, stack: Stack, matrix: _Matrix, lines: list[Index], width: int
    ) -> Callable[[Index, int], list[list[Number]]]:
        """It gives the lines' elements at some k. A line past the edge only feeds sums that are dropped."""
        last = (stack.rows if stack.deep else stack.run) - width
        lines = [self._k.let(least(line, last), "line") for line in lines]

        def read(start: Index, count: int) -> list[list[Number]]:
            if stack.deep:
                found = [
                    list(each)
                    for each in zip(*(matrix.load(line, start, count) for line in lines), strict=True)
                ]
            else:
                found = [
                    [x for line in lines for x in matrix.load(start + i, line, width)] for i in range(count)
                ]
            return [[cast(number, stack.dtype) for number in numbers] for numbers in found]

        return read
