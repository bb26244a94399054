"""The warm path for a call on NumPy arrays alone, where the device works in the host's own memory."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from ..core.dtypes import HostArray
from ..core.layout import ALIGNMENT, raw_bytes
from ..runtime import Queue
from .binding import Binding
from .ferry import readied


class Loan:
    """For arrays of the same shapes, strides and types. Each alignment of them has its own binding."""

    def __init__(self, binding: Binding) -> None:
        self._operation, self._target = binding.operation, binding.layouts[-1]
        self._spans = [each.span for each in binding.layouts]
        # The dispatcher decides how long their tables stay.
        self._bindings: WeakValueDictionary[tuple[int, ...], Binding] = WeakValueDictionary()

    def learn(self, binding: Binding) -> None:
        self._bindings[tuple(each.phase for each in binding.layouts)] = binding

    def carry(self, queue: Queue, arrays: Sequence[HostArray], scalars: Sequence[Any]) -> HostArray | None:
        """The result, or None if the call must be staged after all."""
        if (ready := readied(self._operation, self._target, queue, arrays, scalars)) is None:
            return None
        arrays, scalars = ready
        hosts = [each.ctypes.data for each in arrays]
        if (binding := self._bindings.get(tuple([each % ALIGNMENT for each in hosts]))) is None:
            return None
        starts, addresses = [], []
        for array, host, span in zip(arrays, hosts, self._spans, strict=True):
            if (lent := queue.borrow(host + span.start, len(span), array)) is None:
                return None
            starts.append(lent.address)
            addresses.append(lent.address + -span.start if span.start else lent.address)
        launch = binding.schedule(hosts).launch
        try:
            launch(queue, addresses, scalars)
            for slot in range(self._operation.inputs, len(arrays)):
                span = self._spans[slot]
                queue.download(starts[slot], raw_bytes(hosts[slot] + span.start, len(span), arrays[slot]))
        except BaseException:
            queue.settle()
            raise
        return arrays[-1]
