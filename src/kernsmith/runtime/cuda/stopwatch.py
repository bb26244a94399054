"""A stream's own clock, read through events."""

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from cuda.bindings import driver as cu

from ..base import Stopwatch
from .context import CudaContext
from .driver import check

if TYPE_CHECKING:
    from .queue import CudaQueue


class CudaStopwatch(Stopwatch):
    queue: "CudaQueue"
    delays = True

    def __init__(self, queue: "CudaQueue", laps: int) -> None:
        self.queue = queue
        with queue.context.current():
            self._primary = check(cu.cuCtxGetCurrent())
            self._events = [check(cu.cuEventCreate(0)) for _ in range(laps + 1)]
        weakref.finalize(self, _destroy, queue.context, self._events).atexit = False

    def run(self, laps: Sequence[Callable[[], object]]) -> None:
        """This counts against host-timed figures, so it spares the microseconds of `current`."""
        (start, *ends), stream = self._events, self.queue.handle
        check(cu.cuCtxPushCurrent(self._primary))
        try:
            check(cu.cuEventRecord(start, stream))
            for work, end in zip(laps, ends, strict=True):
                work()
                check(cu.cuEventRecord(end, stream))
        finally:
            cu.cuCtxPopCurrent()

    def readings(self, origin: Self | None = None) -> list[float]:
        zero = (origin or self)._events[0]
        with self.queue.context.current():
            check(cu.cuEventSynchronize(self._events[-1]))
            return [float(check(cu.cuEventElapsedTime(zero, each))) / 1000 for each in self._events]


def _destroy(context: CudaContext, events: Sequence[Any]) -> None:
    with context.current():
        for event in events:
            cu.cuEventDestroy(event)
