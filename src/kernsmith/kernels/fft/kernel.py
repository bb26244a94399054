"""The kernel that does whole transforms on chip: one read of memory, a stage for each radix, one write."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from ...codegen import Complex, Index, Kernel, Number, Truth, both, least, within
from ...core.integers import ceil_div
from .exchange import Exchange, SlicedExchange
from .rows import Points, Rows
from .stages import Stage, stages_of
from .sweep import Move, Sweep


class Edge(NamedTuple):
    """Where a stage's butterflies meet memory."""

    exists: Callable[[Index], Truth]
    points: Callable[[Index], Points]


def stockham(k: Kernel, memory: Rows, sweep: Sweep, columns: tuple[bool, bool]) -> None:
    with memory.gathering(k) as gathering:
        _transform(k, gathering, sweep, columns)


def _transform(k: Kernel, memory: Rows, sweep: Sweep, columns: tuple[bool, bool]) -> None:
    config, form = memory.config, sweep.form
    stages = stages_of(form, config, columns)
    in_time, in_frequency = edges(k, memory, stages, form.lengths)

    def respond(butterfly: Index, points: Sequence[Complex]) -> list[Complex]:
        read = partial(memory.read, k, in_frequency.points(butterfly), memory.response)
        factors = k.only_if(in_frequency.exists(butterfly), read)
        return [point * factor for point, factor in zip(points, factors, strict=True)]

    moves = sweep.moves(stages, respond)
    source = in_frequency if form.way == "back" else in_time
    sink = in_frequency if form.way == "there" else in_time
    memory.prefetch(k)
    if len(moves) == 1:
        run(k, memory, moves[0], None, source, sink)
        return
    exchange = (SlicedExchange if config.SLICES == 2 else Exchange)(k, stages, form.dtype, config)
    if config.CLUSTER > 1 and form.way != "back":
        k.meet(ordering=False)  # no group's memory may be touched before it has started
    for move, following in pairwise(moves):
        held = run(k, memory, move, exchange, source if move is moves[0] else None)
        exchange.turn(move.stage, held, following.stage)
    run(k, memory, moves[-1], exchange, sink=sink)
    if config.CLUSTER > 1 and form.way != "there":
        k.meet(ordering=False)  # nor after it has ended


def edges(k: Kernel, memory: Rows, stages: Sequence[Stage], lengths: Sequence[int]) -> tuple[Edge, Edge]:
    """That of the first stage, in time, and that of the last, in frequency."""
    first, last, dimensions = stages[0], stages[-1], range(len(lengths))
    share = last.extents[1]

    def times(butterfly: Index) -> Points:
        start = tuple(first.time(butterfly, each) for each in dimensions)
        return Points(first.digit(butterfly, 0), start, 0, first.span, first.radix)

    def frequencies(butterfly: Index) -> Points:
        start, along = [last.frequency(butterfly, each) for each in dimensions], last.dimensions[-1]
        step = lengths[along] // last.radix
        start[0] = within(start[0] + k.rank * share, step if along == 0 else lengths[0])
        return Points(last.digit(butterfly, 0), tuple(start), along, step, last.kept)

    def has_frequency(butterfly: Index) -> Truth:
        shared_out = memory.config.CLUSTER == 1 or k.rank * share + last.digit(butterfly, 1) < first.kept
        return both(memory.exists(k, last.digit(butterfly, 0)), shared_out)

    return Edge(lambda b: memory.exists(k, first.digit(b, 0)), times), Edge(has_frequency, frequencies)


def run(
    k: Kernel,
    memory: Rows,
    move: Move,
    exchange: Exchange | None,
    source: Edge | None = None,
    sink: Edge | None = None,
) -> list[tuple[Index, Sequence[Number]]]:
    """One stage. Without an edge, its points come from the exchange or go there."""
    stage, config = move.stage, memory.config
    if exchange and _move_in_blocks(k, memory, stage, exchange, source, sink):
        return []
    cluster = config.CLUSTER if stage.axis == 1 else 1
    count, held = ceil_div(stage.count, cluster), list[tuple[Index, Sequence[Number]]]()

    def work(butterfly: Index, round_number: int, loaded: Sequence[Number]) -> list[Number]:
        inputs = exchange.read(stage, butterfly, round_number) if exchange and not source else loaded
        results = move.compute(butterfly, [Complex.of(point) for point in inputs])
        if sink:
            memory.write(k, sink.points(butterfly), results)
        return exchange.write(stage, butterfly, results) if exchange and not sink else []

    def load(edge: Edge, butterfly: Index) -> list[Complex]:
        points = memory.read(k, edge.points(butterfly))
        memory.prefetch_points(k, edge.points(butterfly))
        return points

    sizing = stage.radix, memory.dtype, k.limits.is_cpu
    for items in k.deal(count, config.unrolled(*sizing), config.looped(*sizing) if source else 1):
        numbers = [item + k.rank * count if cluster > 1 else item for item in items]
        in_range = [
            both(item < count, cluster == 1 or number < stage.count)
            for item, number in zip(items, numbers, strict=True)
        ]
        butterflies = [within(number, stage.count) for number in numbers]
        # Every load is under way before the first butterfly waits for one.
        loads = [
            k.only_if(both(is_inside, source.exists(b)), partial(load, source, b)) if source else []
            for is_inside, b in zip(in_range, butterflies, strict=True)
        ]
        for i, butterfly in enumerate(butterflies):
            active = both(in_range[i], not sink or sink.exists(butterfly))
            held.append((numbers[i], k.only_if(active, partial(work, butterfly, i, loads[i]))))
    return held


def _move_in_blocks(
    k: Kernel, memory: Rows, stage: Stage, exchange: Exchange, source: Edge | None, sink: Edge | None
) -> bool:
    """A CPU's stage of radix 1, where whole vectors can be moved. The last block overlaps the one before."""
    config = memory.config
    view = memory.blocks(memory.source if source else memory.sink) if source or sink else None
    whole = 1 < config.LANES == config.ROWS <= 2 * stage.count and config.THREADS == config.SLICES == 1
    if not (view and whole and stage.radix == 1 and max(stage.dimensions) == stage.real_axis == 0):
        return False
    size = config.LANES // 2
    for item in k.loop(0, stage.count, size, name="item"):
        start = k.let(least(item, stage.count - size), "start")
        if source:
            for i, point in enumerate(memory.read_block(k, view, start)):
                exchange.write(stage, start + i, [point])
        else:
            memory.write_block(k, view, start, [exchange.read(stage, start + i, 0)[0] for i in range(size)])
    return True
