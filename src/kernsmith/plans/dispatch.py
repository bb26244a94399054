"""Finding the binding for a call's arrays."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial, wraps
from typing import Any, ParamSpec, TypeAlias

from ..arrays import PROBES, Mirror, kind_of
from ..arrays.kind import INDIRECT
from ..core.layout import Layout
from ..kernels.family import Settings
from ..runtime import Queue, current_queue
from .binding import Binding
from .operation import Call, Operation
from .staging import Staged

P = ParamSpec("P")
Run: TypeAlias = Callable[[Sequence[Any], list[int], Sequence[Any]], Any]

_MOST_BINDINGS = 1024


class Dispatcher:
    """Runs calls, and keeps the bindings of the latest signatures."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings
        self._runs: dict[Hashable, Run] = {}

    def run(self, operation: Operation, options: tuple[Any, ...], arrays: Sequence[Any], scalars: Sequence[Any]) -> Any:
        key, addresses = [operation, options], []
        try:
            for array in arrays:
                signature, address = PROBES[type(array)](array)
                key.append(signature)
                addresses.append(address)
            run = self._runs[tuple(key)]
        except (KeyError, TypeError):  # something is new, or an option is unhashable
            pass
        else:
            return run(arrays, addresses, scalars)
        return self._run_new(operation, options, arrays, scalars)

    def forget(self) -> None:
        self._runs.clear()

    def accept(self, index: int, layout: Layout) -> None:
        """Raise if the operand at `index` may not have this layout."""

    def host_queue(self) -> Queue:
        """For calls without a device array."""
        return current_queue()

    def bind(self, operation: Operation, options: tuple[Any, ...], arrays: Sequence[Any]) -> Binding:
        """For device arrays."""
        for index, array in enumerate(arrays):
            if not isinstance(array, Mirror):
                self.accept(index, kind_of(array).wrap(array)._layout)
        binding = Binding(operation, options, arrays, self._settings)
        self._keep((operation, options, *(kind_of(array).probe(array)[0] for array in arrays)), binding.run)
        return binding

    def _run_new(self, operation: Operation, options: tuple[Any, ...], arrays: Sequence[Any], scalars: Sequence[Any]) -> Any:
        probed = [kind_of(array).probe(array) for array in arrays]
        run: Run
        if any(each is INDIRECT for each in probed):
            run = partial(self._run_staged, operation, options)
            self._keep((operation, options, *(signature for signature, _ in probed)), run)
        else:
            run = self.bind(operation, options, arrays).run
        return run(arrays, [address for _, address in probed], scalars)

    def _run_staged(
        self, operation: Operation, options: tuple[Any, ...], arrays: Sequence[Any], _: list[int], scalars: Sequence[Any]
    ) -> Any:
        staged = Staged(operation, options, arrays, scalars, self.accept, self.host_queue)
        return staged.deliver(self.run(operation, options, staged.arrays, scalars))

    def _keep(self, key: tuple[Any, ...], run: Run) -> None:
        if len(self._runs) >= _MOST_BINDINGS:
            for oldest in list(self._runs)[: _MOST_BINDINGS // 4]:
                self._runs.pop(oldest, None)
        with suppress(TypeError):
            self._runs[key] = run


PLAIN_CALLS = Dispatcher()


def operation(describe: Callable[P, Call]) -> Callable[P, Any]:
    """Turn a function that describes a call into one that makes it. `ks.plan` uses the description."""
    run = PLAIN_CALLS.run

    @wraps(describe, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        return run(*describe(*args, **kwargs))

    call.describe = describe  # type: ignore[attr-defined]
    return call
