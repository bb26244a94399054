"""The warm path for a call on NumPy arrays alone: there, launch, and back.

Staging a call takes several times as long as moving small arrays, so what it found is kept by signature.
"""

import weakref
from collections.abc import Sequence
from itertools import combinations, starmap
from typing import Any

import numpy as np

from ..arrays import Host, Mirror
from ..core.dtypes import HostArray
from ..runtime import Queue
from .binding import Binding

_MOST_COPIED_ON_CPU = 1 << 16
"""Bytes. A CPU device works on larger arrays where they lie."""


class Ferry:
    def __init__(self, binding: Binding, mirrors: Sequence[Mirror]) -> None:
        self._binding = weakref.ref(binding)  # the dispatcher decides how long its tables stay
        self._gaps = [each.is_compacted for each in mirrors]

    @staticmethod
    def serves(binding: Binding, arrays: Sequence[HostArray], mirrors: Sequence[Any]) -> bool:
        """Whether each mirror is a plain copy of its array, aligned as any allocation is."""
        if (
            binding.context.device.limits.is_cpu
            and sum(each.nbytes for each in mirrors) > _MOST_COPIED_ON_CPU
        ):
            return False
        return len(mirrors) == len(binding.layouts) and all(
            array.size
            and array.dtype.isnative
            and not layout.phase
            and layout.geometry == Host(np.empty_like(array)).layout.geometry
            for array, layout in zip([*arrays, mirrors[-1].host], binding.layouts, strict=False)
        )

    def carry(self, queue: Queue, arrays: Sequence[HostArray], scalars: Sequence[Any]) -> HostArray | None:
        """The result, or None if the call must be staged after all."""
        if (binding := self._binding()) is None:
            return None
        operation, target = binding.operation, binding.layouts[-1]
        first = operation.inputs
        outputs = arrays[first:]
        if not all(each.flags.writeable for each in outputs) or any(
            starmap(np.may_share_memory, combinations(outputs, 2))
        ):
            return None
        scalars = operation.check_scalars(scalars, target.dtype, has_output=bool(outputs))
        queue.refuse_capture("move arrays from or to the host")
        if not outputs:
            arrays = [*arrays, (np.zeros if operation.partial else np.empty)(target.shape, target.dtype)]
        read = len(arrays) if operation.partial or operation.reads_output(scalars) else first
        dense = [array.copy("K") if gaps else array for array, gaps in zip(arrays, self._gaps, strict=True)]
        flat = [each.ravel("K").view(np.uint8) for each in dense]
        blocks = [*map(queue.upload, flat[:read]), *(queue.allocate(each.size) for each in flat[read:])]
        binding.schedule(None).launch(queue, [each.address for each in blocks], scalars)
        for slot in range(first, len(arrays)):
            queue.download(blocks[slot].address, flat[slot])
            if self._gaps[slot]:
                arrays[slot][...] = dense[slot]
        return arrays[-1]
