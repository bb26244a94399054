"""GEMM's parameters. The first 14 are those of CLBlast's Xgemm. M is the axis along which C is contiguous."""

from dataclasses import dataclass

from ....codegen import Index
from ....core.integers import round_up
from ....core.layout import ALIGNMENT
from ....core.limits import Limits
from ...family import FLAG, VECTOR_WIDTHS, Config

_MOST_SUMS = 1024
"""A work-item's accumulators. Far fewer already spill, and far more take minutes to compile."""


@dataclass(frozen=True)
class Side:
    """The parameters along M, which are A's, or those along N, which are B's."""

    tile: int
    threads: int
    loaders: int
    width: int
    interleaved: bool
    staged: bool
    packed: bool

    def share(self, thread: Index, threads: int) -> "Share":
        """Of one among so many threads."""
        count = self.tile // (threads * self.width)
        if self.interleaved:
            return Share(thread * self.width, count, threads * self.width, self.width)
        return Share(thread * (count * self.width), count, self.width, self.width)


@dataclass(frozen=True)
class Share:
    """The `count` vectors of a tile that fall to one thread, `step` apart."""

    first: Index
    count: int
    step: int
    width: int

    @property
    def size(self) -> int:
        return self.count * self.width

    def offset(self, element: Index) -> Index:
        """Of one of the thread's elements from its first."""
        return element // self.width * self.step + element % self.width

    def offsets(self, run: int) -> list[Index]:
        """Of every `run`th element."""
        return [self.offset(element) for element in range(0, self.size, run)]


@dataclass(frozen=True)
class GemmConfig(Config):
    MWG: int
    NWG: int
    """A group computes an MWG x NWG tile of C,"""
    KWG: int
    """this deep in K at a step,"""
    KWI: int
    """unrolled so many times."""
    MDIMC: int
    NDIMC: int
    """Its work-items are arranged MDIMC x NDIMC to compute,"""
    MDIMA: int
    NDIMB: int
    """and so many along M and N to load A and B."""
    VWM: int
    VWN: int
    """Vector widths along M and N."""
    STRM: int
    STRN: int
    """A work-item's vectors are adjacent (0) or interleaved with the others' (1)."""
    SA: int
    SB: int
    """Whether A and B are staged in local memory."""
    DOUBLE: int = 0
    """Whether the next step's tiles load into a second buffer while this one's are used."""
    SPLIT: int = 1
    """At most so many groups share the K of a tile. Their sums are added in a fixed order."""
    PACKA: int = 0
    PACKB: int = 0
    """Whether A and B are first copied into aligned, contiguous panels, one for each tile."""
    BAND: int = 8
    """Groups sweep C in bands of so many tiles along M, so that operands are found in the cache."""
    ENGINE: int = 0

    @property
    def threads(self) -> int:
        return self.MDIMC * self.NDIMC

    @property
    def sides(self) -> tuple[Side, Side]:
        return (
            Side(self.MWG, self.MDIMC, self.MDIMA, self.VWM, self.STRM > 0, self.SA > 0, self.PACKA > 0),
            Side(self.NWG, self.NDIMC, self.NDIMB, self.VWN, self.STRN > 0, self.SB > 0, self.PACKB > 0),
        )

    def shared_bytes(self, itemsizes: tuple[int, int], pad: int = 0) -> int:
        """With `pad` more bytes in each row of a staged tile."""
        rows = self.KWG * (1 + self.DOUBLE)
        pairs = zip(self.sides, itemsizes, strict=True)
        return sum(
            round_up(rows * (side.tile * size + pad), ALIGNMENT) for side, size in pairs if side.staged
        )

    def constrain(self, itemsizes: tuple[int, int], limits: Limits) -> None:
        self.require_within(range(1, 1025), "MWG", "NWG", "KWG", "MDIMC", "NDIMC", "MDIMA", "NDIMB")
        self.require_within(range(1, 65), "KWI")
        self.require_within(range(1, 65537), "SPLIT", "BAND")
        self.require_within(VECTOR_WIDTHS, "VWM", "VWN")
        self.require_within(FLAG, "STRM", "STRN", "SA", "SB", "DOUBLE", "PACKA", "PACKB")
        self.require(self.KWG % self.KWI == 0, "KWI divides KWG")
        for side, axis, name in zip(self.sides, "MN", "AB", strict=True):
            tile, width, loaders = f"{axis}WG", f"VW{axis}", f"{axis}DIM{name}"
            self.require(side.tile % (side.threads * side.width) == 0, f"{axis}DIMC * {width} divides {tile}")
            self.require(side.tile % (side.loaders * side.width) == 0, f"{loaders} * {width} divides {tile}")
            self.require(self.threads % side.loaders == 0, f"{loaders} divides MDIMC * NDIMC")
            self.require(
                self.KWG % (self.threads // side.loaders) == 0, f"MDIMC * NDIMC / {loaders} divides KWG"
            )
            self.require(
                not side.staged or side.tile * self.KWG <= _MOST_SUMS * self.threads,
                f"a work-item stages at most {_MOST_SUMS} elements of {name}",
            )
        self.require(min(self.SA, self.SB) >= self.DOUBLE, "DOUBLE needs SA and SB")
        sums = self.MWG * self.NWG // self.threads
        self.require(sums <= _MOST_SUMS, f"a work-item holds at most {_MOST_SUMS} elements of C")
        self.require_fit(self.threads, self.shared_bytes(itemsizes), limits)
