"""Finding the binding for a call's arrays."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import update_wrapper
from inspect import Parameter, Signature, signature
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..arrays import Mirror, kind_of, layout_of
from ..arrays.kind import INDIRECT
from ..core.inline import define
from ..core.layout import Layout
from ..kernels.family import Settings
from ..runtime import Queue, current_queue
from ..runtime.base import LARGE_TABLE
from ..runtime.shedding import caches
from .binding import Binding
from .ferry import Ferry
from .loan import Loan
from .operation import Call, Operation, frozen
from .scalars import lifted
from .shortcut import Attempt, decline
from .staging import Staged

P = ParamSpec("P")
T = TypeVar("T")

_MOST_BINDINGS = 512
_TABLE_SHARE = 32
"""The large tables of the earlier bindings keep at most this share of the device's memory."""


class Dispatcher:
    """Runs the calls of one operation, and keeps the bindings of the latest signatures."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings
        self._bindings: dict[Hashable, Binding] = {}
        self._ferries: dict[Hashable, Ferry | Loan] = {}
        self.latest: Attempt = decline
        """The last call's shortcut, which callers try before `run`."""

    def run(
        self, operation: Operation, options: tuple[Any, ...], arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> Any:
        key, addresses = list[Hashable]([options]), []
        for array in arrays:
            if (probed := kind_of(array).probe(array)) is INDIRECT:
                return self._run_staged(operation, options, arrays, scalars)
            key.append(probed[0])
            addresses.append(probed[1])
        binding = _found(self._bindings, tuple(key)) or self.bind(operation, options, arrays)
        self.prefer(binding)
        return binding.run(arrays, addresses, scalars)

    def _run_staged(
        self, operation: Operation, options: tuple[Any, ...], arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> Any:
        signatures = [(each.shape, each.strides, each.dtype) for each in arrays if type(each) is np.ndarray]
        if on_host := len(signatures) == len(arrays):
            key = options, (queue := self.host_queue()), *signatures
            ferry = _found(self._ferries, key)
            if ferry and (result := ferry.carry(queue, arrays, scalars)) is not None:
                return result
        staged = Staged(operation, options, arrays, scalars, self.accept, self.host_queue)
        try:
            result = staged.deliver(self.run(operation, options, staged.arrays, scalars))
        except BaseException:
            staged.abandon()
            raise
        if on_host and (binding := _found(self._bindings, _key(options, staged.arrays))):
            self._remember(key, binding, staged.arrays)
        return result

    def _remember(self, key: Hashable, binding: Binding, mirrors: Sequence[Any]) -> None:
        """Keep a warm path for the next such call on NumPy arrays, if one can serve it."""
        if len(self._ferries) >= _MOST_BINDINGS:
            self._ferries.clear()
        if Ferry.serves(binding, mirrors):
            self._ferries[key] = Ferry(binding, mirrors)
        elif all(each.is_borrowed for each in mirrors):
            if not isinstance(loan := self._ferries.get(key), Loan):
                loan = self._ferries[key] = Loan(binding)
            loan.learn(binding)

    def bind(self, operation: Operation, options: tuple[Any, ...], arrays: Sequence[Any]) -> Binding:
        """For device arrays."""
        for name, array in zip(operation.operands, arrays, strict=False):
            if not isinstance(array, Mirror):
                self.accept(name, layout_of(array))
        binding = Binding(operation, options, arrays, self._settings)
        self._make_room(binding.context.device.memory // _TABLE_SHARE)
        with suppress(TypeError):
            self._bindings[_key(options, arrays)] = binding
        return binding

    def _make_room(self, room: int) -> None:
        """Drop the oldest bindings where they are too many, or their large tables take more than `room`."""
        if len(self._bindings) >= _MOST_BINDINGS:
            for oldest in list(self._bindings)[: _MOST_BINDINGS // 4]:
                self._bindings.pop(oldest, None)
        # A list of items could start the collector halfway, and with it another thread. A copy cannot.
        for key, other in reversed(self._bindings.copy().items()):
            if other.table_bytes > LARGE_TABLE and (room := room - other.table_bytes) < 0:
                self._bindings.pop(key, None)

    def prefer(self, binding: Binding) -> None:
        """Expect the next call to be like this binding's."""
        self.latest = binding.shortcut.direct if binding.shortcut else decline

    def accept(self, name: str, layout: Layout) -> None:
        """Raise if this operand may not have this layout."""

    def host_queue(self) -> Queue:
        """For calls without a device array."""
        return current_queue()

    def forget(self) -> None:
        self._bindings.clear()
        self._ferries.clear()
        self.latest = decline


def _key(options: tuple[Any, ...], arrays: Sequence[Any]) -> Hashable:
    return options, *(kind_of(array).probe(array)[0] for array in arrays)


def _found(known: dict[Hashable, T], key: Hashable) -> T | None:
    try:
        return known.get(key)
    except TypeError:  # an unhashable option, which binding will refuse by name
        return None


_plain: list[Dispatcher] = []

# Passing *args and **kwargs on would cost a tenth of a launch, so each function has its own signature.
_PUBLIC = """\
def public{parameters}:
    _, _options, _arrays, _scalars = _call = _describe({arguments})
    _result = _dispatcher.latest(_options, _arrays, _scalars)
    return _run(_call, {out}) if _result is None else _result
"""


def operation(describe: Callable[P, Call]) -> Callable[P, Any]:
    """Turn a function that describes a call into one that makes it. `ks.plan` uses the description."""
    _plain.append(dispatcher := Dispatcher())

    def run(call: Call, out: Any) -> Any:
        described, options, arrays, scalars = lifted(*call)
        result = dispatcher.run(described, frozen(options), arrays, scalars)
        if described.outputs == 1:
            return result
        return arrays[described.inputs :] if described.updates else out

    bare = [Parameter(each.name, each.kind) for each in signature(describe).parameters.values()]
    source = _PUBLIC.format(
        parameters=Signature(bare),
        arguments=", ".join(
            f"{each}={each}" if each.kind is each.KEYWORD_ONLY else str(each) for each in bare
        ),
        out="out" if any(each.name == "out" for each in bare) else None,
    )
    public = define(source, "public", {"_describe": describe, "_dispatcher": dispatcher, "_run": run})
    public.__defaults__, public.__kwdefaults__ = describe.__defaults__, describe.__kwdefaults__
    public.describe = describe  # type: ignore[attr-defined]
    return update_wrapper(public, describe, ("__module__", "__name__", "__qualname__", "__doc__"))


def forget_bindings() -> None:
    """Make the plain functions choose their configs anew. Plans keep theirs."""
    for dispatcher in _plain:
        dispatcher.forget()


caches.append(forget_bindings)
