"""Untuned configs for GEMM: a few tiles for each class of device, and a model that picks among them."""

from dataclasses import replace
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from ....codegen.ptx import WARP
from ....core.dtypes import DType, is_complex
from ....core.integers import ceil_div, ceil_power_of_two, floor_power_of_two, round_up
from ....core.layout import ALIGNMENT
from ....core.limits import Limits
from ...occupancy import resident_warps
from ..product import Sizes
from .config import GemmConfig


class Tile(NamedTuple):
    m: int
    n: int
    depth: int
    threads_m: int
    threads_n: int
    speed: float
    """Relative to the first of its list, on a large product."""


_SMALL = [
    Tile(32, 32, 16, 8, 8, 0.55),
    Tile(16, 16, 16, 8, 8, 0.2),
    Tile(64, 8, 16, 16, 4, 0.2),
    Tile(8, 64, 16, 4, 16, 0.2),
]
_HOPPER = {
    4: [
        Tile(256, 128, 8, 16, 16, 1),
        Tile(128, 128, 8, 8, 16, 0.97),
        Tile(128, 64, 16, 16, 8, 0.95),
        Tile(64, 64, 16, 8, 16, 0.8),
        Tile(64, 32, 16, 8, 8, 0.74),
        Tile(32, 64, 16, 8, 8, 0.72),
        Tile(32, 64, 16, 8, 16, 0.62),
        *_SMALL,
    ],
    8: [Tile(128, 64, 8, 16, 8, 1), Tile(64, 64, 8, 8, 16, 0.95), Tile(64, 32, 8, 8, 8, 0.85), *_SMALL],
    16: [Tile(64, 64, 8, 8, 16, 1), *_SMALL],
}
_OTHER_GPUS = {
    4: [Tile(128, 64, 8, 16, 8, 1), Tile(64, 64, 16, 16, 16, 0.8), *_SMALL],
    8: [Tile(64, 64, 8, 16, 16, 1), *_SMALL],
    16: [Tile(32, 32, 8, 16, 8, 1), Tile(16, 16, 8, 8, 8, 0.5)],
}
"""By the bytes of an element. Other GPUs get tiles that need few registers and 16 KB of local memory."""

_BUSY_THREADS = 256
"""On a compute unit, below which waiting for memory shows."""


def tile_for(sizes: Sizes, dtype: DType, limits: Limits) -> GemmConfig:
    return min(_rated(sizes, dtype, limits), key=lambda pair: pair[0])[1]


def for_shallow(sizes: Sizes, dtype: DType, width: int, limits: Limits) -> GemmConfig | None:
    """With so little to sum, all that counts is that a warp's stores, `width` wide, lie side by side."""
    is_shallow = sizes.k < (32 if width == 4 else 128)
    is_broad = sizes.m >= 96 and sizes.m * sizes.n >= 1 << 16
    if limits.is_cpu or limits.max_threads < 128 or not (is_shallow and is_broad):
        return None
    config = arranged(Tile(512 // dtype.itemsize, 32, 8, 32, 4, 1), dtype)
    return replace(config, VWM=gcd(width, config.VWM), MDIMA=32)


def suggested(limits: Limits, dtype: DType) -> list[Tile]:
    """For a search to start from."""
    return [] if limits.is_cpu else list(dict.fromkeys(_HOPPER[dtype.itemsize] + _OTHER_GPUS[dtype.itemsize]))


def regret(sizes: Sizes, config: GemmConfig, dtype: DType, limits: Limits) -> float:
    """A config's modelled time over that of the best listed tile, up to a factor that no shape changes."""
    return _duration(sizes, config, dtype, limits) / min(time for time, _ in _rated(sizes, dtype, limits))


def split_for(sizes: Sizes, config: GemmConfig, dtype: DType, limits: Limits) -> int:
    """Split K where there are too few tiles to occupy the device, if that earns back the second kernel."""
    groups = 1 if limits.is_cpu else min(fitting(config, dtype), ceil_div(2 * _BUSY_THREADS, config.threads))
    most = min(
        limits.compute_units * groups // _tiles(sizes, config), sizes.k // (4096 if limits.is_cpu else 64)
    )
    splits = dict.fromkeys((1, max(1, most // 2), max(1, most)))
    return min(splits, key=lambda split: _duration(sizes, config, dtype, limits, split))


def packs(other_extent: int, reads_well: bool, sizes: Sizes, limits: Limits) -> int:
    """Packing costs a pass and a launch, which a factor earns back if it is read often enough."""
    reuse, work = (16, 1 << 19) if limits.is_cpu else (1024, 1 << 31)
    return int(not reads_well and other_extent >= reuse and sizes.m * sizes.n * sizes.k * sizes.batch >= work)


def residents(config: GemmConfig, dtype: DType, limits: Limits) -> int:
    return fitting(config, dtype) if limits.backend == "cuda" else 0


def fitting(config: GemmConfig, dtype: DType) -> int:
    """As many groups as the registers hold, if each thread has room for its sums and what feeds them."""
    rows, columns = config.MWG // config.MDIMC, config.NWG // config.NDIMC
    feeding = 2 * (rows + columns) + (config.MWG + config.NWG) * min(config.KWG, 8) // config.threads
    sums = rows * columns
    registers = max(128, (sums + max(sums, feeding)) * dtype.itemsize // 4)
    return max(1, min(8, WARP * resident_warps(registers) // config.threads))


@lru_cache(maxsize=256)
def _rated(sizes: Sizes, dtype: DType, limits: Limits) -> list[tuple[float, GemmConfig]]:
    if limits.is_cpu:
        config = _register_tile(sizes, dtype, limits)
        return [(_duration(sizes, config, dtype, limits), config)]
    listed = _listed(dtype, limits) or [(_for_one_work_item(4, 4, 1, 1), 1.0)]
    return [(_duration(sizes, config, dtype, limits, speed=speed), config) for config, speed in listed]


@lru_cache(maxsize=64)
def _listed(dtype: DType, limits: Limits) -> list[tuple[GemmConfig, float]]:
    configs = [
        (arranged(tile, dtype), tile.speed)
        for tile in (_HOPPER if limits.is_hopper else _OTHER_GPUS)[dtype.itemsize]
    ]
    return [
        (config, speed)
        for config, speed in configs
        if config.threads <= limits.max_threads
        and config.shared_bytes((dtype.itemsize,) * 2) <= limits.shared_bytes
    ]


def _tiles(sizes: Sizes, config: GemmConfig) -> int:
    return max(1, ceil_div(sizes.m, config.MWG) * ceil_div(sizes.n, config.NWG) * sizes.batch)


def _duration(
    sizes: Sizes, config: GemmConfig, dtype: DType, limits: Limits, split: int = 0, speed: float = 1
) -> float:
    """In the time that a compute unit takes for one multiply-add, about 200,000 to the microsecond."""
    split = split or split_for(sizes, config, dtype, limits)
    groups = ceil_div(_tiles(sizes, config) * split, limits.compute_units)
    if limits.is_cpu:
        return config.MWG * config.NWG * groups * (sizes.k / split + 16)
    # A tile's start and finish hide behind other groups' work, if there are others.
    depth = round_up(ceil_div(sizes.k, split), config.KWG) + 12 + 24 / min(groups, fitting(config, dtype))
    waiting = max(1, _BUSY_THREADS / (groups * config.threads)) ** 0.45
    adding = (split > 1) * (700_000 + 0.5 * sizes.m * sizes.n * sizes.batch * split)
    return float(config.MWG * config.NWG * depth * groups * waiting / speed + adding)


def arranged(tile: Tile, dtype: DType) -> GemmConfig:
    """Both operands staged, with the widest vectors that give every thread something to load."""
    threads, widest = tile.threads_m * tile.threads_n, ALIGNMENT // dtype.itemsize

    def arrange(extent: int, computing: int) -> tuple[int, int]:
        width = floor_power_of_two(min(widest, extent // computing, extent * tile.depth // threads))
        return max(1, min(threads, extent // width)), width

    loaders_m, width_m = arrange(tile.m, tile.threads_m)
    loaders_n, width_n = arrange(tile.n, tile.threads_n)
    shape = tile.m, tile.n, tile.depth, gcd(tile.depth, 16), tile.threads_m, tile.threads_n
    return GemmConfig(*shape, loaders_m, loaders_n, width_m, width_n, STRM=1, STRN=1, SA=1, SB=1)


def _register_tile(sizes: Sizes, dtype: DType, limits: Limits) -> GemmConfig:
    """One work-item a group, whose sums fill three quarters of the vector registers."""
    width = min(limits.lanes(dtype), ceil_power_of_two(sizes.m))
    sums = (24 if limits.simd_bytes == 64 else 12) // (1 + is_complex(dtype))
    vectors = min(floor_power_of_two(sums // 6), ceil_div(sizes.m, width))
    columns = min(sums // vectors, 8, sizes.n)
    return replace(_for_one_work_item(width * vectors, columns, 8, 2), VWM=width, BAND=1)


def _for_one_work_item(m: int, n: int, depth: int, unrolled: int) -> GemmConfig:
    """It reads both factors where they lie."""
    alone = dict.fromkeys(("MDIMC", "NDIMC", "MDIMA", "NDIMB", "VWM", "VWN"), 1)
    return GemmConfig(m, n, depth, unrolled, **alone, STRM=0, STRN=0, SA=0, SB=0)
