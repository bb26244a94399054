"""The kernel for narrow bands that lie line by line, which a gather would read in small pieces."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ...codegen import Index, Kernel, Memory, Number, Truth, both, conjugate, fma
from ...core.dtypes import DType, at_precision
from ..matrix import Matrix
from ..routine import Loaded, added
from ..views import Grid, View
from .sums import Output

_IN_FLIGHT = 16
"""Elements that a work-item loads before it stores any."""


class Band(NamedTuple):
    """What the source depends on. A group has one sum for each work-item."""

    below: int
    above: int
    along: bool
    down: bool
    threads: int

    @property
    def diagonals(self) -> int:
        return self.below + self.above + 1

    @property
    def lines(self) -> int:
        """Those that a group needs."""
        return self.threads + (self.diagonals - 1) * self.down

    @property
    def reach(self) -> int:
        return max(self.below, self.above)

    @property
    def shared_count(self) -> int:
        return self.lines * (self.diagonals | 1) + self.threads + 2 * self.reach + 8


def stage_band(
    k: Kernel, matrix: Matrix, x: View, output: Output, blocks: Grid, band: Band, dtype: DType
) -> None:
    """Copy a group's lines and its part of x to shared memory, with zeros past their ends, and sum there."""
    *item, block = blocks.split(k.group)
    top, pitch, back = k.let(block * k.threads, "top"), band.diagonals | 1, band.above * band.down
    count, length = (matrix.lines, matrix.length)[:: 1 if band.along else -1]
    write = output.prepare(k, item, top + k.thread, top + k.thread < count)

    def stage(
        shared: Memory, source: Memory, total: int, place: Callable[[Index], tuple[Index, Index, Truth]]
    ) -> None:
        """`place` gives an element's index in shared memory, that in the source, and whether it is there."""
        for numbers in k.deal(total, 4 * _IN_FLIGHT, _IN_FLIGHT):
            places = [(number < total, *place(number)) for number in numbers]
            loaded = [
                Loaded(k, source, offset, both(exists, present)) for exists, _, offset, present in places
            ]
            for (exists, index, *_), element in zip(places, loaded, strict=True):
                with k.when(exists):
                    shared[index] = element.used(dtype)[0]

    def of_x(number: Index) -> tuple[Index, Index, Truth]:
        index = top + number - band.reach
        return number, index * x.strides[-1], both(index >= 0, index < length)

    def of_matrix(whole: bool, number: Index) -> tuple[Index, Index, Truth]:
        local, diagonal = number // band.diagonals, number % band.diagonals
        line = top + local - back
        column = line + diagonal - band.below
        present = whole or both(line >= 0, line < matrix.lines, column >= 0, column < matrix.length)
        offset = line * matrix.view.strides[-2] + diagonal * matrix.view.strides[-1]
        return number if pitch == band.diagonals else local * pitch + diagonal, offset, present

    lines = k.shared(at_precision(matrix.view.memory.dtype, dtype), band.lines * pitch, "lines")
    factors = k.shared(at_precision(x.memory.dtype, dtype), k.threads + 2 * band.reach, "factors")
    stage(factors, x.at(item), k.threads + 2 * band.reach, of_x)
    end = top + (band.lines - back)
    for whole in k.either(
        both(top >= back + band.below, end <= matrix.lines, end + band.above <= matrix.length)
    ):
        stage(lines, matrix.item(item), band.lines * band.diagonals, partial(of_matrix, whole))
    k.barrier()

    own, factors, totals = lines.at((k.thread + back) * pitch), factors.at(k.thread + band.reach), []
    for sign in [1] * band.along + [-1] * band.down:
        total: Number = 0.0
        for distance in range(-band.below, band.above + 1):
            if distance or not output.diagonal:
                element = own[distance + band.below - (sign < 0) * distance * pitch]
                mirror = sign < 0 and matrix.kind.structure == "hermitian"
                total = fma(conjugate(element) if mirror else element, factors[sign * distance], total)
        totals.append(total)
    with k.when(top + k.thread < count):
        write(added(totals))
