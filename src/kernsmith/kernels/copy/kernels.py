"""The two kernels that move data: line by line, or tile by tile where the fastest axes differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from ...codegen import Divisor, Index, Kernel, Memory, Size, Truth, both, least
from ..views import Grid, View, in_runs
from .config import CopyConfig

_MOST_IN_FLIGHT = 64
"""Elements that a work-item loads before it stores any."""
_MOST_TURNED = 8
"""Lines of the target that a CPU writes at once."""


@dataclass(frozen=True)
class Extent:
    """Of the last axis. The target's elements past the source's are set to zero."""

    source: Size
    target: Size


def copy_lines(
    k: Kernel, source: View, target: View, lines: Grid, across: Divisor, extent: Extent, config: CopyConfig
) -> None:
    """Move one vector of each of COPY_WPT lines. A 1-D array is cut into lines as wide as a group."""
    width = config.COPY_VW
    group_y, group_x = across.divmod(k.group) if lines.ndim else (k.group, 0)
    x, y = k.thread % config.COPY_DIMX, k.thread // config.COPY_DIMX

    vectors = []
    for w in range(config.COPY_WPT):
        line = k.let((group_y * config.COPY_WPT + w) * config.COPY_DIMY + y, "line")
        column = k.let(((group_x if lines.ndim else line) * config.COPY_DIMX + x) * width, "column")
        exists = line < lines.count if lines.ndim else True
        vectors.append((lines.split(line), column, exists, both(exists, column + width <= extent.source)))

    loaded = [
        k.only_if(whole, partial(source.load, [*row, column], width)) for row, column, _, whole in vectors
    ]
    for (row, column, exists, whole), numbers in zip(vectors, loaded, strict=True):
        for is_whole in k.either(whole):
            if is_whole:
                target.store([*row, column], numbers)
            elif width > 1 or extent.source is not extent.target:
                with k.when(exists):
                    for i in k.loop(column, least(column + width, extent.target)):
                        target.store([*row, i], k.only_if(i < extent.source, partial(source.load, [*row, i])))


def transpose_tile(
    k: Kernel,
    source: View,
    target: View,
    batch: Grid,
    tiles: tuple[Divisor, Divisor],
    height: Size,
    extent: Extent,
    config: CopyConfig,
) -> None:
    """Move one tile through shared memory, so that reads and writes both coalesce.

    The target's axes are (..., y, x), and the source's (..., x, y). With a skew, each row of the target is
    cut where a sector of memory starts, so the tile reaches back by up to a sector.
    """
    size_x, size_y, halo = config.TILE_X, config.TILE_Y, config.halo(target.memory.dtype)
    pitch = size_y + 1  # the spare column avoids bank conflicts
    tile = k.shared(target.memory.dtype, (halo + size_x) * pitch, "tile")
    rest, tile_x = tiles[0].divmod(k.group)
    number, tile_y = tiles[1].divmod(rest)
    outer = batch.split(number)
    left, top = k.let(tile_x * size_x - halo, "left"), k.let(tile_y * size_y, "top")
    if k.limits.is_cpu and k.threads == 1 and not halo and extent.source is extent.target:
        sizes = (
            k.let(least(extent.source - left, size_x), "across"),
            k.let(least(height - top, size_y), "down"),
        )
        _transpose_alone(k, source, target, (*outer, left, top), sizes, tile, pitch, config.COPY_VW)
        return
    inside = both(not halo or left >= 0, left + (halo + size_x) <= extent.source, top + size_y <= height)

    def holds(x: Index, y: Index, length: Size) -> Truth:
        return both(not halo or left + x >= 0, left + x < length, top + y < height)

    def runs(lines: int, length: int, width: int) -> Iterator[list[tuple[Truth, Index, Index]]]:
        """This thread's: whether each exists, its line, and where on the line it starts."""
        count, along = lines * length // width, length // width
        for items in k.deal(count, 1 if k.limits.is_cpu else _MOST_IN_FLIGHT // width):
            yield [(item < count, item // along, item % along * width) for item in items]

    for whole in k.either(inside):
        width = source.width if whole else 1
        for spots in runs(halo + size_x, size_y, width):
            loaded = [
                k.only_if(
                    both(exists, whole or holds(x, y, extent.source)),
                    partial(source.load, [*outer, left + x, top + y], width),
                )
                for exists, x, y in spots
            ]
            for (exists, x, y), numbers in zip(spots, loaded, strict=True):
                with k.when(exists):
                    for i, element in enumerate(numbers):
                        tile[x * pitch + y + i] = element
    k.barrier()
    for whole in k.either(inside):
        width = target.width if whole else 1
        for exists, y, start in chain.from_iterable(runs(size_y, size_x, width)):
            row = target.at([*outer, top + y])
            x = k.let(start + halo - row.phase(halo), "x") if halo else start
            with k.when(both(exists, whole or holds(x, y, extent.target))):
                row.store((left + x) * target.strides[-1], [tile[(x + i) * pitch + y] for i in range(width)])


def _transpose_alone(
    k: Kernel,
    source: View,
    target: View,
    corner: Sequence[Index],
    sizes: tuple[Index, Index],
    tile: Memory,
    pitch: int,
    width: int,
) -> None:
    """A CPU's way with a tile: its loops end where the arrays do, and squares are turned in registers."""
    (*outer, left, top), (across, down) = corner, sizes
    for line in k.loop(0, across, name="line"):
        for y, count in in_runs(k, down, width):
            tile.store(line * pitch + y, source.load([*outer, left + line, top + y], count))
    # Compilers shuffle narrow elements more slowly than they gather them.
    for y, rows in in_runs(k, down, min(width, _MOST_TURNED) if tile.dtype.itemsize >= 4 else 1):
        for x, count in in_runs(k, across, width):
            square = [tile.load((x + i) * pitch + y, rows) for i in range(count)]
            for i, numbers in enumerate(zip(*square, strict=True)):
                target.store([*outer, top + y + i, left + x], numbers)
