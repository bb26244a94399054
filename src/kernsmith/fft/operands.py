"""A call's planar arrays, callbacks and scale, flattened into the arrays and scalars that plans know."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Host, kind_of
from ..core.dtypes import FLOATS, DType, as_dtype
from ..kernels.tracing import Program, as_number, parameter_names, trace
from ..plans import Call, Operation, Recall


class Planar(NamedTuple):
    """A complex array as one real array for each part."""

    real: Any
    imag: Any


class Fusion(NamedTuple):
    """What is known of a call's extras before its arrays are looked at."""

    planes: tuple[int, ...]
    """Of each input, and then of the output."""
    load: Program | None = None
    store: Program | None = None
    dtype: DType | None = None


@dataclass(frozen=True)
class Callback:
    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    @staticmethod
    def of(name: str, given: Any) -> "Callback":
        function, *arguments = given if isinstance(given, tuple | list) and given else (given,)
        if not callable(function):
            raise TypeError(
                f"{name} must be a function, or a tuple of one and its arguments, not {function!r}"
            )
        return Callback(name, function, tuple(arguments))

    @property
    def is_closed(self) -> bool:
        """Whether it surely does the same each time: all that it captures is the modules of its functions."""
        if (
            not inspect.isfunction(function := self.function)
            or function.__defaults__
            or function.__kwdefaults__
        ):
            return False
        found = inspect.getclosurevars(function)
        captured = [*found.nonlocals.values(), *found.globals.values()]
        modules = [each.__name__ for each in captured if isinstance(each, ModuleType)]
        steady = set(modules) <= {"kernsmith", "kernsmith.math", "math"} and set(found.builtins) <= {
            "abs",
            "len",
            "sum",
        }
        return (
            steady
            and len(modules) == len(captured)
            and not any(map(inspect.iscode, function.__code__.co_consts))
        )


@dataclass(frozen=True)
class Request:
    """All of a call but its main arrays."""

    plain: Operation
    options: tuple[Any, ...]
    scale: Any
    load: Callback | None
    store: Callback | None
    dtype: DType | None

    def call(self, inputs: Sequence[Any], out: Any) -> Call:
        scalars, extras, names = list[float](), list[Any](), list[str]()
        programs: list[Program | None] = [None, None]
        if only_scales := type(self.scale) is float and not (self.load or self.store):  # tracing takes long
            programs[1], scalars = _SCALING, [self.scale]
        for i, callback in enumerate(() if only_scales else (self.load, self._scaled())):
            if callback:
                ndim = max(_ndim_of(_planes(each)[0]) for each in inputs[: None if i else 1])
                programs[i], arrays = trace(callback.function, ndim, callback.arguments, scalars, _ndim_of)
                extras += arrays
                names += [f"array {number} of {callback.name}" for number in range(1, len(arrays) + 1)]
        fusion = Fusion(_counts(inputs, out), programs[0], programs[1], self.dtype)
        operation, options = _variant(self.plain, fusion.planes, tuple(names)), (*self.options, fusion)
        recall, count, closed = Recall(scalars), len(inputs), list[bool]()

        def again(arrays: tuple[Any, ...], out: Any, changes: dict[str, Any]) -> Call:
            if len(arrays) == count + 1 and out is None and not extras and fusion.planes[-1] == 1:
                arrays, out = arrays[:-1], arrays[-1]
            if len(arrays) not in (count, count + len(extras)):
                wanted = ", ".join(
                    self.plain.operands[:-1]
                ) + f", and perhaps {len(extras)} more for its callbacks" * bool(extras)
                raise TypeError(f"this plan takes the arrays {wanted}, not {len(arrays)} arrays")
            if _counts(arrays[:count], out) != fusion.planes:
                raise TypeError(
                    "this plan takes a Planar exactly where it was made with one, and needs a planar `out`"
                )
            if not closed:
                closed.append(self._is_closed)
            if closed[0] and not changes:
                return operation, options, _flat(arrays[:count], arrays[count:] or extras, out), scalars  # type: ignore[return-value]
            return self._changed(iter(arrays[count:] or extras), changes).call(arrays[:count], out)

        recall.again = again
        return operation, options, _flat(inputs, extras, out), recall

    @property
    def _is_closed(self) -> bool:
        """Whether its numbers cannot change, as those in 0-d NumPy arrays can."""
        callbacks = [each for each in (self.load, self.store) if each]
        given = [self.scale, *(argument for each in callbacks for argument in each.arguments)]
        changeable = any(isinstance(each, np.ndarray) and not each.ndim for each in given)
        return not changeable and all(each.is_closed for each in callbacks)

    def _scaled(self) -> Callback | None:
        """The scale and then the store."""
        if self.scale is None:
            return self.store
        store = self.store or Callback("scale", lambda value, index: value, ())

        def scaled(value: Any, index: Any, scale: Any, *arguments: Any) -> Any:
            return store.function(value * scale, index, *arguments)

        return Callback(store.name, scaled, (self.scale, *store.arguments))

    def _changed(self, arrays: Iterator[Any], changes: dict[str, Any]) -> "Request":
        """With new arrays in the order of the old, and new numbers by the names of their parameters."""
        unused = set(changes)

        def renewed(name: str, old: Any) -> Any:
            if as_number(old) is None:
                return next(arrays)
            if name in changes and name not in unused:
                raise TypeError(f"this plan was made with several numbers named {name}")
            unused.discard(name)
            if as_number(new := changes.get(name, old)) is None:
                raise TypeError(f"{name} must be a number, not {type(new).__name__}")
            return new

        def callback(old: Callback | None) -> Callback | None:
            if old is None:
                return None
            names = [*(parameter_names(old.function) if changes else ()), *[""] * len(old.arguments)]
            return replace(old, arguments=tuple(map(renewed, names, old.arguments)))

        load, scale = callback(self.load), None if self.scale is None else renewed("scale", self.scale)
        changed = replace(self, load=load, scale=scale, store=callback(self.store))
        if unused:
            raise TypeError(f"this plan was made with no number named {min(unused)}")
        return changed


def fused(
    plain: Operation,
    options: tuple[Any, ...],
    inputs: Sequence[Any],
    out: Any,
    scale: Any,
    load: Any,
    store: Any,
    dtype: Any,
) -> Call:
    """The call of an operation whose last option is a Fusion or None."""
    if dtype is not None and (dtype := as_dtype(dtype)) not in FLOATS:
        raise TypeError(f"dtype must be a floating-point type, not {dtype}")
    if scale is not None and as_number(scale) is None and (not hasattr(scale, "shape") or _ndim_of(scale)):
        raise TypeError(f"scale must be a number, not {type(scale).__name__}")
    callbacks = (
        None if given is None else Callback.of(name, given)
        for name, given in (("load", load), ("store", store))
    )
    return Request(plain, options, scale, next(callbacks), next(callbacks), dtype).call(inputs, out)


def _planes(array: Any) -> tuple[Any, ...]:
    return array if type(array) is Planar else (array,)


def _counts(inputs: Sequence[Any], out: Any) -> tuple[int, ...]:
    return tuple([len(_planes(each)) for each in (*inputs, out)])


def _flat(inputs: Sequence[Any], extras: Sequence[Any], out: Any) -> tuple[Any, ...]:
    return (
        *[plane for each in inputs for plane in _planes(each)],
        *extras,
        *(() if out is None else _planes(out)),
    )


def _ndim_of(array: Any) -> int:
    if type(array) is Planar:
        raise TypeError("a callback takes the two planes of a Planar as two arrays")
    if not hasattr(array, "shape"):
        array = kind_of(array).resolve(array)
    return len((array.stored if isinstance(array, Host) else array).shape)


_SCALING, _ = trace(lambda value, index, scale: value * scale, 0, [1.0], [], _ndim_of)


@lru_cache(maxsize=256)
def _variant(plain: Operation, planes: tuple[int, ...], extras: tuple[str, ...]) -> Operation:
    *inputs, outputs = (
        (name,) if count == 1 else (f"{name}.real", f"{name}.imag")
        for name, count in zip(plain.operands, planes, strict=True)
    )
    return replace(
        plain, operands=(*(name for each in inputs for name in each), *extras, *outputs), outputs=len(outputs)
    )
