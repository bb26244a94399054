"""Arrays as kernels see them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from math import gcd, prod

from ..codegen import Buffer, Divisor, Index, Kernel, Memory, Number, Size
from ..core.layout import ALIGNMENT, Layout
from ..core.limits import Limits


@dataclass(frozen=True)
class Grid:
    """The indices of an array of run-time shape, numbered in C order."""

    count: Size
    inner: tuple[Divisor, ...]
    ndim: int

    @staticmethod
    def of(name: str, shape: Sequence[int]) -> "Grid":
        inner = tuple(Divisor.of(f"{name}{axis}", shape[axis]) for axis in range(1, len(shape)))
        return Grid(Size(f"{name}_count", prod(shape)), inner, len(shape))

    def split(self, number: Index) -> list[Index]:
        position: list[Index] = []
        for divisor in reversed(self.inner):
            number, remainder = divisor.divmod(number)
            position.insert(0, remainder)
        return [number, *position] if self.ndim else []


@dataclass(frozen=True)
class View:
    """A strided array. Runs of elements along its last axis move `width` at a time."""

    memory: Buffer
    strides: tuple[Index, ...]
    width: int = 1

    @staticmethod
    def of(
        name: str, layout: Layout, width: int = 1, *, constant: bool = False, baked: Collection[int] = ()
    ) -> "View":
        """Strides are run-time arguments, except a last one of 1 and those that have a value in `baked`."""
        strides = tuple(
            stride
            if stride in baked or (stride, axis) == (1, layout.ndim - 1)
            else Size(f"{name}_stride{axis}", stride)
            for axis, stride in enumerate(layout.strides)
        )
        return View(Buffer.of(name, layout, constant), strides, width)

    def at(self, position: Sequence[Index]) -> Memory:
        """The pointer to an element. Axes left out at the end count as 0."""
        return self.memory.at(
            sum(index * stride for index, stride in zip(position, self.strides, strict=False))
        )

    def load(self, position: Sequence[Index], count: int = 1) -> list[Number]:
        start, width = self.at(position), min(count, self.width)
        return [number for i in range(0, count, width) for number in start.load(i * self.strides[-1], width)]

    def store(self, position: Sequence[Index], numbers: Sequence[Number]) -> None:
        start, width = self.at(position), min(len(numbers), self.width)
        for i in range(0, len(numbers), width):
            start.store(i * self.strides[-1], numbers[i : i + width])


def in_runs(k: Kernel, length: Index, most: int) -> Iterator[tuple[Index, int]]:
    """Write a `for` body twice, with a run's start and length: for whole runs, and for each element left."""
    whole = k.let(length // most * most, "whole")
    yield from ((start, most) for start in k.loop(0, whole, most))
    yield from ((start, 1) for start in k.loop(whole, length)) if most > 1 else ()


def vector_width(layout: Layout, most: int, limits: Limits) -> int:
    """How many elements along the last axis one access can move, up to the power of two `most`."""
    if layout.strides[-1] != 1:
        return 1
    alignment = gcd(
        layout.alignment, *(stride * layout.dtype.itemsize for n, stride in layout.axes[:-1] if n > 1)
    )
    if limits.is_cpu or alignment == ALIGNMENT:
        return most
    return max(1, min(most, alignment // layout.dtype.itemsize))
