"""The FFT's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal, NamedTuple

from ...core.dtypes import DType
from ...core.integers import ceil_div, prime_factors
from ...core.layout import ALIGNMENT
from ...core.limits import Limits
from ..family import FLAG, VECTOR_WIDTHS, Config
from ..occupancy import REGISTERS

LARGEST_PRIME = 13
"""Of a smooth length."""
LARGEST_RADIX = 64
RADER_PRIMES = range(3, 1 << 16)
"""Where the prime of Rader's algorithm must lie, since its tables have 16 bits for a place."""
MOST_DIMENSIONS = 3
"""Of one kernel."""
MOST_HELD = 64
"""Points that a work-item may hold in registers."""
MOST_UNROLLED = 32
"""Points of a work-item in one stage. With more, its butterflies are a loop on the device."""


class Form(NamedTuple):
    """What one kernel computes."""

    lengths: tuple[int, ...]
    dtype: DType
    real: bool = False
    """Whether the points in time are real."""
    way: Literal["there", "back", "both"] = "there"
    """From time to frequency, the reverse, or for a filter one after the other."""

    @property
    def row_bytes(self) -> int:
        """At most, of the results along the last dimension."""
        return (self.lengths[-1] // 2 + 1 if self.real else self.lengths[-1]) * self.dtype.itemsize

    def grouped(self, radices: Sequence[int]) -> list[list[int]] | None:
        """The radices above 1 of each dimension, if they multiply to its length."""
        left, groups = [radix for radix in radices if radix > 1], list[list[int]]()
        for length in self.lengths:
            groups.append([])
            while left and prod(groups[-1]) < length:
                groups[-1].append(left.pop(0))
        return groups if not left and tuple(map(prod, groups)) == self.lengths else None

    def sequence(self, radices: Sequence[int]) -> list[tuple[int, int]]:
        """The dimension and radix of each stage. The slowest goes first and last, so both ends coalesce."""
        if len(self.lengths) == 1:
            return [(0, radix) for radix in radices]
        slowest, *others = (
            [(i, radix) for radix in each] for i, each in enumerate(self.grouped(radices) or ())
        )
        inner = [stage for each in reversed(others) for stage in each]
        return (
            [(0, 1)] * (radices[0] == 1) + slowest[:1] + inner + slowest[1:] + [(0, 1)] * (radices[-1] == 1)
        )

    def real_axis(self, radices: Sequence[int]) -> int:
        """The number of the stage that takes real points, from 1, or else 0."""
        return self.real * (2 if radices[0] == 1 < prod(radices) else 1)

    def extents(self, radices: Sequence[int], cluster: int = 1) -> list[int]:
        """How many of each stage's results a group keeps."""
        extents = [radix for _, radix in self.sequence(radices)]
        if axis := self.real_axis(radices):
            extents[axis - 1] = extents[axis - 1] // 2 + 1
        return [ceil_div(extents[0], cluster), *extents[1:]]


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
    """A group has the cache fetch the rows that lie so many KiB on, if the device can."""
    CLUSTER: int = 1
    """Groups that pool their local memory, and do the rows together."""
    GATHER: int = 0
    """Whether results gather in local memory and leave in memory order, which writes whole sectors."""
    RADER: tuple[int, ...] = ()
    """If given, the middle one of three RADICES is a prime p, and these are the radices of p - 1."""
    PADDED: int = 0
    """If given, the length of Bluestein's filter, to which the other parameters then apply."""
    SPLIT: tuple[int, ...] = ()
    """If given, the transform is one pass over memory for each of these factors, and the rest is unused."""
    INNER: int = 0
    """If given, so many of the last dimensions are one problem and the others another. The rest is unused,
    but for a SPLIT of the dimension before them, whose first factor then joins them."""

    def unrolled(self, radix: int, dtype: DType, on_cpu: bool = False) -> int:
        """The most butterflies that a work-item does at once."""
        room = (REGISTERS // self.THREADS - 16) * 4 // dtype.itemsize
        most = MOST_HELD if self.SLICES == 2 else 1 if on_cpu else min(MOST_UNROLLED, room)
        return max(1, most // radix)

    def looped(self, radix: int, dtype: DType, on_cpu: bool = False) -> int:
        """Where it has more than that, those that it loads from memory in each round of its loop."""
        return max(1, self.unrolled(radix, dtype, on_cpu) // 2)

    def shared_bytes(self, form: Form) -> int:
        """Before any padding."""
        points = self.ROWS * prod(form.extents(self.RADICES, self.CLUSTER))
        exchanged = (len(self.RADICES) > 1) * points * form.dtype.itemsize // self.SLICES
        return exchanged + self.GATHER * (self.ROWS * form.row_bytes + ALIGNMENT)

    def holds_its_points(self, form: Form) -> bool:
        extents = form.extents(self.RADICES)
        points = self.ROWS // self.LANES * prod(extents)
        stages = zip(extents, form.sequence(self.RADICES), strict=True)
        return all(ceil_div(points // kept, self.THREADS) * radix <= MOST_HELD for kept, (_, radix) in stages)

    def constrain_kernel(self, form: Form, limits: Limits) -> None:
        radices, lengths = self.RADICES, "x".join(map(str, form.lengths))
        self.require(
            bool(radices) and min(radices) > 0 and form.grouped(radices) is not None,
            f"the product of RADICES is the length, {lengths}",
        )
        self.require(
            len(form.lengths) == 1 or (len(form.lengths) <= MOST_DIMENSIONS and min(form.lengths) > 1),
            f"one kernel has at most {MOST_DIMENSIONS} dimensions, each longer than 1",
        )
        if self.RADER:
            self._constrain_rader(form)
        butterflies = (*radices[::2], *self.RADER) if self.RADER else radices
        self.require(max(butterflies) <= LARGEST_RADIX, f"RADICES are from 1 to {LARGEST_RADIX}")
        self.require(1 not in radices[1:-1], "a radix of 1 stands only first or last")
        self.require(
            form.way != "both" or radices[-1] > 1 or radices == (1,), "a filter's last radix is not 1"
        )
        self.require_within(range(1, 65537), "ROWS", "THREADS")
        self.require_within(VECTOR_WIDTHS if limits.is_cpu else (1,), "LANES")
        self.require_within((1, 2), "SLICES")
        self.require_within(FLAG, "POWERS", "GATHER")
        self.require_within(range(33), "RESIDENTS")
        self.require_within(range(65537), "AHEAD")
        self.require_within(range(1, limits.cluster + 1), "CLUSTER")
        self.require(self.ROWS % self.LANES == 0, "LANES divides ROWS")
        self.require(
            not self.GATHER or (self.LANES == self.CLUSTER == len(form.lengths) == 1 and not self.RADER),
            "GATHER is for one dimension, without LANES, CLUSTER or RADER",
        )
        extents = form.extents(radices)
        if self.CLUSTER > 1:
            self.require(
                len(radices) > 1 and extents[0] >= self.CLUSTER,
                "the first radix has a share for each of a CLUSTER",
            )
        if self.SLICES == 2:
            self.require(
                self.CLUSTER == 1 and form.real_axis(radices) < 2,
                "SLICES = 2 has no CLUSTER, and moves no real points",
            )
            self.require(
                self.holds_its_points(form), f"with SLICES = 2, a work-item holds at most {MOST_HELD} points"
            )
        self.require_fit(self.THREADS, self.shared_bytes(form), limits)

    def _constrain_rader(self, form: Form) -> None:
        self.require(
            not form.real and form.way == "there" and len(form.lengths) == 1,
            "RADER is for complex 1-D transforms",
        )
        prime = self.RADICES[1] if len(self.RADICES) == 3 else 1
        self.require(
            prime in RADER_PRIMES and prime_factors(prime) == [prime],
            "with RADER, the middle of three RADICES is an odd prime",
        )
        self.require(
            min(self.RADER) > 1 and prod(self.RADER) == prime - 1, f"the product of RADER is {prime - 1}"
        )
        self.require(self.SLICES == self.CLUSTER == 1, "RADER has no SLICES and no CLUSTER")
