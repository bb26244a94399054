"""The FFT's parameters."""

from dataclasses import dataclass
from math import prod

from ...core.dtypes import DType
from ...core.integers import ceil_div
from ...core.limits import Limits
from ..family import FLAG, VECTOR_WIDTHS, Config

LARGEST_PRIME = 13
LARGEST_RADIX = 64
MOST_HELD = 64
"""Points that a work-item may hold in registers."""
MOST_UNROLLED = 32
"""Points of a work-item in one stage. With more, its butterflies are a loop on the device."""


@dataclass(frozen=True)
class FftConfig(Config):
    RADICES: tuple[int, ...] = ()
    """The butterfly of each stage. A 1 at either end is a stage that only moves data, in memory order."""
    ROWS: int = 1
    """Transforms that a group does together."""
    THREADS: int = 1
    """Its work-items, to which each stage's butterflies are dealt."""
    LANES: int = 1
    """Transforms in one vector register of a CPU."""
    SLICES: int = 1
    """With 2, real and imaginary parts take turns in local memory, which then needs half the room."""
    POWERS: int = 1
    """Whether only the twiddles w, w^2, w^4, ... come from a table, and the rest are their products."""
    RESIDENTS: int = 0
    """Groups that must fit a CUDA multiprocessor's registers at once. 0 leaves that to the compiler."""
    AHEAD: int = 0
    """A group has the cache fetch the rows that lie so many KiB on, if they are packed and the device can."""
    SPLIT: tuple[int, ...] = ()
    """If given, the transform is one pass over memory for each of these factors, and the rest is unused."""

    def butterflies(self, radix: int) -> int:
        """In one stage of a group."""
        return self.ROWS // self.LANES * prod(self.RADICES) // radix

    def rounds(self, radix: int) -> int:
        """Butterflies that fall to the busiest work-item."""
        return ceil_div(self.butterflies(radix), self.THREADS)

    def shared_bytes(self, dtype: DType) -> int:
        """Before any padding."""
        return (len(self.RADICES) > 1) * self.ROWS * prod(self.RADICES) * dtype.itemsize // self.SLICES

    def constrain(self, length: int, dtype: DType, limits: Limits) -> None:
        if self.SPLIT:
            self.require(
                len(self.SPLIT) > 1 and min(self.SPLIT) > 1, "SPLIT has several factors, each above 1"
            )
            self.require(prod(self.SPLIT) == length, f"the product of SPLIT is the length, {length}")
            return
        radices = self.RADICES
        self.require(
            bool(radices) and prod(radices) == length, f"the product of RADICES is the length, {length}"
        )
        self.require(
            all(0 < radix <= LARGEST_RADIX for radix in radices), f"RADICES are from 1 to {LARGEST_RADIX}"
        )
        self.require(1 not in radices[1:-1], "a radix of 1 stands only first or last")
        self.require_within(range(1, 65537), "ROWS", "THREADS")
        self.require_within(VECTOR_WIDTHS if limits.is_cpu else (1,), "LANES")
        self.require_within((1, 2), "SLICES")
        self.require_within(FLAG, "POWERS")
        self.require_within(range(33), "RESIDENTS")
        self.require_within(range(65537), "AHEAD")
        self.require(self.ROWS % self.LANES == 0, "LANES divides ROWS")
        self.require(
            self.SLICES == 1 or all(self.rounds(radix) * radix <= MOST_HELD for radix in radices),
            f"with SLICES = 2, a work-item holds at most {MOST_HELD} points",
        )
        self.require_fit(self.THREADS, self.shared_bytes(dtype), limits)
