"""Cutting a product into tiles and parts of K, and adding the parts up again. All engines share this."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from ...codegen import (
    Divisor,
    Index,
    Int,
    Kernel,
    Size,
    Step,
    Table,
    both,
    choose,
    fma,
    greatest,
    least,
    nonzero,
)
from ...core.dtypes import HostArray, at_precision, promote
from ...core.integers import ceil_div, floor_power_of_two, round_up
from ...core.layout import Layout
from ...core.limits import Limits
from ..family import Arena
from ..views import Grid, View, vector_width
from .output import Output, Triangle, kept_by, triangle_of
from .product import Product, Weight

_UNCACHED = 40 << 20
"""Bytes of a result that would only push the factors out of the cache."""


class Place(NamedTuple):
    """One piece of work: a tile of one matrix, summed over range(begin, end)."""

    batch: list[Index]
    matrix: list[Index]
    """Where the factors lie in their batch, and where the sums do."""
    tile_m: Index
    tile_n: Index
    begin: Index
    end: Index


class Cut(NamedTuple):
    m: int
    n: int
    k: int
    """A tile, and the depth of a step."""
    split: int
    band: int
    width: int
    """Of the widest store."""
    turn: int = 0
    """Pieces after which resident groups take their next. 0 if each group takes one."""


@dataclass(frozen=True)
class Bands:
    """Tiles in bands along N, so that groups that run together share their operands."""

    down: Size
    """Tiles along M."""
    height: Size
    tiles: Divisor
    """A band's height along M, and the tiles in it."""

    def tile(self, k: Kernel, number: Index) -> tuple[Index, Index]:
        band, inside = self.tiles.divmod(number)
        height = k.let(least(self.height, self.down - band * self.height), "height")
        return k.let(band * self.height + inside % height, "tile_m"), k.let(inside // height, "tile_n")


@dataclass(frozen=True)
class Reach:
    """The part of K in which a triangular factor's tile of so many lines is not all zeros, in whole steps."""

    factor: str
    triangle: Triangle
    lines: int
    step: int

    def limit(self, tile_m: Index, tile_n: Index, begin: Index, stop: Index) -> tuple[Index, Index]:
        diagonal = (tile_m if self.factor == "a" else tile_n) * self.lines - self.triangle.shift
        if self.triangle.sign < 0:
            return greatest(begin, greatest(diagonal, 0) // self.step * self.step), stop
        return begin, least(
            stop, greatest(diagonal + (self.lines + self.step - 1), 0) // self.step * self.step
        )


@dataclass(frozen=True)
class Tiling:
    """The order of the work."""

    batch: Grid
    """With a split K, its last axis numbers the parts."""
    tiles: Divisor
    """In one matrix."""
    order: Bands | Table
    depth: Size
    part: Size | None
    """K, and the share of it in each piece if it is split."""
    reach: Reach | None
    alpha: Weight
    """With alpha = 0 there is nothing to sum."""

    def locate(self, k: Kernel, number: Index) -> Place:
        matrix, tile = self.tiles.divmod(number)
        if isinstance(self.order, Bands):
            tile_m, tile_n = self.order.tile(k, tile)
        else:
            tile_m, tile_n = (k.let(Int(str(each)), "tile") for each in self.order.load(tile * 2, 2))
        position = self.batch.split(matrix)
        batch = position if self.part is None else position[:-1]
        begin = 0 if self.part is None else k.let(position[-1] * self.part, "begin")
        stop = self.depth if self.part is None else least(begin + self.part, self.depth)
        if self.reach:
            begin, stop = (k.let(each, "reach") for each in self.reach.limit(tile_m, tile_n, begin, stop))
            stop = greatest(begin, stop)
        end = k.let(choose(nonzero(self.alpha.at(batch)), stop, begin), "end")
        return Place(batch, position, tile_m, tile_n, begin, end)


@dataclass(frozen=True)
class Schedule:
    """For resident groups, each of which takes one of every `turn` pieces."""

    tiling: Tiling
    pieces: Size
    turn: Size

    def numbers(self, k: Kernel, first: Index) -> Iterator[Index]:
        """As a loop on the device."""
        for i in k.loop(0, (self.pieces - first + self.turn - 1) // self.turn, name="round"):
            yield k.let(first + i * self.turn, "piece")


def triangle_order(m: int, n: int, cut: Cut, operand: str, sign: int, shift: int) -> HostArray:
    """The tiles that hold some of a triangular target, or all of them with the deepest first."""
    tile_m, tile_n = np.indices((ceil_div(m, cut.m), ceil_div(n, cut.n)), np.int32).reshape(2, -1)
    if operand == "target":
        # The corner of a tile that lies farthest into the triangle.
        columns = np.arange(0, m, cut.m) + (cut.m - 1) * (sign > 0)
        rows = np.arange(0, n, cut.n) + (cut.n - 1) * (sign < 0)
        order = np.lexsort((tile_m, tile_n, tile_m // cut.band))
        order = order[(sign * (columns[tile_m] - rows[tile_n] - shift) >= 0)[order]]
    else:
        along, other = (tile_m, tile_n) if operand == "a" else (tile_n, tile_m)
        order = np.lexsort((-sign * along, other, -sign * along // min(cut.band, 4)))
        if cut.turn:  # every other turn runs backwards, which evens out the groups' shares
            for start in range(cut.turn, len(order), 2 * cut.turn):
                order[start : start + cut.turn] = order[start : start + cut.turn][::-1].copy()
    return np.stack([tile_m[order], tile_n[order]], axis=1)


def _count_in_triangle(m: int, n: int, cut: Cut, sign: int, shift: int) -> int:
    """The tiles that `triangle_order` lists for a target, in a time that grows only with the shorter side."""
    down, across = ceil_div(m, cut.m), ceil_div(n, cut.n)
    if down > across:
        return _count_in_triangle(n, m, cut._replace(m=cut.n, n=cut.m), -sign, -shift)
    columns = np.arange(0, m, cut.m) + (cut.m - 1) * (sign > 0)
    on_diagonal = (columns - shift) // cut.n
    return int(np.clip(on_diagonal + 1 if sign > 0 else across - on_diagonal, 0, across).sum())


class Work(NamedTuple):
    tiling: Tiling
    pieces: int
    output: Output
    closing: list[Step]
    """What must run after the pieces."""

    def schedule(self, turn: int) -> Schedule:
        """For at most so many at once."""
        return Schedule(self.tiling, Size("pieces", self.pieces), Size("turn", min(self.pieces, turn)))


def divide(product: Product, cut: Cut, limits: Limits, arena: Arena) -> Work:
    (m, n, depth, _), target = product.sizes, product.target
    weights, kept = product.scalars(), kept_by(product)

    def output(layout: Layout, most: int, alpha: Weight, beta: Weight) -> Output:
        width = vector_width(layout, most, limits)
        view = View.of("c", layout, width if limits.is_cpu else 1 if kept else gcd(m, width))
        if layout is target and target.nbytes > _UNCACHED:
            view = replace(view, memory=replace(view.memory, streaming=True))
        return Output(view, product.precision, alpha, beta, kept)

    part = round_up(ceil_div(max(depth, 1), cut.split), cut.k)
    parts = max(1, ceil_div(depth, part))
    sums, c, closing = target, output(target, cut.width, *weights), []
    if parts > 1:
        dtype = at_precision(promote(product.a.dtype, product.b.dtype), product.precision)
        sums = arena.take(dtype, (*target.shape[:-2], parts, n, m))
        c = output(sums, cut.width, Weight(1.0), Weight(0.0))
        closing.append(_adding(sums, output(target, 1, *weights), target, limits))
    down, across, reach = ceil_div(m, cut.m), ceil_div(n, cut.n), None
    band, tiles = min(cut.band, down), down * across
    order: Bands | Table = Bands(
        Size("down", down), Size("band", band), Divisor.of("band_tiles", band * across)
    )
    if product.triangular:
        inputs = m, n, cut, product.triangular, product.sign, product.shift
        order = Table("order", np.dtype("i4"), compute=triangle_order, inputs=inputs)
        if kept:
            tiles = _count_in_triangle(m, n, cut, product.sign, product.shift)
        else:
            lines = cut.m if product.triangular == "a" else cut.n
            reach = Reach(product.triangular, triangle_of(product), lines, cut.k)
    batch, each = Grid.of("batch", sums.shape[:-2]), Size("part", part) if parts > 1 else None
    tiling = Tiling(batch, Divisor.of("tiles", tiles), order, Size("k", depth), each, reach, weights[0])
    return Work(tiling, prod(sums.shape[:-2]) * tiles, c, closing)


def _adding(sums: Layout, c: Output, target: Layout, limits: Limits) -> Step:
    threads, parts = floor_power_of_two(min(256, limits.max_threads)), sums.shape[-3]
    few = not limits.is_cpu and parts > 16 and target.size < 512 * limits.compute_units
    sharers = min(8, threads) if few else 1
    arguments = View.of("partial", sums), c, Grid.of("elements", target.shape), Size("parts", parts), sharers
    return Step(add_parts, arguments, ceil_div(target.size * sharers, threads), threads)


def add_parts(k: Kernel, sums: View, c: Output, elements: Grid, parts: Size, sharers: int) -> None:
    """Finish elements of C from the sums over each part of K, whose axes are (..., part, n, m).

    Where the parts are many and the elements few, several threads share an element.
    """
    each = k.threads // sharers
    number, sharer = k.let(k.group * each + k.thread % each, "number"), k.thread // each
    *batch, n, m = elements.split(least(number, elements.count - 1))
    total = k.variable(sums.memory.dtype, "total")
    for part in k.loop(sharer, parts, sharers, unroll=16, name="part"):
        k.assign([total], [fma(sums.load([*batch, part, n, m])[0], 1.0, total)])
    if sharers > 1:
        totals = k.shared(sums.memory.dtype, k.threads, "totals")
        totals[k.thread] = total
        k.barrier()
    writer = c.of(batch)
    with k.when(both(sharer < 1, number < elements.count, writer.keeps(n, m))):
        for other in range(1, sharers):
            total = fma(totals[k.thread + other * each], 1.0, total)
        writer.write(k, c.view.at([*batch, n, m]), 0, [total])
