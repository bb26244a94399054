"""Calls with operands in host memory, or from libraries that kernsmith knows only by protocol."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import Array, Host, Mirror, kind_of
from ..core.layout import Layout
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
        accept: Callable[[int, Layout], None],
        host_queue: Callable[[], Queue],
        dry: bool = False,
    ) -> None:
        """A dry one moves no data, and serves only to make a plan."""
        self._kinds = [kind_of(array) for array in arrays]
        self._given = arrays[-1] if operation.has_output(arrays) else None
        if self._given is not None and not self._kinds[-1].is_output(self._given):
            raise TypeError(f"{operation.operands[-1]} must be an array, not {type(self._given).__name__}")
        operands = [kind.resolve(array) for kind, array in zip(self._kinds, arrays, strict=True)]
        self.layouts = [_layout(operand) for operand in operands]
        for index, layout in enumerate(self.layouts):
            accept(index, layout)
        count = len(operation.operands) - 1
        dtype, shape = operation.result(*self.layouts[:count], *options)

        on_device = [each for each in operands[count:] + operands if not isinstance(each, Host)]
        queue = (
            queue_for(kind_of(on_device[0]).wrap(on_device[0])._storage.queue())
            if on_device
            else host_queue()
        )
        if self._given is None and not on_device and self._kinds[0].returns_host:
            operation.check_scalars(scalars, dtype, has_output=False)
            operands.append(Host(np.empty(shape, dtype)))
        self._host = operands[-1] if len(operands) > count and isinstance(operands[-1], Host) else None
        if self._host:
            operation.check_output(self._host.layout, self._host.stored.flags.writeable, dtype, shape)
            operation.check_scalars(scalars, self._host.layout.dtype, has_output=True)

        # A host array might be a device array's export, and an overlap with that could not be seen.
        borrow = self._host is not None and not on_device
        read = [True] * count + [self._host is not None and operation.reads_output(scalars)]
        self.arrays = [
            Mirror(each, queue, filled=filled and not dry, borrow=borrow) if isinstance(each, Host) else each
            for each, filled in zip(operands, read, strict=False)
        ]

    def deliver(self, result: Any) -> Any:
        if self._host is None:
            if self._given is not None:
                return self._given
            return result._settled() if isinstance(result, Array) else result
        result.write_back()
        if self._given is None:
            return self._kinds[0].from_host(self._host.stored)
        if written := self._kinds[-1].written:
            written(self._given)
        return self._given


def _layout(operand: Any) -> Layout:
    return operand.layout if isinstance(operand, Host) else kind_of(operand).wrap(operand)._layout
