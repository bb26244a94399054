"""How the copy engine lays an operand's tiles out in shared memory, and how the kernels find them there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import Literal

import numpy as np

from ....codegen import Index, Int, Kernel, Memory, Size, Value
from ....codegen.ptx import WARP
from ....codegen.teams import retyped
from ....codegen.tensor_map import TensorMap
from ....codegen.values import Real, define
from ....core.dtypes import float32
from ....core.integers import ceil_div
from ....core.layout import ALIGNMENT, Layout
from ...views import View
from ..product import row_alignment
from .arithmetic import OCTET
from .ring import Ring

_DESCRIPTOR = _WIDEST = np.dtype("u8")
_LONGEST_ROW = 128
"""Bytes."""


@dataclass(frozen=True)
class Strips:
    """A tile as strips of short, swizzled rows: one strip for each plane, or for each stretch of a long row.

    By its form, the array's axes are (matrix, line, k), (matrix, k, line) or (matrix, step, plane; line, k).
    """

    form: Literal["deep", "across", "planes"]
    lines: int
    depth: int
    itemsize: int
    planes: int
    sharers: int
    """Groups that each load a share of every strip for all."""

    @property
    def across(self) -> bool:
        return self.form == "across"

    @property
    def run(self) -> int:
        most = _LONGEST_ROW // self.itemsize
        return most if self.across else min(most, self.depth)

    @property
    def row_bytes(self) -> int:
        return self.run * self.itemsize

    @property
    def rows(self) -> int:
        return self.depth if self.across else self.lines

    @property
    def strip_bytes(self) -> int:
        return self.rows * self.row_bytes

    @property
    def count(self) -> int:
        return self.planes * ceil_div(self.lines if self.across else self.depth, self.run)

    @property
    def nbytes(self) -> int:
        return self.count * self.strip_bytes

    @property
    def box(self) -> tuple[int, ...]:
        return 1, self.rows // self.sharers, self.run * self.words

    @property
    def words(self) -> int:
        """The copy engine's elements in one of the operand's. It has none wider than 8 bytes."""
        return ceil_div(self.itemsize, _WIDEST.itemsize)

    def offset(self, line: Index, depth: Index, plane: int = 0) -> Index:
        """In bytes, before the swizzle."""
        row, column = (depth, line) if self.across else (line, depth)
        strip = plane + column // self.run
        return strip * self.strip_bytes + row * self.row_bytes + column % self.run * self.itemsize


@dataclass(frozen=True)
class Feed:
    map: TensorMap
    strips: Strips
    batch: tuple[Size, ...]
    """Strides, along the map's first axis."""
    ranges: View | None
    """Of lines that were scaled."""

    @staticmethod
    def of(
        name: str,
        rows: Layout,
        strips: Strips,
        batch_axes: int,
        rounds: bool = False,
        ranges: View | None = None,
    ) -> "Feed":
        layout, strides = as_three_axes(rows)
        if (words := strips.words) > 1:
            outer = [(count, stride * words) for count, stride in layout.axes[:-1]]
            layout = replace(layout, dtype=_WIDEST).with_axes([*outer, (layout.shape[-1] * words, 1)])
        steps = tuple(Size(f"{name}_step{axis}", stride) for axis, stride in enumerate(strides[:batch_axes]))
        return Feed(TensorMap(f"{name}_map", strips.box, rounds, layout=layout), strips, steps, ranges)

    def load(
        self, k: Kernel, ring: Ring, target: Index, batch: Sequence[Index], tile: Index, start: Index
    ) -> None:
        strips = self.strips
        matrix: Index = sum(index * stride for index, stride in zip(batch, self.batch, strict=True))
        line, share = tile * strips.lines, k.rank * strips.box[1] if strips.sharers > 1 else 0
        for i in range(strips.count):
            if strips.form == "planes":
                corner = [matrix + start // strips.depth * strips.planes + i, line + share, 0]
            else:
                row, column = (start, line) if strips.across else (line, start)
                corner = [matrix, row + share, (column + i * strips.run) * strips.words]
            spot = target + share * strips.row_bytes + i * strips.strip_bytes
            ring.load(spot, self.map, corner, to_all=strips.sharers > 1)

    def descriptor(self, start: Index) -> Value:
        """Of the lines from an address on."""
        strips = self.strips
        leading, swizzle = strips.strip_bytes if strips.across else 16, {128: 1, 64: 2}[strips.row_bytes]
        fields = leading // 16 << 16 | OCTET * strips.row_bytes // 16 << 32 | swizzle << 62
        return define(f"{fields}ull + {start % (1 << 18) // 16}", _DESCRIPTOR, stem="descriptor")

    def moved(self, descriptor: Value, plane: int, depth: int) -> Value:
        return Value(f"{descriptor} + {self.strips.offset(0, depth, plane) // 16}", _DESCRIPTOR)

    def read(self, k: Kernel, tile: Memory, first: Index, depth: int) -> list[Real]:
        """This thread's share of 16 lines of float32, 16 deep, in the order of wgmma's registers."""
        lane, values = k.thread % WARP, list[Real]()
        for y, x in ((0, 0), (OCTET, 0), (0, OCTET), (OCTET, OCTET)):
            for i in range(1 + self.strips.across):
                offset = self.strips.offset(first + lane // 4 + y, lane % 4 * 2 + (depth + x + i))
                values += retyped(tile.at(swizzled(offset)), float32, "value").fetch(
                    0, 2 - self.strips.across
                )
        return values


def swizzled(offset: Index) -> Int:
    """Where a byte of a tile with rows of the greatest length really lies."""
    return Int(f"({offset} ^ {offset // _LONGEST_ROW % OCTET * 16})", 1 << 18)


def as_three_axes(rows: Layout) -> tuple[Layout, list[int]]:
    """With one axis for all before the last two, and how far along it a step on each of those goes."""
    aligned = ALIGNMENT // rows.dtype.itemsize
    *outer, (count, pitch), (run, _) = [(count, stride * (count > 1)) for count, stride in rows.axes]
    unit = gcd(*(stride for _, stride in outer)) or aligned
    extent = 1 + sum((each - 1) * stride for each, stride in outer) // unit
    layout = rows.with_axes([(extent, unit), (count, pitch or aligned), (run, 1)])
    return layout, [stride // unit for _, stride in outer]


def is_mappable(rows: Layout) -> bool:
    return (
        not rows.neg
        and row_alignment(rows) == ALIGNMENT
        and all(stride >= 0 for count, stride in rows.axes if count > 1)
        and (rows.shape[-2] == 1 or rows.strides[-2] > 0)
        and as_three_axes(rows)[0].shape[0] < 1 << 30
    )
