"""Halving a product that needs too much scratch. The panels keep the config of the whole."""

from dataclasses import replace
from functools import lru_cache
from math import inf
from typing import TypeVar

from ...core.errors import ConfigError
from ...core.integers import round_up
from ...core.limits import Limits
from ..family import C
from .engine import Engine
from .product import Product

P = TypeVar("P", bound=Product)

_UNIT = 256
"""Lines. A cut at a multiple of it leaves whole tiles, as well aligned as they were."""


def halves(product: P, axis: int) -> list[P]:
    """Along an axis of the target, counted from the end. There are none if it is too short to cut."""
    extent, unit = product.target.shape[axis], 1 if axis < -2 else _UNIT
    if (middle := round_up(extent, 2 * unit) // 2) >= extent:
        return []
    both = product.stretch(axis, 0, middle), product.stretch(axis, middle, extent)
    return [half for half in both if half.writes]


def axis_to_halve(
    kind: type[Engine[C]], product: Product, config: C, limits: Limits, most: int
) -> int | None:
    """That which saves the most scratch, if the product needs more than `most` bytes and any saves some."""

    def scratch(panel: Product) -> float:
        return _scratch_bytes(kind, replace(panel, shift=0), config, limits)

    if (whole := scratch(product)) <= most:
        return None
    axes = range(-product.target.ndim, 0)
    halved = {axis: max(map(scratch, halves(product, axis)), default=inf) for axis in axes}
    best = min(axes, key=halved.__getitem__)
    return best if halved[best] < whole else None


@lru_cache(maxsize=1024)
def _scratch_bytes(kind: type[Engine[C]], panel: Product, config: C, limits: Limits) -> float:
    """Infinite where the config is illegal, as it may be for a panel of one line, which is read along K."""
    engine = kind(panel, limits)
    try:
        engine.constrain(config)
    except ConfigError:
        return inf
    return engine.scratch_bytes(config)
