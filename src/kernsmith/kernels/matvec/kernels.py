"""Two kernels: one reads tiles of a large matrix once each, and one gathers the terms of single sums."""

from typing import NamedTuple

from ...codegen import (
    Index,
    Kernel,
    Memory,
    Number,
    Size,
    both,
    conjugate,
    fma,
    least,
    select,
)
from ...core.dtypes import DType
from ..routine import added, divided
from ..tiles import Tile, TileConfig, Tiling
from ..views import Grid, View
from .strips import sweep_strips
from .sums import Output, Partials, Products

_CHAINS = 8
"""Independent additions in a long sum from shared memory."""


def sweep_tile(
    k: Kernel,
    tiling: Tiling,
    x: View,
    along: Output | Partials | None,
    down: Output | Partials | None,
    dtype: DType,
) -> None:
    """Sum a tile's products along its lines, down them, or both. The sums are of `dtype`."""
    if k.limits.is_cpu:
        sweep_strips(k, tiling, x, along, down, dtype)
        return
    config, matrix, tile = tiling.config, tiling.matrix, Tile(k, tiling, dtype)
    mirror = conjugate if matrix.kind.structure == "hermitian" else lambda number: number
    pitch = config.DIMX | 1  # an odd one avoids bank conflicts
    shared = k.shared(dtype, shared_sums(config, bool(along), bool(down)), "sums")
    with k.when(tile.exists):
        factors = tile.along(x) if along else []
        sums = [k.variable(dtype, "sum") for _ in tile.columns if down]
        for top in tile.steps():
            for lines in tile.lines(top):
                weights = [tile.down(x, line) for line in lines if down]
                for number, line in enumerate(lines):
                    # What does not exist is a zero, and its factor must be too, or an Inf would make a NaN.
                    elements, present = line.elements(dtype)
                    if along:
                        total: Number = 0.0
                        masked = list(map(select, present, factors))
                        for a, b in zip(elements, masked, strict=True):
                            total = fma(a, b, total)
                        shared[line.local * pitch + tile.x] = total
                    if down:
                        (weight,) = weights[number].used(dtype)
                        spread = [select(each, weight) for each in present]
                        k.assign(sums, list(map(fma, map(mirror, elements), spread, sums)))
            if along:
                k.barrier()
                for (local,) in k.deal(config.step, 1):
                    with k.when(both(local < config.step, top + local < matrix.lines)):
                        total = _sum(k, shared.at(local * pitch), config.DIMX, 1)
                        along.write(k, tile.item, tile.slot, top + local, total)
                k.barrier()
        if down:
            for column, total in zip(tile.columns, sums, strict=True):
                shared[tile.y * config.width + tile.first + column] = total
            k.barrier()
            slot = k.let(tile.panel - tiling.panels_of(tile.number)[0], "slot")
            for local in k.loop(k.thread, config.width, k.threads, unroll=4, name="column"):
                with k.when(tile.left + local < matrix.length):
                    total = _sum(k, shared.at(local), config.DIMY, config.width)
                    down.write(k, tile.item, slot, tile.left + local, total)
            if k.limits.backend == "opencl":
                k.barrier()  # or PoCL 3.1 lets the whole group into that loop if its first work-item enters


def shared_sums(config: TileConfig, along: bool, down: bool) -> int:
    """How many `sweep_tile` keeps in shared memory."""
    return max(along * config.step * (config.DIMX | 1), down * config.DIMY * config.width)


class Crew(NamedTuple):
    """Of `gather`."""

    threads: int
    lanes: int
    unroll: int

    def shared_sums(self, sides: int) -> int:
        return (self.lanes > 1) * self.threads // self.lanes * (self.lanes * sides | 1)


def gather(
    k: Kernel,
    sides: tuple[Products | Partials, ...],
    output: Output,
    sums: Grid,
    terms: Size,
    crew: Crew,
    dtype: DType,
) -> None:
    """A few work-items share each sum. Neighbouring ones take terms that are neighbours in memory."""
    lanes, count = crew.lanes, k.threads // crew.lanes

    def position(local: Index) -> list[Index]:
        return sums.split(k.let(least(k.group * count + local, sums.count - 1), "number"))

    *item, index = position(k.thread % count)
    writes = both(k.thread < count, k.group * count + k.thread < sums.count)
    write = output.prepare(k, item, index, writes)
    places = [divided(k.thread, lanes, count, side.adjacent) for side in sides]
    sources = [
        side.terms(k, position(local), lane, dtype) for side, (local, lane) in zip(sides, places, strict=True)
    ]
    totals = [k.variable(dtype, "sum") for _ in sides]
    for first in k.loop(0, terms, lanes * crew.unroll, name="term"):
        loading = [source(first, range(0, lanes * crew.unroll, lanes)) for source in sources]
        for each in zip(*loading, strict=True):
            pairs = [factors() for factors in each]
            k.assign(totals, [fma(a, b, total) for (a, b), total in zip(pairs, totals, strict=True)])
    pitch, shared = lanes * len(sides) | 1, None
    if lanes > 1:
        shared = k.shared(dtype, crew.shared_sums(len(sides)), "sums")
        for number, ((local, lane), total) in enumerate(zip(places, totals, strict=True)):
            shared[local * pitch + number * lanes + lane] = total
        k.barrier()
    with k.when(writes):
        write(_sum(k, shared.at(k.thread * pitch), lanes * len(sides), 1) if shared else added(totals))


def _sum(k: Kernel, memory: Memory, count: int, stride: int) -> Number:
    """Of a power of two of elements."""
    if count <= 2 * _CHAINS:
        return added([memory[i * stride] for i in range(count)])
    totals = [k.variable(memory.dtype, "total") for _ in range(_CHAINS)]
    for first in k.loop(0, count, _CHAINS, unroll=2):
        k.assign(totals, [fma(memory[(first + i) * stride], 1.0, total) for i, total in enumerate(totals)])
    return added(totals)
