"""How long a product takes on a GPU, by which engines and tiles compete to be the default.

The costs were fitted to timings on an H100. Other GPUs get the same, but for the speed of their tensor cores.
"""

from collections.abc import Sequence
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from ...core.dtypes import HALVES, DType, float32, float64, real_part
from ...core.limits import Limits
from ..views import vector_width
from .product import Product

_BANDWIDTH = 22_500
"""Bytes a microsecond that memory brings, for each compute unit."""
_CACHED = (20e6, 45e6)
"""Bytes up to which all stays in the cache from one kernel to the next, and from which nothing does."""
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
    lead: float
    """A thousand loads of a warp that come before any product."""
    finish: float
    """A thousand bytes of the result, where no other group hides their way out."""
    pairing: float
    """Starting a cluster."""


COSTS = {
    "fma": Costs(5.78, 0.302, 11.6, 23.8, 44.1, 4.62, 97.3, 16.6, 78.8, 30.5, 3200, 16000, 450, 1.67, 500),
    "fma double": Costs(11.7, 2.81, 3.33, 150, 11.8, 4.35, 110, 15.9, 79.2, 44.9, 4200, 7600, 270, 61.4, 500),
    "mma half": Costs(
        0.179, 0.0103, 17.0, 21.5, 140, 0.0527, 28.7, 6.21, 380, 23.8, 3600, 16000, 18.4, 19.0, 500
    ),
    "mma odd halves": Costs(
        0.15, 0.308, 8.27, 47.2, 110, 1.04, 39.5, 23.9, 310, 17.6, 3400, 14000, 6.86, 1.06, 500
    ),
    "mma split": Costs(
        0.749, 0.237, 47.2, 21.2, 170, 1.04, 270, 11.1, 580, 23.3, 4300, 25000, 7.93, 16.5, 500
    ),
    "mma double": Costs(
        4.51, 0.0328, 4.25, 65.8, 250, 0.0159, 8.86, 17.3, 650, 15.5, 3900, 18000, 3.11, 10.3, 500
    ),
    "fed double": Costs(
        4.08, 0.0334, 20.6, 5.11, 160, 0.737, 4.18, 3.91, 1700, 16.1, 4900, 3000, 45.5, 0.294, 500
    ),
    "wgmma half": Costs(
        0.0858, 0.27, 7.9, 10.0, 57.7, 0.0261, 500, 4.03, 850, 7.77, 4300, 8300, 200, 25.8, 760
    ),
    "wgmma split": Costs(
        0.299, 0.0729, 0.728, 53.0, 46.8, 0.656, 310, 200, 390, 13.5, 5000, 6100, 1.56, 15.4, 490
    ),
}


class Effort(NamedTuple):
    """What a config asks of the device, whatever the sizes. Each field may be a column, for many configs."""

    costs: Costs
    m: Any
    n: Any
    k: Any
    warps: Any
    residents: Any
    stages: Any
    products: Any
    operands: Any
    copies: Any
    """At each step of a group: multiply-adds, elements read from shared memory, and loads."""
    line_bytes: tuple[Any, Any]
    """What it then loads for each line of A's tile, and of B's."""
    width: Any
    """Of its widest store."""
    packing: tuple[Any, Any]
    growth: tuple[Any, Any] = (1, 1)
    """In multiples of A's size and of B's: what a kernel before it moves, if any, and what that leaves."""
    cluster: Any = 1
    """Groups that share the tile."""


def stacked(rows: Sequence[Any]) -> Any:
    """Many Efforts as one."""
    if not isinstance(rows[0], tuple):
        return np.array(rows, float)[:, None]
    return getattr(rows[0], "_make", tuple)(map(stacked, zip(*rows, strict=True)))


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


def count_tiles(product: Product, effort: Effort) -> Any:
    m, n, _, batch = product.sizes
    down, across = np.ceil(m / effort.m), np.ceil(n / effort.n)
    tiles = down * across
    if product.triangular == "target":
        tiles = np.minimum(tiles, (tiles + down + across) // 2)
    return batch * tiles * effort.cluster


def streaming(nbytes: Any, limits: Limits) -> Any:
    """Microseconds to move so many bytes through memory or, if they are few, the cache."""
    return nbytes / (_BANDWIDTH * limits.compute_units) * np.interp(nbytes, _CACHED, (0.6, 1))


def microseconds(product: Product, effort: Effort, split: Any, limits: Limits, on_host: bool = True) -> Any:
    (m, n, k, _), costs, target = product.sizes, effort.costs, product.target
    steps = np.ceil(max(k, 1) / split / effort.k)
    split = np.ceil(max(k, 1) / (steps * effort.k))
    groups, is_split = count_tiles(product, effort) * split / limits.compute_units, split > 1
    each = np.ceil(groups)
    together = np.minimum(each, effort.residents)
    rounds, stalls = np.ceil(each / together), 1 + costs.alone / (together * effort.warps)

    nbytes = np.minimum(m, effort.m) * effort.line_bytes[0] + np.minimum(n, effort.n) * effort.line_bytes[1]
    issuing = effort.products * costs.issue + effort.operands * costs.operand + effort.copies * costs.copy
    stepping = _softly(effort.products * costs.product, issuing * stalls, nbytes * costs.cache)
    vector = gcd(m, 16, 16 if product.triangular != "target" else 1)
    direct = gcd(vector, vector_width(target, 16, limits)) / (1 + (target.strides[-1] != 1))
    stores = (
        effort.m * effort.n / effort.cluster / np.minimum(effort.width, np.where(is_split, vector, direct))
    )
    start = costs.start + costs.lead * effort.copies * (effort.stages - 1) / effort.warps / 1000
    busy = (
        each * (steps * _depth_share(product, effort, each) * stepping + stores * costs.store * stalls) / 1000
    )
    leaving = effort.m * effort.n / effort.cluster * target.dtype.itemsize * costs.finish / 1000
    exposed = rounds * (start + leaving) / together**2
    busy += exposed + costs.pairing * (effort.cluster - 1)
    waited = steps * _depth_share(product, effort, rounds)
    waiting = rounds * (start + waited * (costs.step + costs.latency / (effort.stages - 1)))

    sizes = [factor.distinct().nbytes for factor in (product.a, product.b)]
    written = np.where(is_split, target.size * product.precision.itemsize * split, target.nbytes)
    flight = np.minimum(groups, together) * np.minimum(steps, effort.stages - 1) * nbytes
    moved = sizes[0] * effort.growth[0] + sizes[1] * effort.growth[1] + written
    memory = streaming(moved, limits) * _softly(1, costs.flight / flight)

    passes = (
        sizes[0] * effort.packing[0],
        sizes[1] * effort.packing[1],
        is_split * 1.5 * (written + target.nbytes),
    )
    count = sum(1 * (each > 0) for each in passes)
    device = costs.fixed / 1000 + _softly(busy / 1000, waiting / 1000, memory)
    device += count * _PASS + 1.1 * sum(streaming(each, limits) for each in passes)
    return _softly(device, _LAUNCH * (1 + count + 0.7 * (count > 0)) * on_host)


def _depth_share(product: Product, effort: Effort, turns: Any) -> Any:
    """Of K, in each of so many tiles in turn. A triangular factor has half, but its deepest tile has all."""
    if product.triangular not in ("a", "b"):
        return 1
    lines = effort.m if product.triangular == "a" else effort.n
    return np.clip((1 + lines / max(product.sizes.k, 1)) / 2, 1 / turns, 1)


def _softly(*times: Any) -> Any:
    """The longest, and a little more where others come close."""
    return sum((time * time) ** 2 for time in times) ** 0.25
