"""Copies between pageable memory and the device, through pinned buffers and on several cores.

The driver's own use one core, which is several times slower than the bus, and take no arrays with gaps.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import accumulate
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from cuda.bindings import driver as cu

from ...core.dtypes import HostArray
from ...core.host import is_packed, usable_cores
from ...core.integers import ceil_div
from ...core.layout import raw_bytes
from .driver import check

if TYPE_CHECKING:
    from .context import CudaContext

_SHARE = 4 << 20
"""Bytes for each thread. With much less, waking it costs more than it saves."""
_LEAST_PACKED = 24 << 20
_MOST_THREADS = min(8, usable_cores())
_LEAST_PIECE, _MOST_PIECE = 1 << 19, 4 << 20


class _Tray(NamedTuple):
    """A pinned buffer, and the end of the last copy that the device makes from or to it."""

    address: int
    memory: HostArray
    done: Any

    def like(self, piece: HostArray) -> HostArray:
        return np.ndarray(piece.shape, piece.dtype.newbyteorder("="), self.memory)


class Conveyor:
    """Its users hold its lock. On the device an array's elements lie packed, in C order."""

    def __init__(self, context: "CudaContext") -> None:
        self._context, self._trays = context, list[_Tray]()
        self._pool, self.lock = ThreadPoolExecutor(_MOST_THREADS, "kernsmith-copy"), Lock()

    @staticmethod
    def pays(array: HostArray) -> bool:
        """Against the driver's copy, which may need a packed one made first."""
        return array.nbytes >= (_LEAST_PACKED if is_packed(array) else _LEAST_PIECE // 2)

    def upload(self, address: int, source: HostArray, stream: int) -> None:
        """It returns once the source has been read."""

        def move(tray: _Tray, offset: int, piece: HostArray) -> None:
            tray.like(piece)[...] = piece
            check(cu.cuMemcpyHtoDAsync(address + offset, tray.address, piece.nbytes, stream))
            check(cu.cuEventRecord(tray.done, stream))

        self._share(move, source)

    def download(self, address: int, target: HostArray, stream: int) -> None:
        def move(tray: _Tray, offset: int, piece: HostArray) -> None:
            check(cu.cuMemcpyDtoHAsync(tray.address, address + offset, piece.nbytes, stream))
            check(cu.cuEventRecord(tray.done, stream))
            check(cu.cuEventSynchronize(tray.done))
            piece[...] = tray.like(piece)

        self._share(move, target)

    def _share(self, move: Callable[[_Tray, int, HostArray], None], array: HostArray) -> None:
        """With the context current. However it ends, no thread is still at work afterwards."""
        threads = min(_MOST_THREADS, ceil_div(array.nbytes, _SHARE))
        cut = list(_pieces(array, min(_MOST_PIECE, max(_LEAST_PIECE, array.nbytes // (2 * threads)))))
        pieces = deque(zip(accumulate((each.nbytes for each in cut), initial=0), cut, strict=False))
        while len(self._trays) <= threads:  # with one to spare, the bus need not be waited for
            address = int(check(cu.cuMemHostAlloc(_MOST_PIECE, 0)))
            event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            self._trays.append(_Tray(address, raw_bytes(address, _MOST_PIECE), event))
        trays = deque(self._trays[: threads + 1])

        def work() -> None:
            while True:
                try:
                    offset, piece = pieces.popleft()
                except IndexError:
                    return
                tray = trays.popleft()
                check(cu.cuEventSynchronize(tray.done))
                move(tray, offset, piece)
                trays.append(tray)

        def help_out() -> None:
            with self._context.current():
                work()

        helpers = list[Future[None]]()
        try:
            with suppress(RuntimeError):  # once the main thread has ended, a pool takes no more work
                helpers += (self._pool.submit(help_out) for _ in range(threads - 1))
            work()
        finally:
            pieces.clear()
            if helpers := [each for each in helpers if not each.cancel()]:
                wait(helpers)
        for helper in helpers:
            helper.result()


def _pieces(array: HostArray, most: int) -> Iterator[HostArray]:
    """Views of at most so many bytes, which follow each other in C order."""
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    if rows := most // (array.nbytes // len(array)):
        yield from (array[first : first + rows] for first in range(0, len(array), rows))
    else:
        for row in array:
            yield from _pieces(row, most)
