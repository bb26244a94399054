"""A work-item's register tile of C, from the first product to the last store."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ....codegen import Index, Kernel, Number, both, cast, fma, nonzero, pack, unpack
from ....core.dtypes import HALVES, promote
from ..output import Writer
from .config import Share
from .operands import Factor

_MOST_AWAITED = 64
"""Bytes of C's old values that a work-item asks for before it stores any."""


class Sums:
    """On a CPU each sum is a vector along M."""

    def __init__(self, k: Kernel, a: Factor, b: Factor, rows: Share, columns: Share) -> None:
        self._k, self._a, self._b, self.shares = k, a, b, (rows, columns)
        self._dtype = promote(a.dtype, b.dtype)
        self._lanes = lanes = min(rows.width, k.limits.lanes(self._dtype))
        self._columns = [
            [k.variable(self._dtype, "sum", lanes) for _ in range(0, rows.size, lanes)]
            for _ in range(columns.size)
        ]

    def add_outer_product(self, a: Sequence[Number], b: Sequence[Number]) -> None:
        a = [cast(number, self._a.dtype) for number in a]
        vectors = [pack(a[i : i + self._lanes]) for i in range(0, len(a), self._lanes)]
        for column, number in zip(self._columns, b, strict=True):
            factor = cast(number, self._b.dtype)
            self._k.assign(column, [fma(v, factor, total) for v, total in zip(vectors, column, strict=True)])

    def write(self, c: Writer, batch: Sequence[Index], tile_m: Index, tile_n: Index) -> None:
        k, (rows, columns) = self._k, self.shares
        m = k.let(tile_m * self._a.side.tile + rows.first, "m")
        n = k.let(tile_n * self._b.side.tile + columns.first, "n")
        if not k.limits.is_cpu:
            for reads in k.either(nonzero(c.beta)):
                if reads:
                    self._update_vectors(c, batch, m, n)
                else:
                    self._write_vectors(replace(c, beta=0.0), batch, m, n, guarded=True)
            return
        # A CPU's tile has hundreds of sums, too many to compile a guard or a conversion for each.
        inside = both(
            m + rows.offset(rows.size - 1) < self._a.extent,
            n + columns.offset(columns.size - 1) < self._b.extent,
            c.keeps(n, m + rows.offset(rows.size - 1)),
            c.keeps(n + columns.offset(columns.size - 1), m),
        )
        for whole in k.either(c.view.width == rows.width and c.view.memory.dtype not in HALVES and inside):
            if whole:
                self._write_vectors(c, batch, m, n, guarded=False)
            else:
                self._write_in_a_loop(c, batch, m, n)

    def _numbers(self, column: int) -> list[Number]:
        return [number for total in self._columns[column] for number in unpack(total, self._lanes)]

    def _write_vectors(self, c: Writer, batch: Sequence[Index], m: Index, n: Index, guarded: bool) -> None:
        """Where guards are needed, the vectors' width divides M."""
        k, (rows, columns), width = self._k, self.shares, c.view.width
        for column, down in enumerate(columns.offsets(1)):
            with k.when(not guarded or n + down < self._b.extent):
                line, numbers = c.view.at([*batch, n + down, m]), self._numbers(column)
                for i, along in enumerate(rows.offsets(width)):
                    exists = not guarded or both(m + along < self._a.extent, c.keeps(n + down, m + along))
                    with k.when(exists):
                        c.write(k, line, along * c.view.strides[-1], numbers[i * width : (i + 1) * width])

    def _update_vectors(self, c: Writer, batch: Sequence[Index], m: Index, n: Index) -> None:
        """The same on a GPU where C is read, so that the loads of several lines wait for memory together."""
        k, (rows, columns), width = self._k, self.shares, c.view.width
        lines = list(enumerate(columns.offsets(1)))
        together = max(1, _MOST_AWAITED // (rows.size * self._dtype.itemsize))
        for first in range(0, len(lines), together):
            spots: list[Any] = []
            for column, down in lines[first : first + together]:
                line, numbers = c.view.at([*batch, n + down, m]), self._numbers(column)
                for i, along in enumerate(rows.offsets(width)):
                    exists = both(
                        n + down < self._b.extent, m + along < self._a.extent, c.keeps(n + down, m + along)
                    )
                    offset = along * c.view.strides[-1]
                    old = c.old(k, line, offset, width, exists)
                    spots.append((exists, line, offset, numbers[i * width : (i + 1) * width], old))
            for exists, *spot in spots:
                with k.when(exists):
                    c.put(k, *spot)

    def _write_in_a_loop(self, c: Writer, batch: Sequence[Index], m: Index, n: Index) -> None:
        k, (rows, columns) = self._k, self.shares
        spilled = k.private(self._dtype, rows.size * columns.size, "spilled")
        for column in range(columns.size):
            numbers = self._numbers(column)
            for i in range(0, rows.size, rows.width):
                spilled.store(column * rows.size + i, numbers[i : i + rows.width])
        for y in k.loop(0, columns.size, name="y"):
            for x in k.loop(0, rows.size, name="x"):
                at_n, at_m = n + columns.offset(y), m + rows.offset(x)
                with k.when(both(at_n < self._b.extent, at_m < self._a.extent, c.keeps(at_n, at_m))):
                    c.write(k, c.view.at([*batch, at_n, at_m]), 0, [spilled[y * rows.size + x]])
