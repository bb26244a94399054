"""Stand-ins for a call's arrays, on which candidates are checked and timed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core.dtypes import HostArray
from ..core.layout import Layout
from ..core.samples import random_values
from ..kernels.family import Arena, Config, Problem
from ..plans import Schedule
from ..runtime import Queue

_GUARD_BYTES = 4096
_GUARD = 0xFF
"""A NaN in every floating-point type, so that a stray read shows as well as a stray write."""


class Rig:
    def __init__(
        self,
        problem: Problem[Any],
        layouts: Sequence[Layout],
        scalars: Sequence[complex],
        reads_output: bool,
        queue: Queue,
    ) -> None:
        self._problem, self._scalars, self._queue = problem, scalars, queue
        self._origins = [_GUARD_BYTES - each.span.start // 256 * 256 + each.phase for each in layouts]
        self._host = [
            np.full(origin + each.span.stop + _GUARD_BYTES, _GUARD, np.uint8)
            for origin, each in zip(self._origins, layouts, strict=True)
        ]
        for slot, layout in enumerate(layouts if reads_output else layouts[:-1]):
            distinct = layout.distinct()
            self._stored(distinct)[...] = random_values(distinct.shape, layout.dtype, seed=slot)
        self._judge = problem.judge(lambda layout: layout.signed(self._stored(layout)), scalars)
        self._memory = [queue.upload(data) for data in self._host]

    def build(self, config: Config) -> Schedule:
        return Schedule([(self._problem, config)], len(self._host), self._queue, Arena())

    def runner(self, schedule: Schedule) -> Callable[[], None]:
        addresses = [
            memory.address + origin for memory, origin in zip(self._memory, self._origins, strict=True)
        ]
        return partial(schedule.launch, self._queue, addresses, self._scalars)

    def fault(self, schedule: Schedule) -> str | None:
        """Run once on a fresh output, and say what is wrong with the result, if anything."""
        before, target = self._host[-1], self._problem.target
        self._memory[-1] = self._queue.upload(before)
        self.runner(schedule)()
        after = np.empty_like(before)
        self._queue.download(self._memory[-1].address, after)
        result = target.view(after, self._origins[-1])
        if not (error := self._judge(target.signed(result))) <= 1:
            return f"wrong result: {error:.3g} times the error allowed"
        result[...] = self._stored(target)
        return None if np.array_equal(before, after) else "wrote outside the output"

    def _stored(self, layout: Layout) -> HostArray:
        return layout.view(self._host[layout.slot], self._origins[layout.slot])
