"""From the sums in a warp's registers to C, for all the tensor engines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import gcd
from typing import TypeAlias

import numpy as np

from ....codegen import Complex, Index, Kernel, Memory, Number, Size, both, nonzero
from ....codegen.ptx import WARP, Flag, asm
from ....codegen.teams import Team
from ....codegen.values import Real
from ....core.dtypes import DType
from ....core.integers import ceil_div, ceil_power_of_two
from ....core.layout import ALIGNMENT
from ..output import Output, Writer
from ..portable.config import GemmConfig
from ..portable.kernel import multiply_tile
from ..portable.operands import Factor
from ..tiling import Place
from .arithmetic import OCTET, is_suspect

BYTE: DType = np.dtype("u1")

Fragments: TypeAlias = list[list[list[Real]]]
"""A warp's sums, by octet along N and then along M. Thread 4 g + t has columns 2 t and 2 t + 1 of row g.

Complex operands bring an octet of real parts and then one of imaginary parts, and multiply as real ones do.
"""

_PATCH_ROW, _CACHE_LINE = 256, 128
"""Bytes."""
_MOST_AWAITED = 128
"""Bytes of C's old values that a thread asks for before it stores any."""


@dataclass(frozen=True)
class Retry:
    """The portable kernel, for a tile that the planes cannot be trusted with."""

    a: Factor
    b: Factor
    config: GemmConfig


@cache
def retry_config(m: int, n: int, warps_m: int, warps_n: int, dtype: DType) -> GemmConfig:
    """For an m x n tile whose warps each have whole octets."""
    widest = ALIGNMENT // dtype.itemsize
    loaders = OCTET * warps_m, OCTET * warps_n
    widths = gcd(widest, m // loaders[0]), gcd(widest, n // loaders[1])
    depth = 4 * max(2, warps_m, warps_n)
    return GemmConfig(m, n, depth, 2, loaders[0], 4 * warps_n, *loaders, *widths, STRM=1, STRN=1, SA=1, SB=1)


@cache
def room_bytes(warps: int, dtype: DType, retry: GemmConfig | None) -> int:
    """The shared memory with which so many warps finish their tile."""
    return max(
        warps * _patch_bytes(dtype), retry.shared_bytes((dtype.itemsize,) * 2, ALIGNMENT) if retry else 0
    )


def _pitch(dtype: DType) -> int:
    return _PATCH_ROW // dtype.itemsize + OCTET


def _patch_bytes(dtype: DType) -> int:
    return OCTET * _pitch(dtype) * dtype.itemsize


@dataclass(frozen=True)
class Finish:
    c: Output
    rows: Size
    columns: Size
    turned: bool
    """Whether C is contiguous along N after all."""
    retry: Retry | None
    crossed: bool
    """Whether each complex sum comes as the four sums of its factors' real and imaginary parts."""
    reads_ahead: bool
    """Whether it has the registers to ask early for C's old values, and too few warps to hide the wait."""

    def prefetch(self, k: Kernel, corner: tuple[Index, Index], spans: tuple[int, int], place: Place) -> None:
        """Before a warp sums its part of a tile, start to bring C's old values there into the cache."""
        c = self.c.of(place.batch)
        if (reads := nonzero(c.beta)) is False or not isinstance(c.view.strides[-1], int):
            return
        step = _CACHE_LINE // c.view.memory.dtype.itemsize
        along = ceil_div(spans[1], step)
        with k.when(reads):
            for line in k.loop(k.thread % WARP, spans[0] * along, WARP, name="line"):
                row, column = corner[0] + line // along, corner[1] + line % along * step
                with k.when(both(row < self.rows, column < self.columns, c.keeps(row, column))):
                    asm("prefetch.global.L2 [$at];", at=c.view.at([*place.matrix, row, column]))

    def run(
        self,
        team: Team,
        room: Memory,
        sums: Fragments,
        corner: tuple[Index, Index],
        place: Place,
        doubt: Flag,
    ) -> None:
        """Store a team's tile, in which this warp's part starts at `corner`. `room` is the team's to use."""
        if not self.retry:
            self._store(team, room, sums, corner, place)
            return
        for total in (total for row in sums for pair in row for total in pair):
            doubt.note(is_suspect(total))
        for retrying in team.either(team.any(doubt)):
            if retrying:
                a, b, config = self.retry.a, self.retry.b, self.retry.config
                c = replace(self.c, view=replace(self.c.view, width=gcd(self.c.view.width, config.VWM)))
                multiply_tile(team, a, b, c, place, config)
            else:
                self._store(team, room, sums, corner, place)

    def _store(
        self, k: Kernel, room: Memory, sums: Fragments, corner: tuple[Index, Index], place: Place
    ) -> None:
        """Through a patch of shared memory for each warp, so that C is read and written along its rows."""
        dtype, size = self.c.precision, _patch_bytes(self.c.precision)
        warp = Team(k, WARP, room.at(k.thread // WARP * size), size)
        most, pitch = _PATCH_ROW // dtype.itemsize, _pitch(dtype)
        patch = warp.shared(dtype, OCTET * pitch, "patch")
        own = patch.at(warp.thread // 4 * pitch + warp.thread % 4 * 2)
        c, top, left = self.c.of(place.batch), k.let(corner[0], "top"), k.let(corner[1], "left")
        rows: Sequence[Sequence[Sequence[Number]]] = _as_complex(sums) if self.crossed else sums
        pieces = [
            (row[x // OCTET : (x + most) // OCTET], [*place.matrix, top + y * OCTET, left + x])
            for y, row in enumerate(rows)
            for x in range(0, len(row) * OCTET, most)
        ]
        each = OCTET * most * c.view.memory.dtype.itemsize // WARP
        together = max(1, _MOST_AWAITED // each * (self.reads_ahead and nonzero(c.beta) is not False))
        for first in range(0, len(pieces), together):
            drains = [
                (pairs, self._drain(warp, c, patch, len(pairs) * OCTET, start))
                for pairs, start in pieces[first : first + together]
            ]
            for pairs, drain in drains:
                for i, pair in enumerate(pairs):
                    own.store(i * OCTET, pair)
                warp.barrier()
                drain()
                warp.barrier()

    def _drain(
        self, warp: Team, c: Writer, patch: Memory, length: int, corner: list[Index]
    ) -> Callable[[], None]:
        """Ask for C's old values, if they count. What it returns moves the filled patch to C."""
        (*matrix, top, left), width, strides = corner, c.view.width, c.view.strides[-2:]
        pitch = _pitch(c.precision)
        along = WARP // OCTET if self.turned else min(WARP, ceil_power_of_two(length // width))
        row, column = (
            (warp.thread % OCTET, warp.thread // OCTET)
            if self.turned
            else (warp.thread // along, warp.thread % along * width)
        )
        rows, columns = (
            warp.let(self.rows - top - row, "rows"),
            warp.let(self.columns - left - column, "columns"),
        )
        first, sums = c.view.at([*matrix, top + row, left + column]), patch.at(row * pitch + column)
        spots = [
            (
                y * pitch + x,
                y * strides[0] + x * strides[1],
                both(
                    row + y < OCTET,
                    column + x < length,
                    rows > y,
                    columns > x,
                    c.keeps(top + row + y, left + column + x),
                ),
            )
            for y in range(0, OCTET, WARP // along)
            for x in range(0, length, along * width)
        ]
        olds = [c.old(warp, first, offset, width, exists) for _, offset, exists in spots]

        def drain() -> None:
            for (spot, offset, exists), old in zip(spots, olds, strict=True):
                with warp.when(exists):
                    c.put(warp, first, offset, sums.load(spot, width), old)

        return drain


def _as_complex(sums: Fragments) -> list[list[list[Number]]]:
    return [
        [
            [Complex(rr - ii, ri + ir) for rr, ri, ir, ii in zip(*pairs, strict=True)]
            for pairs in zip(real[::2], real[1::2], imag[::2], imag[1::2], strict=True)
        ]
        for real, imag in zip(sums[::2], sums[1::2], strict=True)
    ]
