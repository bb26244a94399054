"""Several launches as one CUDA graph, which costs the host about as much as a single launch."""

import ctypes
import marshal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import byref, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

from ...core.errors import DeviceError
from .driver import bare, check

if TYPE_CHECKING:
    from .context import CudaContext

REPEATS = 8
"""Calls with the same arguments after which a graph is made. Making one costs as much as so many save."""
_MOST_KEPT = 16


class Replay:
    """A graph holds its arguments, but programs mostly come back to a few addresses and scalars."""

    def __init__(self, context: "CudaContext", handle: int, launches: Sequence[Any]) -> None:
        self._context, self._handle, self._launches = context, handle, launches
        self._launch_graph, self._get_context = bare("cuGraphLaunch"), bare("cuCtxGetCurrent")
        self.met: dict[bytes, int | _Graph] = {}
        """By their arguments, the latest last. A thread takes out what it uses, as graphs have no locks."""

    def launch(self, queue: Any, addresses: list[int], scalars: Sequence[complex]) -> None:
        arguments: Any = addresses, *scalars  # marshal refuses a tuple's subclass
        key = marshal.dumps(arguments, 2)  # unlike ==, it tells 0.0 from -0.0
        met = self.met.pop(key, 0)
        if met == REPEATS:
            with suppress(DeviceError):  # with no memory for a graph, launches still work
                met = _Graph(self._context, self._launches, addresses, scalars)
        stream = c_void_p(queue.handle) if queue.handle else None
        # A launch fails in the wrong context, but a graph would run on that context's default stream.
        if isinstance(met, _Graph) and self._is_current() and not (stream and queue.capturing):
            if status := self._launch_graph(met.handle, stream):
                check((status,))
        else:
            for launch in self._launches:
                launch(queue, addresses, scalars)
            met = met + 1 if isinstance(met, int) else met
        self.met[key] = met
        if len(self.met) > _MOST_KEPT:
            self.met.pop(list(self.met)[0], None)  # noqa: RUF015 (an iterator would race with other threads)

    def _is_current(self) -> bool:
        self._get_context(found := _Handle())
        return bool(found[0] == self._handle)


class _Graph:
    def __init__(
        self,
        context: "CudaContext",
        launches: Sequence[Any],
        addresses: list[int],
        scalars: Sequence[complex],
    ) -> None:
        self.handle, self._context, self._launches = c_void_p(), context, launches
        graph, nodes = c_void_p(), list[c_void_p]()
        with context.current():
            check((bare("cuGraphCreate")(byref(graph), 0),))
            try:
                for launch in launches:
                    after = (byref(nodes[-1]), c_size_t(1)) if nodes else (None, c_size_t(0))
                    nodes.append(c_void_p())
                    node = launch.node(addresses, scalars)
                    check((bare("cuGraphAddKernelNode")(byref(nodes[-1]), graph, *after, byref(node)),))
                check((bare("cuGraphInstantiateWithFlags")(byref(self.handle), graph, ctypes.c_uint64(0)),))
            finally:
                bare("cuGraphDestroy")(graph)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.handle and not is_finalizing():
            with self._context.current():
                bare("cuGraphExecDestroy")(self.handle)  # the driver lets a running one finish


_Handle = c_void_p * 1
