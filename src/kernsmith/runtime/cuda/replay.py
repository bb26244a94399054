"""A call's launches as one CUDA graph, which costs the host less than even a single launch.

A graph holds its arguments, but programs mostly come back to a few addresses and scalars.
"""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import byref, c_size_t, c_void_p
from textwrap import indent
from typing import TYPE_CHECKING, Any

from ...core.errors import DeviceError
from ...core.inline import Inline
from .driver import bare, check, pointer_to
from .launch import as_launch

if TYPE_CHECKING:
    from .context import CudaContext

REPEATS = 16
"""Calls with the same arguments after which a graph is made. Making one costs as much as so many save."""
MOST_KEPT = 32

# A thread takes out the graph that it uses, as graphs have no locks. Unlike ==, bytes tell 0.0 from -0.0.
_REPLAY = """\
key = {pack}(queue.handle, %(arguments)s)
if (graph := {graphs}.pop(key, None)) is None or not graph.launch():
%(launches)s
if graph is not None:
    {graphs}[key] = graph
else:
    {counts}[key] = count = {counts}.get(key, 0) + 1
    if count >= %(repeats)d or len({counts}) > %(most)d:
        {review}(key, queue.handle, [%(addresses)s], scalars)
"""


def replaying(context: "CudaContext", launches: Sequence[Any]) -> Any:
    """For launches from `make_launch`. It has an `inline` form as they do."""
    graphs, counts, slots = dict[bytes, _Graph](), dict[bytes, int](), launches[0].slots

    def review(key: bytes, stream: int, addresses: list[int], scalars: Sequence[complex]) -> None:
        if counts.pop(key, 0) < REPEATS:
            counts.clear()
            return
        with suppress(DeviceError):  # with no memory for a graph, launches still work
            graphs[key] = _Graph(context, stream, launches, addresses, scalars)
        for oldest in list(graphs)[:-MOST_KEPT]:
            graphs.pop(oldest, None)

    addresses = ", ".join(f"p{slot}" for slot in range(slots))
    numbers = sorted({number for launch in launches for number in launch.numbers})
    each = Inline(f"for step in {{steps}}: step(queue, [{addresses}], scalars)", {"steps": launches})
    plain = launches[0].inline if len(launches) == 1 else each
    source = _REPLAY % {
        "arguments": ", ".join([addresses, *(text for text, _ in numbers)]),
        "launches": indent(plain.source.rstrip(), "    "),
        "addresses": addresses,
        "repeats": REPEATS,
        "most": MOST_KEPT,
    }
    pack = struct.Struct("q" * (1 + slots) + "".join(code for _, code in numbers)).pack
    constants = {"pack": pack, "graphs": graphs, "counts": counts, "review": review}
    return as_launch(Inline(source, plain.constants | constants), slots)


class _Graph:
    def __init__(
        self,
        context: "CudaContext",
        stream: int,
        launches: Sequence[Any],
        addresses: list[int],
        scalars: Sequence[complex],
    ) -> None:
        self._handle, self._context, self._launches = c_void_p(), context, launches
        graph, nodes = c_void_p(), list[c_void_p]()
        with context.current():
            check((bare("cuGraphCreate")(byref(graph), 0),))
            try:
                for launch in launches:
                    after = (byref(nodes[-1]), c_size_t(1)) if nodes else (None, c_size_t(0))
                    nodes.append(c_void_p())
                    node = launch.node(addresses, scalars)
                    check((bare("cuGraphAddKernelNode")(byref(nodes[-1]), graph, *after, byref(node)),))
                check((bare("cuGraphInstantiateWithFlags")(byref(self._handle), graph, ctypes.c_uint64(0)),))
            finally:
                bare("cuGraphDestroy")(graph)
        self._graph, self._stream = pointer_to(self._handle.value), pointer_to(stream)
        self._current, self._own, self._capture = c_void_p(), context.handle, ctypes.c_int()
        self._into = byref(self._current), byref(self._capture)
        self._ask_context = bare("cuCtxGetCurrent", brief=True)
        self._ask_capture, self._launch = bare("cuStreamIsCapturing"), bare("cuGraphLaunch")

    def launch(self) -> bool:
        """It declines during a capture, and in another context, on whose default stream it would run."""
        self._ask_context(self._into[0])
        if self._current.value != self._own:
            return False
        if (stream := self._stream) and (self._ask_capture(stream, self._into[1]) or self._capture.value):
            return False
        if status := self._launch(self._graph, stream):
            check((status,))
        return True

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._handle and not is_finalizing():
            with self._context.current():
                bare("cuGraphExecDestroy")(self._handle)  # the driver lets a running one finish
