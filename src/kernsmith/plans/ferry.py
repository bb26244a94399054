"""The warm path for a call on NumPy arrays alone: there, launch, and back.

Staging a call takes several times as long as moving small arrays, so what it found is kept by signature.
"""

import weakref
from collections.abc import Callable, Sequence
from itertools import accumulate, combinations, starmap
from operator import add
from typing import Any

import numpy as np

from ..arrays import Mirror
from ..core.dtypes import HostArray
from ..core.integers import round_up
from ..runtime import Queue
from ..runtime.base import DOCK_BYTES
from .binding import Binding

_ALIGNMENT = 256
_MOST_COPIED_ON_CPU = 1 << 16
"""Bytes. A CPU device works on larger arrays where they lie."""


class Ferry:
    def __init__(self, binding: Binding, mirrors: Sequence[Mirror]) -> None:
        self._binding = weakref.ref(binding)  # the dispatcher decides how long its tables stay
        self._orders = [each.host.order for each in mirrors]
        self._starts = [0, *accumulate(round_up(each.nbytes, _ALIGNMENT) for each in mirrors)]
        self._docked: list[HostArray] = []

    @staticmethod
    def serves(binding: Binding, mirrors: Sequence[Any]) -> bool:
        """Whether each mirror is a plain copy of its array, aligned as any allocation is."""
        if (
            binding.context.device.limits.is_cpu
            and sum(each.nbytes for each in mirrors) > _MOST_COPIED_ON_CPU
        ):
            return False
        return len(mirrors) == len(binding.layouts) and all(
            mirror.size and layout.geometry == mirror.host.packed(mirror.shape).geometry and not layout.phase
            for mirror, layout in zip(mirrors, binding.layouts, strict=True)
        )

    def carry(self, queue: Queue, arrays: Sequence[HostArray], scalars: Sequence[Any]) -> HostArray | None:
        """The result, or None if the call must be staged after all."""
        if (binding := self._binding()) is None:
            return None
        operation, target = binding.operation, binding.layouts[-1]
        first, outputs = operation.inputs, arrays[operation.inputs :]
        if outputs and not _can_write(outputs):
            return None
        scalars = operation.check_scalars(scalars, target.dtype, has_output=bool(outputs))
        queue.refuse_capture("move arrays from or to the host")
        if not outputs:
            arrays = [*arrays, (np.zeros if operation.partial else np.empty)(target.shape, target.dtype)]
        read = len(arrays) if operation.partial or operation.reads_output(scalars) else first
        launch, lock = binding.schedule(None).launch, binding.context.docking
        if self._starts[-1] > DOCK_BYTES or not lock.acquire(blocking=False):
            self._singly(queue, arrays, read, first, lambda addresses: launch(queue, addresses, scalars))
            return arrays[-1]
        try:
            starts, docked = self._starts, self._docked or self._dock(binding)
            for slot in range(read):
                docked[slot][...] = arrays[slot]

            def work(inputs: int, outputs: int) -> None:
                bases = [inputs] * first + [outputs] * (len(arrays) - first)
                launch(queue, [*map(add, bases, starts)], scalars)

            queue.exchange(starts[read], work, range(starts[first], starts[-1]))
            for slot in range(first, len(arrays)):
                arrays[slot][...] = docked[slot]
        finally:
            lock.release()
        return arrays[-1]

    def _dock(self, binding: Binding) -> list[HostArray]:
        dock = binding.context.dock
        self._docked = [
            each.view(dock, start) for each, start in zip(binding.layouts, self._starts, strict=False)
        ]
        return self._docked

    def _singly(
        self,
        queue: Queue,
        arrays: Sequence[HostArray],
        read: int,
        first: int,
        work: Callable[[list[int]], None],
    ) -> None:
        """Send the arrays before `read`, and bring back those from `first` on."""
        moved = [array.transpose(order) for array, order in zip(arrays, self._orders, strict=True)]
        blocks = [*map(queue.gather, moved[:read]), *(queue.allocate(each.nbytes) for each in moved[read:])]
        work([each.address for each in blocks])
        for slot in range(first, len(arrays)):
            queue.scatter(blocks[slot].address, moved[slot])


def _can_write(outputs: Sequence[HostArray]) -> bool:
    if len(outputs) > 1 and any(starmap(np.may_share_memory, combinations(outputs, 2))):
        return False
    return all(each.flags.writeable for each in outputs)
