"""A problem with data on the device, and the check of any library's result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array, empty, kind_of
from ..arrays.host import Host
from ..core.dtypes import FLOATS, HostArray, unit_roundoff
from ..core.layout import Layout
from ..fft import Planar
from ..kernels.scalars import widened
from ..linalg import copy
from ..plans import Plan, plan
from ..runtime import current_queue
from .checks import checks_of, conditioning, ends_and_middle
from .placement import arrays_at
from .spec import Spec
from .stock import Block, Stock

_PEER_ERROR = 1000
"""Times the error allowed to kernsmith, beyond which a peer is taken to have computed something else."""


@dataclass(frozen=True)
class Entrant:
    """One library's way to do a case. Unless it says otherwise, it writes the case's arrays."""

    name: str
    call: Callable[[], Any]
    own: Mapping[str, Any] = field(default_factory=dict)
    """The arrays that it writes instead, by the names of the operands: ks.Arrays or NumPy's."""
    returns: bool = False
    """Its result is what the call returns."""
    plain: bool = False
    """It is a function that a Python program would call, with nothing prepared."""
    vendor: bool = False
    """The work is done by cuBLAS or cuFFT, or on OpenCL by CLBlast or clFFT."""
    on_host: bool = False
    first_index: int = 0
    scale: float = 1
    """The factor that its transform leaves out."""

    def __call__(self) -> Any:
        return self.call()


def outline(spec: Spec) -> list[Array]:
    """Uninitialised inputs and an output: all that a plan needs."""
    _, result = spec.posed()
    return [*(empty(shape, spec.dtype) for shape in spec.input_shapes), empty(result.shape, result.dtype)]


class Case:
    def __init__(self, spec: Spec, stock: Stock | None = None) -> None:
        self.spec, self._queue, operands = spec, current_queue(), spec.operands
        if spec.placement.get("inplace") and spec.options.get("beta"):
            raise ValueError("bench takes no beta with inplace=1")
        self.problem, self.outputs = spec.posed()[0], spec.outputs
        self._blocks = blocks = self._filled(stock or Stock())

        def stored(layout: Layout) -> HostArray:
            return layout.view(blocks[layout.slot].host)

        self.host = {name: _joined([*map(stored, planes)]) for name, planes in operands.items()}
        """The operands as they are before a call. Nothing may write them."""

        self._written = {
            each.slot: self._queue.allocate(self._extent(each.slot))
            for name in self.outputs
            for each in operands[name]
        }
        addresses = {slot: block.device._address for slot, block in self._blocks.items()}
        addresses |= {slot: each.address for slot, each in self._written.items()}
        arrays = arrays_at(operands, addresses, (self._blocks, self._written), self._queue)
        self.arrays: dict[str, Any] = dict(zip(operands, arrays, strict=True))
        *self.inputs, self.out = arrays
        self._restore()
        self.plan, call = self.planned(arrays)
        self.run = Entrant("kernsmith", call)
        self._checks = checks_of(spec, self.plan, self.host, stored)
        self._judged: tuple[list[list[HostArray]], float] | None = None

    def planned(self, arrays: Sequence[Any]) -> tuple[Plan, Callable[[], Any]]:
        """A plan for these arrays, of any library, and its call."""
        args, kwargs = self.spec.call(arrays)
        made = plan(self.spec.function, *args, **kwargs, config=self.spec.config)
        output = {} if self.spec.family == "routine" else {"out": arrays[-1]}
        return made, partial(made, *args, **output)

    def like(self, layout: Layout) -> Array:
        """A new array on the device, with these strides and this alignment."""
        layout = replace(layout, slot=0)
        memory = self._queue.allocate(layout.span.stop)
        array: Array = arrays_at({"": (layout,)}, {0: memory.address}, memory, self._queue)[0]
        return array

    @cached_property
    def host_outputs(self) -> dict[str, HostArray]:
        """For calls on the host to write. They lie as those on the device do."""
        layouts = {name: self.spec.operands[name][0] for name in self.outputs}
        return {name: each.view(np.zeros(each.span.stop, np.uint8)) for name, each in layouts.items()}

    def error(self, entrant: Entrant) -> float:
        """As a share of the error allowed. A result with the same bits as the first is not judged again."""
        return self._error(entrant, self._results(entrant))

    def accepts(self, peer: Entrant) -> bool:
        """Whether it computes this problem. Agreeing with a right result in a few places is enough."""
        results = self._results(peer)
        if self._judged and self._judged[1] <= 1 and self.spec.family == "routine":
            (known,), _ = self._judged
            if all(_close(ours, theirs, peer) for ours, theirs in zip(known, results, strict=True)):
                return True
        return self._error(peer, results) <= _PEER_ERROR

    def _error(self, entrant: Entrant, results: Sequence[Any]) -> float:
        pieces = [[_read(each, key, entrant) for each in results] for key, _ in self._checks]
        if self._judged and all(map(_same, pieces, self._judged[0])):
            return self._judged[1]
        error = float(np.max([judge(*each) for each, (_, judge) in zip(pieces, self._checks, strict=True)]))
        self._judged = self._judged or (pieces, error)
        return error

    def _results(self, entrant: Entrant) -> list[Any]:
        self._restore()
        for name, array in entrant.own.items():
            if isinstance(array, np.ndarray):
                np.copyto(array, self.host[name], "unsafe")
            elif array._layout.geometry == (source := self.arrays[name])._layout.geometry:
                span = array._layout.span
                self._queue.copy(source._address + span.start, array._address + span.start, len(span))
            elif array.dtype == source.dtype:
                copy(source, array)
        result = entrant()
        self._queue.finish()
        if entrant.returns:
            return [_readable(result)]
        return [entrant.own.get(name, self.arrays[name]) for name in self.outputs]

    def _restore(self) -> None:
        for slot, memory in self._written.items():
            self._queue.copy(self._blocks[slot].device._address, memory.address, self._extent(slot))

    def _filled(self, stock: Stock) -> dict[int, Block]:
        """Each has the type of the first array in it. An output that is not read starts as NaN."""
        spec, blocks = self.spec, dict[int, Block]()
        is_read = spec.family == "routine" or spec.options.get("beta")
        # Repeats would put every extreme in the first period, and leave most of a spectrum empty.
        tiled = spec.family == "copy" or (spec.family == "routine" and "out" not in spec.operands)
        for name, planes in spec.operands.items():
            for each in (each for each in planes if each.slot not in blocks):
                nbytes = self._extent(each.slot)
                if name in self.outputs and not is_read:
                    blocks[each.slot] = stock.blank(nbytes)
                else:
                    count = -(-nbytes // each.dtype.itemsize)
                    blocks[each.slot] = stock.take(each.slot, count, each.dtype, tiled)
        changed: dict[int, HostArray] = {}

        def changeable(layout: Layout) -> HostArray:
            if layout.slot not in changed:
                changed[layout.slot] = blocks[layout.slot].host.copy()
            return layout.view(changed[layout.slot])

        conditioning(spec, changeable)
        return blocks | {slot: Block.of(host) for slot, host in changed.items()}

    def _extent(self, slot: int) -> int:
        operands = self.spec.operands.values()
        return max(each.span.stop for planes in operands for each in planes if each.slot == slot)


def _joined(planes: Sequence[HostArray]) -> HostArray:
    return planes[0] if len(planes) == 1 else planes[0] + 1j * planes[1]


def _readable(result: Any) -> Any:
    """Any library's array as a ks.Array or NumPy's, without a copy."""
    resolved = kind_of(result).resolve(result)
    if isinstance(resolved, Host):
        return resolved.layout.signed(resolved.stored)
    return kind_of(resolved).wrap(resolved)


def _read(result: Any, key: Any, entrant: Entrant) -> HostArray:
    planes = result if isinstance(result, Planar) else [result]
    values = _joined([_on_host(each[key]) for each in planes])
    if values.dtype.kind in "iu":
        return np.asarray(values - entrant.first_index)
    return values if entrant.scale == 1 else values * entrant.scale


def _on_host(array: Any) -> HostArray:
    """A copy whose axes lie in the same order, since the host is slow to transpose."""
    if not isinstance(array, Array):
        return np.array(array)
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    return array.transpose(order).numpy().transpose(np.argsort(order))


def _same(these: Sequence[HostArray], those: Sequence[HostArray]) -> bool:
    return all(map(np.array_equal, these, those))


def _close(known: HostArray, result: Any, peer: Entrant) -> bool:
    if known.dtype not in FLOATS:
        return np.array_equal(known, _read(result, (), peer))
    tolerance = min(0.02, _PEER_ERROR * unit_roundoff(known.dtype))
    pairs = ((widened(known[key]), widened(_read(result, key, peer))) for key in ends_and_middle(known.shape))
    return all(np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(ours) for ours, theirs in pairs)
