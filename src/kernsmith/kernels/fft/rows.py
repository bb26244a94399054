"""How a kernel reads and writes its transforms, with one in each lane on a CPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ...codegen import Complex, Index, Kernel, Memory, Number, Truth, both, fma, least, pack, unpack
from ...codegen.values import parts
from ...core.dtypes import DType, at_precision
from ..views import Grid, View
from .config import MOST_UNROLLED, FftConfig
from .ports import Port, Run
from .viewed import Viewed, base_of, diverted


class Points(NamedTuple):
    """Some points of a transform, evenly spaced along one of its dimensions."""

    row: Index
    """Among the group's."""
    start: tuple[Index, ...]
    dimension: int
    step: int
    size: int


@dataclass(frozen=True)
class Rows:
    """The ports have the batch's axes, and then the transform's."""

    source: Port
    sink: Port
    response: Port | None
    batch: Grid
    dtype: DType
    scale: float
    config: FftConfig
    ahead: int
    """How many rows on are those to prefetch. 0 for none."""
    packed: View | None
    """The source's array as rows, if they follow each other without gaps."""
    gathered: int
    """The elements in a row of the sink's array, if they go through a tile, and else 0."""
    tile: Memory | None = None

    @contextmanager
    def gathering(self, k: Kernel) -> Iterator["Rows"]:
        """These rows for the block, after which the tile is written out.

        Symmetry has a warp write short runs, and memory reads each sector that is written only in part.
        """
        if not (size := self.gathered):
            yield self
            return
        view, count = base_of(self.sink).planes[0], self.config.ROWS * size
        tile = k.shared(at_precision(view.memory.dtype, self.dtype), count, "tile")
        yield replace(self, tile=tile)
        k.barrier("global")
        first = k.let(self._first(k, 0), "first")
        is_packed = all(type(each) is int for each in view.strides) and view.strides == (size, 1)
        start = view.at([first]) if is_packed else None
        end: Index = count
        if self.config.ROWS > 1:
            end = k.let(least(self.batch.count - first, self.config.ROWS) * size, "end")

        def place(item: Index) -> Memory:
            return (
                start.at(item) if start else view.at([*self.batch.split(first + item // size), item % size])
            )

        for items in k.deal(count, MOST_UNROLLED, 8):
            numbers = [k.only_if(item < count, partial(tile.load, item, 1)) for item in items]
            for item, number in zip(items, numbers, strict=True):
                with k.when(item < end):
                    place(item).store(0, number)

    def exists(self, k: Kernel, row: Index, ahead: int = 0) -> Truth:
        if self.config.ROWS == self.config.LANES and not ahead:
            return True
        return self._first(k, row) + ahead < self.batch.count

    def prefetch(self, k: Kernel) -> None:
        """This keeps the memory busy while all the resident groups compute."""
        if self.packed:
            config, row = self.config, k.let(self._first(k, 0) + self.ahead, "ahead")
            count = config.ROWS * int(self.packed.strides[0]) // config.CLUSTER  # type: ignore[arg-type]
            with k.when(both(k.thread < 1, row + config.ROWS <= self.batch.count)):
                self.packed.at([row, k.rank * count]).prefetch(count)

    def prefetch_points(self, k: Kernel, points: Points) -> None:
        """The same, for rows that are not packed."""
        if self.ahead and not self.packed:
            with k.when(self.exists(k, points.row, self.ahead)):
                self.source.read(self._runs(k, points, self.ahead)[0])

    def read(self, k: Kernel, points: Points, port: Port | None = None) -> list[Complex]:
        return (port or self.source).read_lanes(self._runs(k, points))

    def write(self, k: Kernel, points: Points, numbers: Sequence[Number]) -> None:
        scaled = [fma(each, self.scale, 0.0) for each in numbers]
        sink = self.sink
        if self.tile:
            row = View(self.tile.at(points.row * self.gathered), (*[0] * self.batch.ndim, 1))  # type: ignore[arg-type]
            sink = diverted(sink, Viewed((row,)))
        sink.write_lanes(self._runs(k, points), scaled)

    def blocks(self, port: Port) -> View | None:
        """The view through which `read_block` or `write_block` can serve a port, if there is one."""
        if isinstance(port, Viewed) and (view := port.planes[0]).memory.dtype == self.dtype:
            return view if isinstance(view.strides[-1], int) and view.strides[-1] == 1 else None
        return None

    def read_block(self, k: Kernel, view: View, start: Index) -> list[Complex]:
        """Half as many consecutive points as there are lanes, with one vector load from each row."""
        rows = self._positions(k, 0)
        loaded = (view.at([*row, start]).load(0, len(rows) // 2) for row in rows)
        return _paired(
            _transposed([pack([part for point in row for part in parts(point)]) for row in loaded])
        )

    def write_block(self, k: Kernel, view: View, start: Index, points: Sequence[Complex]) -> None:
        vectors = _transposed([part for point in points for part in parts(point * self.scale)])
        for row, vector in zip(self._positions(k, 0), vectors, strict=True):
            view.at([*row, start]).store(0, _paired(unpack(vector, len(vectors))))

    def _first(self, k: Kernel, row: Index) -> Index:
        return k.group // self.config.CLUSTER * self.config.ROWS + row * self.config.LANES

    def _positions(self, k: Kernel, row: Index, ahead: int = 0) -> list[list[Index]]:
        """Lanes past the end of the batch repeat its last row, and so write the same values again."""
        first = k.let(self._first(k, row) + ahead, "row")
        others = (k.let(least(first + i, self.batch.count - 1), "row") for i in range(1, self.config.LANES))
        return [self.batch.split(each) for each in (first, *others)]

    def _runs(self, k: Kernel, points: Points, ahead: int = 0) -> list[Run]:
        start = tuple(k.let(index, "point") for index in points.start)
        step = (0,) * self.batch.ndim + tuple(
            points.step * (i == points.dimension) for i in range(len(start))
        )
        return [
            Run(k, self.dtype, (*position, *start), step, tuple(range(points.size)), ahead > 0)
            for position in self._positions(k, points.row, ahead)
        ]


def _paired(reals: Sequence[Number]) -> list[Complex]:
    return [Complex(*reals[i : i + 2]) for i in range(0, len(reals), 2)]  # type: ignore[arg-type]


def _transposed(vectors: list[Number]) -> list[Number]:
    """A square of vectors. Each round parts even lanes from odd, at one instruction for each vector."""
    size = len(vectors)
    for _ in range(size.bit_length() - 1):
        pairs = [unpack(vectors[i], size) + unpack(vectors[i + 1], size) for i in range(0, size, 2)]
        vectors = [pack(pair[parity::2]) for parity in (0, 1) for pair in pairs]
    return vectors
