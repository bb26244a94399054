"""One launch runs several transfers, each on a range of blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby
from operator import add

import numpy as np

from ...codegen import Buffer, Index, Kernel, Memory, Number, Size, Table, both, choose, least
from ...codegen.clock import now
from ...codegen.hints import load_once, store_once
from ...codegen.indirect import choose_memory, index_at
from ...codegen.values import Real
from .config import WAVE_ORDERS, TransferConfig, warp_size

BITS = np.dtype("u4")
FILL_WORD = 0x4B4B4B4B
"""What a transfer without sources writes."""


@dataclass(frozen=True)
class Leg:
    """One transfer. Without targets its sources are integers, which go into a checksum."""

    sources: tuple[Memory, ...]
    targets: tuple[Memory, ...]
    count: Index
    workers: Index
    span: Index
    """Words in one pass of all the workers."""
    first_block: Index


@dataclass(frozen=True)
class Frame:
    """What the legs of a launch share."""

    offset: Size
    """Floats from the aligned start of each buffer to its data."""
    granule: Size
    repeats: Size
    order: Table | None
    """The block that each group plays."""
    checksums: Buffer | None
    """Of what each block has read."""
    stamps: Buffer | None
    """When each block began and ended."""


def share(count: Index, workers: Index, granule: Index, worker: Index) -> tuple[Index, Index]:
    """The bounds of a worker's slice, on the host or the device. Whole granules are dealt out evenly."""
    granules = (count + granule - 1) // granule
    each, spare = granules // workers, granules % workers
    first, last = (
        least((rank * each + least(rank, spare)) * granule, count) for rank in (worker, worker + 1)
    )
    return first, last


def transfer(k: Kernel, legs: tuple[Leg, ...], frame: Frame, config: TransferConfig) -> None:
    """Neighbouring legs with as many sources and targets share one body, and choose their pointers."""
    block = index_at(frame.order, k.group) if frame.order else k.group
    checksum = k.variable(BITS, "checksum")
    if frame.stamps:
        with k.when(k.thread < 1):
            frame.stamps[2 * block] = now()

    runs = [list(run) for _, run in groupby(legs, lambda leg: (len(leg.sources), len(leg.targets)))]
    for i, run in enumerate(runs):
        after = i == 0 or block >= run[0].first_block
        with k.when(both(after, run is runs[-1] or block < runs[i + 1][0].first_block)):
            leg = reduce(partial(_reached, k, block), run)
            width = config.width(k.limits)
            slots = config.block_size // width
            for slot in _each(k, k.thread // width, slots):
                worker = k.let((block - leg.first_block) * slots + slot, "worker")
                with k.when(slots == 1 or worker < leg.workers):
                    for _ in k.loop(0, frame.repeats, name="repeat"):
                        _work(k, leg, worker, frame, config, checksum)

    if frame.stamps:
        k.barrier("global")
        with k.when(k.thread < 1):
            frame.stamps[2 * block + 1] = now(after_stores=True)
    if frame.checksums:
        _total(k, checksum, frame.checksums.at(block))


def _reached(k: Kernel, block: Index, earlier: Leg, later: Leg) -> Leg:
    """The later leg, if the block is past its start."""
    reached = block >= later.first_block
    pointer = partial(choose_memory, reached)
    return Leg(
        tuple(map(pointer, later.sources, earlier.sources)),
        tuple(map(pointer, later.targets, earlier.targets)),
        *(
            k.let(choose(reached, getattr(later, name), getattr(earlier, name)), name)
            for name in ("count", "workers", "span", "first_block")
        ),
    )


def _work(k: Kernel, leg: Leg, worker: Index, frame: Frame, config: TransferConfig, checksum: Number) -> None:
    """Whole passes of tiles, then the words that are left, then the floats outside any aligned word."""
    size, warp, width = config.word_size, warp_size(k.limits), config.width(k.limits)
    thread, move = k.thread % width, partial(_move, k, leg, config, checksum)
    if config.single_team:
        rank, team, span = worker, leg.workers, leg.span
        bounds: tuple[Index, Index] = 0, leg.count
    else:
        rank, team, span = 0, 1, width * config.unroll
        bounds = share(leg.count, leg.workers, frame.granule, worker)
    first, last = (k.let(frame.offset + bound, "bound") for bound in bounds)
    head = k.let(least((first + (size - 1)) // size * size, last), "head")
    words = k.let((last - head) // size, "words")

    def threads() -> Iterator[tuple[Index, Index]]:
        for wave in _each(k, thread // warp, width // warp):
            for lane in _each(k, thread % warp, warp):
                yield wave, lane

    extents = {"U": config.unroll, "W": width // warp, "C": team}
    x, y, z = list(WAVE_ORDERS[config.wave_order])
    strides = {x: warp, y: warp * extents[x], z: warp * extents[x] * extents[y]}
    passes = k.let(words // span, "passes")
    for turn in k.loop(0, passes, name="pass"):
        for wave, lane in threads():
            word = k.let(turn * span + rank * strides["C"] + wave * strides["W"] + lane, "word")
            move([head + (word + step * strides["U"]) * size for step in range(config.unroll)], size)

    done, crew = k.let(passes * span, "done"), team * width
    for turn in k.loop(0, k.let((words - done + crew - 1) // crew, "turns"), name="turn"):
        for wave, lane in threads():
            word = k.let(done + turn * crew + rank * width + wave * warp + lane, "word")
            with k.when(word < words):
                move([head + word * size], size)

    if size > 1:
        with k.when(both(rank < 1, thread < 1)):
            for start, stop in (first, head), (head + words * size, last):
                for i in k.loop(start, stop):
                    move([i], 1)


def _move(
    k: Kernel, leg: Leg, config: TransferConfig, checksum: Number, places: Sequence[Index], size: int
) -> None:
    """Load `size` floats from each of these places, and only then store them."""
    load = load_once if config.temporal & 1 else Memory.fetch
    store = store_once if config.temporal & 2 else Memory.store
    sums: list[list[Real]] = [[float(BITS.type(FILL_WORD).view("f4"))] * size] * len(places)
    for i, source in enumerate(leg.sources):
        loaded = [load(source, place, size) for place in places]
        sums = [list(map(add, *pair)) for pair in zip(sums, loaded, strict=True)] if i else loaded
    for target in leg.targets:
        for place, word in zip(places, sums, strict=True):
            store(target, place, word)
    if not leg.targets:
        k.assign([checksum], [reduce(add, (reduce(add, word) for word in sums), checksum)])


def _total(k: Kernel, number: Number, result: Memory) -> None:
    """The sum over a group's threads."""
    if k.threads == 1:
        result[0] = number
        return
    warp, parts = warp_size(k.limits), k.shared(BITS, k.threads, "parts")
    parts[k.thread] = number
    k.barrier()
    with k.when(k.thread < warp):
        parts[k.thread] = reduce(add, (parts[k.thread + i] for i in range(0, k.threads, warp)))
    k.barrier()
    with k.when(k.thread < 1):
        result[0] = reduce(add, (parts[i] for i in range(warp)))


def _each(k: Kernel, own: Index, count: int) -> Iterator[Index]:
    """A thread's own place among `count`, or each of them in turn where one work-item plays the block."""
    if k.threads > 1 or count == 1:
        yield own
    else:
        yield from k.loop(0, count)
