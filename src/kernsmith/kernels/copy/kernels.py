"""The two kernels that move data: line by line, or tile by tile where the fastest axes differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ...codegen import Divisor, Index, Kernel, Size, both, least
from ..views import Grid, View
from .config import CopyConfig

_MOST_IN_FLIGHT = 64
"""Elements that a work-item loads before it stores any."""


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

    loaded = [k.only_if(whole, partial(source.load, [*row, column], width)) for row, column, _, whole in vectors]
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

    The target's axes are (..., y, x), and the source's (..., x, y).
    """
    size_x, size_y = config.TILE_X, config.TILE_Y
    pitch = size_y + 1  # the spare column avoids bank conflicts
    tile = k.shared(target.memory.dtype, size_x * pitch, "tile")
    rest, tile_x = tiles[0].divmod(k.group)
    number, tile_y = tiles[1].divmod(rest)
    outer = batch.split(number)
    left, top = k.let(tile_x * size_x, "left"), k.let(tile_y * size_y, "top")
    inside = both(left + size_x <= extent.source, top + size_y <= height)

    def runs(items: Sequence[Index], width: int, length: int) -> list[tuple[Index, Index]]:
        return [(item // (length // width), item % (length // width) * width) for item in items]

    for is_inside in k.either(inside):
        width = source.width if is_inside else 1
        count = size_x * size_y // width
        for items in k.deal(count, _MOST_IN_FLIGHT // width if is_inside else 1):
            spots = list(zip(items, runs(items, width, size_y), strict=True))
            loaded = [
                k.only_if(
                    both(item < count, is_inside or both(left + x < extent.source, top + y < height)),
                    partial(source.load, [*outer, left + x, top + y], width),
                )
                for item, (x, y) in spots
            ]
            for (item, (x, y)), numbers in zip(spots, loaded, strict=True):
                with k.when(item < count):
                    for i, number_i in enumerate(numbers):
                        tile[x * pitch + y + i] = number_i
    k.barrier()
    for is_inside in k.either(inside):
        width = target.width if is_inside else 1
        count = size_x * size_y // width
        for items in k.deal(count, _MOST_IN_FLIGHT // width if is_inside else 1):
            for item, (y, x) in zip(items, runs(items, width, size_x), strict=True):
                with k.when(both(item < count, is_inside or both(left + x < extent.target, top + y < height))):
                    target.store([*outer, top + y, left + x], [tile[(x + i) * pitch + y] for i in range(width)])
