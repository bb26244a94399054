"""Untuned configs for copies."""

from dataclasses import replace
from math import gcd

from ...core.integers import ceil_div, ceil_power_of_two, floor_power_of_two
from ...core.layout import ALIGNMENT, Layout
from ...core.limits import Limits
from ..routine import group_size
from ..views import vector_width
from .config import SECTOR_BYTES, CopyConfig

_SHORTEST_TILED, _SHORTEST_ON_CPU = 24, 12
"""Along a shorter axis, the caches merge scattered accesses as well as a tile would."""
_SHORTEST_SKEWED = 256
"""A skew adds a column of tiles, which shorter rows do not earn back."""


def for_lines(source: Layout, target: Layout, limits: Limits) -> CopyConfig:
    itemsize = max(source.dtype.itemsize, target.dtype.itemsize)
    extent = target.shape[-1]
    lines = target.size // extent
    widest = min(16, max(limits.simd_bytes, ALIGNMENT) // itemsize, floor_power_of_two(extent))
    width = max(vector_width(source, widest, limits), vector_width(target, widest, limits))
    threads = group_size(limits)
    dim_x = min(threads, ceil_power_of_two(ceil_div(extent, width)))
    while dim_x > 32 and -ceil_div(extent, width) % dim_x > extent / width / 8 and lines > 1:
        dim_x //= 2  # so that the last group of a line is not mostly idle
    dim_y = min(threads // dim_x, ceil_power_of_two(lines))
    narrowest = width * min(source.dtype.itemsize, target.dtype.itemsize)
    work = 1 if limits.is_cpu else max(1, min(8, ALIGNMENT // narrowest))
    return CopyConfig(dim_x, dim_y, width, work if target.ndim == 1 else min(work, ceil_div(lines, dim_y)))


def for_tiles(source: Layout, target: Layout, limits: Limits) -> CopyConfig | None:
    """For layouts whose last two axes are the source's fastest and the target's, if tiles pay."""
    height, extent = target.shape[-2:]
    if min(height, extent) < (_SHORTEST_ON_CPU if limits.is_cpu else _SHORTEST_TILED):
        return None
    itemsize = target.dtype.itemsize
    width, side = (
        min(16 if limits.is_cpu else 8, max(limits.simd_bytes, ALIGNMENT) // itemsize),
        64 if itemsize <= 4 else 32,
    )
    off_sector = gcd(*target.byte_strides[:-1], SECTOR_BYTES) < SECTOR_BYTES or target.alignment < ALIGNMENT
    skew = off_sector and itemsize >= 4 and not limits.is_cpu and extent >= _SHORTEST_SKEWED
    # A CPU wants runs long enough for its prefetchers.
    size_x, size_y = (2 * side, 4 * side) if limits.is_cpu else (32, 2 * side) if skew else (side, side)
    if off_sector and itemsize < 4 and not limits.is_cpu:
        size_x, size_y = 2 * side, side // 2
    size_x, size_y = min(size_x, ceil_power_of_two(extent)), min(size_y, ceil_power_of_two(height))
    width = min(width, size_x, size_y)
    config = CopyConfig(1, 1, width, 1, size_x, size_y, int(skew))
    while config.shared_bytes(target.dtype) > limits.shared_bytes and width < config.TILE_Y:
        config = replace(config, TILE_Y=config.TILE_Y // 2)
    if config.shared_bytes(target.dtype) > limits.shared_bytes:
        return None
    if limits.is_cpu:
        return config
    threads = max(32, config.TILE_X * config.TILE_Y // max(8, 2 * width))
    return replace(config, COPY_DIMX=min(threads, 512 if limits.is_hopper else 256, limits.max_threads))
