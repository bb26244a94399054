"""An operand's way through shared memory into a warp's registers, for the mma.sync kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ....codegen import Index, Kernel, Memory, Number, Size, both, choose, least
from ....codegen.ptx import WARP, WORD, Made, asm, from_bits
from ....codegen.teams import retyped
from ....codegen.values import Real, parts
from ....core.dtypes import HALVES, DType, float32
from ....core.integers import ceil_power_of_two
from ....core.layout import ALIGNMENT
from ...views import View
from .arithmetic import OCTET


@dataclass(frozen=True)
class Operand:
    """Its axes are (..., line, k) if it is deep, and else (..., k, line)."""

    view: View
    deep: bool
    extent: Size
    tile: int
    overhangs: bool
    """Whether the last vector of a run is only partly there, which takes longer to guard."""


def stage_shape(dtype: DType, deep: bool, tile: int, depth: int) -> tuple[int, int]:
    """Its rows, and their pitch in elements, with which a warp's reads fall into different banks."""
    rows, run = (tile, depth) if deep else (depth, tile)
    unit = OCTET if dtype in HALVES else 4 if deep else 32 // dtype.itemsize
    return rows, (run // unit | 1) * unit


class Stages:
    """A ring of tiles, each `depth` along K, as they are stored."""

    def __init__(
        self, k: Kernel, operand: Operand, batch: Sequence[Index], tile: Index, depth: int, room: Memory
    ) -> None:
        view, deep = operand.view, operand.deep
        self._k, self._view, self._deep, self._dtype = k, view, deep, view.memory.dtype
        self._overhangs = operand.overhangs
        self._rows, self._pitch = stage_shape(self._dtype, deep, operand.tile, depth)
        self._run, self._size = depth if deep else operand.tile, self._rows * self._pitch
        self._shared = replace(
            retyped(room, self._dtype, "staged"), conj=view.memory.conj, neg=view.memory.neg
        )
        self._along = min(k.threads, ceil_power_of_two(self._run // view.width))
        self._row = row = k.let(k.thread // self._along, "row")
        self._column = column = k.let(k.thread % self._along * view.width, "column")
        first = k.let(tile * operand.tile, "first")
        self._lines = k.let(operand.extent - first, "lines")
        self._source = view.at([*batch, first + row, column] if deep else [*batch, row, first + column])

    def fill(self, stage: Index, start: Index, end: Index) -> Callable[[], None]:
        """Start to load a tile, with zeros past its edges. What it returns must be called later.

        Copies of 4 bytes or more are asynchronous. Lone halves wait in registers until that call.
        """
        k, width, size, strides = self._k, self._view.width, self._dtype.itemsize, self._view.strides[-2:]
        depth = k.let(end - start, "depth")
        rows, run = (self._lines, depth) if self._deep else (depth, self._lines)
        source = self._source.at(start * strides[self._deep])
        target = self._shared.at(stage * self._size + self._row * self._pitch + self._column)
        rows, run, waiting = k.let(rows - self._row, "rows"), k.let(run - self._column, "run"), []
        for x in range(0, self._run, self._along * width):
            nbytes = k.let(least(run - x, width) * size, "bytes") if self._overhangs else width * size
            for y in range(0, self._rows, k.threads // self._along):
                fits = both(self._row + y < self._rows, self._column + x < self._run)
                offset, spot = y * strides[0] + x * strides[1], y * self._pitch + x
                if width * size < 4:
                    half = k.only_if(both(fits, rows > y, run > x), partial(source.fetch, offset, 1))
                    waiting.append((fits, spot, half))
                    continue
                with k.when(fits):
                    asm(
                        f"cp.async.{'cg' if width * size == ALIGNMENT else 'ca'}.shared.global "
                        f"[$target], [$source], {width * size}, $bytes;",
                        target=target.at(spot),
                        source=source.at(offset),
                        bytes=choose(both(rows > y, run > x), nbytes, 0),
                    )

        def put() -> None:
            for fits, spot, half in waiting:
                with k.when(fits):
                    replace(target, dtype=np.dtype("u2")).store(spot, half)

        return put

    def read(self, stage: Index, line: Index, octets: int, ks: range, as_rows: bool) -> list[list[Real]]:
        """This thread's share of so many octets from `line` on: pairs of halves, or real numbers."""
        lane, tile = self._k.thread % WARP, self._shared.at(stage * self._size)
        if self._dtype in HALVES or (self._deep and self._dtype == float32):
            return self._read_matrices(tile, lane, line, octets, ks, as_rows)
        first = tile.at(self._offset(line + lane // 4, lane % 4))
        found: list[list[Real]] = []
        for octet in range(octets):
            numbers: list[Number] = [first[self._offset(octet * OCTET, depth)] for depth in ks[::4]]
            found += map(list, zip(*map(parts, numbers), strict=True))
        return found

    def _read_matrices(
        self, tile: Memory, lane: Index, line: Index, octets: int, ks: range, as_rows: bool
    ) -> list[list[Real]]:
        """With ldmatrix, in which eight threads point to the 16-byte rows of each of four matrices."""
        reach = ALIGNMENT // self._dtype.itemsize
        pieces, matrix, row = len(ks) // reach, lane // OCTET, lane % OCTET
        together = 4 // pieces
        # This order leaves the registers as the instruction wants them.
        octet, piece = (
            (matrix % together, matrix // together) if as_rows else (matrix // pieces, matrix % pieces)
        )
        first = tile.at(self._offset(line + octet * OCTET, piece * reach) + row * self._pitch)
        found: list[list[Real]] = []
        for start in range(0, octets, together):
            count = min(together, octets - start)
            words: Sequence[Real] = asm(
                f"ldmatrix.sync.aligned.m8n8.x{count * pieces}{'' if self._deep else '.trans'}.shared.b16 "
                "{$words}, [$row];",
                words=Made(WORD, count * pieces),
                row=first.at(self._offset(start * OCTET, ks.start)),
            )
            if self._dtype == float32:
                words = [parts(each)[0] for each in self._shared.decode(list(map(from_bits, words)))]
            found += [
                list(words[i::count] if as_rows else words[i * pieces :][:pieces]) for i in range(count)
            ]
        return found

    def _offset(self, line: Index, depth: Index) -> Index:
        return line * self._pitch + depth if self._deep else depth * self._pitch + line
