"""Cutting a product into tiles and parts of K, and adding the parts up again. All engines share this."""

from dataclasses import dataclass
from math import gcd, prod
from typing import NamedTuple

from ...codegen import Divisor, Index, Kernel, Number, Size, Step, both, choose, fma, least, nonzero
from ...core.dtypes import at_precision, promote
from ...core.integers import ceil_div, floor_power_of_two, round_up
from ...core.layout import Layout
from ...core.limits import Limits
from ..family import Arena
from ..views import Grid, View, vector_width
from .output import Output
from .product import Product


class Place(NamedTuple):
    """One piece of work: a tile of one matrix, summed over range(begin, end)."""

    batch: list[Index]
    matrix: list[Index]
    """Where the factors lie in their batch, and where the sums do."""
    tile_m: Index
    tile_n: Index
    begin: Index
    end: Index


@dataclass(frozen=True)
class Tiling:
    """The order of the work."""

    batch: Grid
    """With a split K, its last axis numbers the parts."""
    tiles: Divisor
    """In one matrix."""
    down: Size
    """Tiles along M."""
    band: Size
    band_tiles: Divisor
    """A band's height along M, and the tiles in it."""
    depth: Size
    part: Size | None
    """K, and the share of it in each piece if it is split."""
    alpha: Number
    """With alpha = 0 there is nothing to sum."""

    def locate(self, k: Kernel, number: Index) -> Place:
        matrix, tile = self.tiles.divmod(number)
        band, inside = self.band_tiles.divmod(tile)
        height = k.let(least(self.band, self.down - band * self.band), "height")
        tile_m = k.let(band * self.band + inside % height, "tile_m")
        tile_n, position = k.let(inside // height, "tile_n"), self.batch.split(matrix)
        begin = 0 if self.part is None else k.let(position[-1] * self.part, "begin")
        stop = self.depth if self.part is None else least(begin + self.part, self.depth)
        end = k.let(choose(nonzero(self.alpha), stop, begin), "end")
        return Place(position if self.part is None else position[:-1], position, tile_m, tile_n, begin, end)


class Cut(NamedTuple):
    m: int
    n: int
    k: int
    """A tile, and the depth of a step."""
    split: int
    band: int
    width: int
    """Of the widest store."""


class Work(NamedTuple):
    tiling: Tiling
    pieces: int
    output: Output
    closing: list[Step]
    """What must run after the pieces."""


def divide(product: Product, cut: Cut, limits: Limits, arena: Arena) -> Work:
    (m, n, depth, _), target = product.sizes, product.target
    alpha, beta = product.scalars()

    def output(layout: Layout, most: int, *scalars: Number) -> Output:
        width = vector_width(layout, most, limits)
        view = View.of("c", layout, width if limits.is_cpu else gcd(m, width))
        return Output(view, product.precision, *scalars)

    part = round_up(ceil_div(max(depth, 1), cut.split), cut.k)
    parts = max(1, ceil_div(depth, part))
    sums, c, closing = target, output(target, cut.width, alpha, beta), []
    if parts > 1:
        dtype = at_precision(promote(product.a.dtype, product.b.dtype), product.precision)
        sums = arena.take(dtype, (*target.shape[:-2], parts, n, m))
        c = output(sums, cut.width)
        closing.append(_adding(sums, output(target, 1, alpha, beta), target, limits))
    down, across = ceil_div(m, cut.m), ceil_div(n, cut.n)
    band = min(cut.band, down)
    tiling = Tiling(
        Grid.of("batch", sums.shape[:-2]),
        Divisor.of("tiles", down * across),
        Size("down", down),
        Size("band", band),
        Divisor.of("band_tiles", band * across),
        Size("k", depth),
        Size("part", part) if parts > 1 else None,
        alpha,
    )
    return Work(tiling, prod(sums.shape[:-2]) * down * across, c, closing)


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
    with k.when(both(sharer < 1, number < elements.count)):
        for other in range(1, sharers):
            total = fma(totals[k.thread + other * each], 1.0, total)
        c.write(k, c.view.at([*batch, n, m]), 0, [total])
