"""Timing a call's steps where they run: in order, each with the caches as the one before left them."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from statistics import median
from time import perf_counter
from typing import NamedTuple

from ..bench.ceilings import idler
from ..runtime import Queue, Stopwatch, race
from .manifest import operands_of
from .standalone.arrays import make_blocks
from .subject import Subject

_SECONDS, _LEAST_RUNS, _MOST_RUNS = 1.0, 7, 200
"""The default."""
_IDLE_ROUNDS = 1 << 15


class Timings(NamedTuple):
    readings: list[list[float]]
    """For each run, the device's clock before the first step and after each."""
    wholes: list[float]
    """Of other runs between those, in which the clock is read only at the ends."""
    back_to_back: float
    launch: float
    """What a step that does nothing takes."""


class _StandIns:
    """Random arrays that lie as the call's do."""

    def __init__(self, subject: Subject, queue: Queue) -> None:
        operands, sizes = operands_of(subject)
        if sum(sizes) > (memory := subject.device.memory):
            raise queue.context.out_of_memory(sum(sizes), f"it has {memory:,} in all")
        host = make_blocks(subject.operation.name, subject.options, operands, sizes, "random", 0)
        self._memory = [queue.upload(block) for block in host]
        self.addresses = [self._memory[each["block"]].address + each["offset"] for each in operands]
        read, written = ({each["block"] for each in operands if each[role]} for role in ("read", "written"))
        self._spares = {block: (queue.upload(host[block]), sizes[block]) for block in read & written}
        queue.finish()

    def restore(self, queue: Queue) -> None:
        """Values that were worked on again and again would overflow or become subnormal, which is slow."""
        for block, (spare, nbytes) in self._spares.items():
            queue.copy(spare.address, self._memory[block].address, nbytes)


def take_timings(subject: Subject, runs: int | None) -> Timings:
    schedule, own = subject.schedule, subject.binding.own_queue().lasting
    own.refuse_capture("profile a plan")
    stand_ins, scratch = _StandIns(subject, own), own.allocate(schedule.scratch_bytes)
    addresses = [*stand_ins.addresses, *[scratch.address] * (schedule.scratch_bytes > 0)]
    idle, nothing = idler(own, _IDLE_ROUNDS), idler(own, 0)
    each, whole, pair = (own.stopwatch(laps) for laps in (len(schedule.steps), 1, 2))
    own.finish()

    def steps(queue: Queue) -> list[Callable[[], object]]:
        return [partial(launch, queue, addresses, subject.scalars) for launch in schedule.launches]

    def timed(
        watch: Stopwatch, laps: Sequence[Callable[[], object]], idles: int
    ) -> tuple[list[float], float]:
        """The device idles while the host queues the laps, so that none waits for it. That time is second."""
        stand_ins.restore(watch.queue)
        for _ in range(idles):
            idle(watch.queue)
        start = perf_counter()
        watch.run(laps)
        queued = perf_counter() - start
        return watch.readings(), queued

    def second_lap(work: Callable[[Queue], object], count: int) -> float:
        runs = (timed(pair, [partial(work, pair.queue)] * 2, 4)[0] for _ in range(count))
        return median(end - start for _, start, end in runs)

    apart, parts = steps(each.queue), steps(whole.queue)
    together = [lambda: [part() for part in parts]]
    try:
        timed(each, apart, 0)
        launch, idling = second_lap(nothing, 15), second_lap(idle, 3)
        readings, queued = timed(each, apart, 1)
        idles = min(1000, 1 + ceil(2 * queued / max(idling, 1e-5)))
        fitting = round(_SECONDS / 2 / (readings[-1] + idles * idling + queued))
        timings = Timings([], [], 0, launch)
        for _ in range(runs or max(_LEAST_RUNS, min(_MOST_RUNS, fitting))):
            timings.readings.append(timed(each, apart, idles)[0])
            timings.wholes.append(timed(whole, together, idles)[0][-1])
        stand_ins.restore(own)
        call = partial(schedule.launch, own, stand_ins.addresses, subject.scalars)
        return timings._replace(back_to_back=race(own, {"call": call}, rounds=3)["call"])
    finally:
        for queue in (own, each.queue, whole.queue, pair.queue):  # before the stand-ins go
            queue.finish()
