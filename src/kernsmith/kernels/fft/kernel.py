"""The kernel that does whole transforms on chip: one read of memory, a stage for each radix, one write."""

from collections.abc import Sequence
from functools import partial
from math import prod

from ...codegen import Complex, Index, Kernel, Number, Truth, both, least
from .butterflies import dft
from .config import MOST_HELD, MOST_UNROLLED, FftConfig
from .exchange import Exchange, SlicedExchange
from .rows import Rows
from .stages import Stage, stages_of
from .twiddles import StageTwiddles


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

    def transform(
        stage: Stage, butterfly: Index, round_number: int, loaded: Sequence[Number]
    ) -> list[Number]:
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

    def move_in_blocks(stage: Stage, exchange: Exchange) -> None:
        """A CPU's stage of radix 1. The last block overlaps the one before it."""
        size, rows = config.LANES // 2, rows_of(stage, 0)
        for item in k.loop(0, stage.count, size, name="item"):
            start = k.let(least(item, stage.count - size), "start")
            if stage is first:
                for i, point in enumerate(memory.read_block(rows, start)):
                    exchange.write(stage, start + i, [point])
            else:
                memory.write_block(rows, start, [exchange.read(stage, start + i, 0)[0] for i in range(size)])

    in_blocks = (
        1 < config.LANES == config.ROWS <= 2 * prod(config.RADICES) and config.THREADS == config.SLICES == 1
    )
    most = MOST_HELD if config.SLICES == 2 else 1 if k.limits.is_cpu else MOST_UNROLLED
    for stage, following in zip(stages, [*stages[1:], None], strict=True):
        view, held = memory.source if stage is first else memory.target, []
        if exchange and in_blocks and stage.radix == 1 and memory.moves_in_blocks(view):
            move_in_blocks(stage, exchange)
            continue
        for butterflies in k.deal(stage.count, max(1, most // stage.radix)):
            # Every load is under way before the first butterfly waits for one.
            loads = [
                k.only_if(exists(first, b), partial(load, b)) if stage is first else [] for b in butterflies
            ]
            for number, (butterfly, loaded) in enumerate(zip(butterflies, loads, strict=True)):
                active = exists(stage, butterfly) if stage is last else butterfly < stage.count
                held.append(
                    (butterfly, k.only_if(active, partial(transform, stage, butterfly, number, loaded)))
                )
        if exchange and following:
            exchange.turn(stage, held, following)
