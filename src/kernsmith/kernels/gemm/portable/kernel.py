"""The portable GEMM kernel, on the ordinary FMA units."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from ....codegen import Index, Kernel, Number, choose, least
from ..output import Output
from ..tiling import Place, Tiling
from .config import GemmConfig
from .operands import Factor, Panel, Staging
from .sums import Sums


def gemm(k: Kernel, a: Factor, b: Factor, c: Output, tiling: Tiling, config: GemmConfig) -> None:
    """One tile of C = A @ B."""
    multiply_tile(k, a, b, c, tiling.locate(k, k.group), config)


def multiply_tile(k: Kernel, a: Factor, b: Factor, c: Output, place: Place, config: GemmConfig) -> None:
    panels = Panel(k, a, place.batch, place.tile_m), Panel(k, b, place.batch, place.tile_n)
    rows = a.side.share(k.thread % config.MDIMC, config.MDIMC)
    columns = b.side.share(k.thread // config.MDIMC, config.NDIMC)
    sums = Sums(k, a, b, rows, columns)
    (_sum_overlapped if config.DOUBLE else _sum_in_turn)(k, sums, panels, place.begin, place.end, config)
    sums.write(c.of(place.batch), place.matrix, place.tile_m, place.tile_n)


def _sum_in_turn(
    k: Kernel, sums: Sums, panels: Sequence[Panel], begin: Index, end: Index, config: GemmConfig
) -> None:
    """Load a step's tiles, then use them. A factor that is not staged is read where it lies."""
    stagings = {panel: Staging(panel, config.KWG, 1) for panel in panels if panel.factor.side.staged}
    readers = [
        stagings[panel].reader(share, 0) if panel in stagings else panel.reader(share)
        for panel, share in zip(panels, sums.shares, strict=True)
    ]
    if not stagings:
        for depth in k.loop(begin, end, unroll=config.KWI, name="depth"):
            sums.add_outer_product(*(read(depth) for read in readers))
        return
    for start in k.loop(begin, end, config.KWG, name="start"):
        for staging, fetched in [(staging, staging.fetch(start, end)) for staging in stagings.values()]:
            staging.put(fetched, 0)
        k.barrier()
        rows = config.KWG if len(stagings) == 2 else k.let(least(end - start, config.KWG), "rows")
        for row in k.loop(0, rows, unroll=config.KWI, name="row"):
            depths = [row if panel in stagings else start + row for panel in panels]
            sums.add_outer_product(*(read(depth) for read, depth in zip(readers, depths, strict=True)))
        k.barrier()


def _sum_overlapped(
    k: Kernel, sums: Sums, panels: Sequence[Panel], begin: Index, end: Index, config: GemmConfig
) -> None:
    """While one row is multiplied, the next is read from shared memory, and the next tiles from global.

    Those tiles are asked for at the end of the step before, where no compiler can put the loads off.
    The last tile of K, which alone may be ragged, goes first, so that the loop needs no guards.
    """
    stagings = [Staging(panel, config.KWG, 2) for panel in panels]
    whole = k.let(choose(begin < end, (end - begin - 1) // config.KWG, 0), "whole")

    def fetch(start: Index, end: Index | None = None) -> list[list[Number]]:
        return [staging.fetch(start, end) for staging in stagings]

    def put(fetched: Sequence[Sequence[Number]], buffer: Index) -> None:
        for staging, numbers in zip(stagings, fetched, strict=True):
            staging.put(numbers, buffer)

    def read(buffer: Index, row: Index) -> list[list[Number]]:
        return [
            staging.reader(share, buffer)(row) for staging, share in zip(stagings, sums.shares, strict=True)
        ]

    def advance(buffer: Index, row: Index) -> None:
        """Multiply the row that is held, and hold this one instead."""
        following = read(buffer, row)
        sums.add_outer_product(*held)
        k.assign(chain(*held), chain(*following))

    ragged = fetch(k.let(begin + whole * config.KWG, "last"), end)
    coming = [k.only_if(whole > 0, partial(staging.fetch, begin)) for staging in stagings]
    put(ragged, 0)
    k.barrier()
    held = [k.variables(numbers, "held") for numbers in read(0, 0)]
    for step in k.loop(0, whole + 1, name="step"):
        for row in k.loop(1, config.KWG, unroll=config.KWI, name="row"):
            advance(step % 2, row)
        put(coming, (step + 1) % 2)  # after the last step, this and the next row go unused
        with k.when(step + 1 < whole):
            k.assign(chain(*coming), chain(*fetch(begin + (step + 1) * config.KWG)))
        k.barrier()
        advance((step + 1) % 2, 0)
