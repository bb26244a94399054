"""Large copies between pageable memory and the device, at the speed of the bus.

The driver passes them through a pinned buffer on one core, which is several times slower than the bus.
"""

import ctypes
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

from cuda.bindings import driver as cu

from ...core.host import usable_cores
from .driver import check

if TYPE_CHECKING:
    from .context import CudaContext

LEAST_BYTES = 32 << 20
"""On a smaller copy, waking the threads costs more than they save."""
_LANES = min(8, usable_cores())
_LEAST_PIECE, _MOST_PIECE = 1 << 20, 4 << 20


class _Lane(NamedTuple):
    """A thread's pinned buffer, and the end of the last copy that the device makes from or to it."""

    buffer: int
    done: Any


class Conveyor:
    """Its users hold its lock."""

    def __init__(self, context: "CudaContext") -> None:
        self._context, self._lanes = context, list[_Lane]()
        self._pool, self.lock = ThreadPoolExecutor(_LANES, "kernsmith-copy"), Lock()

    def upload(self, target: int, source: int, nbytes: int, stream: int) -> None:
        """It returns once the source has been read."""

        def move(lane: _Lane, offset: int, size: int) -> None:
            check(cu.cuEventSynchronize(lane.done))
            ctypes.memmove(lane.buffer, source + offset, size)
            check(cu.cuMemcpyHtoDAsync(target + offset, lane.buffer, size, stream))
            check(cu.cuEventRecord(lane.done, stream))

        self._share(move, nbytes)

    def download(self, target: int, source: int, nbytes: int, stream: int) -> None:
        def move(lane: _Lane, offset: int, size: int) -> None:
            check(cu.cuEventSynchronize(lane.done))
            check(cu.cuMemcpyDtoHAsync(lane.buffer, source + offset, size, stream))
            check(cu.cuEventRecord(lane.done, stream))
            check(cu.cuEventSynchronize(lane.done))
            ctypes.memmove(target + offset, lane.buffer, size)

        self._share(move, nbytes)

    def _share(self, move: Callable[[_Lane, int, int], None], nbytes: int) -> None:
        """With the context current. However it ends, no thread is still at work afterwards."""
        piece = min(_MOST_PIECE, max(_LEAST_PIECE, nbytes // (2 * _LANES) & -4096))
        offsets = deque(range(0, nbytes, piece))
        while len(self._lanes) < min(_LANES, len(offsets)):
            event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            self._lanes.append(_Lane(int(check(cu.cuMemHostAlloc(_MOST_PIECE, 0))), event))

        def work(lane: _Lane) -> None:
            with self._context.current(), suppress(IndexError):
                while True:
                    move(lane, offset := offsets.popleft(), min(piece, nbytes - offset))

        (own, *others), helpers = self._lanes[: len(offsets)], list[Future[None]]()
        try:
            with suppress(RuntimeError):  # once the main thread has ended, a pool takes no more work
                helpers += (self._pool.submit(work, lane) for lane in others)
            work(own)
        finally:
            offsets.clear()
            wait(helpers)
        for helper in helpers:
            helper.result()
