"""Where an array's elements lie, with no claim on the memory itself."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import Any, Self

import numpy as np

from .dtypes import DType, HostArray, is_complex, real_part

ALIGNMENT = 16
"""Bytes in a GPU's widest access. No kernel cares about a coarser alignment."""

SCRATCH = -1
"""The slot of a call's scratch memory. Its arrays take the slots 0, 1, ..., the output last."""

_GHOST_ADDRESS = 1 << 60


@dataclass(frozen=True, slots=True)
class Layout:
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    slot: int = 0
    """Which of a call's addresses the offset counts from."""
    offset: int = 0
    """Bytes from that address to the first element."""
    phase: int = 0
    """That address modulo ALIGNMENT."""
    conj: bool = False
    """The values are the conjugates of what is stored."""
    neg: bool = False
    """The values are the negatives of what is stored."""

    @classmethod
    def contiguous(cls, dtype: DType, shape: Sequence[int], slot: int = 0, offset: int = 0) -> Self:
        strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(dtype, tuple(shape), strides, slot, offset)

    @classmethod
    def from_bytes(cls, dtype: DType, shape: Sequence[int], strides: Sequence[int] | None) -> Self:
        """From strides in bytes; None stands for C order."""
        if strides is None:
            return cls.contiguous(dtype, shape)
        if any(stride % dtype.itemsize for stride, size in zip(strides, shape, strict=True) if size > 1):
            raise ValueError(f"the strides {tuple(strides)} are not whole {dtype} elements; copy the array")
        return cls(dtype, tuple(shape), tuple(stride // dtype.itemsize for stride in strides))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.dtype.itemsize for stride in self.strides)

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The extent and stride of each axis."""
        return list(zip(self.shape, self.strides, strict=True))

    @property
    def geometry(self) -> tuple[DType, tuple[int, ...], tuple[int, ...]]:
        """Type, shape and those strides that matter."""
        return self.dtype, self.shape, tuple(step if n > 1 and self.size else 0 for n, step in self.axes)

    @property
    def span(self) -> range:
        """The bytes from the lowest element to the end of the highest, counted from the slot's address."""
        low = high = 0
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent == 0:
                return range(self.offset, self.offset)
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return range(self.offset + low * self.dtype.itemsize, self.offset + (high + 1) * self.dtype.itemsize)

    @property
    def alignment(self) -> int:
        """Of the first element, in bytes."""
        return gcd(ALIGNMENT, self.phase + self.offset)

    def require_aligned(self, name: str) -> None:
        needed = real_part(self.dtype).itemsize
        if self.alignment < needed:
            raise ValueError(f"{name} holds {self.dtype} at an address that is not a multiple of {needed}")

    def with_axes(self, axes: Iterable[tuple[int, int]]) -> Self:
        pairs = list(axes)
        return replace(self, shape=tuple(n for n, _ in pairs), strides=tuple(step for _, step in pairs))

    def cropped(self, shape: Sequence[int]) -> Self:
        return replace(self, shape=tuple(map(min, self.shape, shape)))

    def stretch(self, axis: int, start: int, stop: int) -> Self:
        """range(start, stop) along an axis."""
        axes = self.axes
        axes[axis] = stop - start, self.strides[axis]
        return replace(self.with_axes(axes), offset=self.offset + start * self.byte_strides[axis])

    def arranged(self, start: "Layout", shape: Sequence[int]) -> "Layout":
        """A packed array of this shape where `start` starts, with its axes in the order of this one's."""
        order = sorted(
            range(self.ndim), key=lambda axis: abs(self.strides[axis]) or float("inf"), reverse=True
        )
        packed = Layout.contiguous(start.dtype, [shape[axis] for axis in order], start.slot, start.offset)
        return packed.permute(order.index(axis) for axis in range(self.ndim))

    def permute(self, order: Iterable[int]) -> Self:
        axes = self.axes
        return self.with_axes(axes[axis] for axis in order)

    def move_last(self, axis: int) -> Self:
        axes = self.axes
        axes.append(axes.pop(axis))
        return self.with_axes(axes)

    def insert_axis(self, position: int) -> Self:
        return self.with_axes([*self.axes[:position], (1, 0), *self.axes[position:]])

    def flip(self, axis: int) -> Self:
        axes = self.axes
        extent, stride = axes[axis]
        axes[axis] = extent, -stride
        return replace(self.with_axes(axes), offset=self.offset + (extent - 1) * stride * self.dtype.itemsize)

    def conjugated(self, conjugate: bool = True) -> Self:
        return replace(self, conj=self.conj != (conjugate and is_complex(self.dtype)))

    def parts(self) -> tuple[Self, Self]:
        """The real and the imaginary ones, of complex elements."""
        strides = tuple(2 * each for each in self.strides)
        real = replace(self, dtype=real_part(self.dtype), strides=strides, conj=False)
        return real, replace(real, offset=real.offset + real.dtype.itemsize, neg=self.neg != self.conj)

    def unstacked(self) -> list[Self]:
        """One layout for each index of the last axis."""
        first, step = self.with_axes(self.axes[:-1]), self.byte_strides[-1]
        return [replace(first, offset=self.offset + index * step) for index in range(self.shape[-1])]

    def broadcast(self, shape: Sequence[int]) -> Self:
        """To a shape that NumPy's rules allow."""
        axes = [(1, 0)] * (len(shape) - self.ndim) + self.axes
        return self.with_axes(
            (new, step * (old == new)) for new, (old, step) in zip(shape, axes, strict=True)
        )

    def distinct(self) -> Self:
        """Without the repeats that zero strides make."""
        return self.with_axes((extent if stride else min(extent, 1), stride) for extent, stride in self.axes)

    def signed(self, stored: HostArray) -> HostArray:
        """The values that stored ones stand for, and the other way round."""
        values = stored.conj() if self.conj else stored
        return np.asarray(-values) if self.neg else values

    def view(self, memory: HostArray, origin: int = 0) -> HostArray:
        """These elements of a host buffer in which the slot's address is byte number `origin`."""
        start = origin + self.offset if self.size else 0
        return np.ndarray(self.shape, self.dtype, memory, start, self.byte_strides)

    def ghost(self, address: int = _GHOST_ADDRESS, owner: object = None) -> HostArray:
        """A NumPy array of this layout that must never be read: it lends NumPy's rules for views."""
        interface = {
            "version": 3,
            "typestr": f"V{self.dtype.itemsize}",
            "data": (address + self.offset, False),
            "shape": self.shape,
            "strides": self.byte_strides,
        }
        return np.asarray(_Described(interface, owner)).view(self.dtype, _Ghost)

    def like_ghost(self, ghost: HostArray) -> Self:
        """The layout of a view taken from `self.ghost()`."""
        found = self.from_bytes(ghost.dtype, ghost.shape, ghost.strides)
        offset = ghost.__array_interface__["data"][0] - _GHOST_ADDRESS if ghost.size else self.offset
        return replace(self, dtype=found.dtype, shape=found.shape, strides=found.strides, offset=offset)


def raw_bytes(address: int, count: int, owner: object = None) -> HostArray:
    """Host memory as a flat array, which keeps `owner` alive."""
    interface = {"version": 3, "typestr": "|u1", "data": (address, False), "shape": (count,)}
    return np.asarray(_Described(interface, owner)) if count else np.empty(0, np.uint8)


@dataclass
class _Described:
    __array_interface__: dict[str, Any]
    owner: object


class _Ghost(np.ndarray[Any, Any]):
    def __repr__(self) -> str:  # a debugger that printed the values would crash
        return f"<ghost of shape {self.shape}>"

    __str__ = __repr__


def coalesce_batch(layouts: Sequence[Layout | None], ndim: int) -> list[Any]:
    """Coalesce the first `ndim` axes of layouts whose items differ. Any but the last may be None."""
    heads = iter(coalesce([each.with_axes(each.axes[:ndim]) for each in layouts if each]))
    return [each and (head := next(heads)).with_axes(head.axes + each.axes[ndim:]) for each in layouts]


def coalesce(layouts: Sequence[Layout], keep: int = 0) -> list[Layout]:
    """Walk the same elements of equally shaped layouts with the fewest axes, in the last one's order.

    The last `keep` axes stay as they are, and may differ between the layouts.
    """
    guide = layouts[-1]
    free = [axis for axis in range(guide.ndim - keep) if guide.shape[axis] != 1]
    for axis in free:
        if guide.strides[axis] < 0:
            layouts = [layout.flip(axis) for layout in layouts]
    merged: list[tuple[int, list[int]]] = []
    for axis in sorted(free, key=lambda axis: -abs(guide.strides[axis])):
        extent, strides = guide.shape[axis], [layout.strides[axis] for layout in layouts]
        if merged and merged[-1][1] == [stride * extent for stride in strides]:
            extent *= merged.pop()[0]
        merged.append((extent, strides))
    return [
        layout.with_axes([(n, steps[which]) for n, steps in merged] + layout.axes[layout.ndim - keep :])
        for which, layout in enumerate(layouts)
    ]
