"""How the portable kernel reads A and B, whatever their strides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import gcd
from typing import Literal, TypeAlias

from ....codegen import Index, Kernel, Memory, Number, Size, least
from ....core.dtypes import DType
from ...views import View
from .config import Share, Side

Reader: TypeAlias = Callable[[Index], list[Number]]
"""Reads a work-item's elements at one k."""


@dataclass(frozen=True)
class Factor:
    """A or B. With i along M or N, its axes are (..., k, i), (..., i, k) or (..., tile, k, i) by its form."""

    view: View
    form: Literal["across", "deep", "packed"]
    extent: Size
    side: Side
    dtype: DType
    """In which it is computed with."""
    staging: DType
    pitch: int
    """The type and row length of its tile in shared memory."""


class Panel:
    """The part of a factor that one group reads: a tile wide, and all of K deep."""

    def __init__(self, k: Kernel, factor: Factor, batch: Sequence[Index], tile: Index) -> None:
        self.k, self.factor, self._batch, self._tile = k, factor, batch, tile
        self.depth_stride = factor.view.strides[-1 if factor.form == "deep" else -2]

    def at(self, index: Index) -> Memory:
        """Point to k = 0. An index past the edge is pulled back: it only feeds sums that are not stored."""
        factor = self.factor
        if factor.form == "packed":
            return factor.view.at([*self._batch, self._tile, 0, index])
        last = factor.extent - (factor.view.width if factor.form == "across" else 1)
        index = self.k.let(least(self._tile * factor.side.tile + index, last), "edge")
        return factor.view.at([*self._batch, *([0, index] if factor.form == "across" else [index, 0])])

    def reader(self, share: Share) -> Reader:
        """Straight from memory."""
        width = 1 if self.factor.form == "deep" else self.factor.view.width
        pointers = [self.at(share.first + offset) for offset in share.offsets(width)]
        return lambda depth: [n for p in pointers for n in p.load(depth * self.depth_stride, width)]


@dataclass(frozen=True)
class _Run:
    """Elements that a work-item moves into shared memory with one load."""

    source: Memory
    row: Index
    offset: Index
    """In the tile, from the work-item's first."""


class Staging:
    """A panel's way through shared memory, `depth` rows at a step."""

    def __init__(self, panel: Panel, depth: int, buffers: int) -> None:
        k, factor, side, width = panel.k, panel.factor, panel.factor.side, panel.factor.view.width
        self._k, self._factor, self._stride, self._size = k, factor, panel.depth_stride, depth * factor.pitch
        self._shared = k.shared(factor.staging, buffers * self._size, "staged")
        if factor.form == "deep":
            # Neighbours read along k. Their runs become columns of the tile.
            along = gcd(depth // width, k.threads)
            row, column = k.thread % along * width, k.thread // along
            rows = range(0, depth, along * width)
            columns = list[Index](range(0, side.tile, k.threads // along))
        else:
            share = side.share(k.thread % side.loaders, side.loaders)
            count = depth * side.loaders // k.threads
            row, column = k.thread // side.loaders * count, share.first
            rows, columns = range(count), share.offsets(width)
        row, column = k.let(row, "row"), k.let(column, "column")
        self._first = self._shared.at(row * factor.pitch + column)
        starts = [(panel.at(column + x).at(row * self._stride), x) for x in columns]
        self._runs = [
            _Run(start.at(y * self._stride), row + y, y * factor.pitch + x)
            for y in rows
            for start, x in starts
        ]

    def fetch(self, start: Index, end: Index | None = None) -> list[Number]:
        """Start to read the rows from `start` into registers. Those from `end` on are zeros."""
        return [
            part
            for run in self._runs
            for part in self._k.only_if(
                True if end is None else start + run.row < end,
                partial(run.source.fetch, start * self._stride, self._factor.view.width),
            )
        ]

    def put(self, fetched: Sequence[Number], buffer: Index) -> None:
        factor, width = self._factor, self._factor.view.width
        numbers, first = factor.view.memory.decode(fetched), self._first.at(buffer * self._size)
        if factor.form == "deep":
            for i, number in enumerate(numbers):
                first[self._runs[i // width].offset + i % width * factor.pitch] = number
        else:
            for i in range(0, len(numbers), factor.side.width):
                first.store(self._runs[i // width].offset, numbers[i : i + factor.side.width])

    def reader(self, share: Share, buffer: Index) -> Reader:
        first = self._shared.at(share.first).at(buffer * self._size)

        def read(row: Index) -> list[Number]:
            line = first.at(row * self._factor.pitch)
            return [
                number for offset in share.offsets(share.width) for number in line.load(offset, share.width)
            ]

        return read
