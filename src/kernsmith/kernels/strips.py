"""A CPU's way through a tile: one work-item takes a strip of lines at a time, along their whole length."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..codegen import Index, Kernel, Memory, Number, cast, conjugate, greatest, least, pack, parts, unpack
from ..codegen.values import from_parts
from ..core.dtypes import DType, arithmetic, is_complex, real_part
from .routine import Loaded
from .tiles import Place, Tiling
from .views import View, in_runs


class Run(NamedTuple):
    """Consecutive columns that exist in some lines of a strip."""

    rows: Sequence[int]
    """Those lines' places in the strip."""
    column: Index
    size: int


def vectors_at(
    k: Kernel, start: Memory, first: Index, count: int, stride: Index, width: int, precision: DType
) -> list[Number]:
    """So many elements, loaded up to `width` at a time, as the device computes with them."""
    width, lanes = min(width, count), k.limits.lanes(precision)
    plain = replace(start, conj=False)  # a whole vector changes its sign at once
    pieces = (Loaded(k, plain, (first + i) * stride, True, width) for i in range(0, count, width))
    numbers = [number for piece in pieces for number in piece.used(precision)]
    vectors = [pack(numbers[i : i + lanes]) for i in range(0, count, lanes)]
    return [*map(conjugate, vectors)] if start.conj else vectors


class Planes:
    """Numbers of `dtype` as vectors hold them, with the imaginary parts so far `apart` from the real."""

    def __init__(self, reals: Memory, apart: Index, dtype: DType) -> None:
        self.dtype = arithmetic(dtype)
        self._planes = [reals.at(part * apart) for part in range(1 + is_complex(dtype))]

    @staticmethod
    def shared(k: Kernel, dtype: DType, count: int, name: str) -> "Planes":
        return Planes(k.shared(real_part(dtype), count * (1 + is_complex(dtype)), name), count, dtype)

    def load(self, index: Index, lanes: int) -> Number:
        return from_parts([pack(plane.load(index, lanes)) for plane in self._planes])  # type: ignore[misc]

    def store(self, index: Index, lanes: int, vector: Number) -> None:
        for plane, part in zip(self._planes, parts(cast(vector, self.dtype)), strict=True):
            plane.store(index, unpack(part, lanes))


class Strips(Place):
    """Its loops end where the lines do, so nothing is guarded or masked."""

    def __init__(self, k: Kernel, tiling: Tiling, precision: DType) -> None:
        super().__init__(k, tiling)
        self._k, self._tiling, self._precision = k, tiling, precision
        self.right = k.let(least(self.left + tiling.config.width, tiling.matrix.length), "right")
        self.lanes = min(tiling.config.VW, k.limits.lanes(precision))

    def strips(self) -> Iterator[list[Index]]:
        """The numbers of each one's lines."""
        k, height = self._k, self._tiling.height.extent
        top = k.let(self.panel * height, "top")
        for first, count in in_runs(
            k, least(height, self._tiling.matrix.lines - top), self._tiling.config.ROWS
        ):
            yield [k.let(top + first + row, "line") for row in range(count)]

    def runs(self, lines: Sequence[Index]) -> Iterator[Run]:
        """Write a `for` body for the vectors that all the lines have, and for each one's other elements."""
        k, size, every = self._k, self._tiling.config.VW, range(len(lines))
        starts, stops = zip(*map(self._range, lines), strict=True)
        low = starts[-1]
        high = k.let(low + greatest(stops[0] - low, 0) // size * size, "high")
        yield from (Run(every, column, size) for column in k.loop(low, high, size, name="column"))
        if not self._tiling.matrix.limits:
            yield from (Run(every, column, 1) for column in k.loop(high, self.right, name="column"))
            return
        for row in every:
            for start, stop in [(starts[row], least(low, stops[row]))] * (row < every[-1]) + [
                (high, stops[row])
            ]:
                yield from (Run([row], column, 1) for column in k.loop(start, stop, name="column"))

    def line(self, number: Index) -> Memory:
        """Where its column 0 would be."""
        matrix = self._tiling.matrix
        return matrix.item(self.item).at(matrix.offset(number, 0))

    def load(self, view: View, start: Memory, run: Run) -> list[Number]:
        """A run of a line or a vector."""
        stride = view.strides[-1]
        return vectors_at(self._k, start, run.column, run.size, stride, view.width, self._precision)

    def store(self, view: View, start: Memory, run: Run, vectors: Sequence[Number]) -> None:
        numbers = [number for vector in vectors for number in unpack(vector, min(self.lanes, run.size))]
        width = min(view.width, run.size)
        for i in range(0, run.size, width):
            start.store((run.column + i) * view.strides[-1], numbers[i : i + width])

    def element(self, vector: View, index: Index) -> Number:
        return Loaded(self._k, vector.at([*self.item, index]), 0).used(self._precision)[0]

    def _range(self, line: Index) -> tuple[Index, Index]:
        if not (limits := self._tiling.matrix.limits):
            return self.left, self.right
        start, stop = greatest(line - limits[0], self.left), least(line + limits[1] + 1, self.right)
        return self._k.let(start, "start"), self._k.let(stop, "stop")
