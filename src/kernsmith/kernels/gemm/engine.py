"""One way to compute a product. A config's ENGINE names it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic

from ...codegen import Step
from ...core.limits import Limits
from ..family import Arena, C, Problem, Setting, Settings
from .product import Product

SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 512)
BANDS = (1, 2, 4, 8, 16)


class Engine(ABC, Generic[C]):
    number: ClassVar[int]
    soonest: ClassVar[float] = 0
    """Microseconds. Where another engine is done by then, this one is not asked."""

    def __init__(self, product: Product, limits: Limits) -> None:
        self.product, self.limits = product, limits

    @property
    def unmet(self) -> str:
        """What it needs of the device or the product and does not get, or ""."""
        return ""

    @abstractmethod
    def propose(self, given: Settings) -> C: ...

    @abstractmethod
    def constrain(self, config: C) -> None: ...

    @abstractmethod
    def duration(self, config: C) -> float:
        """Modelled microseconds of a call, by which the engines compete to be the default."""

    @abstractmethod
    def space(self) -> Mapping[str, Sequence[Setting]]: ...

    @abstractmethod
    def lower(self, config: C, arena: Arena) -> Iterator[Step | Problem[Any]]: ...

    def suggestions(self) -> list[Settings]:
        return []

    def scratch_bytes(self, config: C) -> int:
        list(self.lower(config, arena := Arena()))
        return arena.nbytes

    def splits(self) -> list[int]:
        return [split for split in SPLITS if 32 * (split - 1) <= self.product.sizes.k]
