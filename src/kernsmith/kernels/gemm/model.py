"""How long a product takes on a GPU, by which engines and tiles compete to be the default.

The costs were fitted to timings on an H100. Other GPUs get the same, but for the speed of their tensor cores.
"""

from typing import NamedTuple

from ...core.dtypes import HALVES, DType, float32, float64, real_part
from ...core.integers import ceil_div
from ...core.limits import Limits
from .product import Product

_BANDWIDTH = 22_500
"""Bytes a microsecond that memory brings, for each compute unit."""
_CACHED = 1 << 25
"""Bytes that stay in the cache from one kernel to the next."""
_LAUNCH, _PASS = 4.5, 2.2
"""Microseconds that a launch takes the host, and the least that it takes the device."""

_SPEEDUPS = {80: (16, 2), 90: (16, 2), 100: (16, 1)}
_SMALL_TENSOR_CORES = (2, 0.5)
"""Of tensor cores over the FMA units, on halves and on float64, by compute capability."""


class Costs(NamedTuple):
    """In nanoseconds."""

    product: float
    """A thousand multiply-adds, for the units that do them."""
    issue: float
    operand: float
    copy: float
    store: float
    """For the schedulers: those multiply-adds, and a thousand elements read, loads started, or stores."""
    alone: float
    """A warp's slowdown when nothing else runs beside it, less 1."""
    start: float
    step: float
    latency: float
    """For a group: its start and finish, a step, and a tile's way from memory."""
    cache: float
    """A thousand bytes from the cache."""
    fixed: float


COSTS = {
    "fma": Costs(5.66, 0.37, 10.3, 1.72, 250, 6.99, 64.3, 27.9, 250, 34.1, 2400),
    "fma double": Costs(4.1, 7.52, 5.83, 110, 400, 2.0, 140, 28.5, 290, 33.4, 2400),
    "mma half": Costs(0.169, 0.0153, 14.4, 51.7, 150, 0.534, 80.2, 26.3, 320, 20.8, 3500),
    "mma split": Costs(0.698, 0.231, 40.2, 49.9, 210, 2.16, 1200, 88.8, 360, 26.3, 3400),
    "mma double": Costs(4.9, 1.02, 22.9, 49.9, 180, 4.41, 800, 13.1, 270, 13.8, 2200),
    "wgmma half": Costs(0.168, 0.156, 9.0, 10.0, 120, 1.24, 190, 22.1, 310, 7.13, 3800),
    "wgmma split": Costs(0.267, 0.105, 1.52, 10.0, 110, 1.84, 400, 230, 1000, 5.23, 4900),
}


class Effort(NamedTuple):
    """What a config asks of the device."""

    kind: str
    tile: tuple[int, int, int]
    split: int
    warps: int
    residents: int
    stages: int
    products: float
    operands: float
    copies: float
    nbytes: float
    """At each step of a group: multiply-adds, elements read from shared memory, loads, and their bytes."""
    stores: float
    """Of a tile."""
    passes: tuple[float, ...] = ()
    """The bytes that each kernel before it moves."""
    growth: float = 1
    """Of the operands, in those kernels."""
    cluster: int = 1
    """Groups that share the tile."""


def tensor_speedup(dtype: DType, limits: Limits) -> float:
    """Over the FMA units, for one product of planes of this type."""
    halves, doubles = _SPEEDUPS.get(limits.capability, _SMALL_TENSOR_CORES)
    return (limits.capability >= 80) * (
        halves if dtype in HALVES else doubles if dtype == float64 else halves / 2
    )


def peak_speedup(dtype: DType, accuracy: str, limits: Limits) -> float:
    """Of the fastest way to multiply matrices of this type, over the FMA units."""
    if (real := real_part(dtype)) != float32 or accuracy == "tf32":
        return max(1, tensor_speedup(real, limits))
    return max(1, tensor_speedup(HALVES[0], limits) / (3 if accuracy == "high" else 6))


def count_tiles(product: Product, tile_m: int, tile_n: int) -> int:
    m, n, _, batch = product.sizes
    down, across = ceil_div(m, tile_m), ceil_div(n, tile_n)
    tiles = down * across
    return batch * max(
        1, min(tiles, (tiles + down + across) // 2) if product.triangular == "target" else tiles
    )


def streaming(nbytes: float, limits: Limits) -> float:
    """Microseconds to move so many bytes through memory or, if they are few, the cache."""
    return nbytes / (_BANDWIDTH * limits.compute_units) * (0.6 if nbytes < _CACHED else 1)


def microseconds(product: Product, effort: Effort, limits: Limits, on_host: bool = True) -> float:
    costs, (tile_m, tile_n, depth) = COSTS[effort.kind], effort.tile
    steps = ceil_div(ceil_div(product.sizes.k, effort.split), depth)
    split, steps = (
        ceil_div(product.sizes.k, steps * depth or 1) or 1,
        steps // (1 + (product.triangular in ("a", "b"))),
    )
    groups = count_tiles(product, tile_m, tile_n) * split * effort.cluster
    each = ceil_div(groups, limits.compute_units)
    together = min(each, effort.residents)

    issuing = effort.products * costs.issue + effort.operands * costs.operand + effort.copies * costs.copy
    stalls = 1 + costs.alone / (together * effort.warps)
    stepping = _softly(effort.products * costs.product, issuing * stalls, effort.nbytes * costs.cache) / 1000
    busy = each * (steps * stepping + effort.stores * costs.store * stalls / 1000)
    waiting = steps * (costs.step + costs.latency / (effort.stages - 1))
    rounds = ceil_div(each, together)
    sums = product.target.size * product.precision.itemsize * split * (split > 1)
    memory = streaming(product.operand_bytes * effort.growth + (sums or product.target.nbytes), limits)
    main = _softly(
        (busy + rounds * costs.start / together) / 1000, rounds * (waiting + costs.start) / 1000, memory
    )

    passes = [*effort.passes, *[1.5 * (sums + product.target.nbytes)] * (split > 1)]
    device = costs.fixed / 1000 + main + sum(_PASS + 1.1 * streaming(nbytes, limits) for nbytes in passes)
    return _softly(device, _LAUNCH * (1 + len(passes) + 0.7 * bool(passes)) * on_host)


def _softly(*times: float) -> float:
    """The longest, and a little more where others come close."""
    return float(sum(time**4 for time in times) ** 0.25)
