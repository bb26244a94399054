"""The kernel that solves a triangle which fits local memory, for many right-hand sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ...codegen import (
    Index,
    Kernel,
    Memory,
    Number,
    Size,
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
from ...core.dtypes import DType, at_precision, is_complex
from ...core.integers import ceil_div
from ...core.layout import ALIGNMENT
from ..family import Config
from ..gemm.product import Weight
from ..scalars import scaled
from ..solve.pivots import range_scale, reciprocal
from ..views import Grid, View


@dataclass(frozen=True)
class SubstitutionConfig(Config):
    ROWS: int
    LANES: int
    """A work-item solves so many rows of so many right-hand sides."""
    BLOCKS: int
    COLUMNS: int
    """Its group has BLOCKS work-items down, and COLUMNS across."""
    SINGLY: int = 0
    """Whether each right-hand side is solved on its own instead, as by trsv."""

    @property
    def leaf(self) -> int:
        return self.ROWS * self.BLOCKS

    @property
    def width(self) -> int:
        return self.COLUMNS * self.LANES

    def pitch(self, dtype: DType) -> int:
        """Of a block's columns in local memory. It keeps the elements of a row in different banks."""
        return self.ROWS + min(self.ROWS, max(1, ALIGNMENT // dtype.itemsize))

    def shared_bytes(self, dtype: DType) -> int:
        triangle = self.BLOCKS * (self.BLOCKS + 1) // 2 * self.ROWS * self.pitch(dtype)
        return (triangle + 2 * self.ROWS * self.COLUMNS * self.LANES) * dtype.itemsize + 2 * ALIGNMENT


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
    if inverts := is_complex(staged.dtype) and not a.unit:  # a complex quotient takes five divisions
        _invert_diagonal(k, staged, config)

    for turn in k.loop(0, (a.size + (rows - 1)) // rows, name="turn"):
        factors = staged.at((block * (block + 1) // 2 + turn) * (rows * down))
        posted = solved.at(turn % 2 * (rows * pitch) + place)
        with k.when(both(block <= turn, block >= turn)):
            for j, value in enumerate(values):
                column = factors.load(j * down, rows)
                if inverts:
                    scale = parts(factors[j * down + rows])[0]
                    k.assign([value], [fma(fma(value, column[j], 0.0), scale, 0.0)])
                elif not a.unit:
                    divide = partial(compute, "{1} / {0}", parts(column[j])[0])
                    k.assign([value], [from_parts([*map(divide, parts(value))])])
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


def _invert_diagonal(k: Kernel, staged: Memory, config: SubstitutionConfig) -> None:
    """Each element becomes a reciprocal, whose scale goes into the padding of its column."""
    rows, pitch = config.ROWS, config.pitch(staged.dtype)
    for row in k.loop(k.thread, config.leaf, k.threads, name="row"):
        block = row // rows
        column = staged.at(block * (block + 3) // 2 * (rows * pitch) + row % rows * pitch)
        diagonal = column[row % rows]
        column[rows] = scale = range_scale(diagonal)
        column[row % rows] = reciprocal(fma(diagonal, scale, 0.0))
    k.barrier()
