"""A user's callback, recorded as a list of NumPy's element-wise operations."""

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

MOST_OPERATIONS = 2000
_NAMES = """
    add subtract multiply divide floor_divide remainder power negative positive absolute square reciprocal
    sign conjugate real imag angle sqrt exp log log2 log10 sin cos tan tanh sinh cosh arctan2 hypot
    floor ceil rint minimum maximum less less_equal greater greater_equal equal not_equal isnan isfinite where
    logical_and logical_or logical_not bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
"""
OPERATIONS = frozenset(_NAMES.split())


class Node(NamedTuple):
    """An operation on earlier nodes, or one of value, index, integer, scalar, element and extent."""

    name: str
    operands: tuple[int, ...] = ()
    detail: tuple[int, ...] = ()


@dataclass(frozen=True)
class Program:
    """Its last node is the result. Only whole numbers are baked in, so new values compile nothing."""

    nodes: tuple[Node, ...]
    arrays: int


class Tape:
    def __init__(self, scalars: list[float]) -> None:
        """The numbers that the callback uses are added to `scalars`."""
        self.nodes: list[Node] = []
        self.arrays: list[Any] = []
        self._scalars = scalars

    def add(self, name: str, operands: Sequence[Any] = (), *detail: int) -> "Traced":
        self.nodes.append(Node(name, tuple(self.traced(each).number for each in operands), detail))
        if len(self.nodes) > MOST_OPERATIONS:
            raise ValueError(f"a callback may have at most {MOST_OPERATIONS} operations")
        return Traced(self, len(self.nodes) - 1)

    def traced(self, operand: Any) -> "Traced":
        if isinstance(operand, TracedArray):
            return operand[()]
        if isinstance(operand, Traced):
            if operand.tape is not self:
                raise TypeError("a callback's values cannot be kept for another call")
            return operand
        if (number := as_number(operand)) is None:
            raise TypeError(
                f"a callback works on numbers, not on a {type(operand).__name__}; "
                "pass an array beside it, as in load=(function, array), and index it there"
            )
        traced = self.add("integer", (), number) if isinstance(number, int) else self.scalar(number)
        return self.typed(traced, operand)

    def typed(self, traced: "Traced", given: Any) -> "Traced":
        """A truth travels as an integer."""
        return self.add("not_equal", (traced, 0)) if np.asarray(given).dtype.kind == "b" else traced

    def scalar(self, number: complex) -> "Traced":
        """Its details are its position among the call's scalars, and 0, 1 or 2 for whole, real or complex."""
        position, kind = len(self._scalars), 0 if isinstance(number, int) else 1 + isinstance(number, complex)
        self._scalars += [number.real, number.imag][: max(1, kind)]
        return self.add("scalar", (), position, kind)


def _operator(name: str, reflected: bool = False) -> Callable[..., "Traced"]:
    def method(self: "Traced", *others: Any) -> "Traced":
        return apply(name, *((*others, self) if reflected else (self, *others)))  # type: ignore[no-any-return]

    return method


class Traced:
    """A number that only the device will know."""

    def __init__(self, tape: Tape, number: int) -> None:
        self.tape, self.number = tape, number

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__ = __rand__ = _operator("bitwise_and")
    __or__ = __ror__ = _operator("bitwise_or")
    __xor__ = __rxor__ = _operator("bitwise_xor")
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __pos__, __abs__ = _operator("negative"), _operator("positive"), _operator("absolute")
    __invert__ = _operator("invert")
    conj = conjugate = _operator("conjugate")
    real, imag = property(_operator("real")), property(_operator("imag"))

    def __divmod__(self, other: Any) -> tuple["Traced", "Traced"]:
        return self // other, self % other

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in OPERATIONS:
            raise TypeError(f"numpy.{ufunc.__name__} cannot be used so in a callback; see ks.math")
        return apply(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if options or function.__name__ not in OPERATIONS:
            raise TypeError(f"numpy.{function.__name__} cannot be used so in a callback; see ks.math")
        return apply(function.__name__, *operands)

    def __bool__(self) -> NoReturn:
        raise TypeError("a callback cannot branch on a value or an index; use ks.math.where, & and |")

    def __float__(self) -> NoReturn:
        raise TypeError("a callback's values are not Python numbers; use the functions of ks.math")

    __complex__ = __int__ = __float__

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "a callback cannot index an array that it captured; pass it beside, as in load=(function, array)"
        )

    __index__ = __array__


class TracedArray(Traced):
    """An array passed beside a callback. With no axes, it is a number too."""

    def __init__(self, tape: Tape, array: Any, ndim: int) -> None:
        super().__init__(tape, len(tape.arrays))
        tape.arrays.append(array)
        self.ndim = ndim

    def __getitem__(self, key: Any) -> Traced:
        indices = key if isinstance(key, tuple) else (key,)
        if len(indices) != self.ndim or any(
            each is None or each is ... or isinstance(each, slice) for each in indices
        ):
            raise IndexError(f"in a callback, an array with {self.ndim} axes takes {self.ndim} whole indices")
        return self.tape.add("element", indices, self.number)

    @property
    def shape(self) -> tuple[Traced, ...]:
        return tuple(self.tape.add("extent", (), self.number, axis) for axis in range(self.ndim))

    def __iter__(self) -> NoReturn:
        raise TypeError("a callback cannot loop over an array; index it")


def apply(name: str, *operands: Any) -> Any:
    """One of the OPERATIONS. Outside a callback, it is NumPy's."""
    tape = next((each.tape for each in operands if isinstance(each, Traced)), None)
    if tape is None:
        return getattr(np, name)(*operands)
    wanted = getattr(getattr(np, name), "nin", 3 if name == "where" else 1)
    if len(operands) != wanted:
        raise TypeError(f"in a callback, {name} takes {wanted} arguments, not {len(operands)}")
    if name == "power" and isinstance(exponent := as_number(operands[1]), float):
        if exponent == 0.5:
            return tape.add("sqrt", operands[:1])
        if exponent in (2, 3, 4, -1, -2):
            operands = apply("multiply", operands[0], 1.0), int(exponent)
    return tape.add(name, operands)


def as_number(operand: Any) -> complex | None:
    """A Python int, float or complex, if it is a scalar on the host."""
    if isinstance(operand, np.ndarray | np.generic) and operand.shape == ():
        operand = operand.item()
        operand = (
            complex(operand)
            if isinstance(operand, np.complexfloating)
            else float(operand)
            if isinstance(operand, np.floating)
            else operand
        )
    if isinstance(operand, int) and not -(1 << 63) < operand < 1 << 63:
        return float(operand)
    return (
        operator.index(operand)
        if isinstance(operand, int)
        else operand
        if isinstance(operand, float | complex)
        else None
    )


def trace(
    function: Callable[..., Any],
    ndim: int,
    arguments: Sequence[Any],
    scalars: list[float],
    ndim_of: Callable[[Any], int],
) -> tuple[Program, list[Any]]:
    """Of function(value, index, *arguments). Also returns the arguments that are arrays."""
    tape = Tape(scalars)
    value, index = tape.add("value"), tuple(tape.add("index", (), axis - ndim) for axis in range(ndim))
    numbers = map(as_number, arguments)
    traced = [
        TracedArray(tape, each, ndim_of(each)) if number is None else tape.typed(tape.scalar(number), each)
        for each, number in zip(arguments, numbers, strict=True)
    ]
    result = function(value, index, *traced)
    if result is None or isinstance(result, tuple):
        raise TypeError(f"a callback returns one number, not {'a tuple' if result else None}")
    tape.add("positive", [result])
    return Program(_needed(tape.nodes), len(tape.arrays)), tape.arrays


def parameter_names(function: Callable[..., Any]) -> list[str]:
    """Of the arguments after the value and the index."""
    return list(inspect.signature(function).parameters)[2:]


def _needed(nodes: Sequence[Node]) -> tuple[Node, ...]:
    used = {len(nodes) - 1}
    for number in reversed(range(len(nodes))):
        used.update(nodes[number].operands if number in used else ())
    renumbered = {old: new for new, old in enumerate(sorted(used))}
    return tuple(
        nodes[old]._replace(operands=tuple(renumbered[each] for each in nodes[old].operands))
        for old in renumbered
    )
