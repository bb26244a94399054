"""A problem resolved into launches, each smaller problem with its own config."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..codegen import Step
from ..database import Target, look_up
from ..kernels.family import Arena, C, Config, Problem, Settings
from ..runtime import Device, Launch, Queue
from . import recording


def choose_config(problem: Problem[C], device: Device, settings: Settings | None = None) -> C:
    """The caller's settings, else the best that is known."""
    if settings or not problem.tunable:
        return problem.configure(device.limits, settings)
    return look_up(problem, Target.of(device)).config


class Schedule:
    """The compiled steps of some problems, in order. Each call takes its scratch from its queue's pool."""

    def __init__(
        self, work: Sequence[tuple[Problem[Any], Config]], slots: int, queue: Queue, arena: Arena
    ) -> None:
        device = queue.context.device
        met = [problem for problem, _ in work]
        self.steps = [step for problem, config in work for step in lower(problem, config, device, arena, met)]
        self.scratch_bytes = arena.nbytes
        if arena.nbytes > device.memory:
            raise queue.context.out_of_memory(arena.nbytes, f"it has {device.memory:,} in all")
        self._tables = queue.context.tables_of(self.steps, queue)
        self.table_bytes = sum(table.nbytes for table in self._tables)
        self._launches = queue.context.prepare(self.steps, slots + (arena.nbytes > 0), queue)
        self._recorder = recording.Recorder(device.id, met) if os.getenv(recording.VARIABLE) else None
        simple = len(self.steps) == 1 and not (arena.nbytes or self._recorder)
        self.launch: Launch = self._launches[0] if simple else self._launch_all

    def _launch_all(self, queue: Queue, addresses: list[int], scalars: Sequence[complex]) -> None:
        if self._recorder:
            self._recorder.count()
        if self.scratch_bytes:
            scratch = queue.scratch(self.scratch_bytes)
            addresses = [*addresses, scratch.address]
        for launch in self._launches:
            launch(queue, addresses, scalars)


def lower(
    problem: Problem[Any], config: Config, device: Device, arena: Arena, met: list[Problem[Any]] | None = None
) -> Iterator[Step]:
    """All the way down to steps. The smaller problems on the way are added to `met`."""
    for part in problem.lower(config, device.limits, arena):
        if isinstance(part, Step):
            yield part
        else:
            if met is not None:
                met.append(part)
            yield from lower(part, choose_config(part, device), device, arena, met)
