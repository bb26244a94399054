"""The launches of a call."""

import os
from collections.abc import Sequence
from typing import Any

from ..database import Answer
from ..kernels.family import Arena, Config, Problem, Settings
from ..runtime import Launch, Queue
from . import recording
from .tree import resolve


class Schedule:
    """The compiled steps of some problems, in order. Each call takes its scratch from its queue's pool."""

    def __init__(
        self,
        work: Sequence[tuple[Problem[Any], Answer[Any] | Config]],
        slots: int,
        queue: Queue,
        arena: Arena,
        settings: Settings | None = None,
    ) -> None:
        """`settings` reach the smaller problems under the last."""
        device = queue.context.device
        self.trees = [resolve(*each, device, arena, settings if each is work[-1] else None) for each in work]
        self.steps = [step for tree in self.trees for step in tree.steps]
        self.scratch_bytes = arena.nbytes
        if arena.nbytes > device.memory:
            raise queue.context.out_of_memory(arena.nbytes, f"it has {device.memory:,} in all")
        self._tables = queue.context.tables_of(self.steps, queue)
        self.table_bytes = sum(table.nbytes for table in self._tables)
        self.launches = queue.context.prepare(self.steps, slots + (arena.nbytes > 0), queue)
        met = [node.problem for tree in self.trees for node in tree.nodes]
        self._recorder = recording.Recorder(device.id, met) if os.getenv(recording.VARIABLE) else None
        self._chain = launch = queue.context.chain(self.launches)
        self._launch = launch = queue.context.with_scratch(launch, arena.nbytes) if arena.nbytes else launch
        self.launch: Launch = self._launch_recorded if self._recorder else launch

    def _launch_recorded(self, queue: Queue, addresses: list[int], scalars: Sequence[complex]) -> None:
        assert self._recorder
        self._recorder.count()
        self._launch(queue, addresses, scalars)
