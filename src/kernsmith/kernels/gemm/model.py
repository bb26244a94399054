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
    flight: float
    """The bytes on their way to a compute unit with which memory runs at 84% of its speed."""


COSTS = {
    "fma": Costs(5.46, 1.04, 8.69, 0.5, 250, 6.58, 24.1, 27.5, 220, 31.3, 2400, 24000),
    "fma double": Costs(2.78, 7.56, 5.5, 110, 400, 2.05, 69.1, 28.2, 260, 33.3, 2500, 21000),
    "mma half": Costs(0.145, 0.00325, 3.42, 310, 260, 0.342, 56.9, 23.8, 290, 6.31, 3400, 19000),
    "mma odd halves": Costs(0.136, 0.0129, 28.5, 20.7, 120, 0.272, 500, 25.0, 530, 29.1, 3100, 14000),
    "mma split": Costs(0.693, 0.241, 39.4, 50.3, 210, 2.13, 1200, 110, 290, 26.4, 3500, 18000),
    "mma double": Costs(4.87, 1.22, 20.1, 51.0, 180, 4.24, 850, 6.83, 210, 14.2, 2200, 19000),
    "wgmma half": Costs(0.144, 0.159, 9.0, 10.0, 130, 1.23, 180, 16.4, 200, 7.1, 3800, 6700),
    "wgmma split": Costs(0.273, 0.09, 0.138, 10.0, 91.3, 2.55, 400, 240, 1000, 6.36, 4900, 11000),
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
    flight = min(groups / limits.compute_units, together) * min(steps or 1, effort.stages - 1) * effort.nbytes
    memory *= _softly(1, costs.flight / flight)
    main = _softly(
        (busy + rounds * costs.start / together) / 1000, rounds * (waiting + costs.start) / 1000, memory
    )

    passes = [*effort.passes, *[1.5 * (sums + product.target.nbytes)] * (split > 1)]
    device = costs.fixed / 1000 + main + sum(_PASS + 1.1 * streaming(nbytes, limits) for nbytes in passes)
    return _softly(device, _LAUNCH * (1 + len(passes) + 0.7 * bool(passes)) * on_host)


def _softly(*times: float) -> float:
    """The longest, and a little more where others come close."""
    return float(sum(time**4 for time in times) ** 0.25)
