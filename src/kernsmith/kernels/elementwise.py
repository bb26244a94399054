"""What a traced program's operations mean on the device.

A value is a truth ("b"), a 64-bit integer ("i"), a real number ("f") or a complex one ("c"), and each of
those widens to the next.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..codegen import Complex, Condition, Value, cast, select
from ..codegen.values import define, spell
from ..core.dtypes import DType

KINDS = "bifc"
INTEGER, TRUTH = np.dtype("i8"), np.dtype("?")

_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_LOGICAL = {"logical_and": "{} && {}", "logical_or": "{} || {}", "logical_not": "!{}"}
_OF_TRUTHS = {
    "add": "logical_or",
    "maximum": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
}
_SHIFTS = {  # C leaves a long or negative shift undefined
    "left_shift": "{1} < 0 || {1} > 63 ? 0 : {0} << {1}",
    "right_shift": "{0} >> ({1} < 0 || {1} > 63 ? 63 : {1})",
}
_REAL_ONLY = ("log2", "log10", "tan", "tanh", "sinh", "cosh", "arctan2", "hypot", "floor", "ceil", "rint")
_ORDERED = (
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "minimum",
    "maximum",
    "floor_divide",
    "remainder",
    "sign",
)
_INEXACT = (
    "divide",
    "reciprocal",
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "angle",
    "isnan",
    "isfinite",
    *_REAL_ONLY,
)


def kinds_of(name: str, operands: Sequence[str], exponent: int | None = None) -> tuple[str, str]:
    """The kind to which an operation's operands are widened, and that of its result."""
    widest = max(operands[name == "where" :], key=KINDS.index)
    if widest == "c" and name in (*_REAL_ONLY, *_ORDERED):
        raise TypeError(f"in a callback, {name} takes no complex numbers")
    if name in (*_BITWISE, *_SHIFTS, "invert"):
        if widest in "fc":
            raise TypeError(f"in a callback, {name} takes truths or integers")
        return ("i", "i") if name in _SHIFTS else (widest, widest)
    if name in _LOGICAL or (widest == "b" and name in _OF_TRUTHS):
        return "b", "b"
    inexact = name in _INEXACT or (name == "power" and (exponent is None or exponent < 0))
    least = "f" if inexact else "b" if name in ("where", "positive", "absolute", "real") else "i"
    widest = max(widest, least, key=KINDS.index)
    if name in (*_COMPARISONS, "isnan", "isfinite"):
        return widest, "b"
    return widest, "f" if widest == "c" and name in ("absolute", "real", "imag", "angle") else widest


class Arithmetic:
    """In one precision. Every part of every number is a device value."""

    def __init__(self, real: DType) -> None:
        self.real = real

    def constant(self, number: float, dtype: DType | None = None) -> Value:
        dtype = dtype or self.real
        return define("0.0f / 0.0f" if number != number else spell(number, dtype), dtype)

    def widened(self, number: Any, kind: str) -> Any:
        if kind == "b":
            parts = [number.real, number.imag] if isinstance(number, Complex) else [number]
            return define(" || ".join(f"{part} != 0" for part in parts), TRUTH)
        if kind == "c":
            whole = Complex.of(cast(number, self.real))
            return whole if isinstance(number, Complex) else Complex(whole.real, self.constant(0))
        return cast(number, INTEGER if kind == "i" else self.real)

    def apply(self, name: str, operands: Sequence[Any], kind: str, exponent: int | None = None) -> Any:
        """`kind` is that to which the operands are widened, and `exponent` a power's if it is whole."""
        if name == "where":
            return select(
                Condition(self.widened(operands[0], "b").code),
                *(self.widened(each, kind) for each in operands[1:]),
            )
        if name == "multiply" and kind == "c":  # a real factor takes two products, not four
            first, second = sorted(operands, key=lambda each: not isinstance(each, Complex))
            return first * (second if isinstance(second, Complex) else cast(second, self.real))
        if name == "divide" and kind == "c" and not isinstance(operands[1], Complex):
            return Complex(
                *(
                    self._of("{} / {}", part, cast(operands[1], self.real))
                    for part in (operands[0].real, operands[0].imag)
                )
            )
        x, *others = (self.widened(each, kind) for each in operands)
        match name := _OF_TRUTHS.get(name, name) if kind == "b" else name:
            case "positive":
                return x
            case "negative":
                return -x
            case "add":
                return x + others[0]
            case "subtract":
                return x - others[0]
            case "multiply":
                return x * others[0]
            case "square":
                return x * x
            case "reciprocal":
                return self.apply("divide", [self.constant(1), x], kind)
            case "power" if exponent is not None:
                return self._power(x, exponent, kind)
        if kind == "c":
            return self._complex(name, x, *others)
        return self._real(name, kind, x, *others)

    def _power(self, base: Any, exponent: int, kind: str) -> Any:
        if exponent < 0:
            return self.apply("reciprocal", [self._power(base, -exponent, kind)], kind)
        if exponent < 2:
            return base if exponent else self.widened(self.constant(1, INTEGER), kind)
        root = self._power(base, exponent // 2, kind)
        return root * root * base if exponent % 2 else root * root

    def _real(self, name: str, kind: str, *x: Value) -> Value:
        if name in _COMPARISONS:
            return define(f"{x[0]} {_COMPARISONS[name]} {x[1]}", TRUTH)
        if name in _BITWISE:
            return define(f"{x[0]} {_BITWISE[name]} {x[1]}", x[0].dtype)
        if name in (*_LOGICAL, "isnan", "isfinite"):
            return define(_LOGICAL.get(name, name + "({}) != 0").format(*x), TRUTH)
        if name in ("floor_divide", "remainder"):
            return self._divided(kind, *x)[name == "remainder"]
        if name == "angle":
            return self._of("atan2({}, {})", self.constant(0), x[0])
        template = {
            **_SHIFTS,
            "conjugate": "{}",
            "real": "{}",
            "imag": "0",
            "divide": "{} / {}",
            "power": "pow({}, {})",
            "arctan2": "atan2({}, {})",
            "hypot": "hypot({}, {})",
            "absolute": "fabs({0})" if kind == "f" else "{0} < 0 ? -{0} : {0}",
            "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
            "invert": "!{}" if kind == "b" else "~{}",
            "minimum": "{0} <= {1} || {0} != {0} ? {0} : {1}",
            "maximum": "{0} >= {1} || {0} != {0} ? {0} : {1}",
        }.get(name, name + "({})")
        return self._of(template, *x)

    def _divided(self, kind: str, top: Value, bottom: Value) -> tuple[Value, Value]:
        """Rounding down, as Python does. As in NumPy, an integer over 0 gives 0."""
        rest = self._of(
            "fmod({}, {})" if kind == "f" else "{1} == 0 || {1} == -1 ? 0 : {0} % {1}", top, bottom
        )
        whole = (
            "{1} == 0 ? {0} / {1} : rint(({0} - {2}) / {1})"
            if kind == "f"
            else "{1} == 0 ? 0 : {1} == -1 ? -{0} : ({0} - {2}) / {1}"
        )
        past = Condition(
            define(f"{rest} != 0 && ({rest} < 0) != ({bottom} < 0) && {bottom} != 0", TRUTH).code
        )
        quotient = self._of(whole, top, bottom, rest)
        return select(past, self._of("{} - 1", quotient), quotient), select(
            past, self._of("{} + {}", rest, bottom), rest
        )

    def _complex(self, name: str, z: Any, w: Any = None) -> Any:
        of, x, y = self._of, z.real, z.imag
        match name:
            case "real" | "imag":
                return getattr(z, name)
            case "conjugate":
                return z.conj()
            case "absolute":
                return of("hypot({}, {})", x, y)
            case "angle":
                return of("atan2({}, {})", y, x)
            case "equal" | "not_equal":
                return define(f"{'!' * (name != 'equal')}({x} == {w.real} && {y} == {w.imag})", TRUTH)
            case "isnan":
                return define(f"isnan({x}) || isnan({y})", TRUTH)
            case "isfinite":
                return define(f"isfinite({x}) && isfinite({y})", TRUTH)
            case "divide":  # scaled, so that no square overflows
                size = of("fmax(fabs({}), fabs({}))", w.real, w.imag)
                unit = self.apply("divide", [w, size], "c")
                return self.apply(
                    "divide", [z * unit.conj(), (unit.real * unit.real + unit.imag * unit.imag) * size], "c"
                )
            case "exp":
                return Complex(of("cos({})", y), of("sin({})", y)) * of("exp({})", x)
            case "log":
                return Complex(of("log(hypot({}, {}))", x, y), of("atan2({}, {})", y, x))
            case "sin":
                return Complex(of("sin({}) * cosh({})", x, y), of("cos({}) * sinh({})", x, y))
            case "cos":
                return Complex(of("cos({}) * cosh({})", x, y), of("-sin({}) * sinh({})", x, y))
            case "sqrt":
                large = of("sqrt(fabs({0}) / 2 + hypot({0}, {1}) / 2)", x, y)
                small = of("{0} == 0 ? 0 : fabs({1}) / (2 * {0})", large, y)
                root = select(Condition(f"{x} >= 0"), Complex(large, small), Complex(small, large))
                return Complex(root.real, of("copysign({}, {})", root.imag, y))
        assert name == "power", name
        power = self._complex("exp", self._complex("log", z) * w)
        at_zero = self.widened(define(f"{w.real} == 0 && {w.imag} == 0", TRUTH), "c")
        return select(Condition(f"{x} != 0 || {y} != 0"), power, at_zero)

    def _of(self, template: str, *values: Any) -> Value:
        return define(template.format(*values), values[0].dtype)
