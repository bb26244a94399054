"""From the sums in a warp's registers to C, for all the tensor engines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import gcd
from typing import NamedTuple, TypeAlias

from ....codegen import Complex, Index, Kernel, Memory, Number, Size, Truth, both, nonzero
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

Fragments: TypeAlias = list[list[list[Real]]]
"""A warp's sums, by octet along N and then along M. Thread 4 g + t has columns 2 t and 2 t + 1 of row g.

Complex operands bring an octet of real parts and then one of imaginary parts, and multiply as real ones do.
"""

Olds: TypeAlias = list[list[Number]]
"""C's old values under each of a thread's vectors, as they are stored."""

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

    def prefetch(
        self, k: Kernel, corner: tuple[Index, Index], spans: tuple[int, int], place: Place, spare: int = 0
    ) -> list[Olds]:
        """Before a warp sums its part of a tile, ask for C's old values there.

        It returns them for `run` if they fit each thread's spare registers. Else they only go to the cache.
        """
        c, size = self.c.of(place.batch), self.c.view.memory.dtype.itemsize
        if (reads := nonzero(c.beta)) is False or not isinstance(c.view.strides[-1], int):
            return []
        if spans[0] * spans[1] // (WARP * c.view.width) * ceil_div(c.view.width * size, 4) <= spare:
            return [self._route(k, c, *piece).olds(k, c) for piece in self._pieces(k, corner, spans, place)]
        step = _CACHE_LINE // size
        along = ceil_div(spans[1], step)
        with k.when(reads):
            for line in k.loop(k.thread % WARP, spans[0] * along, WARP, name="line"):
                row, column = corner[0] + line // along, corner[1] + line % along * step
                with k.when(both(row < self.rows, column < self.columns, c.keeps(row, column))):
                    asm("prefetch.global.L2 [$at];", at=c.view.at([*place.matrix, row, column]))
        return []

    def run(
        self,
        team: Team,
        room: Memory,
        sums: Fragments,
        corner: tuple[Index, Index],
        place: Place,
        doubt: Flag,
        olds: Sequence[Olds] = (),
    ) -> None:
        """Store a team's tile, in which this warp's part starts at `corner`. `room` is the team's to use."""
        if not self.retry:
            self._store(team, room, sums, corner, place, olds)
            return
        for total in (total for row in sums for pair in row for total in pair):
            doubt.note(is_suspect(total))
        for retrying in team.either(team.any(doubt)):
            if retrying:
                a, b, config = self.retry.a, self.retry.b, self.retry.config
                c = replace(self.c, view=replace(self.c.view, width=gcd(self.c.view.width, config.VWM)))
                multiply_tile(team, a, b, c, place, config)
            else:
                self._store(team, room, sums, corner, place, olds)

    def _store(
        self,
        k: Kernel,
        room: Memory,
        sums: Fragments,
        corner: tuple[Index, Index],
        place: Place,
        olds: Sequence[Olds],
    ) -> None:
        """Through a patch of shared memory for each warp, so that C is read and written along its rows."""
        dtype, size = self.c.precision, _patch_bytes(self.c.precision)
        warp = Team(k, WARP, room.at(k.thread // WARP * size), size)
        most, pitch = _PATCH_ROW // dtype.itemsize, _pitch(dtype)
        patch = warp.shared(dtype, OCTET * pitch, "patch")
        own, c = patch.at(warp.thread // 4 * pitch + warp.thread % 4 * 2), self.c.of(place.batch)
        rows: Sequence[Sequence[Sequence[Number]]] = _as_complex(sums) if self.crossed else sums
        pieces = self._pieces(k, corner, (len(rows) * OCTET, len(rows[0]) * OCTET), place)
        pairs = [row[x : x + most // OCTET] for row in rows for x in range(0, len(row), most // OCTET)]
        each = OCTET * most * c.view.memory.dtype.itemsize // WARP
        awaits = self.reads_ahead and not olds and nonzero(c.beta) is not False
        together = max(1, _MOST_AWAITED // each * awaits)
        for first in range(0, len(pieces), together):
            routes = [self._route(k, c, *piece) for piece in pieces[first : first + together]]
            asked = olds[first : first + together] or [route.olds(k, c) for route in routes]
            for route, old, filling in zip(routes, asked, pairs[first:], strict=False):
                for i, pair in enumerate(filling):
                    own.store(i * OCTET, pair)
                warp.barrier()
                route.drain(k, c, patch, old)
                warp.barrier()

    def _pieces(
        self, k: Kernel, corner: tuple[Index, Index], spans: tuple[int, int], place: Place
    ) -> list[tuple[int, list[Index]]]:
        """Those of a warp's part that fill its patch in turn: each one's length, and its place in C."""
        most = _PATCH_ROW // self.c.precision.itemsize
        top, left = k.let(corner[0], "top"), k.let(corner[1], "left")
        return [
            (min(most, spans[1] - x), [*place.matrix, top + y, left + x])
            for y in range(0, spans[0], OCTET)
            for x in range(0, spans[1], most)
        ]

    def _route(self, k: Kernel, c: Writer, length: int, corner: list[Index]) -> "_Route":
        (*matrix, top, left), width, strides = corner, c.view.width, c.view.strides[-2:]
        pitch, lane = _pitch(c.precision), k.thread % WARP
        along = WARP // OCTET if self.turned else min(WARP, ceil_power_of_two(length // width))
        row, column = (lane % OCTET, lane // OCTET) if self.turned else (lane // along, lane % along * width)
        rows, columns = k.let(self.rows - top - row, "rows"), k.let(self.columns - left - column, "columns")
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
        return _Route(row * pitch + column, c.view.at([*matrix, top + row, left + column]), spots)


class _Route(NamedTuple):
    """A thread's vectors of one piece: where the first lies in the patch and in C, and then each one."""

    start: Index
    first: Memory
    spots: list[tuple[int, Index, Truth]]
    """Its distances from those two, and whether it exists."""

    def olds(self, k: Kernel, c: Writer) -> Olds:
        return [c.old(k, self.first, offset, c.view.width, exists) for _, offset, exists in self.spots]

    def drain(self, k: Kernel, c: Writer, patch: Memory, olds: Olds) -> None:
        sums = patch.at(self.start)
        for (spot, offset, exists), old in zip(self.spots, olds, strict=True):
            with k.when(exists):
                c.put(k, self.first, offset, sums.load(spot, c.view.width), old)


def _as_complex(sums: Fragments) -> list[list[list[Number]]]:
    return [
        [
            [Complex(rr - ii, ri + ir) for rr, ri, ir, ii in zip(*pairs, strict=True)]
            for pairs in zip(real[::2], real[1::2], imag[::2], imag[1::2], strict=True)
        ]
        for real, imag in zip(sums[::2], sums[1::2], strict=True)
    ]
