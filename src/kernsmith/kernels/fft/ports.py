"""Where a transform's points come from and go to.

A port maps positions to values. The innermost one is an array in memory; padding, symmetry, phases and users'
callbacks wrap it, which is how they fuse into whichever kernel reads or writes it. Ports are plain values,
until `viewed.py` turns their arrays and late integers into a kernel's parameters.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import NamedTuple

from ...codegen import Complex, Index, Kernel, Number, Truth, both, pack, unpack
from ...core.dtypes import DType
from ...core.layout import Layout

EVERY_AXIS = 99
"""The reach of a port that may look at any index."""


class Late(int):
    """An integer that kernels take at run time, so that a new value compiles nothing."""


@dataclass(frozen=True)
class Run:
    """The positions start + i * step, for each i in picks."""

    k: Kernel
    dtype: DType
    """The complex type of the arithmetic."""
    start: tuple[Index, ...]
    step: tuple[Index, ...]
    picks: tuple[int, ...]
    dry: bool = False
    """The values go unused: reading only brings them into the cache."""

    def __iter__(self) -> Iterator["Run"]:
        return (replace(self, picks=(i,)) for i in self.picks)

    @property
    def position(self) -> tuple[Index, ...]:
        """Of a run of one."""
        (i,) = self.picks
        return tuple(start + i * step for start, step in zip(self.start, self.step, strict=True))

    def at(self, *last: Index) -> "Run":
        """A run of one, with other indices on its last axes."""
        start = (*self.position[: len(self.start) - len(last)], *last)
        return replace(self, start=start, step=(0,) * len(start), picks=(0,))

    def moved(self, factor: int, origin: int) -> "Run":
        """With each last index i at origin + factor * i."""
        start = origin + factor * self.start[-1] if factor >= 0 else origin - -factor * self.start[-1]
        return replace(self, start=(*self.start[:-1], start), step=(*self.step[:-1], factor * self.step[-1]))


class Axis(NamedTuple):
    """An axis of a new view: a step along it is `weight` steps along the `old` axis, if there is one."""

    old: int | None
    extent: int | None = None
    """None keeps the old one."""
    weight: int = 1


class Port:
    @property
    def guides(self) -> tuple[Layout, ...]:
        """The arrays behind it along its own axes, as far as that can be said."""
        return ()

    @property
    def reach(self) -> int:
        """How many of the last indices it looks at, other than to find an address."""
        return EVERY_AXIS

    @property
    def base(self) -> "Stored | None":
        """The array whose rows its own rows are made from."""
        return None

    @property
    def storage(self) -> "Stored | None":
        """The array in which each position has an element to itself."""
        return None

    def read(self, run: Run) -> list[Number]:
        raise NotImplementedError

    def write(self, run: Run, numbers: Sequence[Number]) -> None:
        raise NotImplementedError

    def read_lanes(self, runs: Sequence[Run]) -> list[Complex]:
        """Vectors, with a lane from each of the runs of neighbouring transforms."""
        lanes = [map(Complex.of, self.read(run)) for run in runs]
        return [Complex.of(pack(point)) for point in zip(*lanes, strict=True)]

    def write_lanes(self, runs: Sequence[Run], numbers: Sequence[Number]) -> None:
        lanes = zip(*(unpack(number, len(runs)) for number in numbers), strict=True)
        for run, lane in zip(runs, lanes, strict=True):
            self.write(run, lane)

    def reindexed(self, axes: Sequence[Axis], origin: Sequence[int] = ()) -> "Port":
        """`origin` is the old position of the new one's zero, on the first axes."""
        guides = tuple(_folded(guide, axes, origin) for guide in self.guides)
        return Reindexed(
            self,
            tuple((axis.old, axis.weight) for axis in axes),
            (*origin, *[0] * (self.guides[0].ndim - len(origin))),
            guides,
        )


@dataclass(frozen=True)
class Stored(Port):
    """An array, or a plane of real parts and one of imaginary parts."""

    planes: tuple[Layout, ...]
    constant: bool = False
    """No kernel that reads it writes it."""

    reach = 0

    @staticmethod
    def of(*planes: Layout, constant: bool = False) -> "Stored":
        return Stored(planes, constant)

    @property
    def guides(self) -> tuple[Layout, ...]:
        return self.planes

    @property
    def base(self) -> "Stored":
        return self

    storage = base

    def reindexed(self, axes: Sequence[Axis], origin: Sequence[int] = ()) -> "Stored":
        return replace(self, planes=tuple(_folded(plane, axes, origin) for plane in self.planes))


@dataclass(frozen=True)
class Wrapper(Port):
    """Unless it says otherwise, it looks only at the last index, and works on one point at a time."""

    inner: Port

    @property
    def reach(self) -> int:
        return max(self.own_reach, self.inner.reach)

    @property
    def own_reach(self) -> int:
        return 1

    @property
    def guides(self) -> tuple[Layout, ...]:
        return self.inner.guides

    @property
    def base(self) -> Stored | None:
        return self.inner.base

    def read(self, run: Run) -> list[Number]:
        return [self.get(one) for one in run]

    def write(self, run: Run, numbers: Sequence[Number]) -> None:
        for one, number in zip(run, numbers, strict=True):
            self.put(one, number)

    def get(self, one: Run) -> Number:
        raise NotImplementedError

    def put(self, one: Run, number: Number) -> None:
        raise NotImplementedError

    def reindexed(self, axes: Sequence[Axis], origin: Sequence[int] = ()) -> Port:
        """What leaves its own axes alone passes through it."""
        ndim, reach = self.guides[0].ndim, self.own_reach
        moves = [(axis.old, axis.weight) for axis in axes]
        watched = [move for move in moves if move[0] is not None and move[0] >= ndim - reach]
        untouched = watched == moves[len(moves) - reach :] == [(old, 1) for old in range(ndim - reach, ndim)]
        if untouched and not any(origin[ndim - reach :]):
            return replace(self, inner=self.inner.reindexed(axes, origin))
        return super().reindexed(axes, origin)


@dataclass(frozen=True)
class Reindexed(Port):
    inner: Port
    moves: tuple[tuple[int | None, Index], ...]
    """The old axis and the weight of each axis."""
    origin: tuple[Index, ...]
    folded: tuple[Layout, ...] = field(repr=False)

    @property
    def guides(self) -> tuple[Layout, ...]:
        return self.folded

    def read(self, run: Run) -> list[Number]:
        return self.inner.read(self._inside(run))

    def write(self, run: Run, numbers: Sequence[Number]) -> None:
        self.inner.write(self._inside(run), numbers)

    def _inside(self, run: Run) -> Run:
        start, step = list(self.origin), list[Index]([0] * len(self.origin))
        for (old, weight), index, stride in zip(self.moves, run.start, run.step, strict=True):
            if old is not None:
                start[old], step[old] = start[old] + index * weight, step[old] + stride * weight
        return replace(run, start=tuple(run.k.let(index, "index") for index in start), step=tuple(step))


@dataclass(frozen=True)
class Bounded(Wrapper):
    """Outside the bounds on its last axes, it reads as zero and is not written. None is no bound."""

    highs: tuple[Index | None, ...]
    lows: tuple[Index | None, ...] = ()

    @property
    def own_reach(self) -> int:
        return max(len(self.highs), len(self.lows))

    def get(self, one: Run) -> Number:
        if (inside := self._holds(one)) is False:
            return 0.0
        return one.k.only_if(inside, partial(self.inner.read, one))[0]

    def put(self, one: Run, number: Number) -> None:
        if (inside := self._holds(one)) is not False:
            with one.k.when(inside):
                self.inner.write(one, [number])

    def _holds(self, one: Run) -> Truth:
        position = one.position[::-1]
        highs, lows = (zip(position, bounds[::-1], strict=False) for bounds in (self.highs, self.lows))
        return both(
            *(index < high for index, high in highs if high is not None),
            *(index >= low for index, low in lows if low is not None),
        )


def padded(port: Port, filled: Sequence[int], shape: Sequence[int]) -> Port:
    """With zeros after the `filled` extents of its last axes, up to `shape`."""
    highs = [Late(have) if have < need else None for have, need in zip(filled, shape, strict=True)]
    while highs and highs[0] is None:
        highs.pop(0)
    return Bounded(port, tuple(highs)) if highs else port


def _folded(layout: Layout, axes: Sequence[Axis], origin: Sequence[int]) -> Layout:
    """An axis from nowhere gets the stride it would have in a packed array, and so the same kernel."""
    made: list[tuple[int, int]] = []
    for old, extent, weight in reversed(axes):
        size, stride = (1, prod(n for n, _ in made)) if old is None else layout.axes[old]
        made.insert(0, (size if extent is None else extent, stride * weight))
    start = sum(index * stride for index, stride in zip(origin, layout.byte_strides, strict=False))
    return replace(layout.with_axes(made), offset=layout.offset + start)
