"""Plans: a call that is checked and compiled once, to be run many times."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from ..arrays import kind_of
from ..codegen import Step
from ..core.errors import DeviceError
from ..core.layout import Layout
from ..kernels.family import Setting, Settings
from ..runtime import Device, Queue
from .binding import Binding, queue_for
from .dispatch import Dispatcher
from .operation import Call, Operation, Recall, frozen
from .scalars import array_names, lifted
from .shortcut import decline
from .staging import Staged


class Plan(Dispatcher, partial[Any]):
    """Made by `ks.plan`. Of the arrays it was made from, it keeps only those that are scalars.

    Call it with the array arguments, in the operation's order, and perhaps `out=` and new values for scalars.
    """

    def __new__(cls, *arguments: Any) -> Self:
        # As a partial, a plan hands its call to the latest shortcut without a Python frame in between.
        return super().__new__(cls, decline)

    def __init__(self, call: Call, config: Settings | None) -> None:
        super().__init__(dict(config or {}))
        self._operation, options, arrays, self._scalars = call
        self._options = frozen(options)
        self._general = self._recall if isinstance(self._scalars, Recall) else self._call
        self._forward(self._general)
        self._calls: dict[Binding, Callable[..., Any]] = {}
        self._array_names = array_names(self._operation, self._scalars)
        self._layouts: dict[str, Layout] = {}
        operation, options, arrays, scalars = lifted(self._operation, self._options, arrays, self._scalars)
        staged = Staged(operation, options, arrays, scalars, self.accept, self.host_queue, dry=True)
        self._binding = super().bind(operation, options, staged.arrays)
        layouts = staged.layouts + self._binding.layouts[len(arrays) :]
        self._layouts = dict(zip(operation.operands, layouts, strict=True))
        self._addresses = [int(kind_of(array).probe(array)[1]) for array in staged.arrays]
        self._schedule = self._binding.schedule(self._addresses)
        self._numbers_given = tuple(self._binding.check_scalars(scalars))

    def prefer(self, binding: Binding) -> None:
        super().prefer(binding)
        if isinstance(self._scalars, Recall) or binding.operation.lifted != self._array_names:
            return
        if (call := self._calls.get(binding)) is None:
            shortcut, bound = binding.shortcut, list(self._bindings.values())
            call = (
                shortcut.as_call(self._scalars, self._updated, self._general) if shortcut else self._general
            )
            self._calls = {each: known for each, known in self._calls.items() if each in bound} | {
                binding: call
            }
        self._forward(call)

    def _forward(self, call: Callable[..., Any]) -> None:
        self.__setstate__((call, (), None, self.__dict__))  # type: ignore[attr-defined]

    def _call(self, *arrays: Any, out: Any = None, **scalars: Any) -> Any:
        operation, count = self._operation, len(self._operation.operands)
        if out is not None:
            arrays += (out,)
        elif len(arrays) == count + len(self._array_names):
            arrays, scalars = (
                arrays[:count],
                dict(zip(self._array_names, arrays[count:], strict=True), **scalars),
            )
        if len(arrays) == count and arrays[-1] is None:
            arrays = arrays[:-1]
        if len(arrays) != count and (len(arrays) != operation.inputs or operation.updates or out is not None):
            raise self._wrong_count(arrays)
        values = self._updated(scalars) if scalars else self._scalars
        if (result := self.latest(self._options, arrays, values)) is not None:
            return result
        operation, options, given, values = lifted(operation, self._options, arrays, values)
        result = self.run(operation, options, given, values)
        return result if operation.outputs == 1 else given[operation.inputs :]

    def _recall(self, *arrays: Any, out: Any = None, **changes: Any) -> Any:
        operation, options, arrays, scalars = self._scalars.again(arrays, out, changes)  # type: ignore[attr-defined]
        result = self.latest(options, arrays, scalars)
        result = self.run(operation, options, arrays, scalars) if result is None else result
        return result if operation.outputs == 1 else out

    @property
    def config(self) -> dict[str, Setting]:
        """The tuning parameters in use. Passing them as `config=` gives this plan again."""
        smaller = {
            f"{node.number}.{name}": value
            for tree in self._schedule.trees
            for node in tree.nodes
            if node.number > 1 and node.answer.given
            for name, value in node.answer.config.settings.items()
        }
        return self._binding.config.settings | smaller

    @property
    def steps(self) -> tuple[Step, ...]:
        """The kernel launches of one call. Each has a `name`, `groups` and `threads`."""
        return tuple(self._schedule.steps)

    @property
    def scratch_bytes(self) -> int:
        """Temporary device memory that one call takes."""
        return self._schedule.scratch_bytes

    @property
    def device(self) -> Device:
        return self._binding.context.device

    def __repr__(self) -> str:
        steps = ", ".join(step.name for step in self.steps) or "nothing to do"
        return f"<Plan of {self._operation.name} on {self.device.id}: {steps}>"

    def accept(self, name: str, layout: Layout) -> None:
        if layout.geometry != (planned := self._layouts.get(name, layout)).geometry:
            raise ValueError(
                f"{name} is {_described(layout)}, but this plan was made for {_described(planned)}"
            )

    def bind(self, operation: Operation, options: tuple[Any, ...], arrays: Sequence[Any]) -> Binding:
        for array in arrays:
            if (found := kind_of(array).wrap(array).device) != self.device:
                raise DeviceError(f"this plan was made for {self.device}, but an array is on {found}")
        return super().bind(operation, options, arrays)

    def host_queue(self) -> Queue:
        return queue_for(self._binding.own_queue().lasting) if self._layouts else super().host_queue()

    def _updated(self, scalars: dict[str, Any]) -> list[Any]:
        values, names = list(self._scalars), self._operation.scalars
        for name, value in scalars.items():
            if name not in names:
                raise TypeError(f"this plan's call takes {', '.join(('out', *names))}, but not {name}")
            values[names.index(name)] = value
        return values

    def _wrong_count(self, arrays: Sequence[Any]) -> TypeError:
        *inputs, output = operands = self._operation.operands
        wanted = (
            ", ".join(operands) if self._operation.updates else f"{', '.join(inputs)} and perhaps {output}"
        )
        return TypeError(f"this plan takes the arrays {wanted}, not {len(arrays)} arrays")


def plan(operation: Callable[..., Any], /, *args: Any, config: Settings | None = None, **kwargs: Any) -> Plan:
    """Check and compile `operation(*args, **kwargs)` without running it. `config` forces parameters."""
    return Plan(describer(operation)(*args, **kwargs), config)


def describer(operation: Callable[..., Any]) -> Callable[..., Call]:
    """What describes an operation's call without making it."""
    describe: Callable[..., Call] | None = getattr(operation, "describe", None)
    if describe is None:
        raise TypeError(f"expected one of kernsmith's operations, such as ks.matmul, not {operation!r}")
    return describe


def _described(layout: Layout) -> str:
    return f"{layout.dtype} of shape {layout.shape} and strides {layout.byte_strides}"
