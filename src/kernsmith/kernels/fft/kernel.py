"""The kernel that does whole transforms on chip: one read of memory, a stage for each radix, one write."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

from ...codegen import Complex, Index, Kernel, Number, Size, Truth, both, cast, least, pack, unpack
from ...core.dtypes import DType
from ..views import Grid, View
from .butterflies import dft
from .config import MOST_HELD, MOST_UNROLLED, FftConfig
from .exchange import Exchange, SlicedExchange
from .stages import Stage, stages_of
from .twiddles import Rotation, StageTwiddles


@dataclass(frozen=True)
class Rows:
    """The transforms in memory. Both views have the axes (..., point)."""

    source: View
    target: View
    batch: Grid
    dtype: DType
    columns: tuple[bool, bool]
    """Whether in the source, and in the target, neighbouring transforms lie closer than neighbouring points."""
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
                points.append(point * self.rotation.power((start + index) * position[-1]) if self.rotation else point)
            lanes.append(points)
        return [Complex.of(pack(point)) for point in zip(*lanes, strict=True)]

    def write(self, rows: Sequence[Index], step: int, start: Index, points: Sequence[Complex]) -> None:
        lanes = zip(*(unpack(point * self.scale, len(rows)) for point in points), strict=True)
        for row, numbers in zip(rows, lanes, strict=True):
            first = self.target.at([*self.batch.split(row), start])
            for i, number in enumerate(numbers):
                first[i * step * self.target.strides[-1]] = number


def stockham(
    k: Kernel, memory: Rows, twiddles: tuple[StageTwiddles | None, ...], inverse: bool, config: FftConfig
) -> None:
    stages = stages_of(config, *memory.columns)
    first, last = stages[0], stages[-1]
    if memory.ahead:  # this keeps the memory busy while all the resident groups compute
        row = k.let(k.group * config.ROWS + memory.ahead, "ahead")
        with k.when(both(k.thread < 1, row + config.ROWS <= memory.batch.count)):
            memory.source.at([row]).prefetch(config.ROWS * prod(config.RADICES))
    exchange = None
    if first is not last:
        exchange = (SlicedExchange if config.SLICES == 2 else Exchange)(k, stages, memory.dtype, config)

    def rows_of(stage: Stage, butterfly: Index) -> list[Index]:
        """Lanes past the end of the batch repeat its last row, and so write the same values again."""
        row = k.let(k.group * config.ROWS + stage.row(butterfly) * config.LANES, "row")
        return [row, *(k.let(least(row + i, memory.batch.count - 1), "row") for i in range(1, config.LANES))]

    def exists(stage: Stage, butterfly: Index) -> Truth:
        if stage not in (first, last) or config.ROWS == config.LANES:
            return butterfly < stage.count
        row = k.group * config.ROWS + stage.row(butterfly) * config.LANES
        return both(butterfly < stage.count, row < memory.batch.count)

    def load(butterfly: Index) -> list[Complex]:
        indices = [i * first.span for i in range(first.radix)]
        return memory.read(rows_of(first, butterfly), indices, first.remainder(butterfly), k)

    def transform(stage: Stage, butterfly: Index, round_number: int, loaded: Sequence[Number]) -> list[Number]:
        table = twiddles[stage.axis - 1]
        factors = table.load(stage.remainder(butterfly)) if table else [Complex(1.0)] * stage.radix
        inputs = exchange.read(stage, butterfly, round_number) if exchange and not loaded else loaded
        outputs = dft([Complex.of(point) for point in inputs], inverse)
        points = [point * factor for point, factor in zip(outputs, factors, strict=True)]
        if exchange and stage is not last:
            return exchange.write(stage, butterfly, points)
        step = last.count // last.extents[0]
        memory.write(rows_of(last, butterfly), step, last.frequency(butterfly), points)
        return []

    most = MOST_HELD if config.SLICES == 2 else 1 if k.limits.is_cpu else MOST_UNROLLED
    for stage, following in zip(stages, [*stages[1:], None], strict=True):
        held = []
        for butterflies in k.deal(stage.count, max(1, most // stage.radix)):
            # Every load is under way before the first butterfly waits for one.
            loads = [k.only_if(exists(first, b), partial(load, b)) if stage is first else [] for b in butterflies]
            for number, (butterfly, loaded) in enumerate(zip(butterflies, loads, strict=True)):
                active = exists(stage, butterfly) if stage is last else butterfly < stage.count
                held.append((butterfly, k.only_if(active, partial(transform, stage, butterfly, number, loaded))))
        if exchange and following:
            exchange.turn(stage, held, following)
