"""A problem resolved into launches, each smaller problem with its own config."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from .. import database
from ..codegen import Step
from ..core.errors import ConfigError
from ..kernels.family import Arena, C, Config, Problem, Settings
from ..runtime import Device, Launch, Queue


def choose_config(problem: Problem[C], device: Device, settings: Settings | None = None) -> C:
    """The caller's settings, else the tuned ones, else the default."""
    if not settings and (tuned := database.recall(device.name, device.limits, problem.family, problem.key)):
        with suppress(ConfigError):
            return problem.configure(device.limits, tuned)
    return problem.configure(device.limits, settings)


class Schedule:
    """The compiled steps of some problems, in order. Each call takes its scratch from its queue's pool."""

    def __init__(
        self, work: Sequence[tuple[Problem[Any], Config]], slots: int, queue: Queue, arena: Arena
    ) -> None:
        device = queue.context.device
        self.steps = [step for problem, config in work for step in _lower(problem, config, device, arena)]
        self.scratch_bytes = arena.nbytes
        self._launches = queue.context.prepare(self.steps, slots + (arena.nbytes > 0), queue)
        self.launch: Launch = (
            self._launches[0] if len(self.steps) == 1 and not arena.nbytes else self._launch_all
        )

    def _launch_all(self, queue: Queue, addresses: list[int], scalars: Sequence[complex]) -> None:
        if self.scratch_bytes:
            scratch = queue.allocate(self.scratch_bytes)
            addresses = [*addresses, scratch.address]
        for launch in self._launches:
            launch(queue, addresses, scalars)


def _lower(problem: Problem[Any], config: Config, device: Device, arena: Arena) -> Iterator[Step]:
    for part in problem.lower(config, device.limits, arena):
        if isinstance(part, Step):
            yield part
        else:
            yield from _lower(part, choose_config(part, device), device, arena)
