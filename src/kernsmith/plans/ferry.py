"""The warm path for a call on NumPy arrays alone: there, launch, and back.

Staging a call takes several times as long as moving small arrays, so what it found is kept by signature.
"""

import weakref
from collections.abc import Container, Sequence
from functools import partial
from itertools import accumulate, combinations, starmap
from typing import Any

import numpy as np

from ..arrays import Mirror
from ..core.dtypes import HostArray
from ..core.host import is_packed
from ..core.integers import round_up
from ..core.layout import Layout
from ..runtime import Launch, Queue
from ..runtime.base import DOCK_BYTES
from .binding import Binding
from .operation import Operation

_ALIGNMENT = 256
_MOST_DOCKED = 640 << 10
"""Bytes, or twice as many with gaps. A larger array travels alone, in pieces whose stages overlap."""
_MOST_COPIED_ON_CPU = 1 << 12
"""Bytes. A CPU device works on larger arrays where they lie."""


class Ferry:
    def __init__(self, binding: Binding, mirrors: Sequence[Mirror]) -> None:
        self._binding = weakref.ref(binding)  # the dispatcher decides how long its tables stay
        self._orders = [each.host.order for each in mirrors]
        self._sizes: list[int] = []
        for each, order in zip(mirrors, self._orders, strict=True):
            most = _MOST_DOCKED * (1 if is_packed(each.host.stored.transpose(order)) else 2)
            fits = each.nbytes <= min(most, DOCK_BYTES - sum(self._sizes))
            self._sizes.append(round_up(each.nbytes, _ALIGNMENT) * fits)
        self._starts = [0, *accumulate(self._sizes)]
        self._docked: dict[int, HostArray] = {}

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
        operation = binding.operation
        if (ready := readied(operation, binding.layouts[-1], queue, arrays, scalars)) is None:
            return None
        (arrays, scalars), first = ready, operation.inputs
        read = len(arrays) if operation.partial or operation.reads_output(scalars) else first
        work = partial(self._work, queue, binding.schedule(None).launch, arrays, scalars, read, first)
        starts, lock = self._starts, binding.context.docking
        if not starts[-1] or not lock.acquire(blocking=False):
            work(())
            return arrays[-1]
        try:
            docked = self._docked or self._dock(binding)
            for slot, view in docked.items():
                if slot < read:
                    view[...] = arrays[slot]
            queue.exchange(starts[read], partial(work, docked), range(starts[first], starts[-1]))
            for slot, view in docked.items():
                if slot >= first:
                    arrays[slot][...] = view
        finally:
            lock.release()
        return arrays[-1]

    def _work(
        self,
        queue: Queue,
        launch: Launch,
        arrays: Sequence[HostArray],
        scalars: Sequence[complex],
        read: int,
        first: int,
        docked: Container[int],
        *bases: int,
    ) -> None:
        """Of the arrays not docked, send those before `read`, launch, and fetch those from `first` on."""
        addresses, alone = [], []
        for slot, array in enumerate(arrays):
            if slot in docked:
                addresses.append(bases[slot >= first] + self._starts[slot])
            else:
                moved = array.transpose(self._orders[slot])
                block = queue.gather(moved) if slot < read else queue.allocate(moved.nbytes)
                addresses.append(block.address)
                alone.append((slot, moved, block))
        launch(queue, addresses, scalars)
        for slot, moved, block in alone:
            if slot >= first:
                queue.scatter(block.address, moved)

    def _dock(self, binding: Binding) -> dict[int, HostArray]:
        dock, places = binding.context.dock, zip(binding.layouts, self._starts, self._sizes, strict=False)
        self._docked = {each.slot: each.view(dock, start) for each, start, size in places if size}
        return self._docked


def readied(
    operation: Operation, target: Layout, queue: Queue, arrays: Sequence[HostArray], scalars: Sequence[Any]
) -> tuple[Sequence[HostArray], Sequence[complex]] | None:
    """The arrays with their output, and the checked scalars. None leaves doubtful outputs to staging."""
    outputs = arrays[operation.inputs :]
    if outputs and not _can_write(outputs):
        return None
    scalars = operation.check_scalars(scalars, target.dtype, has_output=bool(outputs))
    queue.refuse_capture("move arrays from or to the host")
    if not outputs:
        arrays = [*arrays, (np.zeros if operation.partial else np.empty)(target.shape, target.dtype)]
    return arrays, scalars


def _can_write(outputs: Sequence[HostArray]) -> bool:
    if len(outputs) > 1 and any(starmap(np.may_share_memory, combinations(outputs, 2))):
        return False
    return all(each.flags.writeable for each in outputs)
