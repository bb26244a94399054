"""How a kernel reads and writes the transforms in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ...codegen import Complex, Index, Kernel, Number, Size, cast, pack, unpack
from ...codegen.values import parts
from ...core.dtypes import DType
from ..views import Grid, View
from .twiddles import Rotation


@dataclass(frozen=True)
class Rows:
    """The transforms in memory. Both views have the axes (..., point)."""

    source: View
    target: View
    batch: Grid
    dtype: DType
    columns: tuple[bool, bool]
    """For the source and the target: whether neighbouring transforms lie closer than neighbouring points."""
    filled: Size | None
    """How many points the source has, if they are too few. The rest are zeros."""
    rotation: Rotation | None
    """Multiplies point p of the transform at (..., j) by w^(p j) first, as between the passes of a split."""
    scale: float
    ahead: int
    """How many rows on are those to prefetch. 0 for none."""

    def read(self, rows: Sequence[Index], indices: Sequence[int], start: Index, k: Kernel) -> list[Complex]:
        """The points at start + indices, with one lane for each row."""
        lanes = []
        for row in rows:
            position = self.batch.split(row)
            first, points = self.source.at([*position, start]), []
            for index in indices:
                exists = True if self.filled is None else start + index < self.filled
                (stored,) = k.only_if(exists, partial(first.load, index * self.source.strides[-1], 1))
                point = Complex.of(cast(stored, self.dtype))
                points.append(
                    point * self.rotation.power((start + index) * position[-1]) if self.rotation else point
                )
            lanes.append(points)
        return [Complex.of(pack(point)) for point in zip(*lanes, strict=True)]

    def write(self, rows: Sequence[Index], step: int, start: Index, points: Sequence[Complex]) -> None:
        lanes = zip(*(unpack(point * self.scale, len(rows)) for point in points), strict=True)
        for row, numbers in zip(rows, lanes, strict=True):
            first = self.target.at([*self.batch.split(row), start])
            for i, number in enumerate(numbers):
                first[i * step * self.target.strides[-1]] = number

    def moves_in_blocks(self, view: View) -> bool:
        """Whether `read_block` or `write_block` can serve this view."""
        plain = self.filled is None and self.rotation is None and view.memory.dtype == self.dtype
        return plain and isinstance(view.strides[-1], int) and view.strides[-1] == 1

    def read_block(self, rows: Sequence[Index], start: Index) -> list[Complex]:
        """Half as many consecutive points as there are lanes, with one vector load from each row."""
        loaded = (self.source.at([*self.batch.split(row), start]).load(0, len(rows) // 2) for row in rows)
        vectors = _transposed(
            [pack([part for point in points for part in parts(point)]) for points in loaded]
        )
        return _paired(vectors)

    def write_block(self, rows: Sequence[Index], start: Index, points: Sequence[Complex]) -> None:
        vectors = _transposed([part for point in points for part in parts(point * self.scale)])
        for row, vector in zip(rows, vectors, strict=True):
            self.target.at([*self.batch.split(row), start]).store(0, _paired(unpack(vector, len(rows))))


def _paired(reals: Sequence[Number]) -> list[Complex]:
    return [Complex(*reals[i : i + 2]) for i in range(0, len(reals), 2)]  # type: ignore[arg-type]


def _transposed(vectors: list[Number]) -> list[Number]:
    """A square of vectors. Each round parts even lanes from odd, at one instruction for each vector."""
    size = len(vectors)
    for _ in range(size.bit_length() - 1):
        pairs = [unpack(vectors[i], size) + unpack(vectors[i + 1], size) for i in range(0, size, 2)]
        vectors = [pack(pair[parity::2]) for parity in (0, 1) for pair in pairs]
    return vectors
