"""One call as a plan has it, without its arrays."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays.array import Array, Storage
from ..core.layout import SCRATCH, Layout
from ..core.overlap import overlap
from ..plans import Operation, Schedule
from ..plans.binding import Binding
from ..runtime import Device
from .targets import absent

_NOT_OPTIONS = {"load", "store", "scale", "dtype", "plan", "workers", "overwrite_x"}
"""Their effects are in the operation's own options and types, or they have none."""
_FAR = 1 << 200
"""Beyond every address, even on OpenCL."""


@dataclass(frozen=True, eq=False)
class Subject:
    binding: Binding
    given: tuple[int, ...]
    """The addresses of the arrays that the plan was made from, which tell what overlaps."""
    scalars: tuple[complex, ...]
    options: Mapping[str, Any]

    @property
    def operation(self) -> Operation:
        return self.binding.operation

    @property
    def device(self) -> Device:
        return self.binding.context.device

    @cached_property
    def schedule(self) -> Schedule:
        return self.binding.schedule(self.given)

    @cached_property
    def addresses(self) -> tuple[int, ...]:
        """With one for a result that each call allocates."""
        return (*self.given, _FAR)[: len(self.binding.layouts)]

    @cached_property
    def numbers(self) -> dict[str, complex]:
        """By name, the scalars that are not arrays."""
        pairs = zip(self.operation.scalars, self.scalars, strict=False)
        return {
            name: number if number.imag else number.real
            for name, number in pairs
            if name not in self.operation.operands
        }

    @cached_property
    def reads_output(self) -> bool:
        return self.operation.keeps in self.operation.operands or self.operation.reads_output(self.scalars)

    def owner(self, layout: Layout) -> str:
        """The operand in which a layout lies, or "scratch"."""
        return "scratch" if layout.slot == SCRATCH else self.operation.operands[layout.slot]

    def overlap(self, first: Layout, second: Layout) -> bool:
        if first.slot != second.slot and SCRATCH in (first.slot, second.slot):
            return False
        distance = self.addresses[second.slot] - self.addresses[first.slot]
        near = first.span.start - second.span.stop < distance < first.span.stop - second.span.start
        return near and overlap(first, second, distance)

    def on(self, target: str | None) -> "Subject":
        """The same call as it would be planned for a GPU that is not here."""
        if target is None:
            return self
        storage, old = Storage(None, absent(target).queue), self.binding
        arrays = [Array(storage, *pair) for pair in zip(self.given, old.layouts, strict=False)]
        return replace(self, binding=Binding(old.operation, old.options, arrays, old.settings))


def named_options(
    describe: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], operation: Operation
) -> dict[str, Any]:
    """A call's arguments other than arrays and scalars, with their defaults, as JSON can hold them."""
    bound = inspect.signature(describe).bind(*args, **kwargs)
    bound.apply_defaults()
    others = {*_NOT_OPTIONS, *operation.scalars, *(name.partition(".")[0] for name in operation.operands)}
    return {name: _plain(value) for name, value in bound.arguments.items() if name not in others}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str):
        return value.upper() if len(value) == 1 else value.lower()
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0:
        return [_plain(each) for each in value]
    return int(value) if hasattr(value, "__index__") else str(value)
