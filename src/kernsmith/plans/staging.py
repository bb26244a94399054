"""Calls with operands in host memory, or from libraries that kernsmith knows only by protocol."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..arrays import Array, Host, Mirror, kind_of, layout_of
from ..core.layout import Layout
from ..core.overlap import overlap
from ..runtime import Queue
from .binding import queue_for
from .operation import Operation


class Staged:
    """The call's arrays as device arrays, and the way back from its result to the caller's."""

    def __init__(
        self,
        operation: Operation,
        options: tuple[Any, ...],
        arrays: Sequence[Any],
        scalars: Sequence[Any],
        accept: Callable[[str, Layout], None],
        host_queue: Callable[[], Queue],
        dry: bool = False,
    ) -> None:
        """A dry one moves no data, and serves only to make a plan."""
        self._kinds, count = [kind_of(array) for array in arrays], operation.inputs
        self._given = list(zip(self._kinds, arrays, strict=True))[count:]
        for name, (kind, array) in zip(operation.operands[count:], self._given, strict=False):
            if not kind.is_output(array):
                raise TypeError(f"{name} must be an array, not {type(array).__name__}")
        operands = [kind.resolve(array) for kind, array in zip(self._kinds, arrays, strict=True)]
        self.layouts = [layout_of(operand) for operand in operands]
        for name, layout in zip(operation.operands, self.layouts, strict=False):
            accept(name, layout)
        dtype, shape = operation.outcome(self.layouts, options)

        on_device = [each for each in operands[count:] + operands if not isinstance(each, Host)]
        queue = (
            queue_for(kind_of(on_device[0]).wrap(on_device[0])._storage.queue())
            if on_device
            else host_queue()
        )
        if not self._given and not on_device and self._kinds[0].returns_host:
            operation.check_scalars(scalars, dtype, has_output=False)
            operands.append(Host((np.zeros if operation.partial else np.empty)(shape, dtype)))
        self._hosts = {
            slot: each for slot, each in enumerate(operands) if slot >= count and isinstance(each, Host)
        }
        for slot, host in self._hosts.items():
            operation.check_output(slot, host.layout, host.stored.flags.writeable, dtype, shape)
            operation.check_scalars(scalars, host.layout.dtype, has_output=True)
        for (slot, one), (later, other) in combinations(self._hosts.items(), 2):  # their mirrors lie apart
            if overlap(one.layout, other.layout, other.stored.ctypes.data - one.stored.ctypes.data):
                raise ValueError(f"{operation.operands[slot]} overlaps {operation.operands[later]}")

        # A host array might be a device array's export, and an overlap with that could not be seen.
        borrow = bool(self._hosts) and not on_device
        kept = bool(self._hosts) and (operation.partial or operation.reads_output(scalars))
        read = [True] * count + [kept] * operation.outputs
        self._lent_to = queue if borrow else None
        self.arrays = [
            Mirror(each, queue, filled=read[slot] and not dry, borrow=borrow)
            if isinstance(each, Host)
            else each
            for slot, each in enumerate(operands)
        ]

    def abandon(self) -> None:
        """After an error or Ctrl-C, wait for the steps that may be working in the host's own arrays."""
        if self._lent_to:
            self._lent_to.settle()

    def deliver(self, result: Any) -> Any:
        for slot in self._hosts:
            self.arrays[slot].write_back()
            if self._given and (written := self._kinds[slot].written):
                written(self._given[slot - len(self._kinds)][1])
        if self._given:
            return self._given[-1][1]
        if self._hosts:
            return self._kinds[0].from_host(self._hosts[len(self._kinds)].stored)
        return result._settled() if isinstance(result, Array) else result
