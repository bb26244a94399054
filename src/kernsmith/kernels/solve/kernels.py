"""Forward substitution by blocks. No block is inverted, so the solution is backward stable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...codegen import (
    Index,
    Int,
    Kernel,
    Mailbox,
    Memory,
    Number,
    Size,
    Truth,
    Value,
    both,
    cast,
    choose,
    fma,
    greatest,
    least,
    select,
)
from ...core.dtypes import DType, at_precision
from ...core.layout import ALIGNMENT
from ...core.limits import Limits
from ..family import Config
from ..matrix import Matrix
from ..routine import Loaded, added, divided
from ..views import Grid, View
from .pivots import range_scale, reciprocal, solve_block


@dataclass(frozen=True)
class SolveConfig(Config):
    BLOCK: int
    """Unknowns that a group solves for with their triangle in local memory. 1 gives a work-item a system."""
    THREADS: int
    LANES: int
    """Work-items that share a row of a block."""
    ROUND: int
    """Unknowns between two barriers. Every work-item solves for all of them."""
    CHAIN: int
    """Whether one launch has a group for each block, which waits for those before it."""
    SPAN: int
    """Otherwise, the blocks that one launch solves for, while its other groups update the rows below."""

    def by_strips(self, limits: Limits) -> bool:
        """Whether a group is one work-item with vectors, which takes ROUND lines at a time."""
        return limits.is_cpu and (self.THREADS, self.LANES, self.CHAIN) == (1, 1, 0) and self.BLOCK != 1

    def pitch(self, dtype: DType) -> int:
        return self.BLOCK + max(1, ALIGNMENT // dtype.itemsize)

    def shared_bytes(self, elements: DType, unknowns: DType) -> int:
        triangle = self.BLOCK * self.pitch(elements) * elements.itemsize
        return triangle + self.BLOCK * ((self.LANES | 1) + 2) * unknowns.itemsize + ALIGNMENT


@dataclass(frozen=True)
class Triangle:
    """The operand as a lower triangle: an upper one has both its axes reversed."""

    matrix: Matrix
    reversed: bool
    reach: Size | None
    """Of a band: the farthest from the diagonal that an element lies."""

    def near(self, row: Index, column: Index) -> Truth:
        return self.reach is None or row - column <= self.reach

    def load(self, k: Kernel, memory: Memory, row: Index, column: Index, present: Truth = True) -> Loaded:
        matrix, present = self.matrix, both(present, self.near(row, column))
        position = [matrix.lines - 1 - each if self.reversed else each for each in (row, column)]
        return Loaded(k, memory, matrix.offset(*position[:: -1 if matrix.kind.transposed else 1]), present)


@dataclass(frozen=True)
class Stage:
    """What one launch does. Each group has `span` rows, and the first group's start at `first`."""

    groups: Grid
    """Their axes are (rows, ...), where the rest are the batch's."""
    first: Size
    span: Size


@dataclass(frozen=True)
class Vectors:
    right: View
    known: View
    """In the type of the arithmetic: the solution so far, and then what is left of the right side."""
    solution: View


def clear_mailbox(k: Kernel, mailbox: View, count: Size) -> None:
    index = k.let(k.group * k.threads + k.thread, "index")
    with k.when(index < count):
        Mailbox(mailbox.memory).clear(index)


def substitute_alone(k: Kernel, triangle: Triangle, x: View, systems: Grid, n: int, dtype: DType) -> None:
    """Each work-item solves a tiny system in its registers."""
    number = k.let(k.group * k.threads + k.thread, "number")
    with k.when(number < systems.count):
        item = systems.split(number)
        memory, unit = triangle.matrix.item(item), triangle.matrix.kind.structure == "unit"
        unknowns = k.variables([cast(each, dtype) for each in x.load([*item, 0], n)], "x")
        rows = [[each] for each in unknowns]
        solve_block(k, rows, lambda i, j: triangle.load(k, memory, i, j).used(dtype)[0], unit)
        x.store([*item, 0], unknowns)


def substitute(k: Kernel, triangle: Triangle, vectors: Vectors, stage: Stage, config: SolveConfig) -> None:
    size, n, dtype = config.BLOCK, triangle.matrix.lines, vectors.known.memory.dtype
    chunk, *item = stage.groups.split(_ticket(k, vectors.known) if config.CHAIN else k.group)
    block, known = _Block(k, triangle, item, config, dtype), vectors.known.at(item)
    stride, solves, owns = vectors.known.strides[-1], bool(config.CHAIN) or chunk < 1, k.thread < size
    begin = k.let(stage.first + chunk * stage.span, "begin")
    for top in k.loop(begin, least(begin + stage.span, n), size, name="top"):
        row = k.let(least(top + k.thread % size, n - 1), "row")
        writes = both(owns, top + k.thread < n)
        right = Loaded(k, vectors.right.at([*item, row]), 0, writes)
        scale = block.scale(row)
        pivot = block.pivot(row, scale)
        with k.when(solves):
            block.stage(top)
        start = greatest(stage.first - stage.span, 0 if triangle.reach is None else top - triangle.reach)
        sums = [k.variable(dtype, "sum") for _ in block.rows]
        for left in k.loop(
            greatest(start, 0) // size * size, choose(solves, top, stage.first), size, name="left"
        ):
            early = None if k.limits.is_cpu else block.load(top, left)  # while the unknowns are awaited
            k.barrier()
            with k.when(owns):
                index = (left + k.thread) * stride
                block.unknowns[k.thread] = Mailbox(known).wait(index) if config.CHAIN else known[index]
            k.barrier()
            block.multiply(early or block.load(top, left), top, left, sums)
        rest = block.solve(block.subtract(right.used(dtype)[0], sums), scale, pivot, solves)
        with k.when(writes):
            if config.CHAIN:
                Mailbox(known).post(row * stride, rest)
            else:
                known[row * stride] = rest
            with k.when(solves):
                vectors.solution.at([*item, row])[0] = rest
        k.barrier("global")


def _ticket(k: Kernel, mailbox: View) -> Index:
    """The groups' order of starting, so that one only ever waits for those that have started."""
    shared = k.shared(np.dtype("i4"), 1, "ticket")
    with k.when(k.thread < 1):
        shared[0] = Value(str(Mailbox(mailbox.memory).ticket(-1)), shared.dtype)
    k.barrier()
    return k.let(Int(str(shared[0])), "ticket")


class _Block:
    """A group's rows. The first work-items own one each, and all have a share of the products."""

    def __init__(
        self, k: Kernel, triangle: Triangle, item: Sequence[Index], config: SolveConfig, dtype: DType
    ) -> None:
        self._k, self._triangle, self._config, self._dtype = k, triangle, config, dtype
        self._memory, size = triangle.matrix.item(item), config.BLOCK
        self._last = triangle.matrix.lines - 1
        count = k.threads // config.LANES
        local, self._lane = divided(k.thread, config.LANES, count, not triangle.matrix.kind.transposed)
        self.rows = [local + first for first in range(0, size, count)]
        self._columns = [self._lane + first for first in range(0, size, config.LANES)]
        elements = at_precision(self._memory.dtype, dtype)
        self._pitch, self._is_unit = config.pitch(elements), triangle.matrix.kind.structure == "unit"
        self._staged = k.shared(elements, size * self._pitch, "triangle")
        """By columns, with reciprocals on the diagonal."""
        self._sums = k.shared(dtype, size * (config.LANES | 1), "sums")
        self._rests, self.unknowns = (k.shared(dtype, size, name) for name in ("rests", "unknowns"))

    def load(self, top: Index, left: Index, diagonal: bool = False) -> list[list[Loaded]]:
        """This work-item's share. Rows past the end repeat the last, and feed only what is not stored."""
        rows = [self._k.let(least(top + row, self._last), "row") for row in self.rows]
        return [
            [
                self._triangle.load(
                    self._k, self._memory, row, left + column, not diagonal or left + column < row
                )
                for column in self._columns
            ]
            for row in rows
        ]

    def multiply(self, share: list[list[Loaded]], top: Index, left: Index, sums: Sequence[Number]) -> None:
        for i, column in enumerate(self._columns):
            x = self.unknowns[column]
            terms = [(line[i].used(self._dtype)[0], select(line[i].present, x)) for line in share]
            self._k.assign(sums, [fma(*term, total) for term, total in zip(terms, sums, strict=True)])

    def subtract(self, right: Number, sums: Sequence[Number]) -> Number:
        """The owner's right side, less all the shares of its sum."""
        k, lanes = self._k, self._config.LANES
        for row, total in zip(self.rows, sums, strict=True):
            self._sums[row * (lanes | 1) + self._lane] = total
        k.barrier()
        own = self._sums.at(k.thread % self._config.BLOCK * (lanes | 1))
        return fma(
            added(k.only_if(k.thread < self._config.BLOCK, lambda: [own[i] for i in range(lanes)])),
            -1.0,
            right,
        )

    def scale(self, row: Index) -> Any:
        return 1.0 if self._is_unit else range_scale(self._diagonal(row))

    def stage(self, top: Index) -> None:
        k = self._k
        for row, line in zip(self.rows, self.load(top, top, diagonal=True), strict=True):
            scale = self.scale(k.let(least(top + row, self._last), "row"))
            for column, element in zip(self._columns, line, strict=True):
                self._staged[column * self._pitch + row] = fma(element.used(self._dtype)[0], scale, 0.0)

    def pivot(self, row: Index, scale: Any) -> Number:
        """The reciprocal of a row's scaled diagonal."""
        return 1.0 if self._is_unit else reciprocal(fma(self._diagonal(row), scale, 0.0))

    def solve(self, right: Number, scale: Any, pivot: Number, solves: Truth) -> Number:
        """The owner's unknown, or its right side unless the group `solves`.

        In each round all solve for the next few unknowns, and take those out of their own rows.
        """
        k, size, count, near = self._k, self._config.BLOCK, self._config.ROUND, self._triangle.near
        rest, own = k.variables([fma(right, scale, 0.0), right], "rest")
        with k.when(k.thread < size):
            self._staged[k.thread * (self._pitch + 1)] = pivot
        for first in k.loop(0, choose(solves, size, 0), count, name="first"):
            with k.when(both(k.thread >= first, k.thread < first + count)):
                self._rests[k.thread] = rest
            k.barrier()
            with k.when(both(k.thread >= first, k.thread < size)):
                rests, columns = self._rests.load(first, count), self._staged.at(first * self._pitch)
                for j in range(count):
                    column = columns.load(j * self._pitch + first, count)
                    x = rests[j] if self._is_unit else fma(rests[j], column[j], 0.0)
                    for i in range(j + 1, count):
                        rests[i] = fma(-column[i], select(near(i, j), x), rests[i])
                    taken = fma(
                        -columns[j * self._pitch + k.thread], select(near(k.thread, first + j), x), rest
                    )
                    k.assign([rest, own], [taken, select(k.thread >= first + j, x, own)])
        return own

    def _diagonal(self, row: Index) -> Number:
        return self._triangle.load(self._k, self._memory, row, row).used(self._dtype)[0]
