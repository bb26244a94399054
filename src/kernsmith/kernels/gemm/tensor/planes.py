"""Splitting an operand into planes ahead of the wgmma kernel, and the scaling that float16 planes need.

A line is scaled so that its largest element lies in [2^14, 2^15). Its elements below 2^-2 are then *frail*:
their planes are off by up to 2^-25, and so a product by up to 2^-10. That is within 2^-22 of |A| |B| if the
sum is 2^12 for each frail element, or if for each of them two *stout* elements, of 2^6 or more, must meet.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ....codegen import (
    Condition,
    Divisor,
    Index,
    Kernel,
    Memory,
    Number,
    Size,
    Value,
    both,
    cast,
    least,
    select,
)
from ....codegen.ptx import WARP, WORD, Flag, asm, bits, from_bits, word
from ....codegen.teams import retyped
from ....codegen.values import Real, define, parts
from ....core.dtypes import at_precision, float32, is_complex
from ...views import Grid, View
from .arithmetic import OCTET, Arithmetic, is_too_small, smallness
from .finish import Fragments

LINES, DEPTH = 32, 32
"""A warp moves so many real lines so deep, and each of its threads 4 lines 8 deep."""
RANGE = 4
"""Numbers about a scaled line: the inverse of its scale, the sum it needs, its surplus of stout elements."""

_RUN = 8
_FRAIL, _STOUT, _NEEDED = 2.0**-2, 2.0**6, 2.0**12


@dataclass(frozen=True)
class Source:
    """Its axes are (..., line, k) if it is deep, and else (..., k, line)."""

    view: View
    deep: bool
    extent: Size
    depth: Size


@dataclass(frozen=True)
class Blocks:
    """A group takes LINES lines, over `reach` of K."""

    batch: Grid
    along_lines: Divisor
    along_depth: Divisor
    reach: Size
    lines: Size
    depth: Size
    """Of the planes, whose padding is zeros."""


def split_planes(
    k: Kernel,
    source: Source,
    planes: View,
    ranges: View | None,
    blocks: Blocks,
    arithmetic: Arithmetic,
    step: int,
) -> None:
    """Fill `planes`, whose axes are (..., step, plane, line, k), each step being `step` deep."""
    # Neighbouring groups read neighbouring memory.
    inner, outer = (blocks.along_depth, blocks.along_lines)[:: 1 if source.deep else -1]
    rest, first = inner.divmod(k.group)
    matrix, second = outer.divmod(rest)
    along_depth, block = (first, second) if source.deep else (second, first)
    batch, complex_ = blocks.batch.split(matrix), is_complex(source.view.memory.dtype)
    count = 2 if complex_ else 4
    own = k.thread % WARP // 4 * count
    line = k.let(block * (8 * count) + own, "line")
    spots = [own + i for i in range(count)]
    if complex_:
        spots = [(own + i) // OCTET * OCTET + (own + i) + part for i in range(count) for part in (0, OCTET)]
    begin = k.let(along_depth * blocks.reach + k.thread // WARP * DEPTH + k.thread % 4 * _RUN, "begin")
    end = k.let(least((along_depth + 1) * blocks.reach, blocks.depth), "end")

    def runs() -> Iterator[tuple[Index, list[list[Real]]]]:
        for depth in k.loop(begin, end, k.threads // WARP * DEPTH, name="depth"):
            yield depth, _read(k, source, batch, line, count, depth)

    scaling = _Scaling(k, spots) if ranges else None
    if scaling:
        for _, values in runs():
            scaling.observe(values)
        scaling.settle()
    for depth, values in runs():
        if scaling:
            values = scaling.apply(values)
        elif arithmetic.splits:  # a NaN sends its tiles to the FMA units
            nan = from_bits("0x7fc00000u")
            values = [[select(is_too_small(smallness(x)), nan, x) for x in run] for run in values]
        with k.when(block * LINES < blocks.lines):
            for spot, run in zip(spots, values, strict=True):
                for plane, words in enumerate(arithmetic.split(run)):
                    target = planes.at([*batch, depth // step, plane, block * LINES + spot, depth % step])
                    retyped(target, WORD, "words").store(0, words)
    if scaling and ranges:
        scaling.report(ranges.at([*batch, block * LINES]), source.depth)


def _read(
    k: Kernel, source: Source, batch: Sequence[Index], line: Index, count: int, depth: Index
) -> list[list[Real]]:
    """A run of each real line in `count` lines, with zeros past the edges."""
    view, dtype = source.view, at_precision(source.view.memory.dtype, float32)
    runs = [[k.variable(dtype, "value") for _ in range(_RUN)] for _ in range(count)]

    def load(i: int, j: int, length: int) -> list[Number]:
        position = [line + i, depth + j] if source.deep else [depth + j, line + i]
        return [cast(number, dtype) for number in view.load([*batch, *position], length)]

    for whole in k.either(both(line + count <= source.extent, depth + _RUN <= source.depth)):
        if whole and source.deep:
            for i, run in enumerate(runs):
                k.assign(run, load(i, 0, _RUN))
        elif whole:
            for j in range(_RUN):
                k.assign([run[j] for run in runs], load(0, j, count))
        else:
            for i, run in enumerate(runs):
                for j in range(_RUN):
                    exists = both(line + i < source.extent, depth + j < source.depth)
                    k.assign([run[j]], k.only_if(exists, partial(load, i, j, 1)))
    return [list(reals) for run in runs for reals in zip(*map(parts, run), strict=True)]


class _Scaling:
    """Of a thread's lines, which lie at `spots` among the group's."""

    def __init__(self, k: Kernel, spots: Sequence[Index]) -> None:
        self._k, self._spots = k, spots
        self._shared = [k.shared(WORD, LINES, name) for name in ("largest", "frail", "stout")]
        self._largest, self._frail, self._stout = ([word("0") for _ in spots] for _ in self._shared)
        with k.when(k.thread < LINES):
            for array in self._shared:
                array[k.thread] = 0.0
        k.barrier()

    def observe(self, values: Sequence[Sequence[Real]]) -> None:
        for largest, run in zip(self._largest, values, strict=True):
            for value in run:
                self._k.assign([largest], [word("{0} > {1} ? {0} : {1}", _magnitude(value), largest)])

    def settle(self) -> None:
        self._pool("max", self._shared[0], self._largest)
        self._k.barrier()
        self._scales = [from_bits(f"(127 + {self._shift(spot)}) << 23") for spot in self._spots]

    def apply(self, values: Sequence[Sequence[Real]]) -> list[list[Real]]:
        scaled = [[value * scale for value in run] for run, scale in zip(values, self._scales, strict=True)]
        for frail, stout, before, after in zip(self._frail, self._stout, values, scaled, strict=True):
            for old, new in zip(before, after, strict=True):
                size = f"fabsf({new})"
                self._k.assign([frail], [word("{} + ({} < {}f && {} != 0)", frail, size, _FRAIL, old)])
                self._k.assign([stout], [word("{} + ({} >= {}f)", stout, size, _STOUT)])
        return scaled

    def report(self, ranges: Memory, depth: Size) -> None:
        k = self._k
        self._pool("add", self._shared[1], self._frail)
        self._pool("add", self._shared[2], self._stout)
        k.barrier()
        with k.when(k.thread < LINES):
            largest, frail, stout = (array[k.thread] for array in self._shared)
            inverse = from_bits(f"(127 - {self._shift(k.thread)}) << 23")
            # A line of zeros makes exact sums with any other.
            needed = define(f"{largest} ? {frail} * {_NEEDED}f : -3e38f", float32)
            surplus = define(f"((int){stout} - (int){frail}) - 0.5f * {depth}", float32)
            ranges.store(k.thread * RANGE, [inverse, needed, surplus, 0.0])

    def _shift(self, spot: Index) -> Value:
        """The scale's exponent. With no more than 64, undoing one of a sum's two scales cannot underflow."""
        exponent = word("{} >> 23", self._shared[0][spot])
        return word("141 - ({0} < 77 ? 77 : {0})", exponent)

    def _pool(self, operation: str, array: Memory, values: Sequence[Value]) -> None:
        for spot, value in zip(self._spots, values, strict=True):
            asm(f"red.shared.{operation}.u32 [$cell], $value;", cell=array.at(spot), value=value)


def _magnitude(value: Real) -> Value:
    return word("{} & 0x7fffffffu", bits(value))


def unscale(
    k: Kernel,
    sums: Fragments,
    ranges: tuple[View, View],
    batch: Sequence[Index],
    corner: tuple[Index, Index],
    doubt: Flag,
) -> Fragments:
    """The true sums of a warp whose real lines start at `corner`. Note where frail elements may matter."""
    lane = k.thread % WARP
    rows, columns = (
        ranges[0].at([*batch, corner[0] + lane // 4]),
        ranges[1].at([*batch, corner[1] + lane % 4 * 2]),
    )
    down = [rows.fetch(y * OCTET * RANGE, RANGE) for y in range(len(sums))]
    results: Fragments = [[[] for _ in row] for row in sums]
    for x in range(len(sums[0])):
        for i in range(2):
            inverse, needed, surplus, _ = columns.fetch((x * OCTET + i) * RANGE, RANGE)
            for row, result, theirs in zip(sums, results, down, strict=True):
                total = row[x][i]
                doubt.note(
                    Condition(f"({surplus + theirs[2]} < 0) & (fabsf({total}) < {needed + theirs[1]})")
                )
                result[x].append(total * inverse * theirs[0])
    return results
